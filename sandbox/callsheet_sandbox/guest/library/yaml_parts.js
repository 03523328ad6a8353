// Recognises a tagged or specially spelled part of the YAML that this run has parsed, in a value that is being written.
define("yaml_parts", () => {
  const { pathOf } = use("arguments");
  const { isObject, signatureOf } = use("matching");
  const { branchOf, describeMark, labelOf, markOf, stepsTo, treesOf } = use("yaml_marks");
  const { documentsIn, takeNewTexts } = use("yaml_sources");
  const MAX_MARKED_PARTS = 50_000;
  const markedParts = new Map(); // by fingerprint, the oldest first
  let hasMarkedCollections = false;

  // A scalar is known by its key and its value, and a collection by all that it holds.
  const fingerprintOf = (value, label) => `${isObject(value) ? "" : label}\n${signatureOf(value).slice(0, 500)}`;

  function indexMarkedParts() {
    for (const text of takeNewTexts()) {
      const trees = treesOf("YAML.stringify", text);
      if (trees.some(Boolean)) documentsIn(text).forEach((each, step) => indexPart(each, trees[step], { step }));
    }
    for (const fingerprint of markedParts.keys()) {
      if (markedParts.size <= MAX_MARKED_PARTS) break;
      markedParts.delete(fingerprint);
    }
  }

  function indexPart(value, tree, place, holder) {
    const mark = markOf(tree);
    if (mark !== undefined) {
      const part = { mark, place, siblings: mark.spelling && Object.keys(holder ?? {}).slice(0, 20) };
      markedParts.set(fingerprintOf(value, labelOf(place)), part);
      hasMarkedCollections ||= isObject(value);
    }
    if (!isObject(value) || tree?.inside === undefined) return;
    const steps = Object.keys(tree.inside).map((key) => (Array.isArray(value) ? Number(key) : key));
    // A list has no keys by which its items would be known.
    const step = Array.isArray(value) && !mark ? steps.find((at) => markOf(branchOf(tree, at))) : undefined;
    if (step !== undefined) {
      const part = { mark: markOf(branchOf(tree, step)), place: { parent: place, step }, isInside: true };
      markedParts.set(fingerprintOf(value), part);
      hasMarkedCollections = true;
    }
    for (const each of steps) indexPart(value[each], branchOf(tree, each), { parent: place, step: each }, value);
  }

  function markedPartLike(value, label, holder) {
    if (markedParts.size === 0 || (isObject(value) && !hasMarkedCollections)) return undefined;
    const part = markedParts.get(fingerprintOf(value, label));
    if (part === undefined) return undefined;
    // An equal number under the same key is too common to tell a copy, unless most keys around it are the same too.
    const { siblings } = part;
    if (siblings && 2 * siblings.filter((key) => Object.hasOwn(holder ?? {}, key)).length <= siblings.length)
      return undefined;
    return { ...part, path: `the parsed ${pathOf("doc", stepsTo(part.place).slice(1))}` };
  }

  /** The `mark` and the `path` of a parsed value that this one seems to be a copy of, or undefined. */
  function parsedMarkOf(value, label, holder) {
    indexMarkedParts();
    const part = markedPartLike(value, label, holder);
    return part?.isInside ? undefined : part;
  }

  /** What would be lost of a part of a parsed document that this JSON holds, or undefined. */
  function lossInParts(json) {
    indexMarkedParts();
    const part = markedParts.size > 0 ? firstMarkedPart(JSON.parse(json), { step: 0 }) : undefined;
    return part && `${describeMark(part.mark)} of ${part.path}`;
  }

  function firstMarkedPart(value, place, holder) {
    let part = markedPartLike(value, labelOf(place), holder);
    for (const step of !isObject(value) ? [] : Array.isArray(value) ? value.keys() : Object.keys(value)) {
      part ??= firstMarkedPart(value[step], { parent: place, step }, value);
    }
    return part;
  }

  return { lossInParts, parsedMarkOf };
});
