// CSV.
define("csv", () => {
  const { described, optionsFor } = use("arguments");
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
    const cellOf = (value) => written(cellText(value, "CSV.stringify"), delimiter);
    const line = (cells) => `${Array.from(cells, cellOf).join(delimiter)}\n`;
    const cellsOf = (row) =>
      areArrays ? row : Array.from(names, (name) => (Object.hasOwn(row, name) ? row[name] : ""));
    return (header && names.size > 0 ? line(names) : "") + rows.map((row) => line(cellsOf(row))).join("");
  }

  return { CSV: { parse, edit, stringify } };
});
