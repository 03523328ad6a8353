// `retry`. What keeps its attempts from repeating a write is in attempts.js.
define("retry", () => {
  const { TypeError } = use("builtins");
  const { newPromise } = use("promises");
  const { Attempt } = use("attempts");
  const { requireFunction, sleep } = use("timers");
  const strands = use("strands");
  const clock = use("clock");
  const { min } = Math;
  const FIRST_BACKOFF_MS = 250;
  const MAX_BACKOFF_MS = 8000;

  async function keepTrying(work, options) {
    requireFunction(work, "retry(() => tools.connector.tool(args)). A promise has already started, and runs once.");
    const attempts = (typeof options === "number" ? options : options?.attempts) ?? 3;
    if (!(attempts >= 1)) throw new TypeError("`attempts` must be 1 or more: retry(fn, {attempts: 3}).");
    const startsOver = options?.startOver === true;
    const outer = strands.state.current.attempt;
    const start = strands.fork();
    let attempt = new Attempt(outer);
    for (let count = 1, retried; ; count++) {
      try {
        const value = await strands.runIn({ ...start, attempt }, work, undefined, []);
        if (!attempt.isGivenUp) return value;
      } catch (error) {
        if (!attempt.isGivenUp) retried = error;
      }
      if (attempt.isGivenUp || count >= attempts || retried?.retryable !== true) throw retried;
      const delay = retried.retryAfterMs ?? min(FIRST_BACKOFF_MS * 2 ** (count - 1), MAX_BACKOFF_MS);
      if (delay >= clock.remaining()) throw retried;
      if (!startsOver && attempt.mayHaveUndoneWrites(retried)) throw retried;
      await sleep(delay);
      await newPromise((resolve) => attempt.close(retried, resolve));
      if (!startsOver && attempt.mayHaveUndoneWrites(retried)) throw retried;
      attempt = new Attempt(outer, retried, stillStanding(attempt, retried, startsOver));
    }
  }

  /** With `startOver`, an attempt that wrote after its failure has undone its applied writes, but no unknown one. */
  function stillStanding(attempt, error, startsOver) {
    if (!attempt.hasWrittenAfter(error)) return attempt.standing;
    if (startsOver) return attempt.standing.filter((write) => write.answer.failed);
    return attempt.standing.map((write) => ({ ...write, isOptional: !write.answer.failed }));
  }

  return { keepTrying };
});
