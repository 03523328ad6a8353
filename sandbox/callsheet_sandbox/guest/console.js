// The console. A line leaves the worker as it is written, so it survives whatever the program does next.
define("console", () => {
  const { indexOf, install, slice } = use("builtins");
  const { ask } = use("bridge");
  const { encode, standIns } = use("json");
  const clock = use("clock");
  const LINE_OVERHEAD = 3; // its quotes and comma in the envelope
  const MAX_SHOWN_LENGTH = 100_000;

  const limits = { __proto__: null, room: 0 };
  const counts = { __proto__: null };
  const startTimes = { __proto__: null };
  let dropped = 0;
  let indent = "";

  function show(value) {
    if (typeof value === "string") return value;
    if (typeof value === "function" && standIns.markerOf?.(value)) return standIns.markerOf(value);
    try {
      if (typeof value === "number" && value !== 0) return `${value}`;
      return use("inspect").inspect(value);
    } catch {
      // The program has replaced built-ins that `inspect` relies on, or has a getter that throws.
      return encode(value, "value", MAX_SHOWN_LENGTH).text ?? "[unreadable]";
    }
  }

  function format(args) {
    let text = "";
    let next = 0;
    if (args.length > 1 && typeof args[0] === "string" && indexOf(args[0], "%") >= 0) {
      try {
        ({ text, next } = use("inspect").fill(args));
      } catch {
        // As in `show`.
      }
    }
    for (let i = next; i < args.length; i++) text += (i ? " " : "") + show(args[i]);
    return text;
  }

  function log(...args) {
    if (limits.room <= 0) {
      dropped++;
      if ((dropped & (dropped - 1)) === 0) ask("dropped", dropped); // Only at each doubling, so a flood stays cheap.
      return;
    }
    const line = slice(indent + format(args), 0, limits.room + LINE_OVERHEAD);
    limits.room -= line.length + LINE_OVERHEAD;
    ask("log", line);
  }

  function group(...label) {
    if (label.length) log(format(label));
    indent += "  ";
  }

  function timeLog(label = "default") {
    if (label in startTimes) log(`${label}: ${clock.now() - startTimes[label]}ms`);
  }

  install(globalThis, "console", {
    ...console, // the engine's own, which do nothing, for the methods that make no sense here
    log,
    info: log,
    warn: log,
    error: log,
    debug: log,
    trace: log,
    dir: (value) => log(value),
    table: (rows) => log(rows),
    assert: (condition, ...args) =>
      void (condition || log("Assertion failed" + (args.length ? `: ${format(args)}` : ""))),
    count: (label = "default") => log(`${label}: ${(counts[label] = (counts[label] ?? 0) + 1)}`),
    countReset: (label = "default") => void delete counts[label],
    group,
    groupCollapsed: group,
    groupEnd: () => void (indent = slice(indent, 2)),
    time: (label = "default") => void (startTimes[label] = clock.now()),
    timeLog,
    timeEnd(label = "default") {
      timeLog(label);
      delete startTimes[label];
    },
  });

  return { limits, show };
});
