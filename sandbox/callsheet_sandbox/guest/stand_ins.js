// What a planned write gives in place of its result. Every property of a stand-in is another stand-in.
//
// Put into a later write, it becomes a marker that the host can fill in: the host's prefix, the path in hexadecimal, and
// a letter for how it was used. A marker has only letters and digits, so that it comes through encoding unchanged.
// Whatever would need the real value ends the plan, and no `catch` can prevent that.
define("stand_ins", () => {
  const { Error, method, Proxy, quote } = use("builtins");
  const { fail } = use("rounds");
  const { currentLine } = use("reasons");
  const [getMarker, setMarker] = [method(WeakMap.prototype.get), method(WeakMap.prototype.set)];
  const markers = new WeakMap();
  const [WHOLE, IN_TEXT, IN_JSON] = ["w", "t", "j"];

  function standIn(prefix, path = []) {
    const marker = prefix + new (use("encoding").TextEncoder)().encode(quote(path)).toHex();

    function endPlan(verb, shown = marker) {
      const message = `The program ${verb} ${shown}${IN_TEXT}, which is known only once that write has been made.`;
      fail("runtime_error", { __proto__: null, message, line: currentLine(), needsResult: true });
      throw new Error(message);
    }

    const special = {
      __proto__: null,
      then: undefined,
      toJSON: () => marker + IN_JSON,
      toString: () => marker + IN_TEXT,
      valueOf: () => endPlan("computes with"),
      [Symbol.toPrimitive]: (hint) => (hint === "number" ? endPlan("computes with") : marker + IN_TEXT),
      [Symbol.iterator]: () => endPlan("iterates over"),
      [Symbol.asyncIterator]: () => endPlan("iterates over"),
    };
    const proxy = new Proxy(() => {}, {
      __proto__: null,
      get: (_, name) => (name in special || typeof name === "symbol" ? special[name] : standIn(prefix, [...path, name])),
      apply: () => endPlan("calls"),
      has: () => endPlan("looks into"),
      ownKeys: () => endPlan("iterates over"),
      set: () => endPlan("changes"),
      deleteProperty: () => endPlan("changes"),
    });
    setMarker(markers, proxy, marker + WHOLE);
    return proxy;
  }

  use("json").standIns.markerOf = (value) => getMarker(markers, value);

  return { standIn };
});
