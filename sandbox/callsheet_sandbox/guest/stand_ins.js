// What a planned write gives in place of its result. Every property of a stand-in is another stand-in.
//
// Put into a later write, it becomes a marker that the host can fill in: the host's prefix, the path in hexadecimal, and
// a letter for how it was used. A marker has only letters and digits, so that it comes through encoding unchanged.
// Whatever would need the real value ends the plan, and no `catch` can prevent that.
define("stand_ins", () => {
  const { Error, method, Proxy, quote } = use("builtins");
  const { utf8Of } = use("encoding");
  const { standIns } = use("json");
  const { fail } = use("rounds");
  const { currentLine } = use("reasons");
  const [getTraps, setTraps] = [method(WeakMap.prototype.get), method(WeakMap.prototype.set)];
  const trapsOf = new WeakMap();
  const encodedWhole = { __proto__: null }; // by marker
  let markerPattern;
  const [WHOLE, IN_TEXT, IN_JSON] = ["w", "t", "j"];

  /** The traps of one stand-in. Most are never used, so nothing is worked out in advance. */
  class Traps {
    #prefix;
    #path;

    constructor(prefix, path) {
      this.#prefix = prefix;
      this.#path = path;
    }

    marker(usage) {
      return this.#prefix + utf8Of(quote(this.#path)).toHex() + usage;
    }

    get(_, name) {
      switch (name) {
        case "then":
        case "error": // A plan assumes that its writes succeed.
        case "errors":
        case "isError":
          return undefined;
        case "toJSON":
          return () => this.marker(IN_JSON);
        case "toString":
          return () => this.marker(IN_TEXT);
        case "valueOf":
          return () => this.#endPlan("computes with");
        case Symbol.toPrimitive:
          return (hint) => (hint === "number" ? this.#endPlan("computes with") : this.marker(IN_TEXT));
        case Symbol.iterator:
        case Symbol.asyncIterator:
          return () => this.#endPlan("iterates over");
      }
      return typeof name === "symbol" ? undefined : standIn(this.#prefix, [...this.#path, name]);
    }

    apply() {
      this.#endPlan("calls");
    }

    has() {
      this.#endPlan("looks into");
    }

    ownKeys() {
      this.#endPlan("iterates over");
    }

    set() {
      this.#endPlan("changes");
    }

    deleteProperty() {
      this.#endPlan("changes");
    }

    #endPlan(verb) {
      endPlan(verb, this.marker(IN_TEXT));
    }
  }
  Object.setPrototypeOf(Traps.prototype, null); // A trap that a program put on Object.prototype must not be found.

  function endPlan(verb, marker) {
    const message = `The program ${verb} ${marker}, which is known only once that write has been made.`;
    fail("runtime_error", { __proto__: null, message, line: currentLine(), needsResult: true });
    throw new Error(message);
  }

  function standIn(prefix, path = []) {
    markerPattern ??= new RegExp(`${prefix.replace(/\d+p$/, "")}\\d+p(?:[0-9a-f]{2})+[wtj]`);
    const traps = new Traps(prefix, path);
    const proxy = new Proxy(() => {}, traps);
    setTraps(trapsOf, proxy, traps);
    return proxy;
  }

  standIns.markerOf = (value) => {
    const marker = getTraps(trapsOf, value)?.marker(WHOLE);
    if (marker !== undefined) encodedWhole[marker] = value;
    return marker;
  };

  /** For a function that needs the real value: end the plan if this is a stand-in, or text with one in it. */
  standIns.refuse = (value, name) => {
    const marker =
      typeof value === "string" ? markerPattern.exec(value)?.[0] : getTraps(trapsOf, value)?.marker(IN_TEXT);
    if (marker !== undefined) endPlan(`gives ${name}`, marker);
  };

  /** Put the stand-ins back into a value that has been through JSON. */
  standIns.revive = (value) => {
    if (typeof value === "string") return encodedWhole[value] ?? value;
    if (typeof value === "object" && value !== null) for (const key in value) value[key] = standIns.revive(value[key]);
    return value;
  };

  return { standIn };
});
