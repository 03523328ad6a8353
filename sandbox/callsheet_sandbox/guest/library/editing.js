// Runs the function that a program gives to an editor. A change that would not reach the text is refused.
define("editing", () => {
  const { described } = use("arguments");
  const { isObject, signatureOf } = use("matching");
  const { lend, unawaited, unlent } = use("loan");
  const { standIns } = use("json");
  const NOTHING_TO_CHANGE = "The text has no mapping or list to change in place. Use YAML.stringify(value).";
  // A loan sees no assignment to a parameter, and sees a late change only once the text may have been sent.
  // The compiler puts an async function inside a call, so each of these looks past one.
  const ASYNC_FOR_EACH = /\.forEach\((?:\([^)]*\) => [\w$]+\.async\()?\s*async\b/;
  const FIRST_PARAMETER = /^(?:\([^)]*\) => [\w$]+\.async\()?(?:async\b\s*)?(?:function\b[^(]*)?\(?\s*(\w+)/;

  function checkFunction(name, change) {
    standIns.refuse?.(change, name);
    if (typeof change === "function") return;
    throw new TypeError(
      `${name} takes a text and a function that changes its value, and was given ${described(change)}.`,
    );
  }

  const holds = (whole, part, seen = new Set()) =>
    unlent(whole) === part ||
    (isObject(whole) &&
      !seen.has(whole) &&
      seen.add(whole) &&
      Object.values(unlent(whole)).some((each) => holds(each, part, seen)));

  /**
   * An arrow function returns whatever its last step gave: the value assigned, or the items that splice removed.
   * Those are told apart from a new version of the whole, such as filter, map and spreading give.
   */
  function isNewVersion(result, value, { isChanged, wasGiven, firstItems }) {
    if (!isObject(value)) return result !== undefined && result !== value;
    if (!isObject(result) || holds(value, result)) return false;
    if (Array.isArray(result) && result.length > 0 && !result.some(isObject)) {
      if (isChanged || result.every((item) => item === undefined || typeof item === "boolean")) return false;
    }
    if (signatureOf(result) === signatureOf(value)) return false;
    if (!isChanged) return true;
    if (wasGiven(result) || Array.isArray(result) !== Array.isArray(value)) return false;
    if (!Array.isArray(value)) {
      return 2 * Object.keys(value).filter((key) => Object.hasOwn(result, key)).length > Object.keys(value).length;
    }
    if (result.length === firstItems.length && result.every((item, at) => unlent(item) === firstItems[at]))
      return false;
    const present = new Set(value);
    return result.some((item) => isObject(item) && (present.has(unlent(item)) || !wasGiven(unlent(item))));
  }

  function assignsItsParameter(source) {
    const [opening, parameter] = FIRST_PARAMETER.exec(source) ?? [];
    if (parameter === undefined) return false;
    return new RegExp(`(?<![\\w$.]|(?:const|let|var)\\s+)${parameter}\\s*=(?![=>])`).test(source.slice(opening.length));
  }

  /**
   * The edited text, or a promise of it if `change` is async. `write` gives the text for the value as it then is.
   * `wasGiven` knows the objects that the value held at first. `observer` is the one that loan.js takes.
   */
  function edited({ name, text, value, change, write, wasGiven, observer, example }) {
    const source = Function.prototype.toString.call(change);
    const firstItems = Array.isArray(value) ? [...value] : [];
    const refuse = (problem) => {
      throw new TypeError(`${name}: ${problem}`);
    };

    const loan = lend(name, value, wasGiven, observer);

    function finish(returned) {
      loan.end();
      const result = unlent(returned);
      const isPending = Array.isArray(result) && result.some((item) => item instanceof Promise);
      if (isPending || ASYNC_FOR_EACH.test(source)) throw unawaited(name);
      const written = write();
      const isChanged = written !== text;
      const inPlace = `Change the argument in place and return nothing, as in ${example}.`;
      if (isNewVersion(result, value, { isChanged, wasGiven, firstItems })) {
        if (!isObject(value)) refuse(NOTHING_TO_CHANGE);
        refuse(`The function returned a new value, which would not be written. ${inPlace}`);
      }
      if (!isChanged && assignsItsParameter(source)) {
        refuse(`The function assigned to its parameter, which changes nothing. ${inPlace}`);
      }
      return written;
    }

    let result;
    try {
      result = change(loan.value);
    } catch (error) {
      if (!isObject(value) && error instanceof TypeError) refuse(NOTHING_TO_CHANGE);
      throw error;
    }
    return result instanceof Promise ? result.then(finish) : finish(result);
  }

  return { checkFunction, edited };
});
