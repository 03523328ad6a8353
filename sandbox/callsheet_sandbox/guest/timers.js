// Timers, `sleep` and `retry`. The host does the waiting.
define("timers", () => {
  const { apply, install, TypeError } = use("builtins");
  const { clearTimer, guarded, startTimer } = use("rounds");
  const { callAsync, enqueue, newPromise } = use("promises");
  const clock = use("clock");
  const { ceil, min } = Math;
  const MAX_DELAY_MS = 2 ** 31 - 1;
  const FIRST_BACKOFF_MS = 250;
  const MAX_BACKOFF_MS = 8000;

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
    const tick = () => {
      if (!repeats) delete active[number];
      apply(callback, timer, args);
      if (number in active) active[number] = startTimer(delay, tick);
    };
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

  async function keepTrying(work, options) {
    requireFunction(work, "retry(() => tools.connector.tool(args)). A promise has already started, and runs once.");
    const attempts = (typeof options === "number" ? options : options?.attempts) ?? 3;
    if (!(attempts >= 1)) throw new TypeError("`attempts` must be 1 or more: retry(fn, {attempts: 3}).");
    for (let attempt = 1; ; attempt++) {
      try {
        return await work();
      } catch (error) {
        if (attempt >= attempts || error?.retryable !== true) throw error;
        const delay = error.retryAfterMs ?? min(FIRST_BACKOFF_MS * 2 ** (attempt - 1), MAX_BACKOFF_MS);
        if (delay >= clock.remaining()) throw error;
        await sleep(delay);
      }
    }
  }

  const globals = {
    sleep,
    retry: (work, options) => callAsync(keepTrying, [work, options]),
    setTimeout: (callback, delay, ...args) => schedule(callback, wholeDelay(delay), args, false),
    setInterval: (callback, delay, ...args) => schedule(callback, wholeDelay(delay), args, true),
    setImmediate: (callback, ...args) => schedule(callback, 0, args, false),
    clearTimeout: clear,
    clearInterval: clear,
    clearImmediate: clear,
    queueMicrotask(callback) {
      requireFunction(callback, "queueMicrotask(() => ...)");
      enqueue(() => guarded(callback));
    },
  };
  for (const name in globals) install(globalThis, name, globals[name]);

  return {};
});
