// Shows a value in Node's notation, on one line and to a depth that suits API results.
define("inspect", () => {
  const MAX_DEPTH = 8;
  const MAX_ITEMS = 100;
  const MAX_VALUES = 20_000; // An object that shares its parts can be small in memory and vast in print.
  const MAX_STRING_LENGTH = 10_000;

  function quoted(text) {
    const mark = ["'", '"', "`"].find((candidate) => !text.includes(candidate)) ?? "'";
    const escaped = JSON.stringify(text.slice(0, MAX_STRING_LENGTH)).slice(1, -1).replaceAll('\\"', '"');
    const rest = text.length > MAX_STRING_LENGTH ? `... ${text.length - MAX_STRING_LENGTH} more characters` : "";
    return mark + escaped.replaceAll(mark, `\\${mark}`) + mark + rest;
  }

  function primitive(value) {
    if (typeof value === "string") return quoted(value);
    if (typeof value === "bigint") return `${value}n`;
    return Object.is(value, -0) ? "-0" : String(value);
  }

  function functionName(fn) {
    if (Function.prototype.toString.call(fn).startsWith("class")) return `[class ${fn.name || "(anonymous)"}]`;
    return fn.name ? `[Function: ${fn.name}]` : "[Function (anonymous)]";
  }

  const enclosed = (open, parts, close) => (parts.length ? `${open} ${parts.join(", ")} ${close}` : open + close);

  function firstOf(items, count, showItem) {
    const parts = Iterator.from(items).take(MAX_ITEMS).map(showItem).toArray();
    const more = count - parts.length;
    return more > 0 ? [...parts, `... ${more} more item${more > 1 ? "s" : ""}`] : parts;
  }

  function inspect(root) {
    const holders = [];
    let shown = 0;

    function show(value) {
      shown++;
      if (typeof value === "function") return use("json").standIns.markerOf?.(value) ?? functionName(value);
      if (typeof value !== "object" || value === null) return primitive(value);
      if (value instanceof Date) return Number.isNaN(value.getTime()) ? "Invalid Date" : value.toISOString();
      if (value instanceof RegExp) return String(value);
      if (value instanceof Promise) return "Promise { <await it to see its value> }";
      if (holders.includes(value)) return "[Circular]";
      if (holders.length > MAX_DEPTH || shown > MAX_VALUES) return Array.isArray(value) ? "[Array]" : "[Object]";
      holders.push(value);
      const text = container(value);
      holders.pop();
      return text;
    }

    function field(object, name) {
      const { get, set, value } = Object.getOwnPropertyDescriptor(object, name);
      const accessor = [get && "Getter", set && "Setter"].filter(Boolean).join("/");
      return `${/^[A-Za-z_]\w*$/.test(name) ? name : quoted(name)}: ${accessor ? `[${accessor}]` : show(value)}`;
    }

    function container(value) {
      const kind = Object.getPrototypeOf(value)?.constructor?.name ?? "Object";
      if (Array.isArray(value)) return enclosed("[", firstOf(value, value.length, show), "]");
      if (value instanceof Set) return enclosed(`${kind}(${value.size}) {`, firstOf(value, value.size, show), "}");
      if (value instanceof Map) {
        const entry = ([key, item]) => `${show(key)} => ${show(item)}`;
        return enclosed(`${kind}(${value.size}) {`, firstOf(value, value.size, entry), "}");
      }
      if (ArrayBuffer.isView(value) && "length" in value) {
        return enclosed(`${kind}(${value.length}) [`, firstOf(value, value.length, show), "]");
      }
      if (["URL", "URLSearchParams"].includes(value[Symbol.toStringTag])) return `${kind} { ${quoted(String(value))} }`;
      const isError = Error.isError(value);
      const names = Object.keys(value).filter((name) => !isError || name !== "message");
      if (isError && Object.hasOwn(value, "cause") && !names.includes("cause")) names.push("cause");
      const fields = enclosed(
        "{",
        names.map((name) => field(value, name)),
        "}",
      );
      if (isError) return names.length ? `${value} ${fields}` : String(value);
      return kind === "Object" ? fields : `${kind} ${fields}`;
    }

    return show(root);
  }

  const numeric = (convert) => (value) => primitive(typeof value === "bigint" ? value : convert(value));
  const SPECIFIERS = {
    s: (value) => (typeof value === "string" ? value : inspect(value)),
    d: numeric(Number),
    i: numeric(parseInt),
    f: numeric(parseFloat),
    j: (value) => JSON.stringify(value),
    o: inspect,
    O: inspect,
    c: () => "",
  };

  /** Fill the `%s` and the like in the first argument. `next` is the first argument that is left over. */
  function fill(args) {
    let next = 1;
    const text = args[0].replace(/%([sdifjoOc%])/g, (whole, letter) => {
      if (letter === "%") return "%";
      return next < args.length ? SPECIFIERS[letter](args[next++]) : whole;
    });
    return { text, next };
  }

  return { fill, inspect };
});
