"""Workbooks, read by Calamine. Which row of a sheet is its header is decided in the guest, as for CSV."""

import io
import json
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from python_calamine import (
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from callsheet_sandbox.worker.parsers import archives, workbook_formulas
from callsheet_sandbox.worker.parsers.other_formats import OFFICE_MARK, ZIP_MARK, not_a
from callsheet_sandbox.worker.parsers.plain import TooLarge, Unreadable, json_for

_MAX_NAMES_SHOWN = 30
_MAX_ROWS_OF_NOTES = 20
_ENCRYPTED = "The workbook is encrypted. Have it saved without a password."
_ENCRYPTED_PART = "EncryptedPackage".encode("utf-16le")

Rows = dict[int, list[Any]]  # Those that hold anything, by their index from 0.


class _Sheet(NamedTuple):
    name: str
    rows: Rows
    uncalculated: list[tuple[str, str]]


json_for.register(CellError, lambda error: error.value)


def sheet_names(data: bytes) -> list[str]:
    """Raises Unreadable."""
    with _opened(data) as book:
        return _worksheets(book)


def parse(data: bytes, wanted: str | int | None, gives_formulas: bool) -> dict[str, Any]:
    """A sheet's rows with their numbers, and the sheets that were passed over. Raises Unreadable."""
    with _opened(data) as book:
        names = _worksheets(book)
        if wanted is None:
            sheet, others = _only_table(book, data, names)
        else:
            sheet, others = _read(book, data, _name_of(wanted, names)), []
    if sheet.uncalculated and not gives_formulas:
        cell, formula = sheet.uncalculated[0]
        raise Unreadable(
            f"Cell {cell} of {_listed([sheet.name])} has the formula {formula[:100]} and no stored value, since what "
            f"wrote the file does not calculate ({len(sheet.uncalculated):,} in all). Have it saved by a spreadsheet "
            'program, or pass {uncalculated: "formula"} to get such cells as the text of their formulas.'
        )
    numbers = [index + 1 for index in sheet.rows]
    return {"name": sheet.name, "rows": list(sheet.rows.values()), "numbers": numbers, "others": others}


@contextmanager
def _opened(data: bytes) -> Iterator[CalamineWorkbook]:
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
            yield book
    except (Unreadable, MemoryError):
        raise
    except BaseException as error:  # A panic in Calamine is no Exception.
        if "Cell limit exceeded" in str(error):
            raise TooLarge("A sheet spans too many cells. Delete any that stand far from its table.") from None
        raise _why_unreadable(data, error) from None


def _why_unreadable(data: bytes, error: BaseException) -> Unreadable:
    if isinstance(error, PasswordError) or (data.startswith(OFFICE_MARK) and _ENCRYPTED_PART in data):
        return Unreadable(_ENCRYPTED)
    if data.startswith(ZIP_MARK):
        archive = archives.opened(data)
        names = archive.namelist()
        if "META-INF/manifest.xml" in names and b"encryption-data" in archive.read("META-INF/manifest.xml"):
            return Unreadable(_ENCRYPTED)
        if not any(name.lower().startswith(("xl/", "content.xml")) for name in names):
            return Unreadable(f"The bytes are a zip archive of {_listed(names)}, and not a workbook. Use ZIP.parse.")
    elif not data.startswith(OFFICE_MARK):
        return not_a("a workbook", data)
    return Unreadable(f"The file is cut short, damaged, or not a workbook ({str(error)[:200]}). Fetch it again.")


def _worksheets(book: CalamineWorkbook) -> list[str]:
    return [each.name for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]


def _name_of(wanted: str | int, names: list[str]) -> str:
    name = wanted if isinstance(wanted, str) else dict(enumerate(names)).get(wanted)
    if name is None or name not in names:
        asked = json.dumps(wanted, ensure_ascii=False)[:100]
        raise Unreadable(f"There is no sheet {asked}. Pass an index from 0, or one of these names: {_listed(names)}.")
    return name


def _only_table(book: CalamineWorkbook, data: bytes, names: list[str]) -> tuple[_Sheet, list[str]]:
    """The one visible sheet of data, and the names of the hidden sheets and the notes that were passed over."""
    hidden = [each.name for each in book.sheets_metadata if each.visible != SheetVisibleEnum.Visible]
    tables: list[_Sheet] = []
    notes: list[_Sheet] = []
    for name in names:
        if name not in hidden and len(tables) < 2 and (sheet := _read(book, data, name)).rows:
            is_notes = len(sheet.rows) <= _MAX_ROWS_OF_NOTES and all(len(row) == 1 for row in sheet.rows.values())
            (notes if is_notes else tables).append(sheet)
    found = tables or notes
    if len(found) > 1 or (hidden and not found):
        cause = "Several sheets hold data" if found else "The visible sheets are empty, and some are hidden"
        raise Unreadable(
            f"{cause}. Pass {{sheet}} with one of these names, which XLSX.sheets(bytes) gives too: {_listed(names)}."
        )
    sheet = found[0] if found else _Sheet("", {}, [])
    return sheet, hidden + [each.name for each in notes if each is not sheet]


def _read(book: CalamineWorkbook, data: bytes, name: str) -> _Sheet:
    formulas = workbook_formulas.uncalculated(archives.opened(data), name) if data.startswith(ZIP_MARK) else {}
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merges = sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        sheet, merges = book.get_sheet_by_name(name, load_merged_cells=False), []
    rows, left = _rows_of(sheet, formulas)
    _fill_down(rows, left, merges)
    return _Sheet(name, rows, list(formulas.values()))


def _rows_of(sheet: CalamineSheet, formulas: workbook_formulas.Formulas) -> tuple[Rows, int]:
    """The rows, all of one width, and the column that they begin in."""
    rows: Rows = {}
    columns = [column for _, column in formulas]
    if sheet.start and sheet.end:
        columns += sheet.start[1], sheet.end[1]
        every_row: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True)
        rows = {at: row for at, row in enumerate(every_row) if row.count("") < len(row)}
    left, right = min(columns, default=0), max(columns, default=0)
    if formulas and sheet.start and sheet.end:
        before, after = [""] * (sheet.start[1] - left), [""] * (right - sheet.end[1])
        rows = {at: before + row + after for at, row in rows.items()}
    for (at, column), (_, formula) in formulas.items():
        rows.setdefault(at, [""] * (right - left + 1))[column - left] = formula
    return dict(sorted(rows.items())), left


def _fill_down(rows: Rows, left: int, merges: list[tuple[tuple[int, int], tuple[int, int]]]) -> None:
    """A merged cell belongs to each row that it spans. Only its first column has it, so a title stays one cell."""
    indexes = list(rows)
    for (top, column), (bottom, _) in merges:
        if top in rows and 0 <= column - left < len(rows[top]):
            for at in indexes[bisect_right(indexes, top) : bisect_right(indexes, bottom)]:
                rows[at][column - left] = rows[top][column - left]


def _listed(names: list[str]) -> str:
    shown = ", ".join(json.dumps(name[:100], ensure_ascii=False) for name in names[:_MAX_NAMES_SHOWN])
    return shown + (f" and {len(names) - _MAX_NAMES_SHOWN:,} more" if len(names) > _MAX_NAMES_SHOWN else "")
