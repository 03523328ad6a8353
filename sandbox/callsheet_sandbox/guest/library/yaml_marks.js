// A mark is a tag, or a spelling such as 3.10: what a YAML text says of a value that the parsed value does not.
// worker/parsers/yaml_marks.py gives a tree of `{tag, spelling, inside}` for each document.
define("yaml_marks", () => {
  const { parsed } = use("parsers");

  const treesOf = (name, text, { wantsSpellings = true } = {}) => parsed(name, "yaml_marks", text, wantsSpellings);

  const branchOf = (tree, step) => (tree?.inside && Object.hasOwn(tree.inside, step) ? tree.inside[step] : undefined);

  const markOf = (tree) => (tree?.tag ? { tag: tree.tag } : tree?.spelling ? { spelling: tree.spelling } : undefined);

  const describeMark = ({ tag, spelling }) => (tag ? `the tag ${tag}` : `the spelling ${spelling}`).slice(0, 80);

  /** A place is `{parent, step}`, and its first step is a document's index. */
  const stepsTo = (place) => (place === undefined ? [] : [...stepsTo(place.parent), place.step]);

  /** The key that a value stands under, which a copy of its parent has too. */
  const labelOf = (place) =>
    place === undefined ? "" : typeof place.step === "string" ? place.step : `${labelOf(place.parent)}[]`;

  return { branchOf, describeMark, labelOf, markOf, stepsTo, treesOf };
});
