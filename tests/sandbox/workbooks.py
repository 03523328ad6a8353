"""Builds archives and .xlsx workbooks for the tests and the benchmark."""

import io
import warnings
import zipfile
from html import escape
from typing import NamedTuple

_MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
_KINDS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_FORMATS = {"day": 14, "time": 21, "moment": 22, "span": 46}


class Cell(NamedTuple):
    """A cell as the file spells it."""

    content: str
    attributes: str = ""


def styled(kind, serial):
    return Cell(f"<v>{serial}</v>", f's="{list(_FORMATS).index(kind) + 1}"')


def zipped(members, method=zipfile.ZIP_DEFLATED):
    """`members` is pairs of a name and its content."""
    with zipfile.ZipFile(data := io.BytesIO(), "w", method) as archive, warnings.catch_warnings(action="ignore"):
        for name, content in members:
            archive.writestr(name, content)
    return data.getvalue()


def sheet(rows, *, top=1, left="A", merged=()):
    """A sheet's XML, of at most 26 columns."""
    lines = []
    for number, row in enumerate(rows, top):
        cells = (_cell(f"{chr(at)}{number}", value) for at, value in enumerate(row, ord(left)) if value is not None)
        lines.append(f'<row r="{number}">{"".join(cells)}</row>')
    merges = "".join(f'<mergeCell ref="{cells}"/>' for cells in merged)
    return f"<sheetData>{''.join(lines)}</sheetData>{merges and f'<mergeCells>{merges}</mergeCells>'}"


def _cell(place, value):
    if isinstance(value, str):
        value = Cell(f'<is><t xml:space="preserve">{escape(value)}</t></is>', 't="inlineStr"')
    elif not isinstance(value, Cell):
        value = Cell(f"<v>{value + 0}</v>", 't="b"' if isinstance(value, bool) else "")
    return f'<c r="{place}" {value.attributes}>{value.content}</c>'


def workbook(sheets, *, hidden=(), settings=""):
    """`sheets` is each sheet's XML by its name, or the rows of an only sheet."""
    sheets = sheets if isinstance(sheets, dict) else {"Data": sheet(sheets)}
    entries, links, parts = "", "", []
    for n, (name, xml) in enumerate(sheets.items(), 1):
        state = "hidden" if name in hidden else "visible"
        entries += f'<sheet name="{escape(name)}" sheetId="{n}" state="{state}" r:id="r{n}"/>'
        links += f'<Relationship Id="r{n}" Type="{_KINDS}/worksheet" Target="worksheets/sheet{n}.xml"/>'
        parts.append((f"xl/worksheets/sheet{n}.xml", f'<worksheet xmlns="{_MAIN}">{xml}</worksheet>'))
    styles = "".join(f'<xf numFmtId="{number}"/>' for number in (0, *_FORMATS.values()))
    book = f'<workbook xmlns="{_MAIN}" xmlns:r="{_KINDS}">{settings}<sheets>{entries}</sheets></workbook>'
    root = f'<Relationship Id="r1" Type="{_KINDS}/officeDocument" Target="xl/workbook.xml"/>'
    return zipped(
        [
            ("_rels/.rels", f"<Relationships>{root}</Relationships>"),
            ("xl/workbook.xml", book),
            ("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>"),
            ("xl/styles.xml", f'<styleSheet xmlns="{_MAIN}"><cellXfs>{styles}</cellXfs></styleSheet>'),
            *parts,
        ]
    )
