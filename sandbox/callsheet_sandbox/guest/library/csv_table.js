// Reads a CSV text as a table: its rows, and for the editor where each of them stands.
define("csv_table", () => {
  const { Reader, unreadable } = use("csv_rows");
  const { delimiterOf, headerStart } = use("csv_layout");
  const { refuseImpostor } = use("csv_impostors");
  const { optionsFor, textFor } = use("arguments");
  const { distinctNames, objectsOf } = use("columns");
  const OTHER_FORMATS = [
    [/^PK\x03\x04/, "is a zip archive, such as an .xlsx file. Use XLSX.parse or ZIP.parse on its bytes"],
    [/^[^\0]{0,4}\0[^\0]\0[^\0]\0/, 'is UTF-16 that was read as UTF-8. Decode its bytes with TextDecoder("utf-16le")'],
    [/^\s*<(?:!doctype|html|\?xml)\b/i, "is HTML or XML. Use HTML.select or XML.parse"],
  ];

  function checkedDelimiter(name, delimiter) {
    if (delimiter == null || (typeof delimiter === "string" && /^[^"\r\n]$/.test(delimiter))) return delimiter;
    throw new TypeError(`${name} takes one character as its delimiter, such as ";" or "\\t".`);
  }

  /** The text up to a closing fence, that fence, and where the table starts after a mark or an opening fence. */
  function unwrapped(given) {
    const start = given.startsWith("\ufeff") ? 1 : 0;
    const opening = given.slice(start, 200);
    for (const [pattern, cause] of OTHER_FORMATS) if (pattern.test(opening)) throw unreadable(`The text ${cause}.`);
    const fence = given.trimEnd().endsWith("```") ? /^\s*```[^\r\n]*(?:\r\n?|\n)?/.exec(opening) : null;
    if (fence === null) return { text: given, ending: "", start };
    const end = given.trimEnd().length - 3;
    return { text: given.slice(0, end), ending: given.slice(end), start: Math.min(start + fence[0].length, end) };
  }

  function afterLines(name, text, count) {
    if (!Number.isInteger(count) || count < 0) throw new TypeError(`${name} takes a number of lines as its skip.`);
    const lineEnd = /\r\n?|\n/g;
    for (let i = 0; i < count; i++) if (!lineEnd.test(text)) return text.length;
    return lineEnd.lastIndex;
  }

  function readTable(name, given, options, { withSpans = false } = {}) {
    try {
      return tableOf(name, textFor(name, given), options, withSpans);
    } catch (error) {
      throw error instanceof SyntaxError ? new SyntaxError(`${name}: ${error.message}`) : error;
    }
  }

  function tableOf(name, given, options, withSpans) {
    const { text, ending, start: top } = unwrapped(given);
    const { header = true, skip, trim = true } = optionsFor(name, options, ["header", "delimiter", "skip", "trim"]);
    if (typeof header !== "boolean") throw new TypeError(`${name} takes true or false as its header.`);
    if (skip === undefined) refuseImpostor(text.slice(top), header);
    const declared = /^"?sep=(.)"?(?:\r\n?|\n)/i.exec(text.slice(top, top + 10)); // as Excel reads it
    const start = Math.max(top + (declared?.[0].length ?? 0), afterLines(name, text, skip ?? 0));
    const delimiter = checkedDelimiter(name, options?.delimiter) ?? declared?.[1] ?? delimiterOf(text, start, header);
    const at = header && skip === undefined ? headerStart(text, start, delimiter) : start;
    const reader = new Reader(text, at, delimiter, trim);
    const table = { text, ending, start: top, delimiter, trims: trim, hasHeader: header, rows: [], spans: [] };
    function next() {
      const cells = reader.next();
      if (cells === undefined) return undefined;
      if (header && cells.findLastIndex((cell) => cell !== "") >= table.names.length) {
        throw tooWide(reader, cells, table.names, delimiter);
      }
      if (withSpans) table.spans.push(reader.span());
      return cells;
    }
    if (header) {
      table.header = reader.next() ?? [];
      table.headerSpan = table.header.length > 0 ? reader.span() : undefined;
      table.names = distinctNames(table.header);
      table.rows = objectsOf(table.header, table.names, next);
    } else {
      for (let cells; (cells = next()) !== undefined;) table.rows.push(cells);
    }
    return table;
  }

  function tooWide(reader, cells, names, delimiter) {
    const shown = JSON.stringify(delimiter);
    return unreadable(
      `Line ${reader.lineAt(reader.rowStart)} has ${cells.length} cells, and the header has ${names.length} ` +
        `(${names.join(delimiter).slice(0, 120)}). A cell may hold an unquoted ${shown}. Pass {header: false} for ` +
        "rows as arrays, {delimiter} if that one is wrong, or {skip: N} if the header is below N other lines.",
    );
  }

  return { checkedDelimiter, readTable };
});
