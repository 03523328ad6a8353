// TextEncoder, TextDecoder, atob and btoa.
define("encoding", () => {
  const { ask } = use("bridge");
  const { standIns } = use("json");
  const PIECE_LENGTH = 2 ** 20;

  const failure = (name, message) => Object.assign(new Error(message), { name });

  function latin1Of(bytes) {
    let text = "";
    for (let at = 0; at < bytes.length; at += 8192) text += String.fromCharCode(...bytes.subarray(at, at + 8192));
    return text;
  }

  function bytesOfLatin1(text) {
    const bytes = new Uint8Array(text.length);
    for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
    return bytes;
  }

  const utf8Of = (text) => bytesOfLatin1(unescape(encodeURIComponent(text.toWellFormed())));

  /** Once it was encoded, a plan's stand-in could not be found again. */
  function realText(data, name) {
    const text = `${data}`;
    standIns.refuse?.(text, name);
    return text;
  }

  function btoa(data) {
    const text = realText(data, "btoa");
    if (/[^\0-\xff]/.test(text)) {
      throw failure("InvalidCharacterError", "btoa takes only Latin-1. Use new TextEncoder().encode(text).toBase64().");
    }
    return bytesOfLatin1(text).toBase64();
  }

  function atob(data) {
    const text = realText(data, "atob");
    try {
      return latin1Of(Uint8Array.fromBase64(text));
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      throw failure("InvalidCharacterError", "The string to be decoded is not correctly encoded.");
    }
  }

  class TextEncoder {
    get encoding() {
      return "utf-8";
    }

    encode(text = "") {
      return utf8Of(realText(text, "TextEncoder"));
    }

    encodeInto(text, destination) {
      let [read, written] = [0, 0];
      for (const character of realText(text, "TextEncoder")) {
        const bytes = this.encode(character);
        if (written + bytes.length > destination.length) break;
        destination.set(bytes, written);
        read += character.length;
        written += bytes.length;
      }
      return { read, written };
    }
  }

  const LABELS = {
    "utf-8": ["utf-8", "utf8", "unicode-1-1-utf-8"],
    "utf-16le": ["utf-16le", "utf-16", "ucs-2", "unicode"],
    "utf-16be": ["utf-16be"],
    "windows-1252": ["windows-1252", "cp1252", "latin1", "iso-8859-1", "ascii", "us-ascii"],
  };

  /** The other encodings come with the library, which mentions.py asks for when a program may name one of them. */
  function legacyNameOf(label) {
    try {
      return use("parsers").parsed("TextDecoder", "encoding_name", label);
    } catch {
      return undefined; // The program hid the name TextDecoder, so the library is not there.
    }
  }

  class TextDecoder {
    #unfinished = ""; // the bytes of a character that the next piece completes
    #atStart = true;

    constructor(label = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
      const wanted = `${label}`.trim().toLowerCase();
      this.encoding = Object.keys(LABELS).find((name) => LABELS[name].includes(wanted)) ?? legacyNameOf(wanted);
      if (!this.encoding) {
        const examples = "utf-8, utf-16le, windows-1251, iso-8859-15, shift_jis, gbk, big5 or euc-kr";
        throw new RangeError(`The "${label}" encoding is not supported. Use a label of the web, such as ${examples}.`);
      }
      this.fatal = Boolean(fatal);
      this.ignoreBOM = Boolean(ignoreBOM);
    }

    decode(input = new Uint8Array(), { stream = false } = {}) {
      const isView = ArrayBuffer.isView(input);
      if (!isView && !(input instanceof ArrayBuffer))
        throw new TypeError("Pass bytes, such as Uint8Array.fromBase64(text).");
      const bytes = isView ? new Uint8Array(input.buffer, input.byteOffset, input.byteLength) : new Uint8Array(input);
      let text = "";
      for (let at = 0; at === 0 || at < bytes.length; at += PIECE_LENGTH) {
        text += this.#decodePiece(bytes.subarray(at, at + PIECE_LENGTH), !stream && at + PIECE_LENGTH >= bytes.length);
      }
      const dropsMark = this.#atStart && !this.ignoreBOM && text.startsWith("\ufeff");
      this.#atStart = !stream || (this.#atStart && text === "");
      return dropsMark ? text.slice(1) : text;
    }

    #decodePiece(bytes, isLast) {
      const [piece, settings] = [bytes.toBase64(), [this.encoding, this.fatal, isLast, this.#unfinished]];
      const answer = Object.hasOwn(LABELS, this.encoding)
        ? JSON.parse(ask("decode", JSON.stringify([...settings, piece])))
        : use("parsers").parsed("TextDecoder", "decode", piece, ...settings);
      this.#unfinished = answer?.[1] ?? "";
      if (answer === null) throw new TypeError(`The encoded data was not valid for encoding ${this.encoding}`);
      return answer[0];
    }
  }

  return { atob, btoa, TextDecoder, TextEncoder, utf8Of };
});
