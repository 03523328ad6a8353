// CSV.edit. A row or a cell that the program did not change keeps its text, wherever it has moved to.
define("csv_edit", () => {
  const { described, pathOf } = use("arguments");
  const { cellText, needsQuotes, written } = use("csv_cells");
  const { Reader } = use("csv_rows");
  const { readTable } = use("csv_table");
  const { checkFunction, edited } = use("editing");
  const { standIns } = use("json");
  const { isObject, matchItems, matchKeys } = use("matching");
  const NAME = "CSV.edit";
  const DECIMAL_COMMA = /^-?\d+,\d+$/;
  const PADDING = /^([ \t]*)[^]*?([ \t]*)$/;

  const refusal = (steps, problem) => new TypeError(`${NAME}: ${pathOf("rows", steps)} ${problem}`);
  const isQuoted = (source) => source.trimStart().startsWith('"') && source.trimEnd().endsWith('"');
  const own = (row, name) => (Object.hasOwn(row, name) ? row[name] : undefined);

  class Editor {
    #table;
    #before;
    #indexes;
    #reader;
    #lineEnd;
    #quotesColumn;

    constructor(table) {
      const { text, rows, spans, headerSpan, delimiter, trims } = (this.#table = table);
      this.#before = rows.map((row) => (Array.isArray(row) ? [...row] : { ...row }));
      this.#indexes = new Map(rows.map((row, index) => [row, index]));
      this.#reader = new Reader(text, 0, delimiter, trims);
      const endOf = (span) => span && /^(?:\r\n?|\n)/.exec(text.slice(span.end, span.end + 2))?.[0];
      this.#lineEnd = endOf(headerSpan ?? spans[0]) ?? /\r\n?|\n/.exec(text)?.[0] ?? "\n";
      // New cells are quoted where the last row has quotes that it does not need.
      const model = spans.at(-1) ?? headerSpan;
      const sources = model ? this.#reader.sourcesAt(model.start) : [];
      const isQuotedByChoice = (source) => isQuoted(source) && !needsQuotes(source.trim().slice(1, -1), delimiter);
      const quotesAll = sources.some(isQuotedByChoice) && sources.every(isQuoted);
      this.#quotesColumn = (column) => quotesAll || isQuotedByChoice(sources[column] ?? "");
    }

    wasGiven = (object) => this.#indexes.has(object);

    write() {
      const { rows, hasHeader } = this.#table;
      for (let at = 0; at < rows.length; at++) {
        const row = rows[at];
        standIns.refuse?.(row, NAME);
        if (!isObject(row) || Array.isArray(row) === hasHeader || row instanceof Promise || row instanceof Map) {
          const kind = hasHeader ? "an object of cells by column name" : "an array of cells";
          throw refusal([at], `is ${described(row)}. A row is ${kind}, and splice removes one.`);
        }
      }
      const matches = matchItems(this.#before, rows, (row) => this.#indexes.get(row));
      if (!hasHeader) return this.#joined(undefined, matches, (at) => this.#arrayLine(at, matches[at]));
      const columns = this.#columns(matches);
      const { names } = this.#table;
      const isSameShape = columns.length === names.length && columns.every(({ from }, at) => from === at);
      const lineOf = (at) => this.#objectLine(at, matches[at], columns, isSameShape);
      return this.#joined(this.#headerLine(columns), matches, lineOf);
    }

    /** Each column's name in the rows, and its old position, which a new one lacks. */
    #columns(matches) {
      const { rows, names, header } = this.#table;
      const used = new Set();
      for (const row of rows) for (const name of Object.keys(row)) used.add(name);
      const pairs = rows.flatMap((row, at) => (matches[at] < 0 ? [] : [[this.#before[matches[at]], row]]));
      const wasSeen = (name) => pairs.length > 0 && Object.hasOwn(pairs[0][0], name);
      const gone = new Set(names.filter((name) => wasSeen(name) && !used.has(name)));
      const positions = new Map(names.map((name, position) => [name, position]));
      const oldNames = new Map();
      for (const name of used) {
        if (positions.has(name)) continue;
        const old = [...gone].find((old) => pairs.every(([before, after]) => before[old] === after[name]));
        if (gone.delete(old)) oldNames.set(name, old);
      }
      // The order of the keys counts only if the old rows agree on it, since a new row may list them in any order.
      const firstKeys = Object.keys(pairs[0]?.[1] ?? {});
      const hasOtherOrder = ([, row]) => Object.keys(row).some((name, at) => name !== firstKeys[at]);
      const isAllNew = rows.length === 1 && !this.wasGiven(rows[0]) && this.#before.length > 1;
      const leading = isAllNew || pairs.some(hasOtherOrder) ? [] : firstKeys;
      const isBlank = (name) => header[positions.get(name)] === "" && !used.has(name);
      const renamed = new Set(oldNames.values());
      const kept = names.filter((name) => !gone.has(name) && !renamed.has(name) && !isBlank(name));
      const listed = new Set(leading);
      const wanted = new Set([...(kept.every((name) => listed.has(name)) ? leading : []), ...kept, ...used]);
      const unnamed = new Set(names.filter((_, position) => header[position] === ""));
      const { keys } = matchKeys(names, [...wanted], oldNames, unnamed);
      const columns = keys.map(({ name, old }) => ({ name, old, from: positions.get(old) }));
      // A column with neither name nor values stays where it was. Those of trailing delimiters stay at the end.
      const lastNamed = names.findLastIndex((name) => !isBlank(name));
      names.forEach((name, from) => {
        if (!isBlank(name) || gone.has(name) || renamed.has(name)) return;
        const at = from > lastNamed ? columns.length : columns.findIndex((column) => column.from === from - 1) + 1;
        columns.splice(at, 0, { name, old: name, from });
      });
      return columns;
    }

    #headerLine(columns) {
      const { headerSpan, delimiter } = this.#table;
      if (columns.length === 0) return undefined;
      const sources = headerSpan ? this.#reader.sourcesAt(headerSpan.start) : [];
      const quotesAll = sources.length > 0 && sources.every(isQuoted);
      const cellOf = ({ name, old, from }) =>
        name === old ? sources[from] : this.#cell(cellText(name, NAME), sources[from], quotesAll);
      return columns.map(cellOf).join(delimiter);
    }

    #objectLine(at, index, columns, isSameShape) {
      const { rows, names, spans, text, delimiter } = this.#table;
      const [row, before] = [rows[at], this.#before[index]];
      const oldText = ({ old }) => (old === undefined || index < 0 ? "" : (own(before, old) ?? ""));
      const texts = columns.map((column) => this.#textOf(row, at, column.name, oldText(column)));
      const isKept = (column, position) => texts[position] === oldText(column);
      if (index >= 0 && isSameShape && columns.every(isKept)) return text.slice(spans[index].start, spans[index].end);
      this.#refuseEmpty(at, texts);
      const sources = index < 0 ? [] : this.#reader.sourcesAt(spans[index].start);
      const cells = columns.map((column, position) => {
        const isOld = index >= 0 && column.from !== undefined && isKept(column, position);
        return isOld
          ? sources[column.from]
          : this.#cell(texts[position], sources[column.from], this.#quotesColumn(column.from));
      });
      while (cells.at(-1) === undefined) cells.pop(); // A short row stays short.
      return [...cells, ...sources.slice(names.length)].join(delimiter);
    }

    #arrayLine(at, index) {
      const { rows, spans, text, delimiter } = this.#table;
      const [row, before] = [rows[at], this.#before[index] ?? []];
      const texts = Array.from(row, (_, column) => this.#textOf(row, at, column, before[column] ?? ""));
      if (index >= 0 && texts.length === before.length && texts.every((cell, column) => cell === before[column])) {
        return text.slice(spans[index].start, spans[index].end);
      }
      this.#refuseEmpty(at, texts);
      const sources = index < 0 ? [] : this.#reader.sourcesAt(spans[index].start);
      const cellOf = (from, column) =>
        texts[column] === before[from]
          ? sources[from]
          : this.#cell(texts[column], sources[from], this.#quotesColumn(column));
      return matchItems(before, texts).map(cellOf).join(delimiter);
    }

    #textOf(row, at, step, oldText) {
      const value = own(row, step);
      if (value === oldText) return value;
      standIns.refuse?.(value, NAME);
      if (typeof value === "string") return value;
      if (value === undefined && oldText !== "" && (Object.hasOwn(row, step) || Array.isArray(row))) {
        throw refusal([at, step], 'is undefined, which would clear the cell. Write "" to do that.');
      }
      if (typeof value === "number" && !Number.isFinite(value)) {
        throw refusal([at, step], `is ${value}. Cells are strings: check how the number was read from them.`);
      }
      return cellText(value, NAME, isObject(value) || typeof value === "function" ? pathOf("rows", [at, step]) : "");
    }

    #refuseEmpty(at, texts) {
      if (texts.some((cell) => cell.trim() !== "")) return;
      throw refusal([at], `has only empty cells, so it would not be read as a row. Use rows.splice(${at}, 1).`);
    }

    /** A cell's new text, with the quotes and the padding of its old one. */
    #cell(text, source, quotesIfNew) {
      const { delimiter, trims } = this.#table;
      const wantsQuotes = source ? isQuoted(source) : quotesIfNew;
      const isBareNumber = !wantsQuotes && delimiter !== "," && DECIMAL_COMMA.test(text) && !text.includes(delimiter);
      const cell = isBareNumber ? text : written(text, delimiter, wantsQuotes);
      if (!trims || !source || source.trim() === source || source.trim() === "") return cell;
      const [, left, right] = PADDING.exec(source);
      // Most readers take a quote for one only at the very start of a cell.
      return cell.startsWith('"') && !wantsQuotes ? cell : left + cell + right;
    }

    /** Empty rows and line ends stay where they are, and the rows that are left fill the places of old ones. */
    #joined(headerLine, matches, lineOf) {
      const { text, ending, start, spans, headerSpan } = this.#table;
      const lineEnd = this.#lineEnd;
      const pieces = [];
      let at = 0;
      let next = 0;
      const isOpen = text.length > start && !/[\r\n]$/.test(text);
      const whole = isOpen ? text + lineEnd : text;
      const afterLineEnd = (end) => end + (whole.startsWith("\r\n", end) ? 2 : 1);
      const copyTo = (end) => pieces.push(whole.slice(at, (at = end)));
      const addNewRows = () => {
        while (matches[next] < 0) pieces.push(lineOf(next++), lineEnd);
      };
      const putLine = (span, line) => {
        copyTo(span.start);
        pieces.push(line);
        at = span.end;
        copyTo(afterLineEnd(span.end));
      };
      if (headerSpan) putLine(headerSpan, headerLine);
      if (spans.length > 0 || !headerSpan) copyTo(spans[0]?.start ?? whole.length);
      if (!headerSpan && headerLine !== undefined) pieces.push(headerLine, lineEnd);
      addNewRows();
      const kept = new Set(matches);
      spans.forEach((span, index) => {
        if (kept.has(index)) {
          putLine(span, lineOf(next++));
          addNewRows();
        } else {
          copyTo(span.start);
          at = afterLineEnd(span.end);
        }
      });
      copyTo(whole.length);
      const joined = pieces.join("");
      return (isOpen ? joined.replace(/(?:\r\n?|\n)$/, "") : joined) + ending;
    }
  }

  function edit(text, change, options) {
    const table = readTable(NAME, text, options, { withSpans: true });
    checkFunction(NAME, change);
    const editor = new Editor(table);
    const example = "(rows) => { rows.splice(0, rows.length, ...rows.filter(...)) }";
    const write = () => editor.write();
    return edited({ name: NAME, text, value: table.rows, change, write, wasGiven: editor.wasGiven, example });
  }

  return { edit };
});
