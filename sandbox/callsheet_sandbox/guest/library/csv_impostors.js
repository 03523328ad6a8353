// Recognises what a server sends in place of a table, which would be read as a header with no rows or with false ones.
define("csv_impostors", () => {
  const { unreadable } = use("csv_rows");
  const JSON_OPENING = /^(?:\[\s*)?\{\s*(["'])[^"'\n]*\1\s*:|^\[\s*\]$|^\{\s*\}$/;
  const STATUS =
    "bad (?:request|gateway)|unauthori[sz]ed|forbidden|not found|too many requests|internal server error|" +
    "service unavailable|gateway time-?out";
  const ERROR_OPENINGS = [
    String.raw`(?:(?!no )[\w-]+ )?[\w.]*(?:error|exception)(?: [(\[]?-?\d+[)\]]?){0,2}\**(?::\s| - |\(['"])`,
    String.raw`(?:\w+ )?failed(?:: | with )|(?:fatal|panic): |(?:error|fatal)\] |traceback \(most`,
    String.raw`(?:failed to|unable to|could not|error (?:while|executing)) [^,;\t|]*(?:$|[:.\r\n]|, )`,
    String.raw`an (?:\w+ )?error (?:has )?occurred|\d+ validation errors? for `,
    String.raw`http(?:/[\d.]+)? [45]\d\d(?: |:|$)|[45]\d\d:? (?:${STATUS}|(?:client|server) error)(?![,;\t|]\S)`,
  ];
  const ERROR_OPENING = new RegExp(String.raw`^[^\w"']{0,8}(?:${ERROR_OPENINGS.join("|")})`, "i");
  const COMPLAINT = new RegExp(
    String.raw`\b(?:${STATUS}|denied|exceeded|expired|timed out|try again|invalid \w+|no such|does not exist)\b`,
    "i",
  );
  // A sentence has one line, and a space after each comma or semicolon.
  const SENTENCE = /^(?:[^,;\t|\r\n]|[,;] )*$/;

  function isJson(text) {
    if (JSON_OPENING.test(text)) return true;
    try {
      return text.startsWith("[") && Array.isArray(JSON.parse(text));
    } catch {
      return false;
    }
  }

  /** A table without a header may be a log, whose first row is about an error. */
  function refuseImpostor(given, hasHeader) {
    const text = given.trim();
    const opening = text.slice(0, 300);
    const refusal = (kind, advice) =>
      unreadable(
        `The text is ${kind}, and not a table: ${JSON.stringify(opening)}. ${advice}. ` +
          "To read it as CSV all the same, pass {skip: 0}, or the number of lines above its header.",
      );
    if (isJson(text)) throw refusal("JSON", "If it is the data that you meant, use JSON.extract");
    const isSentence = text === opening && SENTENCE.test(text);
    if (((hasHeader || isSentence) && ERROR_OPENING.test(opening)) || (isSentence && COMPLAINT.test(text))) {
      throw refusal("an error message", "Mend the call that gave it");
    }
  }

  return { refuseImpostor };
});
