// XLSX. The worker gives a sheet's cells, and they become rows as those of a CSV text do.
define("xlsx", () => {
  const { optionsFor } = use("arguments");
  const { distinctNames, objectsOf } = use("columns");
  const { headerIndex, SAMPLE_ROWS } = use("csv_layout");
  const { parsedBytes } = use("parsers");
  const NAME = "XLSX.parse";

  function checkedOptions(options) {
    const given = optionsFor(NAME, options, ["sheet", "header", "skip", "trim", "uncalculated"]);
    const { sheet = null, header = true, skip, trim = true, uncalculated } = given;
    const check = (isRight, usage) => {
      if (!isRight) throw new TypeError(`${NAME} takes ${usage}.`);
    };
    check(sheet === null || typeof sheet === "string" || Number.isInteger(sheet), "a name or an index as its sheet");
    check(typeof header === "boolean", "true or false as its header");
    check(skip === undefined || (Number.isInteger(skip) && skip >= 0), "a number of rows as its skip");
    check(uncalculated === undefined || uncalculated === "formula", 'only "formula" for uncalculated');
    return { sheet, header, skip, trim, givesFormulas: uncalculated === "formula" };
  }

  /** The rows below `skip` that hold more than spaces, each with its number in the sheet. */
  function filledRows({ rows, numbers }, skip, trim) {
    const trimmed = (cell) => (typeof cell === "string" ? cell.trim() : cell);
    return rows
      .map((cells, i) => ({ cells: trim ? cells.map(trimmed) : cells, number: numbers[i] }))
      .filter(({ cells, number }) => number > skip && cells.some((cell) => trimmed(cell) !== ""));
  }

  function headerAmong(rows) {
    const sample = rows.slice(0, SAMPLE_ROWS).map(({ cells, number }, i) => ({
      cells: cells.map((cell) => `${cell}`.trim()),
      number,
      followsEmptyRow: number > (rows[i - 1]?.number ?? 0) + 1,
    }));
    try {
      return headerIndex(sample, "row", (row) => row.number);
    } catch (error) {
      throw error instanceof SyntaxError ? new SyntaxError(`${NAME}: ${error.message}`) : error;
    }
  }

  function parse(bytes, options) {
    const { sheet, header, skip, trim, givesFormulas } = checkedOptions(options);
    const read = parsedBytes(NAME, "xlsx", bytes, sheet, givesFormulas);
    if (read.others.length > 0) {
      const [chosen, others] = [read.name, read.others].map((names) => JSON.stringify(names));
      console.warn(`${NAME} read the sheet ${chosen}. Pass {sheet} for another: ${others}.`);
    }
    const rows = filledRows(read, skip ?? 0, trim);
    if (!header || rows.length === 0) return rows.map((row) => row.cells);
    let at = skip === undefined ? headerAmong(rows) : 0;
    const headings = rows[at].cells.map(String);
    return objectsOf(headings, distinctNames(headings), () => rows[++at]?.cells);
  }

  return { XLSX: { parse, sheets: (bytes) => parsedBytes("XLSX.sheets", "sheet_names", bytes) } };
});
