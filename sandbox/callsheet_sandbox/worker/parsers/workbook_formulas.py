"""Finds the formulas of an .xlsx sheet that were never calculated. Calamine reads those as empty, or as 0."""

import html
import re
import zipfile
from xml.etree import ElementTree

from callsheet_sandbox.worker.parsers.archives import pieces_of_member
from callsheet_sandbox.worker.parsers.plain import Unreadable

_PREFIX = rb"(?:\w+:)?"
_FORMULA_AND_VALUE = re.compile(
    rb"f(?<=[<:]f)(?:\s[^<>]*?)?(?:/>|>(?P<formula>[^<]*)</%bf>)\s*(?P<stored><%bv\b[^>]*>(?P<value>[^<]*)|<%bis\b)?"
    % (_PREFIX, _PREFIX, _PREFIX)
)
_CELL = re.compile(rb"<%bc[\s>]" % _PREFIX)
_PLACE = re.compile(rb"""\sr=["'](([A-Z]+)(\d+))["']""")
_IS_TEXT = re.compile(rb"""\st=["'](?:str|inlineStr)["']""")

Formulas = dict[tuple[int, int], tuple[str, str]]  # By row and column from 0, a cell's name and its formula.


def uncalculated(archive: zipfile.ZipFile, sheet_name: str) -> Formulas:
    """Raises Unreadable."""
    members = {member.filename.lower().replace("\\", "/"): member for member in archive.infolist()}

    def part(path: str) -> bytes:
        return b"".join(pieces_of_member(archive, members[path.lower()]))

    if "xl/workbook.xml" not in members:
        return {}
    book = ElementTree.fromstring(part("xl/workbook.xml"))
    sheet = next(each for each in book.iterfind(".//{*}sheet") if each.get("name") == sheet_name)
    link = next(value for name, value in sheet.items() if name.endswith("}id"))
    links = ElementTree.fromstring(part("xl/_rels/workbook.xml.rels"))
    target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
    awaits_calculation = any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr"))
    return _in_sheet(part(f"xl/{target.removeprefix('/').removeprefix('xl/')}"), awaits_calculation)


def _in_sheet(xml: bytes, awaits_calculation: bool) -> Formulas:
    """A writer that cannot calculate stores nothing. Or it stores 0 for every formula, and asks for a calculation."""
    empty: Formulas = {}
    zeros: Formulas = {}
    zeros_are_real = not awaits_calculation
    for found in _FORMULA_AND_VALUE.finditer(xml):
        value = (found["value"] or b"").strip()
        if value and (zeros_are_real or value != b"0"):
            zeros_are_real = True
            continue
        opening = xml.rfind(b"<", 0, found.start())
        cell = xml[xml.rfind(b"<", 0, opening) : opening]
        is_empty_text = not value and found["stored"] and _IS_TEXT.search(cell)
        if is_empty_text or not _CELL.match(cell):  # Sparklines and validations have formulas too.
            continue
        if place := _PLACE.search(cell):
            formula = html.unescape((found["formula"] or b"(shared formula)").decode(errors="replace"))
            (zeros if value else empty)[int(place[3]) - 1, _column(place[2])] = place[1].decode(), f"={formula}"
        elif not value:
            raise Unreadable("A formula has no stored value. Have the file saved by a spreadsheet program.")
    return empty if zeros_are_real else empty | zeros


def _column(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters))) - 1
