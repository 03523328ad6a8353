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

  /** A response whose body did not decode as text. */
  const isUndecoded = (value) =>
    typeof value?.base64 === "string" && typeof value.mimeType === "string" && Object.keys(value).length <= 4;

  function likelyEncoding(base64) {
    if (/^\/\/[4-7]/.test(base64)) return "utf-16le";
    if (/^\/v[89+/]/.test(base64)) return "utf-16be";
    try {
      new TextDecoder("utf-8", { fatal: true }).decode(Uint8Array.fromBase64(base64));
      return "utf-8";
    } catch {
      return "windows-1252";
    }
  }

  function undecoded(name, { base64, mimeType }) {
    const given = `${name} takes a string, and was given bytes of ${mimeType.slice(0, 80)}`;
    if (base64.startsWith("UEsDB")) {
      return new TypeError(`${given}. They are a zip archive, such as an .xlsx file, and not text in any encoding.`);
    }
    return new TypeError(
      `${given}, which were not decoded because their encoding is unknown or is not the one declared. Name it, as in ` +
        `new TextDecoder("${likelyEncoding(base64)}").decode(Uint8Array.fromBase64(value.base64)).`,
    );
  }

  function textFor(name, value) {
    standIns.refuse?.(value, name);
    if (isUndecoded(value)) throw undecoded(name, value);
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

  return { described, isUndecoded, optionsFor, textFor };
});
