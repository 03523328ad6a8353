// What the worker calls. Each takes its one argument as `this`, which spares a trip to the engine's thread.
define("main", () => {
  const { install, method } = use("builtins");
  const sourceOf = method(Function.prototype.toString);
  const { decode } = use("json");
  const rounds = use("rounds");
  const { refuse } = use("globals");
  const console = use("console");
  const random = use("random");
  use("timers");
  use("tools");

  /** What compiled code calls, under a name that the program's own text cannot contain. */
  const runtime = {
    __proto__: null,
    async: use("promises").callAsync,
    awaited: use("promises").asPromise,
    native: use("promises").nativeOf,
    threw: use("reasons").noteThrow,
    import: () => use("promises").callAsync(async () => refuse("import"), []),
  };

  /** The engine speeds a function up over its first calls. Making those now moves that work off a run's path. */
  function rehearse() {
    const REHEARSED_CALLS = 12;
    const tools = use("tools").toolsAt(0);
    random.seed("0".repeat(64));
    rounds.limits.maxValueLength = rounds.limits.requestsLeft = 1000;
    for (let id = 1; id <= REHEARSED_CALLS; id++) {
      tools.connector.tool({ text: "", numbers: [id] });
      rounds.report();
      rounds.deliver(`{"now":0,"remaining":0,"draws":[0,0],"answers":[[${id},0,0]]}\x1e{"text":""}\x1e`);
    }
    rounds.numberFromOne();
    use("promises").whenSettled(runtime.async(async () => {}, []));
  }
  if (isNewIsolate) rehearse();

  const UNOPENED_BLOCK = "SyntaxError: a } closes a block that was never opened.";
  let wrapperLength;
  let savedProgram;

  const isWhole = (wrapper) => typeof wrapper === "function" && sourceOf(wrapper).length === wrapperLength;

  return {
    connect() {
      return use("bridge").connect(this);
    },

    /** Take in the files of the library. */
    extend() {
      this(define, use);
      use("library");
    },

    prepare() {
      const end = this.indexOf("\x1e");
      const head = JSON.parse(this.slice(0, end));
      rounds.limits.maxValueLength = head.maxValueBytes;
      rounds.limits.requestsLeft = head.maxRequests;
      console.limits.room = head.maxLogBytes;
      random.seed(head.seed);
      use("clock").set(head.now, head.remaining);
      use("strands").state.isOn = head.mentionsRetry;
      install(globalThis, "inputs", decode(this.slice(end + 1)));
    },

    /** The length of the function that comes next. Code that closed it early would give another. */
    expect() {
      wrapperLength = +this;
    },

    start() {
      if (isWhole(this)) rounds.run(this(runtime));
      else rounds.fail("syntax_error", { __proto__: null, message: UNOPENED_BLOCK });
    },

    /** The address of the saved program that comes next, or with a message, of one that could not be compiled. */
    nameSaved() {
      savedProgram = { __proto__: null, message: UNOPENED_BLOCK, ...decode(this) };
      use("saved").compiled[savedProgram.address] = savedProgram;
    },

    keepSaved() {
      if (isWhole(this)) savedProgram.make = this({ __proto__: runtime, threw: (value) => value });
    },

    deliver() {
      rounds.deliver(this);
    },

    report: rounds.report,
  };
});
