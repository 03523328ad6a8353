"""Refuses an integer literal that a JavaScript number cannot hold, such as a long id."""

import re
from decimal import Decimal

from callsheet_sandbox.compile.source import Source, Unsupported

_SHORTEST_UNSAFE = len(hex(2**53))
_INTEGER = re.compile(r"[1-9]\d*|0[xob][\da-f]+", re.ASCII)
_LONGEST_FINITE = 308


def check_integers(source: Source) -> None:
    """Raises Unsupported."""
    for node in source.all("number"):
        if node.end_byte - node.start_byte >= _SHORTEST_UNSAFE and _loses_digits(literal := source.text(node)):
            shown = literal[:40]
            message = f'The integer {shown} is past 2^53, and would lose digits. Write {shown}n, or "{shown}" as text.'
            raise Unsupported(message, source.line(node))


def _loses_digits(literal: str) -> bool:
    """A decimal must come out of JSON with the same digits. A mask or a divisor in another base must be exact."""
    digits = literal.replace("_", "").lower()
    if not _INTEGER.fullmatch(digits):
        return False
    if len(digits) > _LONGEST_FINITE or (value := int(digits, 0)).bit_length() > 1023:
        return True
    return (Decimal(repr(float(value))) if digits.isdecimal() else int(float(value))) != value
