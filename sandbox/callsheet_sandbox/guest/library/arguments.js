// Checks what the library's functions are given. A mistake must not turn into the text "[object Object]".
define("arguments", () => {
  const { standIns } = use("json");
  const IDENTIFIER = /^[A-Za-z_$][\w$]*$/;
  // These are the marks as base64 spells them.
  const BYTE_ORDER_MARKS = [
    [/^77u\//, "utf-8"],
    [/^\/\/[4-7]/, "utf-16le"],
    [/^\/v[89+/]/, "utf-16be"],
  ];

  const ZIP_ADVICE = "They are a zip archive, such as an .xlsx file, and not text. Use XLSX.parse or ZIP.parse.";

  const isBytes = (value) => value instanceof ArrayBuffer || ArrayBuffer.isView(value);
  const isFile = (value) => typeof value?.file === "string" && value.file.startsWith("sha256:") && "size" in value;

  const pathOf = (root, steps) =>
    root +
    steps
      .map((step) => (typeof step === "string" && IDENTIFIER.test(step) ? `.${step}` : `[${JSON.stringify(step)}]`))
      .join("")
      .slice(0, 300);

  function described(value) {
    if (value instanceof Promise) return "a promise. Put await before it";
    if (isBytes(value)) return "bytes. Use new TextDecoder().decode(bytes)";
    if (Array.isArray(value)) return "an array";
    if (typeof value !== "object" || value === null) return value == null ? `${value}` : `a ${typeof value}`;
    const fields = Object.keys(value).filter((name) => typeof value[name] === "string");
    return fields.length ? `an object. Its text may be in .${fields.slice(0, 5).join(" or .")}` : "an object";
  }

  /** A response whose body did not decode as text, or that its description calls bytes. */
  const isUndecoded = (value) =>
    typeof value?.base64 === "string" && typeof value.mimeType === "string" && Object.keys(value).length <= 4;

  /** Bytes in a legacy encoding do not say which one, and a wrong guess would garble them without an error. */
  function adviceOnEncoding(base64) {
    const decoding = (label) => `new TextDecoder(${label}).decode(Uint8Array.fromBase64(value.base64))`;
    const marked = BYTE_ORDER_MARKS.find(([pattern]) => pattern.test(base64))?.[1];
    if (marked) return `Their byte order mark gives the encoding: ${decoding(`"${marked}"`)}.`;
    if (isUtf8Text(base64)) return `They are valid in the UTF-8 encoding: ${decoding('"utf-8"')}.`;
    return (
      `They are not UTF-8 text, and their encoding must be known from their source: ${decoding("encoding")}. ` +
      'It may be "windows-1252" for Western Europe, "windows-1250" for Central Europe, "windows-1251" for Cyrillic, ' +
      '"shift_jis", "gbk", "big5", "euc-kr" or "utf-16le". A wrong one garbles the text without an error.'
    );
  }

  function isUtf8Text(base64) {
    try {
      // UTF-16 without a mark can be valid UTF-8 too, but is full of NULs.
      return !new TextDecoder("utf-8", { fatal: true }).decode(Uint8Array.fromBase64(base64)).includes("\0");
    } catch {
      return false;
    }
  }

  function undecoded(name, { base64, mimeType }) {
    const given = `${name} takes a string, and was given bytes of ${mimeType.slice(0, 80)}`;
    if (base64.startsWith("UEsDB")) {
      return new TypeError(`${given}. ${ZIP_ADVICE}`);
    }
    if (base64.startsWith("0M8R4")) return new TypeError(`${given}. If they are an .xls workbook, use XLSX.parse.`);
    if (base64.startsWith("H4sI")) return new TypeError(`${given}. They are gzip. Use GZIP.parse first.`);
    return new TypeError(`${given}. ${adviceOnEncoding(base64)}`);
  }

  /** `reader` is the function of `files` that gives what the parser takes. */
  function refuseUnread(name, value, takes, reader) {
    standIns.refuse?.(value, name);
    const [given, reading] = [`${name} takes ${takes}, and was given`, `await files.${reader}(file)`];
    if (isFile(value)) throw new TypeError(`${given} a file. Read it first: ${name}(${reading}).`);
    if (value instanceof Promise) throw new TypeError(`${given} ${described(value)}, as in ${reading}.`);
  }

  function bytesFor(name, value) {
    refuseUnread(name, value, "bytes", "bytes");
    if (ArrayBuffer.isView(value)) return new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
    if (value instanceof ArrayBuffer) return new Uint8Array(value);
    standIns.refuse?.(value?.base64, name);
    if (typeof value?.base64 === "string") return Uint8Array.fromBase64(value.base64);
    throw new TypeError(
      `${name} takes a Uint8Array or {base64}, and was given ${described(value)}. For a tool's answer, use ` +
        "await files.bytes(await tools.<connector>.<tool>.file(args)). For base64, use Uint8Array.fromBase64(text).",
    );
  }

  function textFor(name, value) {
    refuseUnread(name, value, "a string", "text");
    if (isBytes(value) && bytesFor(name, value).subarray(0, 4).toHex() === "504b0304") {
      throw new TypeError(`${name} takes a string, and was given bytes. ${ZIP_ADVICE}`);
    }
    if (isUndecoded(value)) throw undecoded(name, value);
    if (typeof value !== "string") throw new TypeError(`${name} takes a string, and was given ${described(value)}.`);
    return value;
  }

  /** An option that was guessed from another library would otherwise be ignored, and the result be wrong. */
  function optionsFor(name, options, known) {
    const usage = `${name} takes ${known.length > 0 ? `the options {${known.join(", ")}}` : "no options"}`;
    if (typeof (options ??= {}) !== "object") throw new TypeError(`${usage}, as an object.`);
    for (const key in options) {
      if (!known.includes(key)) throw new TypeError(`${usage}, and not ${key}.`);
      standIns.refuse?.(options[key], name);
    }
    return options;
  }

  return { bytesFor, described, isBytes, isFile, isUndecoded, optionsFor, pathOf, textFor };
});
