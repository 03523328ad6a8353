// Writes a value as a CSV cell that no spreadsheet runs as a formula.
define("csv_cells", () => {
  const { encode, standIns } = use("json");
  const FORMULA = /^(?:[\t\r]|\s*[=+@＝＋＠－-])/;
  // An amount has no operator, bracket or cell reference after its sign, so it can run nothing.
  const CURRENCY = String.raw`\p{Sc}\p{Zs}?|[A-Z]{1,3}\p{Sc}?\p{Zs}`;
  const NUMBER = String.raw`(?:\d+(?:[.,'’]\d+|\p{Zs}\d{3}(?!\d))*\.?|[.,]\d+)(?:[eE][-+]?\d+)?`;
  const UNIT = String.raw`\p{Zs}?(?:[%‰\p{Sc}]|[\p{L}°]{1,3}\.?)`;
  const AMOUNT_OR_DASH = new RegExp(`^ *(?:[-+] ?(?:${CURRENCY})?${NUMBER}(?:${UNIT})?|-+|\\+) *$`, "u");
  // Any of the usual delimiters is quoted, or a spreadsheet that expects another would find a formula after it.
  const NEEDS_QUOTES = /[",;|\t\r\n]|^[ \ufeff]| $|^```/;

  /** `name` is the function's, and `path` the cell's. */
  function cellText(value, name, path = "A cell") {
    if (value == null) return "";
    if (typeof value === "number" && !Number.isFinite(value)) {
      throw new TypeError(
        `${name}: ${path} is ${value}. Check how the number was made. For an empty cell, write null.`,
      );
    }
    let text;
    if (typeof value === "object" || typeof value === "function") {
      const encoded = encode(value, path, Infinity, true);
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
    const guarded = FORMULA.test(text) && !AMOUNT_OR_DASH.test(text) ? `'${text}` : text;
    return wantsQuotes || needsQuotes(guarded, delimiter) ? `"${guarded.replaceAll('"', '""')}"` : guarded;
  }

  return { cellText, needsQuotes, written };
});
