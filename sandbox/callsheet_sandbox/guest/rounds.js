// The guest's side of a run: it queues requests and timers, takes the host's answers, and says how the program ended.
// A message is a JSON head and then the payloads, each after a separator that JSON text cannot contain.
define("rounds", () => {
  const { defineProperty, Error, indexOf, install, keys, newList, parse, quote, slice } = use("builtins");
  const { decode, encode, refuseSpread } = use("json");
  const promises = use("promises");
  const reasons = use("reasons");
  const clock = use("clock");
  const random = use("random");
  const strands = use("strands");
  const Effect = { __proto__: null, NONE: 0, STANDS: 1, REPEATABLE: 2 }; // as in seam.py
  const SEPARATOR = "\x1e";
  const FAILED = 1;
  const STAND_IN = 2;
  const SAVED_PROGRAM = 3;
  const MAX_TIMERS = 50_000;
  const MAX_REJECTIONS = 1000;

  const limits = { __proto__: null, maxValueLength: 0, requestsLeft: 0 };
  const awaited = { __proto__: null }; // by id
  let lastId = 0;
  let openRequests = 0;
  let openTimers = 0;
  const started = newList();
  const cleared = newList();
  let listed; // the connectors whose tools the program has listed in this round, if any
  let valueText; // once the program has returned
  let failure;

  /**
   * `args` is what `encode` gave, perhaps with the `place` of the call. With `takeValue`, the value is handed to that.
   * `depth` counts the saved programs that the call is made inside. `callee` is the function that the program called.
   */
  function request(op, target, args, takeValue, depth = 0, callee = request) {
    // A loop that never waits would fill the memory before the host saw its first call.
    if (limits.requestsLeft-- <= 0) throw new Error("The run is far past its budget of calls.");
    const strand = strands.state.current;
    const { attempt, failure: afterFailure } = strand;
    const { line, column } = args.place ?? reasons.placeThatCalled(callee);
    const call = { __proto__: null, op, target, args, line, column, afterFailure };
    const promise = promises.newPromise((resolve, reject) => {
      const onAnswer = (answer) => {
        if (answer.isThrown) return reject(answer.error);
        const value = answer.text === "" ? undefined : decode(answer.text);
        if (answer.failed) return reject(errorFrom(value, answer.id, call.line));
        if (answer.isSaved)
          return resolve(strands.runIn(strand, use("saved").run, undefined, [value, depth + 1, call.line]));
        const result = answer.isStandIn ? use("stand_ins").standIn(value) : value;
        if (takeValue === undefined) return resolve(result);
        if (answer.isStandIn) result[Symbol.asyncIterator](); // A plan cannot know the pages, so this ends it.
        return resolve(takeValue(result, (fields) => errorFrom(fields, answer.id, call.line)));
      };
      if (attempt === undefined || target.length === 0) send(call, onAnswer, attempt?.wait());
      else attempt.route(call, onAnswer);
    });
    return refuseSpread(promise);
  }

  function send({ op, target, args, line, column }, onAnswer, onDone) {
    const id = ++lastId;
    const text = args.text ?? "";
    started[started.length] = { __proto__: null, id, op, target, line, column, problem: args.problem, text };
    openRequests++;
    awaited[id] = { __proto__: null, onAnswer, onDone };
  }

  function startTimer(delay, fire) {
    if (openTimers >= MAX_TIMERS) throw new Error(`A program can have at most ${MAX_TIMERS} timers pending.`);
    const id = ++lastId;
    const onDone = strands.state.current.attempt?.wait();
    started[started.length] = awaited[id] = { __proto__: null, id, delay, fire, onDone, isNew: true };
    openTimers++;
    return id;
  }

  function clearTimer(id) {
    const timer = awaited[id];
    if (timer?.fire === undefined) return;
    delete awaited[id];
    openTimers--;
    if (!timer.isNew) cleared[cleared.length] = id;
    timer.onDone?.();
  }

  function errorFrom(fields, id, line) {
    const error = new Error();
    fields.line = line;
    const names = keys(fields);
    for (let i = 0; i < names.length; i++) {
      const value = fields[names[i]];
      const enumerable = names[i] !== "replayed"; // A write that quotes the error must come out as it did before.
      defineProperty(error, names[i], { __proto__: null, value, writable: true, enumerable, configurable: true });
    }
    install(error, "stack", `Error: ${fields.message}` + (line ? `\n    at program.js:${line}:1` : ""));
    reasons.setOrigin(error, id);
    return error;
  }

  function settle(id, kind, effect, text) {
    const waiting = awaited[id];
    if (waiting === undefined) return;
    delete awaited[id];
    if (waiting.fire !== undefined) {
      openTimers--;
      guarded(waiting.fire);
    } else {
      openRequests--;
      const answer = { __proto__: null, id, failed: kind === FAILED, isStandIn: kind === STAND_IN, effect, text };
      answer.isSaved = kind === SAVED_PROGRAM;
      guarded(() => waiting.onAnswer(answer));
    }
    waiting.onDone?.();
  }

  function deliver(message) {
    let end = indexOf(message, SEPARATOR);
    const head = parse(slice(message, 0, end));
    clock.set(head.now, head.remaining);
    random.catchUp(head.draws[0], head.draws[1]);
    for (let i = 0; i < head.answers.length; i++) {
      const start = end + 1;
      end = indexOf(message, SEPARATOR, start);
      settle(head.answers[i][0], head.answers[i][1], head.answers[i][2], slice(message, start, end));
    }
  }

  function fail(code, thrown) {
    failure ??= { __proto__: null, code, thrown };
  }

  function failWith(reason) {
    const thrown = reasons.describe(reason);
    // The gateway's own words say more than the engine's of an allocation that failed.
    if (reasons.isFailedAllocation(reason)) fail("memory_exceeded", { message: "", line: thrown.line });
    else fail("runtime_error", thrown);
  }

  /** Run a callback that has no promise to reject. As in Node, its exception ends the program. */
  function guarded(callback) {
    try {
      callback();
    } catch (error) {
      failWith(error);
    }
  }

  function run(program) {
    const onValue = (value) => {
      const { text, problem } = encode(value, "value", limits.maxValueLength);
      if (problem !== undefined) fail("invalid_output", { __proto__: null, message: `The returned ${problem}` });
      valueText = text;
    };
    guarded(() => promises.whenSettled(program(), onValue, failWith));
  }

  function outcome() {
    if (limits.requestsLeft < 0 && openRequests > 0) return undefined; // Only the host can say that a budget is spent.
    if (failure !== undefined) return failure;
    if (openRequests > 0) return undefined;
    if (valueText === undefined) {
      const message = "The program waits on a promise that can never settle: no call or timer is pending.";
      return openTimers > 0 ? undefined : { __proto__: null, code: "stalled", thrown: { __proto__: null, message } };
    }
    if (openTimers > 0 && promises.hasUnfinished()) return undefined;
    const unobserved = promises.unobserved();
    const rejections = newList();
    for (let i = 0; i < unobserved.length && i < MAX_REJECTIONS; i++)
      rejections[i] = reasons.describe(unobserved[i].reason);
    const rejectionsDropped = unobserved.length - rejections.length;
    return { __proto__: null, code: "returned", rejections, rejectionsDropped, timersDropped: openTimers };
  }

  /** A request or a timer as JSON. Every call passes through here, so the general encoder is left out. */
  function written({ id, delay, op, target, line, column, problem }) {
    if (op === undefined) return `{"id":${id},"delay":${quote(delay)}}`;
    const names = target.length === 0 ? "" : `${quote(target[0])},${quote(target[1])}`;
    const where = line === undefined ? "" : `,"line":${quote(line)},"column":${quote(column)}`;
    const why = problem === undefined ? "" : `,"problem":${quote(problem)}`;
    return `{"id":${id},"op":"${op}","target":[${names}]${where}${why}}`;
  }

  /** What has happened since the last report. The worker asks once the microtasks have drained. */
  function report() {
    const ending = outcome();
    let items = "";
    let payloads = "";
    for (let i = 0; i < started.length && ending === undefined; i++) {
      const item = started[i];
      if (awaited[item.id] === undefined) continue; // a timer that was cleared at once
      if (item.op !== undefined) payloads += SEPARATOR + item.text;
      item.isNew = false;
      items += (items === "" ? "" : ",") + written(item);
    }
    if (ending?.code === "returned") payloads += SEPARATOR + valueText;
    const draws = random.draws();
    let head = `{"started":[${items}],"draws":[${draws[0]},${draws[1]}]`;
    if (cleared.length > 0) head += `,"cleared":${asJson(cleared)}`;
    if (listed !== undefined) head += `,"listed":${asJson(keys(listed))}`;
    if (ending !== undefined) head += `,"outcome":${asJson(ending)}`;
    started.length = cleared.length = 0;
    listed = undefined;
    return `${head}}${payloads}`;
  }

  const asJson = (value) => encode(value, "report", Infinity).text;

  const noteListed = (connector) => ((listed ??= { __proto__: null })[connector] = true);

  const numberFromOne = () => void (lastId = 0);

  return {
    clearTimer,
    deliver,
    Effect,
    fail,
    guarded,
    limits,
    noteListed,
    numberFromOne,
    report,
    request,
    run,
    send,
    startTimer,
  };
});
