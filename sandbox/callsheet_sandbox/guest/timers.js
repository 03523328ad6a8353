// Timers and `sleep`. The host does the waiting.
define("timers", () => {
  const { apply, install, TypeError } = use("builtins");
  const { clearTimer, guarded, startTimer } = use("rounds");
  const { callAsync, enqueue, newPromise } = use("promises");
  const strands = use("strands");
  const { ceil, min } = Math;
  const MAX_DELAY_MS = 2 ** 31 - 1;

  const active = { __proto__: null }; // from the number that a program holds to the host's id for the next tick
  let lastNumber = 0;

  const wholeDelay = (delay) => (+delay >= 1 ? min(ceil(+delay), MAX_DELAY_MS) : 1);

  function requireFunction(value, usage) {
    if (typeof value !== "function") throw new TypeError(`Pass a function: ${usage}`);
  }

  class Timeout {
    #number = ++lastNumber;

    ref() {
      return this;
    }

    unref() {
      return this;
    }

    valueOf() {
      return this.#number;
    }

    toJSON() {
      return this.#number;
    }

    static numberOf = (timer) =>
      typeof timer === "object" && timer !== null && #number in timer ? timer.#number : timer;
  }
  const { numberOf } = Timeout;

  function schedule(callback, delay, args, repeats) {
    requireFunction(callback, "setTimeout(() => ..., ms). To wait, use await sleep(ms).");
    const timer = new Timeout();
    const number = numberOf(timer);
    const tick = strands.bound(() => {
      if (!repeats) delete active[number];
      apply(callback, timer, args);
      if (number in active) active[number] = startTimer(delay, tick);
    });
    active[number] = startTimer(delay, tick);
    return timer;
  }

  function clear(timer) {
    const number = numberOf(timer);
    if (typeof number !== "number" && typeof number !== "string") return;
    clearTimer(active[number]);
    delete active[number];
  }

  const sleep = (delay) => newPromise((resolve) => startTimer(wholeDelay(delay), resolve));

  const globals = {
    sleep,
    retry: (work, options) => callAsync(use("retry").keepTrying, [work, options]),
    setTimeout: (callback, delay, ...args) => schedule(callback, wholeDelay(delay), args, false),
    setInterval: (callback, delay, ...args) => schedule(callback, wholeDelay(delay), args, true),
    setImmediate: (callback, ...args) => schedule(callback, 0, args, false),
    clearTimeout: clear,
    clearInterval: clear,
    clearImmediate: clear,
    queueMicrotask(callback) {
      requireFunction(callback, "queueMicrotask(() => ...)");
      enqueue(strands.bound(() => guarded(callback)));
    },
  };
  for (const name in globals) install(globalThis, name, globals[name]);

  return { requireFunction, sleep };
});
