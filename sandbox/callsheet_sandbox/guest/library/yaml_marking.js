// Decides which tags and spellings the values that an edit writes will have. The function sees none of them, so where
// its meaning is not plain, the options `tags` and `copies` have to say it.
define("yaml_marking", () => {
  const { unlent } = use("loan");
  const { isObject, signatureOf } = use("matching");
  const { branchOf, describeMark, labelOf, markOf, stepsTo, treesOf } = use("yaml_marks");
  const { parsedMarkOf } = use("yaml_parts");
  const MAY_HAVE_TAGS = /(?:^|[\s,[{:\ufeff])!/;
  const VARIABLE = /\$\{[^}]+\}/g;
  // A plain word turns up inside unrelated text, but a variable or an attribute such as Role.Arn does not.
  const NAMES = /\$\{[^}]+\}|\b\w+(?:\.\w+)+/g;
  const shown = (value) => (isObject(value) ? "" : ` (${JSON.stringify(value).slice(0, 60)})`);
  const isSameMark = (one, other) => one?.tag === other?.tag && one?.spelling === other?.spelling;

  class Marking {
    /** A marked value is sent as this prefix and its index in `literals`, and the worker puts its text there. */
    prefix = "callsheet-literal-";
    literals = [];
    #text;
    #origins;
    #options;
    #pathTo;
    #mayHaveTags;
    #trees;
    #treesOfTags; // Most edits ask only for tags, which are found in half the time.
    #reads; // by signature
    #groupedReads = new Map();
    #models;
    #keptTags = new Map(); // by path

    constructor(text, origins, options, pathTo) {
      [this.#text, this.#origins, this.#options, this.#pathTo] = [text, origins, options, pathTo];
      this.#mayHaveTags = MAY_HAVE_TAGS.test(text);
      while (text.includes(this.prefix)) this.prefix += "x";
    }

    tagAt(oldPlace) {
      if (!this.#mayHaveTags) return undefined;
      this.#treesOfTags ??= this.#trees ?? treesOf("YAML.edit", this.#text, { wantsSpellings: false });
      return treeIn(this.#treesOfTags, oldPlace)?.tag;
    }

    haveSameMarks(oldPlace, otherOldPlace) {
      return JSON.stringify(this.#treeAt(oldPlace)) === JSON.stringify(this.#treeAt(otherOldPlace));
    }

    /** Once items have moved or gone, nothing tells which of two equal scalars, such as 3.1 and 3.10, is which. */
    refuseTwins(list) {
      const firsts = new Map();
      list.copy.forEach((item, step) => {
        const [place, first] = [{ parent: list, step }, firsts.get(item)];
        if (first === undefined) return void firsts.set(item, place);
        if (this.haveSameMarks(first, place)) return;
        throw new TypeError(
          `YAML.edit: ${this.#pathTo(first)} and ${this.#pathTo(place)} differ only in a tag or a spelling, which the ` +
            "function cannot see. Use text.replace(old, new) to remove or move items of that list.",
        );
      });
    }

    /** Whether a tag stays on the value that is put in its old one's place. */
    keepsTag(tag, before, after, place) {
      const isStillTemplate = tag === "!Sub" && typeof after === "string" && after.match(VARIABLE) !== null;
      const choice = this.#options.tags ?? (isStillTemplate && typeof before === "string" ? "keep" : undefined);
      if (choice === undefined) {
        throw new TypeError(
          `YAML.edit: ${this.#pathTo(place)} has ${describeMark({ tag })}, which may not suit its new value` +
            `${shown(after)}. Pass {tags: "keep"} to write it after the tag, or {tags: "drop"} to write it plain.`,
        );
      }
      if (choice === "keep") this.#keptTags.set(JSON.stringify(stepsTo(place)), tag);
      return choice === "keep";
    }

    /**
     * The JSON of a written value, with a placeholder for each part that has a mark. `given` is the value as the
     * function left it. `replaced` is `{tag}` if it takes an old value's place. `tree` has its marks, if
     * those are known.
     */
    marked(json, given, place, { holder, replaced, tree } = {}) {
      if (this.#options.copies === "drop" && this.#keptTags.size === 0) return json;
      const value = unlent(given);
      const origin = this.#options.copies === "drop" ? undefined : this.#origins.of(value);
      const ownTree = origin === undefined ? tree : this.#treeAt(origin);
      const isKnown = origin !== undefined || tree !== undefined;
      const mark = this.#keptAt(place) ?? (isKnown ? markOf(ownTree) : this.#copiedMark(json, place, holder, replaced));
      for (const step of !isObject(json) ? [] : Array.isArray(json) ? json.keys() : Object.keys(json)) {
        const isAsItWas = origin !== undefined && !isObject(json[step]) && Object.is(origin.copy[step], json[step]);
        const context = { holder: value, tree: isAsItWas ? (branchOf(ownTree, step) ?? {}) : undefined };
        const inner = { parent: place, step };
        json[step] = this.marked(json[step], value?.[step], inner, context);
        if (origin !== undefined && !isAsItWas && !Array.isArray(json)) this.#keepTagInMoved(json, origin, inner);
      }
      return mark === undefined ? json : this.#placeholder(mark, json);
    }

    isPlaceholder = (value) => typeof value === "string" && value.startsWith(this.prefix);

    #placeholder(mark, value) {
      return this.prefix + (this.literals.push({ ...mark, value }) - 1);
    }

    #keepTagInMoved(json, origin, place) {
      const { step } = place;
      const tag = this.tagAt({ parent: origin, step });
      const isSameObject = isObject(json[step]) && this.#origins.of(origin.object[step]) !== undefined;
      if (tag === undefined || isSameObject || this.isPlaceholder(json[step])) return;
      if (this.keepsTag(tag, origin.copy[step], json[step], place)) json[step] = this.#placeholder({ tag }, json[step]);
    }

    /** A value behind an alias is written anew, so a tag that it keeps has to be written with it. */
    #keptAt(place) {
      const tag = this.#keptTags.size > 0 ? this.#keptTags.get(JSON.stringify(stepsTo(place))) : undefined;
      return tag && { tag };
    }

    #treeAt(oldPlace) {
      this.#trees ??= treesOf("YAML.edit", this.#text);
      return treeIn(this.#trees, oldPlace);
    }

    /** A value can be a copy only of one that the function read, or of one that the program parsed earlier. */
    #copiedMark(value, place, holder, replaced) {
      if (this.#options.copies === "drop") return undefined;
      const label = labelOf(place);
      const equal = this.#equalReads(value);
      if (equal === undefined) {
        if (replaced?.tag !== undefined) return undefined;
        const model = this.#modelOf(value, label) ?? parsedMarkOf(value, label, holder);
        return model?.mark && this.#chosenMark([model], place);
      }
      const namesakes = equal.byLabel.get(label) ?? this.#inCopiedList(equal, place, holder);
      const sources = namesakes ?? equal.all;
      const [{ mark }] = sources;
      if (sources.length === 1 && mark === undefined) return undefined;
      // A loop that reads a key of every item, and assigns a literal to one, looks like a copy from another item.
      const changesTag = replaced !== undefined && replaced.tag !== mark?.tag;
      return namesakes?.length === 1 && !changesTag ? mark : this.#chosenMark(sources, place);
    }

    #chosenMark(sources, place) {
      const [source, rival] = sources.filter(({ mark }) => mark !== undefined);
      const described = (each) => `${each.path ?? this.#pathTo(each)}, which has ${describeMark(each.mark)}`;
      const doubt = `YAML.edit: ${this.#pathTo(place)} may come from ${described(source)}`;
      const drop = '{copies: "drop"} to write it plain';
      if (rival !== undefined) {
        throw new TypeError(`${doubt}, or from ${described(rival)}. Pass ${drop}, or use text.replace(old, new).`);
      }
      if (this.#options.copies === "keep") return source.mark;
      throw new TypeError(`${doubt}. Pass {copies: "keep"} to write it with that too, or ${drop}.`);
    }

    /** The reads of an equal value, with one for each mark: `all` of them, and those under each key. */
    #equalReads(value) {
      if (this.#origins.read.length === 0 || (isObject(value) && !this.#mayHaveTags)) return undefined;
      this.#reads ??= Map.groupBy(this.#allReads(), (read) => signatureOf(read.value));
      const reads = this.#reads.get(signatureOf(value));
      if (reads === undefined) return undefined;
      if (!this.#groupedReads.has(reads)) {
        for (const read of reads) read.mark = markOf(this.#treeAt(read));
        const byLabel = new Map(Array.from(Map.groupBy(reads, labelOf), ([label, each]) => [label, distinct(each)]));
        this.#groupedReads.set(reads, { all: distinct(reads), byLabel });
      }
      return this.#groupedReads.get(reads);
    }

    #allReads() {
      return this.#origins.read
        .flatMap((parent) => Array.from(parent.reads, (step) => ({ parent, step, value: parent.copy[step] })))
        .filter((read) => !isObject(read.value) || this.tagAt(read) !== undefined);
    }

    /** A list that opens with all the items of an old one is a copy of it, under whatever key. */
    #inCopiedList({ all }, { step }, holder) {
      const opensWith = (list) => list.length > 1 && list.every((item, at) => isObject(item) || item === holder[at]);
      const isCopied = (read) => read.step === step && Array.isArray(read.parent.copy) && opensWith(read.parent.copy);
      const source = Array.isArray(holder) ? all.find(isCopied) : undefined;
      return source && [source];
    }

    /** A tagged value that was read, and that this one seems to be made from. */
    #modelOf(value, label) {
      if (!this.#mayHaveTags) return undefined;
      this.#models ??= this.#indexedModels();
      const byName = typeof value === "string" && value.match(NAMES)?.find((name) => this.#models.byName.has(name));
      if (byName) return this.#models.byName.get(byName);
      return this.#models.byLabel.get(label)?.find((model) => isMadeFrom(value, model.value));
    }

    #indexedModels() {
      const tagged = new Map();
      for (const read of this.#allReads()) {
        const tag = this.tagAt(read);
        if (tag !== undefined) tagged.set(`${labelOf(read)} ${signatureOf(read.value)}`, { ...read, mark: { tag } });
      }
      const byName = new Map();
      for (const model of tagged.values()) {
        const names = typeof model.value === "string" ? (model.value.match(NAMES) ?? []) : [];
        for (const name of names) if (name.startsWith("$") || name === model.value) byName.set(name, model);
      }
      return { byName, byLabel: Map.groupBy(tagged.values(), labelOf) };
    }
  }

  const treeIn = (trees, { parent, step }) =>
    parent === undefined ? trees[step] : branchOf(treeIn(trees, parent), step);

  const distinct = (reads) =>
    reads.reduce((kept, read) => (kept.some(({ mark }) => isSameMark(mark, read.mark)) ? kept : [...kept, read]), []);

  function isMadeFrom(value, model) {
    if (!isObject(model)) return typeof value === "string" && model.length > 2 && value.includes(model);
    return isObject(value) && Object.keys(model).some((key) => signatureOf(model[key]) === signatureOf(value[key]));
  }

  return { Marking };
});
