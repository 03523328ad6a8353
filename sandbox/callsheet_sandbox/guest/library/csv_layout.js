// Works out a CSV text's delimiter, and which row is its header, from its first rows. Where it cannot tell, it says so.
define("csv_layout", () => {
  const { Reader, unreadable } = use("csv_rows");
  const DELIMITERS = [",", ";", "\t", "|"];
  const SAMPLE_ROWS = 200;
  const MAX_TITLE_ROWS = 30;
  const NUMBER_OR_DATE = /^[-+$€£]?\d[\d\s.,:/TZ+-]*%?$/;

  const filled = (row) => row.cells.filter((cell) => cell !== "").length;
  const hasNumber = (row) => row.cells.some((cell) => NUMBER_OR_DATE.test(cell));
  const isComment = (row) => /^#[ #]*\p{L}/u.test(row.cells[0]);

  function sampleOf(text, at, delimiter) {
    const reader = new Reader(text, at, delimiter, true);
    const sample = { delimiter, reader, rows: [], isBroken: false };
    try {
      for (let cells; sample.rows.length < SAMPLE_ROWS && (cells = reader.next()) !== undefined;) {
        sample.rows.push({ cells, start: reader.rowStart, followsEmptyRow: reader.followsEmptyRow });
      }
    } catch {
      sample.isBroken = true; // If this delimiter is chosen all the same, reading the text meets the same fault.
    }
    return sample;
  }

  /** How many rows have the width that is commonest among the rows that the delimiter splits, and that width. */
  function agreement({ rows }) {
    const byWidth = Map.groupBy(rows, (row) => row.cells.length);
    byWidth.delete(1);
    const counts = [...byWidth].map(([width, alike]) => ({ width, count: alike.length }));
    return counts.sort((a, b) => b.count - a.count || b.width - a.width)[0] ?? { width: 1, count: 0 };
  }

  function delimiterOf(text, at) {
    const samples = DELIMITERS.map((delimiter) => sampleOf(text, at, delimiter));
    const splitting = samples
      .map((sample) => ({ ...sample, ...agreement(sample) }))
      .filter(({ rows, count }) => count > 0 && (rows[0].cells.length > 1 || 2 * count >= rows.length));
    const faults = (sample) => sample.reader.strayQuotes + (sample.isBroken ? SAMPLE_ROWS : 0);
    // A delimiter that leaves numbers in the first row has split a value there, or has found no header.
    const rank = (sample) => [sample.count, -faults(sample), sample.delimiter === "\t", !hasNumber(sample.rows[0])];
    const order = (a, b) =>
      rank(b)
        .map((value, i) => value - rank(a)[i])
        .find(Boolean) ?? 0;
    const [best, second] = splitting.sort((a, b) => order(a, b) || b.width - a.width);
    if (second === undefined || order(best, second) !== 0 || best.width > second.width + 1)
      return best?.delimiter ?? ",";
    const [one, other] = [best, second].map(({ delimiter }) => JSON.stringify(delimiter));
    throw unreadable(
      `Both ${one} and ${other} split every row alike. Pass {delimiter: ${one}} or {delimiter: ${other}}.`,
    );
  }

  /** Where the header begins. Titles, comments and an export's details may stand above it. */
  function headerStart(text, at, delimiter) {
    const { rows, reader } = sampleOf(text, at, delimiter);
    const fullest = Math.max(...rows.map(filled));
    if (fullest <= 1) return at;
    // Some programs write the header itself as a comment, with numbers right below it.
    const firstPlain = rows.find((row) => !isComment(row));
    const hasPlainHeader = firstPlain !== undefined && !hasNumber(firstPlain) && rows.some(hasNumber);
    const isTitle = (row) =>
      (filled(row) === 1 && row.cells[0] !== "") || (isComment(row) && (hasPlainHeader || filled(row) < fullest));
    const top = rows.slice(0, MAX_TITLE_ROWS);
    const first = Math.max(
      top.findIndex((row) => !isTitle(row)),
      0,
    );
    const full = top.findIndex((row, i) => i >= first && filled(row) === fullest && !hasNumber(row));
    const doubt = (one, other) => {
      const [a, b] = [one, other].map((row) => reader.lineAt(row.start));
      return unreadable(
        `It is not clear whether line ${a} or line ${b} is the header. Pass {skip: ${a - 1}} or {skip: ${b - 1}}, ` +
          "the number of lines above it, or {header: false} for rows as arrays.",
      );
    };
    if (full > first) {
      const above = rows.slice(first, full);
      const isDetail = (row) => filled(row) < fullest || hasNumber(row) || row.cells[0].endsWith(":");
      const isApart = rows[full].followsEmptyRow && full + 1 < rows.length;
      const looksLikeHeader =
        !hasNumber(above[0]) && above[0].cells.length >= fullest && filled(above[0]) >= fullest - 1;
      if (isApart && above.every(isDetail) && !(looksLikeHeader && above.length > 1)) return rows[full].start;
      const lacksOnlyFirstName = above[0].cells[0] === "" && filled(above[0]) === fullest - 1;
      const allAreNarrow = above.every((row) => filled(row) < fullest);
      if (allAreNarrow && above.some(hasNumber) && !looksLikeHeader) return rows[full].start;
      if (allAreNarrow && above.length <= 2 && !lacksOnlyFirstName) throw doubt(above[0], rows[full]);
    }
    const isData = (row) => NUMBER_OR_DATE.test(row.cells[0]) || (hasNumber(row) && !row.followsEmptyRow);
    if (first > 0 && isData(rows[first])) throw doubt(rows[first - 1], rows[first]);
    const isRightBelowOneName = first === 1 && rows[0].cells.length === 1 && !rows[1].followsEmptyRow;
    if (isRightBelowOneName && fullest === 2 && text.slice(rows[1].start, rows[2]?.start).includes(`${delimiter} `)) {
      throw unreadable(
        `Line ${reader.lineAt(rows[0].start)} may be a title, or the name of one column whose cells hold "${delimiter} ". ` +
          'Pass {skip: 1} for a title, or {delimiter: "\\t"} for one column.',
      );
    }
    const [second, ...rest] = rows.slice(first + 1);
    const isAllNumbers = (row) => row.cells.every((cell) => NUMBER_OR_DATE.test(cell));
    const namesNumbers =
      rest.length > 1 && filled(second) === fullest && !hasNumber(second) && rest.every(isAllNumbers);
    if (namesNumbers) throw doubt(rows[first], second);
    return rows[first].start;
  }

  return { delimiterOf, headerStart };
});
