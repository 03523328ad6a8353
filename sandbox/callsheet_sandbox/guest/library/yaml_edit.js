// YAML.edit. The edited text is parsed again, and is given only if it holds the value that the program made.
define("yaml_edit", () => {
  const { optionsFor, pathOf, textFor } = use("arguments");
  const { checkFunction, edited } = use("editing");
  const { parsed } = use("parsers");
  const { Changes, firstDifference } = use("yaml_changes");
  const { Origins } = use("yaml_origins");
  const NAME = "YAML.edit";
  const withoutEmpty = (documents) => documents.filter((document) => document !== null);

  function edit(text, change, options) {
    textFor(NAME, text);
    checkFunction(NAME, change);
    const { all, tags, copies } = optionsFor(NAME, options, ["all", "tags", "copies"]);
    for (const [option, choice] of Object.entries({ tags, copies })) {
      if (![undefined, "keep", "drop"].includes(choice))
        throw new TypeError(`${NAME} takes "keep" or "drop" as its ${option}.`);
    }
    if (!text.isWellFormed()) throw new SyntaxError(`${NAME}: The text has half a character. It may be cut short.`);
    const documents = withoutEmpty(parsed(NAME, "yaml", text));
    if (!all && documents.length > 1) {
      const advice = "YAML.edit(text, (docs) => {...}, {all: true}) gives them all.";
      throw new SyntaxError(`${NAME}: The text has ${documents.length} documents. ${advice}`);
    }
    const pathTo = (steps) => (all ? pathOf("docs", steps) : pathOf("doc", steps.slice(1)));
    const origins = new Origins(documents);
    const changes = new Changes(text, origins, { tags, copies }, pathTo);
    const value = all ? [...documents] : (documents[0] ?? null);

    function write() {
      if (all && (value.length !== documents.length || documents.some((document, at) => value[at] !== document))) {
        throw new TypeError(
          `${NAME} changes documents in place, and cannot add, remove, replace or reorder them. ` +
            "For that, cut the text with text.split(/^(?=---)/m), and join the parts that you want.",
        );
      }
      const { prefix, literals } = changes.marking;
      const request = { documents: changes.of(documents), moved: changes.moved, prefix, literals };
      if (request.documents.length === 0) return text;
      const attempt = () => parsed(NAME, "edit_yaml", `${JSON.stringify(request)}\n${text}`);
      let result = attempt();
      const firstReading = withoutEmpty(result.documents);
      if (result.leftToAliases.filter((id) => changes.insist(id, firstReading)).length > 0) result = attempt();
      const steps = firstDifference(withoutEmpty(result.documents), documents);
      if (steps === undefined) return result.text;
      const isDeleted = has(origins.before, steps) && !has(documents, steps);
      throw isDeleted && text.includes("<<") ? inherited(pathTo(steps)) : unwanted(pathTo(steps), text);
    }

    const example = "(doc) => { doc.items = doc.items.filter(...) }";
    return edited({ name: NAME, text, value, change, write, wasGiven: origins.wasGiven, observer: origins, example });
  }

  const has = (value, steps) => steps.reduce((holder, step) => holder?.[step], value) !== undefined;

  const inherited = (path) =>
    new TypeError(
      `${NAME}: ${path} is inherited through a merge key (<<), and YAML cannot take an inherited key away. Assign null ` +
        "or another value to override it here, or use text.replace(old, new) to put the keys that you want in place of " +
        "this mapping's << line.",
    );

  function unwanted(path, text) {
    const advice = /(?:^|[\s,[])&\S/.test(text)
      ? "An alias or a merge key repeats its anchor. Make the same change in both places, or use"
      : "A tag or the layout there gives it another. Use";
    return new TypeError(
      `${NAME}: In the edited text, ${path} would not have the value that the function left there. ${advice} ` +
        "text.replace(old, new).",
    );
  }

  return { edit };
});
