// Has a text or bytes read by one of the worker's parsers: see worker/parsers.
define("parsers", () => {
  const { ask, putBytes, takeBytes } = use("bridge");
  const { decode } = use("json");
  const { bytesFor, textFor } = use("arguments");
  const PIECE_LENGTH = 2 ** 20;

  /** The parser's answer, as JSON. */
  function answerOf(name, parser, given, ...options) {
    const text = textFor(name, given).toWellFormed();
    for (let at = 0, end; at < text.length; at = end) {
      end = at + PIECE_LENGTH + (text.codePointAt(at + PIECE_LENGTH - 1) > 0xffff ? 1 : 0);
      ask("parse", `+${text.slice(at, end)}`);
    }
    return answerTo([parser, ...options]);
  }

  function answerTo(request) {
    let answerText = ask("parse", `?${JSON.stringify(request)}`);
    for (let piece; (piece = ask("parse", ">")) !== "";) answerText += piece;
    return answerText;
  }

  function valueIn(name, answerText) {
    const answer = answerText === "" ? { problem: "The parser failed on this text." } : decode(answerText);
    if (answer.isOutOfMemory) {
      const message = answer.problem === undefined ? "" : `${name}: ${answer.problem}`;
      use("rounds").fail("memory_exceeded", { message, line: use("reasons").currentLine() });
      throw new RangeError(`${name} ran out of memory.`);
    }
    if (answer.problem !== undefined) throw new SyntaxError(`${name}: ${answer.problem}`);
    return answer.notFinite === undefined ? answer.value : withNotFinite(answer.value, answer.notFinite);
  }

  function withNotFinite(value, mark) {
    if (typeof value === "string") return value.startsWith(mark) ? Number(value.slice(mark.length)) : value;
    if (typeof value !== "object" || value === null) return value;
    if (Array.isArray(value)) return value.map((item) => withNotFinite(item, mark));
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, withNotFinite(item, mark)]));
  }

  const parsed = (name, ...request) => valueIn(name, answerOf(name, ...request));

  function parsedBytes(name, parser, given, ...options) {
    const bytes = bytesFor(name, given);
    for (let at = 0; at === 0 || at < bytes.length; at += PIECE_LENGTH) {
      const piece = bytes.subarray(at, at + PIECE_LENGTH);
      putBytes(piece);
      ask("parse", `*${piece.length}`);
    }
    return valueIn(name, answerTo([parser, ...options]));
  }

  /** So many of the bytes that came with the last answer. */
  function nextBytes(size) {
    const bytes = new Uint8Array(size);
    for (let at = 0, count; at < size; at += count) takeBytes((count = +ask("parse", "<")), bytes, at);
    return bytes;
  }

  return { answerOf, nextBytes, parsed, parsedBytes, valueIn };
});
