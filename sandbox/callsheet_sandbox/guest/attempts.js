// Keeps the attempts of one `retry` from repeating each other's writes.
//
// A write that was applied, or may have been, stands. When a later attempt makes the same call it gets the same answer,
// and nothing is sent. That attempt owes all the standing writes: until it has made each again, a new write could be
// one of them with a new timestamp, so it is held. If the attempt can then get no further, it is given up.
// Nested retries each do this in turn, the innermost first.
define("attempts", () => {
  const { Effect, send } = use("rounds");
  const { quote } = use("builtins");
  const MAX_CAUSES = 20;

  const askHost = (op, text, onAnswer) => send({ op, target: [], args: { text } }, onAnswer);

  /** Whether a call is a write that policy does not let repeat. The answer comes once the microtasks have drained. */
  const askIfGuarded = (call, onAnswer) =>
    askHost("retry.guards", quote(call.target), (answer) => onAnswer(answer.text === "true"));

  class Attempt {
    standing = []; // the writes of this attempt and of earlier ones, each as {key, answer, afterFailure}
    isGivenUp = false;
    #outer;
    #retried; // the error of the attempt before
    #owed = new Map(); // by key, the answers to give
    #optional = new Map(); // the same for writes that only followed a failure, which this attempt may not meet
    #held = [];
    #unanswered = new Set();
    #failuresWrittenAfter = new Set();
    #refusal; // once a later attempt has taken its place
    #busy = 0; // calls and timers that it waits for
    #changes = 0;

    constructor(outer, retried, standing = []) {
      this.#outer = outer;
      this.#retried = retried;
      for (const write of standing) {
        this.standing.push(write);
        const answers = write.isOptional ? this.#optional : this.#owed;
        if (!answers.has(write.key)) answers.set(write.key, []);
        answers.get(write.key).push(write.answer);
      }
    }

    route(call, onAnswer) {
      const done = this.wait();
      const answered = (answer) => (onAnswer(answer), done());
      const made = this.#optional.size === 0 ? undefined : this.#optional.get(keyOf(call))?.shift();
      if (made === undefined && this.#owed.size === 0 && this.#refusal === undefined)
        return this.#forward(call, answered);
      const owed = made ?? this.#takeOwed(keyOf(call));
      if (owed !== undefined) return askHost("retry.spared", "[]", () => answered(owed));
      askIfGuarded(call, (isGuarded) => {
        if (isGuarded && this.#refusal !== undefined) return answered(this.#refusal);
        if (!isGuarded || this.#owed.size === 0) return this.#forward(call, answered);
        this.#held.push({ call, onAnswer });
        done();
      });
    }

    /** Count something that the attempt waits for, until the function that this gives is called. */
    wait() {
      const outerDone = this.#outer?.wait();
      let isDone = false;
      this.#busy++;
      this.#changes++;
      return () => {
        if (isDone) return;
        isDone = true;
        this.#busy--;
        this.#changes++;
        this.#giveUpIfStuck();
        outerDone?.();
      };
    }

    /** Refuse its further writes, which the next attempt will make, and call back once its sent ones are answered. */
    close(error, onQuiet) {
      this.#refuseWrites(error);
      let left = this.#unanswered.size;
      if (left === 0) return onQuiet();
      const oneLess = () => void (--left === 0 && onQuiet());
      for (const sent of this.#unanswered) {
        askIfGuarded(sent.call, (isGuarded) => {
          if (isGuarded && this.#unanswered.has(sent)) sent.onAnswered = oneLess;
          else oneLess();
        });
      }
    }

    /** Whether it made a write after it was given this error. That may be a rollback, or only a line in a log. */
    hasWrittenAfter(error) {
      return causesOf(error).some((cause) => this.#failuresWrittenAfter.has(cause));
    }

    /** Nobody can then tell whether its earlier writes must be made again, or must not be. */
    mayHaveUndoneWrites(error) {
      const causes = causesOf(error);
      const cameBefore = (write) => !write.answer.failed && !write.isOptional && !causes.includes(write.afterFailure);
      return this.hasWrittenAfter(error) && this.standing.some(cameBefore);
    }

    #takeOwed(key) {
      const answers = this.#owed.get(key);
      const answer = answers?.shift();
      if (answers?.length === 0) this.#owed.delete(key);
      if (answer !== undefined && this.#owed.size === 0) {
        for (const { call, onAnswer } of this.#held.splice(0)) this.route(call, onAnswer);
      }
      return answer;
    }

    #forward(call, onAnswer) {
      const sent = { call };
      const answered = (answer) => {
        this.#unanswered.delete(sent);
        const { afterFailure } = call;
        if (answer.effect === Effect.STANDS) this.standing.push({ key: keyOf(call), answer, afterFailure });
        if (answer.effect !== Effect.NONE) this.#failuresWrittenAfter.add(afterFailure);
        onAnswer(answer);
        sent.onAnswered?.();
      };
      this.#unanswered.add(sent);
      if (this.#outer === undefined) send(call, answered);
      else this.#outer.route(call, answered);
    }

    #giveUpIfStuck() {
      if (this.#held.length === 0 || this.#busy > 0) return;
      const changes = this.#changes;
      askIfGuarded(this.#held[0].call, () => {
        if (changes !== this.#changes || this.#held.length === 0) return;
        this.isGivenUp = true;
        this.#refuseWrites(this.#retried);
      });
    }

    #refuseWrites(error) {
      this.#refusal = { effect: Effect.NONE, isThrown: true, error };
      for (const { onAnswer } of this.#held.splice(0)) onAnswer(this.#refusal);
    }
  }

  function causesOf(error) {
    const causes = [];
    for (let link = error; link && causes.length < MAX_CAUSES; link = link.cause) causes.push(link);
    return causes;
  }

  const keyOf = (call) => `${call.op} ${quote(call.target)} ${call.args.text}`;

  return { Attempt };
});
