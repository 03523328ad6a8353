// CSV.
define("csv", () => {
  const { described, optionsFor, pathOf } = use("arguments");
  const { cellText, written } = use("csv_cells");
  const { checkedDelimiter, readTable } = use("csv_table");
  const { standIns } = use("json");

  const parse = (text, options) => readTable("CSV.parse", text, options).rows;
  const edit = (text, change, options) => use("csv_edit").edit(text, change, options);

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
    const line = (texts) => `${texts.map((text) => written(text, delimiter)).join(delimiter)}\n`;
    const textAt = (at, step) => {
      const value = Object.hasOwn(rows[at], step) ? rows[at][step] : "";
      // Only a value that may be refused needs its path, and making one for every cell would be slow.
      const isFit = typeof value === "string" || Number.isFinite(value);
      return cellText(value, "CSV.stringify", isFit ? "" : pathOf("rows", [at, step]));
    };
    const lineOf = (row, at) => line(Array.from(areArrays ? row.keys() : names, (step) => textAt(at, step)));
    const headings = header ? Array.from(names, (name) => cellText(name, "CSV.stringify")) : [];
    return (headings.length > 0 ? line(headings) : "") + rows.map(lineOf).join("");
  }

  return { CSV: { parse, edit, stringify } };
});
