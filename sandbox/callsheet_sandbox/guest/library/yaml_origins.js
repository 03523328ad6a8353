// What YAML.edit gave to a function: where each object stood, what it held, and what the function did with it.
define("yaml_origins", () => {
  const { unlent } = use("loan");
  const { isObject, signatureOf } = use("matching");
  const { stepsTo } = use("yaml_marks");
  const REMOVERS = new Set(["pop", "shift", "splice", "filter", "slice", "toSpliced"]);

  /** An origin is the place of a mapping or a list, with the `object` that was given and a `copy` of it as it was. */
  class Origins {
    before;
    /** The origins that something was read from. Each has the keys or indexes as its `reads`. */
    read = [];
    #documents;
    #byObject = new Map();
    #byCopy = new Map();

    constructor(documents) {
      this.#documents = documents;
      this.before = documents.map((document, step) => this.#copy(document, undefined, step));
    }

    wasGiven = (object) => this.#byObject.has(object);
    of = (value) => (isObject(value) ? this.#byObject.get(unlent(value)) : undefined);
    ofCopy = (copy) => this.#byCopy.get(copy);
    wasRead = (origin, step) => origin.reads?.has(Array.isArray(origin.copy) ? Number(step) : step) ?? false;

    isStillInPlace(origin) {
      return stepsTo(origin).reduce((holder, step) => unlent(holder?.[step]), this.#documents) === origin.object;
    }

    noteRead(object, key) {
      const origin = this.#byObject.get(object);
      if (origin === undefined || typeof key !== "string") return;
      const isList = Array.isArray(object);
      if (isList && REMOVERS.has(key)) origin.hasRemovals = true;
      if (isList && (key === "push" || key === "unshift")) origin.adder = key;
      if (!Object.hasOwn(origin.copy, key) || (isList && key === "length")) return;
      if (origin.reads === undefined) this.read.push(origin);
      (origin.reads ??= new Set()).add(isList ? Number(key) : key);
    }

    /** Both `push` and `unshift` write their items and then the length. Any other shorter length removes items. */
    noteWrite(object, key, value) {
      const origin = Array.isArray(object) ? this.#byObject.get(object) : undefined;
      if (origin === undefined) return;
      if (key === "length") {
        origin.hasRemovals ||= value < object.length;
        origin.adder = undefined;
      } else if (origin.adder !== undefined) {
        (origin.added ??= new Set()).add(unlent(value));
      }
    }

    /** Whether a new object is a changed copy of an old one, as far as its fields and the function's reads tell. */
    isVersionOf(before, item) {
      if (!isObject(item)) return false;
      const [origin, keys] = [this.ofCopy(before), Object.keys(before)];
      const wasRead = (key) => this.wasRead(origin, key);
      if (keys.every(wasRead)) return true;
      const shared = keys.filter((key) => signatureOf(before[key], 2) === signatureOf(item[key], 2));
      const holdsItsPart = Object.values(item).some((part) => this.of(part)?.parent === origin);
      return 2 * shared.length >= keys.length || shared.some(wasRead) || holdsItsPart;
    }

    #copy(value, parent, step) {
      if (!isObject(value)) return value;
      const copy = Array.isArray(value) ? [...value] : { ...value };
      const origin = { object: value, copy, parent, step, reads: undefined };
      this.#byObject.set(value, origin);
      this.#byCopy.set(copy, origin);
      for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
        if (isObject(value[key])) copy[key] = this.#copy(value[key], origin, key);
      }
      return copy;
    }
  }

  return { Origins };
});
