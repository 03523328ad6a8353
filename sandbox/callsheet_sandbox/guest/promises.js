// Finds the rejections that nothing observed, for which the engine offers no hook.
//
// Each promise is numbered as it is made: by the constructor, its statics, `then`, or an async function (which the
// compiler routes through `callAsync`). It counts as observed once `then` is called on it or its `constructor` is
// read, which `await` does. Each gets handlers of ours at once: a list of promises to look at later would keep their
// values in memory.
define("promises", () => {
  const { apply, construct, defineProperty, getPrototypeOf, install, method, newList, Proxy } = use("builtins");
  const strands = use("strands");
  const Native = Promise;
  const nativeThen = Native.prototype.then;
  const sort = method(Array.prototype.sort);

  let made = 0;
  let unfinished = 0; // async functions
  let ownWork = false; // what this file does to a promise is not an observation
  const rejected = newList();

  // A constructor that returns its argument lets a subclass put private fields on any object.
  class Carrier {
    constructor(target) {
      return target;
    }
  }

  class Tracked extends Carrier {
    #number;
    #observed = false;

    constructor(promise, number) {
      super(promise);
      this.#number = number;
    }

    static has = (value) => #number in value;
    static numberOf = (promise) => promise.#number;
    static isObserved = (promise) => promise.#observed;

    static observe(value) {
      if (!ownWork && typeof value === "object" && value !== null && #number in value) value.#observed = true;
    }
  }

  function track(promise, number = ++made, isAsyncCall = false) {
    if (ownWork || typeof promise !== "object" || promise === null || Tracked.has(promise)) return promise;
    new Tracked(promise, number);
    watch(promise, isAsyncCall ? 1 : 0);
    return promise;
  }

  /** Like `then`, unseen by the program. */
  function whenSettled(promise, onValue, onReason) {
    const before = ownWork;
    ownWork = true;
    try {
      return apply(nativeThen, promise, [onValue, onReason]);
    } finally {
      ownWork = before;
    }
  }

  /** The engine is about to await this promise. A handler that is added now runs just before it goes on. */
  function followAwait(promise) {
    const { onValue, onReason } = strands.resumers(promise);
    try {
      whenSettled(promise, onValue, onReason);
    } catch {
      // It only poses as a promise.
    }
  }

  function followedThen(promise, onValue, onReason) {
    const strand = strands.fork();
    const callbacks = strands.callbacks(strand, promise, onValue, onReason);
    return strands.own(whenSettled(promise, callbacks[0], callbacks[1]), strand);
  }

  /** The compiler puts this around what is awaited, so that awaiting a plain value is followed too. */
  function asPromise(value) {
    const before = ownWork;
    ownWork = true;
    try {
      return typeof value === "object" && value !== null && Tracked.has(value)
        ? value
        : apply(nativeResolve, Native, [value]);
    } finally {
      ownWork = before;
    }
  }

  function watch(promise, count) {
    const onReason = (reason) => {
      unfinished -= count;
      if (!Tracked.isObserved(promise)) rejected[rejected.length] = { promise, reason };
    };
    try {
      whenSettled(promise, () => void (unfinished -= count), onReason);
      unfinished += count;
    } catch {
      // A subclass whose constructor refuses, or an object that only poses as a promise.
    }
  }

  function unobserved() {
    const found = newList();
    for (let i = 0; i < rejected.length; i++) {
      if (!Tracked.isObserved(rejected[i].promise)) found[found.length] = rejected[i];
    }
    return sort(found, (a, b) => Tracked.numberOf(a.promise) - Tracked.numberOf(b.promise));
  }

  function callAsync(body, args) {
    const number = ++made;
    if (!strands.state.isOn) return track(apply(body, undefined, args), number, true);
    const strand = strands.fork();
    return track(strands.own(strands.runIn(strand, body, undefined, args), strand), number, true);
  }

  const Visible = new Proxy(Native, {
    __proto__: null,
    construct(_, args, newTarget) {
      const number = ++made;
      return track(construct(Native, args, newTarget === Visible ? Native : newTarget), number);
    },
  });

  function trackResultOf(owner, name, promiseIn = (result) => result) {
    const original = owner[name];
    const { [name]: replacement } = {
      [name](...args) {
        const number = ++made;
        const result = apply(original, this === Visible ? Native : this, args);
        track(promiseIn(result), number);
        return result;
      },
    };
    install(owner, name, replacement);
  }

  for (const name of ["all", "any", "race", "reject", "try"]) trackResultOf(Native, name);
  trackResultOf(Native, "allSettled", (result) => (strands.state.isOn ? strands.ownJoin(result) : result));
  trackResultOf(Native, "withResolvers", (result) => result.promise);
  trackResultOf(Array, "fromAsync");
  const asyncGenerators = getPrototypeOf(async function* () {}).prototype;
  for (const name of ["next", "return", "throw"]) trackResultOf(asyncGenerators, name);

  const nativeResolve = Native.resolve;
  const replacements = {
    // Given a promise, `resolve` reads its constructor and hands it back, which observes nothing.
    resolve(value) {
      const before = ownWork;
      ownWork = typeof value === "object" && value !== null && Tracked.has(value);
      let promise;
      try {
        promise = apply(nativeResolve, this === Visible ? Native : this, [value]);
      } finally {
        ownWork = before;
      }
      return track(promise);
    },
    then(onValue, onReason) {
      Tracked.observe(this);
      if (strands.state.isOn) return track(followedThen(this, onValue, onReason));
      return track(apply(nativeThen, this, [onValue, onReason]));
    },
  };
  install(Native, "resolve", replacements.resolve);
  install(Native.prototype, "then", replacements.then);
  defineProperty(Native.prototype, "constructor", {
    configurable: false,
    get() {
      Tracked.observe(this);
      if (strands.state.isOn && !ownWork) followAwait(this);
      return Native; // Anything else would make `await` take two more turns.
    },
    set(value) {
      if (this !== Native.prototype) install(this, "constructor", value);
    },
  });
  defineProperty(Native, Symbol.species, { configurable: false });
  install(globalThis, "Promise", Visible);

  return {
    asPromise,
    callAsync,
    unobserved,
    whenSettled,
    prototype: Native.prototype,
    nativeOf: (value) => (value === Visible ? Native : value),
    hasUnfinished: () => unfinished > 0,
    newPromise: (executor) => track(new Native(executor)),
    enqueue: (
      (settled) => (job) =>
        whenSettled(settled, job)
    )(new Native((resolve) => resolve())),
  };
});
