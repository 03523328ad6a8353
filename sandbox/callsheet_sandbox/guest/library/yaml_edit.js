// YAML.edit. The edited text is parsed again, and is given only if it holds the value that the program made.
define("yaml_edit", () => {
  const { optionsFor, textFor } = use("arguments");
  const { checkFunction, edited, pathOf } = use("editing");
  const { parsed } = use("parsers");
  const { Changes, firstDifference } = use("yaml_changes");
  const NAME = "YAML.edit";
  const withoutEmpty = (documents) => documents.filter((document) => document !== null);

  function edit(text, change, options) {
    textFor(NAME, text);
    checkFunction(NAME, change);
    const { all } = optionsFor(NAME, options, ["all"]);
    if (!text.isWellFormed()) throw new SyntaxError(`${NAME}: The text has half a character. It may be cut short.`);
    const documents = withoutEmpty(parsed(NAME, "yaml", text));
    if (!all && documents.length > 1) {
      const advice = "YAML.edit(text, (docs) => {...}, {all: true}) gives them all.";
      throw new SyntaxError(`${NAME}: The text has ${documents.length} documents. ${advice}`);
    }
    const pathTo = (steps) => (all ? pathOf("docs", steps) : pathOf("doc", steps.slice(1)));
    const changes = new Changes(documents, pathTo);
    const value = all ? [...documents] : (documents[0] ?? null);

    function write() {
      if (all && (value.length !== documents.length || documents.some((document, at) => value[at] !== document))) {
        throw new TypeError(
          `${NAME} changes documents in place, and cannot add, remove, replace or reorder them. ` +
            "For that, cut the text with text.split(/^(?=---)/m), and join the parts that you want.",
        );
      }
      const request = { documents: changes.of(documents), moved: changes.moved };
      if (request.documents.length === 0) return text;
      const attempt = () => parsed(NAME, "edit_yaml", `${JSON.stringify(request)}\n${text}`);
      let result = attempt();
      const firstReading = withoutEmpty(result.documents);
      if (result.leftToAliases.filter((id) => changes.insist(id, firstReading)).length > 0) result = attempt();
      const steps = firstDifference(withoutEmpty(result.documents), documents);
      if (steps !== undefined) throw unwanted(pathTo(steps), text);
      return result.text;
    }

    const example = "(doc) => { doc.items = doc.items.filter(...) }";
    return edited({ name: NAME, text, value, change, write, wasGiven: changes.wasGiven, example });
  }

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
