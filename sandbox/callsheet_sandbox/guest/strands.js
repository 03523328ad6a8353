// Follows the program across its awaits, so that `retry` can tell which attempt a call belongs to.
//
// A strand is one line of work: a call of an async function, or a callback. It inherits its attempt from the strand
// that started it, and remembers the latest retryable error that it has been given. The engine has no hook for this, so
// a job of ours is queued just ahead of each continuation. Only a program that mentions `retry` pays for that.
define("strands", () => {
  const { apply, isArray, method } = use("builtins");
  const [getOwner, setOwner] = [method(WeakMap.prototype.get), method(WeakMap.prototype.set)];
  const owners = new WeakMap(); // from a promise to the strand that settles it
  const JOIN = { __proto__: null }; // stands as the owner of what `Promise.allSettled` gives

  const state = { __proto__: null, isOn: false, current: { __proto__: null } };

  function fork(attempt = state.current.attempt) {
    const { failure } = state.current;
    return { __proto__: null, attempt, failure, inheritedFailure: failure };
  }

  function runIn(strand, work, self, args) {
    const before = state.current;
    state.current = strand;
    try {
      return apply(work, self, args);
    } finally {
      state.current = before;
    }
  }

  function noteReason(strand, reason) {
    try {
      if (reason.retryable === true) strand.failure = reason;
    } catch {
      // What a program throws can be anything, and reading it can throw in turn.
    }
  }

  /** A value can carry news of a failure too: from a function that caught one, or from `allSettled`. */
  function noteValue(strand, promise, value) {
    const owner = getOwner(owners, promise);
    if (owner === JOIN && isArray(value)) {
      for (let i = value.length - 1; i >= 0; i--) noteReason(strand, value[i]?.reason);
    } else if (owner !== undefined && owner.failure !== owner.inheritedFailure) {
      strand.failure = owner.failure;
    }
  }

  /** The two jobs, one of which must run just before the current strand goes on from awaiting this promise. */
  function resumers(promise) {
    const strand = state.current;
    return {
      __proto__: null,
      onValue: (value) => void noteValue((state.current = strand), promise, value),
      onReason: (reason) => void noteReason((state.current = strand), reason),
    };
  }

  /** The callbacks of a `then`, made to run in a strand of their own. */
  function callbacks(strand, promise, onValue, onReason) {
    const inStrand = (callback, note) =>
      typeof callback === "function" ? (value) => (note(value), runIn(strand, callback, undefined, [value])) : callback;
    return [
      inStrand(onValue, (value) => noteValue(strand, promise, value)),
      inStrand(onReason, (reason) => noteReason(strand, reason)),
    ];
  }

  function own(promise, strand) {
    if (typeof promise === "object" && promise !== null) setOwner(owners, promise, strand);
    return promise;
  }

  /** A callback that will run later, in the attempt of the code that passes it now. */
  function bound(callback) {
    if (!state.isOn) return callback;
    const strand = fork();
    return () => runIn(strand, callback, undefined, []);
  }

  return { bound, callbacks, fork, own, ownJoin: (promise) => own(promise, JOIN), resumers, runIn, state };
});
