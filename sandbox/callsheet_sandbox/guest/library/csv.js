// CSV.parse and CSV.stringify.
define("csv", () => {
  const { Reader, unreadable } = use("csv_rows");
  const { delimiterOf, headerStart } = use("csv_layout");
  const { described, optionsFor, textFor } = use("arguments");
  const { encode, standIns } = use("json");
  const FORMULA = /^(?:[\t\r]|\s*[=+@＝＋＠－-])/;
  const NUMBER = /^[-+]?(?:\d+(?:[.,]\d+)?|\.\d+)(?:e[-+]?\d+)?$/i;
  // Any of the usual delimiters is quoted, or a spreadsheet that expects another would find a formula after it.
  const NEEDS_QUOTES = /[",;|\t\r\n]|^[ \ufeff]| $|^```/;
  const OTHER_FORMATS = [
    [/^PK\x03\x04/, "is a zip archive, such as an .xlsx file. Have it exported as CSV"],
    [/^[^\0]{0,4}\0[^\0]\0[^\0]\0/, 'is UTF-16 that was read as UTF-8. Decode its bytes with TextDecoder("utf-16le")'],
    [/^\s*<(?:!doctype|html|\?xml)\b/i, "is HTML or XML. Use HTML.select or XML.parse"],
  ];

  function checkedDelimiter(name, delimiter) {
    if (delimiter == null || (typeof delimiter === "string" && /^[^"\r\n]$/.test(delimiter))) return delimiter;
    throw new TypeError(`${name} takes one character as its delimiter, such as ";" or "\\t".`);
  }

  function withoutWrapping(given) {
    const text = given.startsWith("\ufeff") ? given.slice(1) : given;
    const opening = text.slice(0, 200);
    for (const [pattern, cause] of OTHER_FORMATS) if (pattern.test(opening)) throw unreadable(`The text ${cause}.`);
    const isFenced = /^\s*```/.test(opening) && text.trimEnd().endsWith("```");
    return isFenced
      ? text
          .trimEnd()
          .slice(0, -3)
          .replace(/```[^\r\n]*/, "")
      : text;
  }

  function afterLines(text, count) {
    if (!Number.isInteger(count) || count < 0) throw new TypeError("CSV.parse takes a number of lines as its skip.");
    const lineEnd = /\r\n?|\n/g;
    for (let i = 0; i < count; i++) if (!lineEnd.test(text)) return text.length;
    return lineEnd.lastIndex;
  }

  function parse(given, options) {
    const text = withoutWrapping(textFor("CSV.parse", given));
    const {
      header = true,
      skip,
      trim = true,
    } = optionsFor("CSV.parse", options, ["header", "delimiter", "skip", "trim"]);
    if (typeof header !== "boolean") throw new TypeError("CSV.parse takes true or false as its header.");
    const declared = /^"?sep=(.)"?(?:\r\n?|\n)/i.exec(text.slice(0, 10)); // as Excel reads it
    const start = Math.max(declared?.[0].length ?? 0, afterLines(text, skip ?? 0));
    const delimiter = checkedDelimiter("CSV.parse", options?.delimiter) ?? declared?.[1] ?? delimiterOf(text, start);
    const at = header && skip === undefined ? headerStart(text, start, delimiter) : start;
    const reader = new Reader(text, at, delimiter, trim);
    if (header) return objectsFrom(reader, delimiter);
    const rows = [];
    for (let cells; (cells = reader.next()) !== undefined;) rows.push(cells);
    return rows;
  }

  function objectsFrom(reader, delimiter) {
    const header = reader.next() ?? [];
    const names = distinctNames(header);
    const rows = [];
    const emptyRow = Object.fromEntries(names.filter((_, i) => header[i] !== "").map((name) => [name, ""]));
    const unnamedInUse = new Set();
    for (let cells; (cells = reader.next()) !== undefined;) {
      const row = { ...emptyRow }; // Every name is an own property, so setting `__proto__` sets only that.
      for (let i = 0; i < cells.length; i++) {
        if (cells[i] === "") continue;
        if (i >= names.length) throw tooWide(reader, cells, names, delimiter);
        if (header[i] === "") unnamedInUse.add(names[i]);
        row[names[i]] = cells[i];
      }
      rows.push(row);
    }
    for (const name of unnamedInUse) for (const row of rows) row[name] ??= "";
    return rows;
  }

  function distinctNames(header) {
    const taken = new Set(header);
    const counts = new Map();
    return header.map((cell, i) => {
      const name = cell || `column_${i + 1}`;
      let count = (counts.get(name) ?? (cell === "" && taken.has(name) ? 1 : 0)) + 1;
      while (count > 1 && taken.has(`${name}_${count}`)) count++;
      counts.set(name, count);
      return count === 1 ? name : `${name}_${count}`;
    });
  }

  function tooWide(reader, cells, names, delimiter) {
    const shown = JSON.stringify(delimiter);
    return unreadable(
      `Line ${reader.lineAt(reader.rowStart)} has ${cells.length} cells, and the header has ${names.length} ` +
        `(${names.join(delimiter).slice(0, 120)}). A cell may hold an unquoted ${shown}. Pass {header: false} for ` +
        "rows as arrays, {delimiter} if that one is wrong, or {skip: N} if the header is below N other lines.",
    );
  }

  function cellText(value) {
    if (value == null) return "";
    if (typeof value !== "object" && typeof value !== "function") return String(value);
    const { text, problem } = encode(value, "A cell", Infinity);
    if (problem !== undefined) throw new TypeError(`CSV.stringify: ${problem}`);
    return text[0] === '"' ? JSON.parse(text) : text;
  }

  function written(value, delimiter) {
    let text = cellText(value);
    standIns.refuse?.(text, "CSV.stringify");
    if (typeof value !== "number" && FORMULA.test(text) && !NUMBER.test(text)) text = `'${text}`;
    return NEEDS_QUOTES.test(text) || text.includes(delimiter) ? `"${text.replaceAll('"', '""')}"` : text;
  }

  function stringify(rows, options) {
    standIns.refuse?.(rows, "CSV.stringify");
    const { header = true, columns } = optionsFor("CSV.stringify", options, ["header", "delimiter", "columns"]);
    const delimiter = checkedDelimiter("CSV.stringify", options?.delimiter) ?? ",";
    if (!Array.isArray(rows)) throw new TypeError(`CSV.stringify takes an array, and was given ${described(rows)}.`);
    const names = new Set(columns);
    const areArrays = Array.isArray(rows[0]);
    rows.forEach((row, i) => {
      standIns.refuse?.(row, "CSV.stringify");
      const isRow = typeof row === "object" && row !== null && !(row instanceof Promise || row instanceof Map);
      if (!isRow || Array.isArray(row) !== areArrays) {
        throw new TypeError(`CSV.stringify takes all objects or all arrays, and row ${i} is ${described(row)}.`);
      }
      if (columns === undefined && !areArrays) for (const name of Object.keys(row)) names.add(name);
    });
    const line = (cells) => `${Array.from(cells, (cell) => written(cell, delimiter)).join(delimiter)}\n`;
    const cellsOf = (row) =>
      areArrays ? row : Array.from(names, (name) => (Object.hasOwn(row, name) ? row[name] : ""));
    return (header && names.size > 0 ? line(names) : "") + rows.map((row) => line(cellsOf(row))).join("");
  }

  return { CSV: { parse, stringify } };
});
