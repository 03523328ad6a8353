// Works out a CSV text's delimiter, and which row is its header, from its first rows. Where it cannot tell, it says so.
define("csv_layout", () => {
  const { Reader, unreadable } = use("csv_rows");
  const DELIMITERS = [",", ";", "\t", "|"];
  const SAMPLE_ROWS = 200;
  const MAX_SAMPLE_LINES = 2000;
  const QUOTED_CELL_OR_LINE_END = /(?<=^|[,;\t|\r\n]) *"[^"]*(?:""[^"]*)*"(?= *(?:[,;\t|\r\n]|$))|[\r\n]+/g;
  const MAX_TITLE_ROWS = 30;
  const NUMBER_OR_DATE = /^[-+$€£]?\d[\d\s.,:/TZ+-]*%?$/;
  const ADDRESS = /^[^\s@]+@\S+$|^\w+:\/\//;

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

  /** The first lines, with no delimiter or line end left inside a cell that any of the delimiters would quote. */
  function outsideQuotes(text) {
    let [sample, at, lines] = ["", 0, 0];
    for (const { 0: found, index } of text.matchAll(QUOTED_CELL_OR_LINE_END)) {
      const isLineEnd = found[0] === "\r" || found[0] === "\n";
      sample += text.slice(at, index) + (isLineEnd ? found : found.replace(/[,;\t|\r\n]/g, "."));
      at = index + found.length;
      if (isLineEnd && ++lines === MAX_SAMPLE_LINES) return sample;
    }
    return sample + text.slice(at);
  }

  function candidate(text, delimiter) {
    const sample = sampleOf(text, 0, delimiter);
    const faults = sample.reader.strayQuotes + (sample.isBroken ? SAMPLE_ROWS : 0);
    // In a sentence or a date, a space follows every comma or semicolon.
    const isPunctuation = ",;".includes(delimiter) && !new RegExp(`${delimiter}(?! )`).test(text);
    return { ...sample, ...agreement(sample), faults, isPunctuation };
  }

  const isInDoubt = ({ isPunctuation, rows }) => isPunctuation || rows[0].cells.length === 1;

  /** Whether `wide` makes a table with far more columns out of the rows that `narrow` splits. */
  function isFarWider(wide, narrow) {
    const first = wide.rows.findIndex((row) => row.cells.length > 1);
    const isBelowTitle = first === 0 || wide.rows[first].followsEmptyRow;
    const rows = wide.rows.slice(first);
    // Uneven rows may be lists inside a cell, unless the narrow delimiter is itself in doubt.
    const widerCount = isInDoubt(narrow) ? rows.filter((row) => row.cells.length > narrow.width).length : wide.count;
    const isTable = 2 * widerCount > rows.length && wide.faults <= narrow.faults;
    return isBelowTitle && isTable && Math.min(wide.width, rows[0].cells.length) > narrow.width + 1;
  }

  /** Of two delimiters, the one that the text uses, or undefined. `best` splits at least as many rows alike. */
  function likelier(best, other, hasHeader) {
    if (best.count > other.count) {
      if (best.delimiter !== "," || !isFarWider(other, best)) return best;
      return isInDoubt(best) ? other : undefined;
    }
    const pair = [best, other];
    const only = (test) => (test(best) === test(other) ? undefined : pair.find(test));
    const clear =
      only((each) => each.faults === Math.min(best.faults, other.faults)) ?? only((each) => each.delimiter === "\t");
    if (clear !== undefined) return clear;
    const wider = only((each) => each.width > Math.min(best.width, other.width) + 1);
    const unspaced = only((each) => !each.isPunctuation);
    if (wider !== undefined) return unspaced === undefined || unspaced === wider ? wider : undefined;
    // A delimiter that leaves numbers in the header has split a value there.
    const isNamesOnly = (each) => !hasNumber(each.rows[0]);
    const named = hasHeader && best.width === other.width ? only(isNamesOnly) : undefined;
    return unspaced ?? named;
  }

  function delimiterOf(text, at, hasHeader) {
    const sample = outsideQuotes(text.slice(at));
    const splitting = DELIMITERS.map((delimiter) => candidate(sample, delimiter))
      .filter(({ rows, count }) => count > 0 && (rows[0].cells.length > 1 || 2 * count >= rows.length))
      .sort((a, b) => b.count - a.count || b.width - a.width);
    const winnerOf = (a, b) => (a.count >= b.count ? likelier(a, b, hasHeader) : likelier(b, a, hasHeader));
    const rivalOf = (each) => splitting.find((other) => other !== each && winnerOf(each, other) !== each);
    const winner = splitting.find((each) => rivalOf(each) === undefined);
    if (winner !== undefined || splitting.length === 0) return winner?.delimiter ?? ",";
    const [one, other] = [splitting[0], rivalOf(splitting[0])].map(({ delimiter }) => JSON.stringify(delimiter));
    throw unreadable(
      `Both ${one} and ${other} split the rows evenly. Pass {delimiter: ${one}} or {delimiter: ${other}}.`,
    );
  }

  /** Whether a lone cell, right above what would be the header, may as well be the name of a column of lists. */
  function mayBeOneColumn(text, [title, header, ...body], delimiter) {
    if (delimiter === "\t" || title.cells.length > 1 || header.followsEmptyRow || isComment(title)) return false;
    const headerText = text.slice(header.start, body[0]?.start);
    if (header.cells.length === 2 && headerText.includes(`${delimiter} `)) return true;
    if (header.cells.some((cell) => ADDRESS.test(cell))) return true;
    const isValue = (cell = "") => NUMBER_OR_DATE.test(cell) || ADDRESS.test(cell);
    const holdsValues = (column) => 2 * body.filter((row) => isValue(row.cells[column])).length > body.length;
    const hasQuotedCell = text.slice(header.start, body.at(-1)?.start).includes(`${delimiter}"`);
    return !hasQuotedCell && !header.cells.some((name, column) => !isValue(name) && holdsValues(column));
  }

  function headerStart(text, at, delimiter) {
    const { rows, reader } = sampleOf(text, at, delimiter);
    const lineOf = (row) => reader.lineAt(row.start);
    const index = headerIndex(rows, "line", lineOf, (first) => {
      if (!mayBeOneColumn(text, rows.slice(first - 1), delimiter)) return;
      throw unreadable(
        `Line ${lineOf(rows[first - 1])} may be a title, or the name of one column whose cells hold "${delimiter}". ` +
          `Pass {skip: ${lineOf(rows[first]) - 1}} for a title, or {delimiter: "\\t"} for one column.`,
      );
    });
    return rows[index]?.start ?? at;
  }

  /**
   * Which row is the header, in a text or in a sheet. Titles, comments and an export's details may stand above it.
   * `checkTitle` may throw for a row that is taken as the header only because all above it look like titles.
   */
  function headerIndex(rows, unit, numberOf, checkTitle) {
    const fullest = Math.max(...rows.map(filled));
    if (fullest <= 1) return 0;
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
      const [a, b] = [one, other].map(numberOf);
      return unreadable(
        `It is not clear whether ${unit} ${a} or ${unit} ${b} is the header. Pass {skip: ${a - 1}} or ` +
          `{skip: ${b - 1}}, the number of ${unit}s above it, or {header: false} for rows as arrays.`,
      );
    };
    if (full > first) {
      const above = rows.slice(first, full);
      const isDetail = (row) => filled(row) < fullest || hasNumber(row) || row.cells[0].endsWith(":");
      const isApart = rows[full].followsEmptyRow && full + 1 < rows.length;
      const looksLikeHeader =
        !hasNumber(above[0]) && above[0].cells.length >= fullest && filled(above[0]) >= fullest - 1;
      if (isApart && above.every(isDetail) && !(looksLikeHeader && above.length > 1)) return full;
      const lacksOnlyFirstName = above[0].cells[0] === "" && filled(above[0]) === fullest - 1;
      const allAreNarrow = above.every((row) => filled(row) < fullest);
      if (allAreNarrow && above.some(hasNumber) && !looksLikeHeader) return full;
      if (allAreNarrow && above.length <= 2 && !lacksOnlyFirstName) throw doubt(above[0], rows[full]);
    }
    const isData = (row) => NUMBER_OR_DATE.test(row.cells[0]) || (hasNumber(row) && !row.followsEmptyRow);
    if (first > 0 && isData(rows[first])) throw doubt(rows[first - 1], rows[first]);
    if (first > 0) checkTitle?.(first);
    const [second, ...rest] = rows.slice(first + 1);
    const isAllNumbers = (row) => row.cells.every((cell) => NUMBER_OR_DATE.test(cell));
    const namesNumbers =
      rest.length > 1 && filled(second) === fullest && !hasNumber(second) && rest.every(isAllNumbers);
    if (namesNumbers) throw doubt(rows[first], second);
    return first;
  }

  return { delimiterOf, headerIndex, headerStart, SAMPLE_ROWS };
});
