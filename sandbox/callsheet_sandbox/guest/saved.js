// Runs a saved program for its caller, in the same isolate, so that its calls are the run's own.
//
// The worker compiles each program before the host's answer names it. It gets its own `inputs`, and its own `tools`,
// which know how deep the call is. What goes in and what comes out are JSON, as for any tool.
define("saved", () => {
  const { Error, Proxy } = use("builtins");
  const { decode, encode, standIns } = use("json");
  const { newPromise, whenSettled } = use("promises");
  const reasons = use("reasons");
  const MAX_DEPTH = 16;
  const compiled = { __proto__: null }; // by address: a function from its globals to the program, or why there is none

  const revived = (value) => standIns.revive?.(value) ?? value;

  function start(address, inputs, depth) {
    if (depth > MAX_DEPTH) throw new RangeError(`Saved programs call each other more than ${MAX_DEPTH} levels deep.`);
    const { make, message } = compiled[address];
    if (make === undefined) throw new Error(message);
    const own = { __proto__: null, inputs: revived(inputs), tools: use("tools").toolsAt(depth) };
    const global = new Proxy(globalThis, { __proto__: null, get: (real, name) => (name in own ? own : real)[name] });
    return make(own.inputs, own.tools, global)();
  }

  /** `line` is that of the call, if the run's own program made it. */
  function run({ address, inputs }, depth, line) {
    return newPromise((resolve, reject) => {
      const onReason = (reason) => {
        reasons.noteLeftSavedProgram(reason, address, line, compiled[address].line);
        reject(reason);
      };
      const onValue = (value) => {
        const { text, problem } = encode(value, "value", use("rounds").limits.maxValueLength);
        if (problem === undefined) resolve(revived(decode(text)));
        else onReason(new TypeError(`The returned ${problem}`));
      };
      try {
        whenSettled(start(address, inputs, depth), onValue, onReason);
      } catch (error) {
        onReason(error);
      }
    });
  }

  return { compiled, run };
});
