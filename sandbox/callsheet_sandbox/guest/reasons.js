// Describes what a program threw. Which call an error belongs to is noted here, where no program can claim it.
define("reasons", () => {
  const { Error, exec, isError, method, slice, String } = use("builtins");
  const { captureStackTrace } = Error;
  const [getOrigin, setOrigin] = [method(WeakMap.prototype.get), method(WeakMap.prototype.set)];
  const origins = new WeakMap();
  const savedPlaces = new WeakMap();
  const PROGRAM_FRAME = /^ +at .*\bprogram\.js:(\d+):(\d+)\)?$/m;
  const SAVED_FRAME = /^ +at .*\b(saved\.[\w-]+):(\d+):\d+\)?$/m;
  const FAILED_ALLOCATION = /^RangeError: Array buffer allocation failed\n +at .*\(<anonymous>\)/;
  const MAX_MESSAGE_LENGTH = 4000;
  const MAX_CAUSES = 20;
  let lastThrown = { __proto__: null, value: origins, line: undefined };

  const isObject = (value) => typeof value === "object" && value !== null;

  /** Reading from what a program threw can run its code, and that can throw in turn. */
  function attempt(read) {
    try {
      return read();
    } catch {
      return undefined;
    }
  }

  function findInStack(pattern, error) {
    const stack = attempt(() => error.stack);
    return typeof stack === "string" ? exec(pattern, stack) : null;
  }

  function lineOf(error) {
    const found = findInStack(PROGRAM_FRAME, error);
    return found ? +found[1] : undefined;
  }

  /** The frames from this function inward are ours, and writing them out would be a good part of a call's cost. */
  function placeThatCalled(callee) {
    const holder = { __proto__: null };
    captureStackTrace(holder, callee);
    const found = findInStack(PROGRAM_FRAME, holder);
    return { __proto__: null, line: found ? +found[1] : undefined, column: found ? +found[2] : undefined };
  }

  function textOf(reason) {
    if (typeof reason === "string") return reason;
    if (!isObject(reason)) return `The program threw ${String(reason)}.`;
    if (!isError(reason)) return use("console").show(reason);
    const { name, message, errors } = reason;
    const text = name === "Error" ? String(message) : `${String(name)}: ${String(message)}`;
    return name === "AggregateError" && isError(errors?.[0]) ? `${text}. The first: ${errors[0].message}` : text;
  }

  function messageOf(reason) {
    const text = attempt(() => textOf(reason)) ?? "The program threw something that cannot be read.";
    return slice(text, 0, MAX_MESSAGE_LENGTH) || "The program threw an error with no message.";
  }

  function describe(reason) {
    const thrown = getOrigin(savedPlaces, reason) ?? (lastThrown.value === reason ? lastThrown : { __proto__: null });
    const { saved, savedLine } = thrown;
    const described = {
      __proto__: null,
      message: messageOf(reason),
      line: lineOf(reason) ?? thrown.line,
      saved,
      savedLine,
    };
    for (let link = reason, i = 0; isObject(link) && i < MAX_CAUSES; link = attempt(() => link.cause), i++) {
      described.request = getOrigin(origins, link);
      if (described.request === undefined) continue;
      described.wrapped = link !== reason;
      break;
    }
    return described;
  }

  /** The innermost saved program is the one to name, and the outermost call has the line in the run's own program. */
  function noteLeftSavedProgram(value, saved, line, savedLine) {
    const frame = findInStack(SAVED_FRAME, value);
    const place = getOrigin(savedPlaces, value) ?? { __proto__: null, value, saved, savedLine };
    if (place.saved === frame?.[1]) place.savedLine = +frame[2];
    place.line = line;
    if (isObject(value)) setOrigin(savedPlaces, value, place);
    else lastThrown = place;
  }

  return {
    describe,
    noteLeftSavedProgram,
    messageOf,
    placeThatCalled,
    currentLine: () => lineOf(new Error()),
    setOrigin: (error, requestId) => setOrigin(origins, error, requestId),
    isFailedAllocation: (reason) => findInStack(FAILED_ALLOCATION, reason) !== null,

    /** The compiler routes `throw` through this, since only an Error knows its own line. */
    noteThrow(value, line) {
      lastThrown = { __proto__: null, value, line };
      return value;
    },
  };
});
