// Splits CSV text into rows of cells, by RFC 4180 with any line ends. What the rows mean is decided in csv_layout.js.
define("csv_rows", () => {
  const [TAB, LF, CR, SPACE, QUOTE] = [9, 10, 13, 32, 34];

  const unreadable = (message) => new SyntaxError(message); // csv_table.js adds the function's name.

  class Reader {
    at;
    rowStart;
    followsEmptyRow = false;
    strayQuotes = 0; // They are kept as text. Many of them mean that the delimiter is wrong.
    #rowEnd;
    #text;
    #delimiter;
    #trims;
    #rowsEndInCr;

    constructor(text, at, delimiter, trims) {
      this.#text = text;
      this.at = at;
      this.#delimiter = delimiter.charCodeAt(0);
      this.#trims = trims;
      this.#rowsEndInCr = /[\r\n]/.exec(text)?.[0] === "\r";
    }

    lineAt(offset) {
      return (this.#text.slice(0, offset).match(/\r\n?|\n/g)?.length ?? 0) + 1;
    }

    /** The cells of the next row that has anything in it, or undefined at the end. */
    next() {
      const text = this.#text;
      for (this.followsEmptyRow = false; this.at < text.length; this.followsEmptyRow = true) {
        const cells = [];
        let isEmpty = true;
        let stop;
        this.rowStart = this.at;
        do {
          const cell = this.#cell();
          isEmpty &&= cell === "" || cell.trim() === "";
          cells.push(cell);
          this.#rowEnd = this.at;
          stop = this.at < text.length ? text.charCodeAt(this.at++) : LF;
        } while (stop === this.#delimiter);
        if (stop === CR && text[this.at] === "\n") this.at++;
        if (!isEmpty) return cells;
      }
      return undefined;
    }

    /** Where the last row stands, without its line end. */
    span() {
      return { start: this.rowStart, end: this.#rowEnd };
    }

    /** The cells of the row that starts there as they are written, with their quotes and spaces. */
    sourcesAt(rowStart) {
      const sources = [];
      this.at = rowStart;
      do {
        const start = this.at;
        this.#cell();
        sources.push(this.#text.slice(start, this.at));
      } while (this.#text.charCodeAt(this.at++) === this.#delimiter);
      return sources;
    }

    #cell() {
      const text = this.#text;
      const start = this.at;
      const first = this.#afterSpaces(start);
      if (first < text.length && text.charCodeAt(first) === QUOTE) {
        const quoted = this.#quotedCell(first);
        if (quoted !== undefined) return quoted;
      }
      let end = first;
      for (const { length } = text, delimiter = this.#delimiter; end < length; end++) {
        const code = text.charCodeAt(end);
        if (code === delimiter || code === LF || code === CR) break;
        if (code === QUOTE) this.strayQuotes++;
      }
      this.at = end;
      if (!this.#trims) return text.slice(start, end);
      while (end > first && this.#isSpace(text.charCodeAt(end - 1))) end--;
      return text.slice(first, end);
    }

    /** Undefined if the quotes are only part of the cell, as in `"Big" Joe`. */
    #quotedCell(opening) {
      const text = this.#text;
      let closing = text.indexOf('"', opening + 1);
      let hasQuotes = false;
      for (; closing >= 0 && text[closing + 1] === '"'; hasQuotes = true) closing = text.indexOf('"', closing + 2);
      if (closing < 0) {
        throw unreadable(`Line ${this.lineAt(opening)} opens a quote that never closes. The text may be cut short.`);
      }
      const cell = text.slice(opening + 1, closing);
      const end = this.#afterSpaces(closing + 1);
      const stop = end < text.length ? text.charCodeAt(end) : LF;
      if (stop !== this.#delimiter && stop !== LF && stop !== CR) {
        if (!/[\r\n]/.test(cell) && !cell.includes(String.fromCharCode(this.#delimiter))) return undefined;
        const where = `Line ${this.lineAt(opening)} has a quoted cell that goes on after its closing quote.`;
        throw unreadable(`${where} A quote inside a cell must be doubled.`);
      }
      this.at = end;
      const plain = hasQuotes ? cell.replaceAll('""', '"') : cell;
      return this.#rowsEndInCr && plain.includes("\r") ? plain.replace(/\r\n?/g, "\n") : plain;
    }

    #isSpace(code) {
      return (code === SPACE || code === TAB) && code !== this.#delimiter;
    }

    #afterSpaces(at) {
      while (at < this.#text.length && this.#isSpace(this.#text.charCodeAt(at))) at++;
      return at;
    }
  }

  return { Reader, unreadable };
});
