// Writes a value as a CSV cell that no spreadsheet runs as a formula.
define("csv_cells", () => {
  const { encode, standIns } = use("json");
  const FORMULA = /^(?:[\t\r]|\s*[=+@＝＋＠－-])/;
  const NUMBER = /^[-+]?(?:\d+(?:[.,]\d+)?|\.\d+)(?:e[-+]?\d+)?$/i;
  // Any of the usual delimiters is quoted, or a spreadsheet that expects another would find a formula after it.
  const NEEDS_QUOTES = /[",;|\t\r\n]|^[ \ufeff]| $|^```/;

  /** `name` is the function's, and `path` the cell's. */
  function cellText(value, name, path = "A cell", isStrict = false) {
    if (value == null) return "";
    let text;
    if (typeof value === "object" || typeof value === "function") {
      const encoded = encode(value, path, Infinity, isStrict);
      if (encoded.problem !== undefined) throw new TypeError(`${name}: ${encoded.problem}`);
      text = encoded.text[0] === '"' ? JSON.parse(encoded.text) : encoded.text;
    } else {
      text = String(value);
    }
    standIns.refuse?.(text, name);
    return text;
  }

  const needsQuotes = (text, delimiter) => NEEDS_QUOTES.test(text) || text.includes(delimiter);

  function written(text, delimiter, wantsQuotes = false) {
    const guarded = FORMULA.test(text) && !NUMBER.test(text) ? `'${text}` : text;
    return wantsQuotes || needsQuotes(guarded, delimiter) ? `"${guarded.replaceAll('"', '""')}"` : guarded;
  }

  return { cellText, needsQuotes, written };
});
