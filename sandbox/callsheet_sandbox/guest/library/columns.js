// Names a table's columns, and makes objects of its rows. CSV and workbooks share it.
define("columns", () => {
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

  /** `next` gives each row's cells, and then undefined. */
  function objectsOf(header, names, next) {
    const emptyRow = Object.fromEntries(names.filter((_, i) => header[i] !== "").map((name) => [name, ""]));
    const [rows, unnamedInUse] = [[], new Set()];
    for (let cells; (cells = next()) !== undefined;) {
      const row = { ...emptyRow }; // Every name is an own property, so setting `__proto__` sets only that.
      for (let i = 0; i < cells.length; i++) {
        if (cells[i] === "") continue;
        if (header[i] === "") unnamedInUse.add(names[i]);
        row[names[i]] = cells[i];
      }
      rows.push(row);
    }
    for (const name of unnamedInUse) for (const row of rows) row[name] ??= "";
    return rows;
  }

  return { distinctNames, objectsOf };
});
