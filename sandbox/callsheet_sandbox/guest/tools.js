// `tools` and the other ways to reach the host. Any name gives a function: the host alone knows what exists.
define("tools", () => {
  const { install, parse, Proxy, quote, slice } = use("builtins");
  const { limits, noteListed, request } = use("rounds");
  const { encode, refuseSpread } = use("json");
  const { ask } = use("bridge");
  const MAX_NAME_LENGTH = 1000;

  // The language and the console look for these on any object. They are tools only where the catalog says so.
  const PROBED = { __proto__: null, then: true, toJSON: true, toString: true, valueOf: true };

  /** An object with a member for every name, which lists only those that `known` gives. */
  function namespace(known, onListed, make) {
    const members = { __proto__: null };
    const member = (name) => (members[name] ??= make(slice(name, 0, MAX_NAME_LENGTH)));
    const has = (_, name) => typeof name === "string" && known(name);
    const names = () => (onListed(), known());
    return new Proxy(
      { __proto__: null },
      {
        __proto__: null,
        has: (_, name) => (onListed(), has(_, name)),
        ownKeys: names,
        get(_, name) {
          if (typeof name !== "string") return undefined;
          if (!(name in PROBED) || known(name)) return member(name);
          return name === "toJSON" ? names : name === "toString" ? () => quote(names()) : undefined;
        },
        getOwnPropertyDescriptor: (_, name) =>
          has(_, name) ? { __proto__: null, value: member(name), enumerable: true, configurable: true } : undefined,
        set: () => false,
        defineProperty: () => false,
        preventExtensions: () => false,
      },
    );
  }

  /** With no name, the names under a connector (or under none); with one, whether it is among them. */
  const lookUpIn = (connector) => (name) => parse(ask("names", `[${quote(connector)},${quote(name ?? null)}]`));

  function toolFunction(connector, name, depth) {
    const encoded = (args) => encode(args ?? {}, "args", limits.maxValueLength, true);
    const target = [connector, name];
    const caller = (op) => {
      const call = (args) => request(op, target, encoded(args), undefined, depth, call);
      return call;
    };
    const tool = caller("tool");
    install(tool, "raw", caller("tool.raw"));
    install(tool, "file", caller("tool.file"));
    install(tool, "unchecked", caller("tool.unchecked"));
    const pages = (args) => use("pages").pages(target, encoded(args), pages);
    const all = (args) => refuseSpread(use("pages").all(target, encoded(args), all));
    install(tool, "pages", pages);
    install(tool, "all", all);
    return tool;
  }

  const connectorObject = (connector, depth) =>
    namespace(
      lookUpIn(connector),
      () => noteListed(connector),
      (name) => toolFunction(connector, name, depth),
    );

  /** The `tools` of a program that runs inside this many saved ones, itself included. */
  const toolsAt = (depth) =>
    namespace(
      lookUpIn(null),
      () => {},
      (connector) => connectorObject(connector, depth),
    );

  function hostFunction(op, ...parameters) {
    return (...args) => {
      let text = "";
      for (let i = 0; i < parameters.length; i++) {
        const encoded = encode(args[i], parameters[i], limits.maxValueLength, op === "results.keep");
        if (encoded.problem !== undefined) return request(op, [], encoded);
        text += (i ? "," : "") + encoded.text;
      }
      return request(op, [], { __proto__: null, text: `[${text}]` });
    };
  }

  const globals = {
    tools: toolsAt(0),
    search: hostFunction("search", "query", "options"),
    describe: hostFunction("describe", "address"),
    emit: hostFunction("emit", "block"),
    results: { get: hostFunction("results.get", "handle"), keep: hostFunction("results.keep", "value") },
    resources: {
      list: hostFunction("resources.list", "connector"),
      read: hostFunction("resources.read", "connector", "uri"),
    },
  };
  install(globals.resources.read, "file", hostFunction("resources.file", "connector", "uri"));
  for (const name in globals) install(globalThis, name, globals[name]);

  return { toolsAt };
});
