// Checks what the library's functions are given. A mistake must not turn into the text "[object Object]".
define("arguments", () => {
  const { standIns } = use("json");

  function described(value) {
    if (value instanceof Promise) return "a promise. Put await before it";
    if (value instanceof ArrayBuffer || ArrayBuffer.isView(value)) return "bytes. Use new TextDecoder().decode(bytes)";
    if (Array.isArray(value)) return "an array";
    if (typeof value !== "object" || value === null) return value == null ? `${value}` : `a ${typeof value}`;
    const fields = Object.keys(value).filter((name) => typeof value[name] === "string");
    return fields.length ? `an object. Its text may be in .${fields.slice(0, 5).join(" or .")}` : "an object";
  }

  function textFor(name, value) {
    standIns.refuse?.(value, name);
    if (typeof value !== "string") throw new TypeError(`${name} takes a string, and was given ${described(value)}.`);
    return value;
  }

  /** An option that was guessed from another library would otherwise be ignored, and the result be wrong. */
  function optionsFor(name, options, known) {
    const usage = `${name} takes the options {${known.join(", ")}}`;
    if (typeof (options ??= {}) !== "object") throw new TypeError(`${usage}, as an object.`);
    for (const key in options) {
      if (!known.includes(key)) throw new TypeError(`${usage}, and not ${key}.`);
      standIns.refuse?.(options[key], name);
    }
    return options;
  }

  return { described, optionsFor, textFor };
});
