"""Refuses an integer literal that a JavaScript number cannot hold, such as a long id."""

import re
from decimal import Decimal

from callsheet_sandbox.compile.syntax.findings import Role
from callsheet_sandbox.compile.syntax.reader import Reader

_SHORTEST_UNSAFE = len(hex(2**53))
_INTEGER = re.compile(r"[1-9]\d*|0[xob][\da-f]+", re.ASCII)
_LONGEST_FINITE = 308


def check_integers(reader: Reader) -> None:
    """Raises Unsupported."""
    for start, end in reader.spans(Role.NUMBER):
        if end - start >= _SHORTEST_UNSAFE and _loses_digits(literal := reader.text[start:end]):
            shown = literal[:40]
            message = f'The integer {shown} is past 2^53, and would lose digits. Write {shown}n, or "{shown}" as text.'
            reader.refuse(message, start)


def _loses_digits(literal: str) -> bool:
    """A decimal must come out of JSON with the same digits. A mask or a divisor in another base must be exact."""
    digits = literal.replace("_", "").lower()
    if not _INTEGER.fullmatch(digits):
        return False
    if len(digits) > _LONGEST_FINITE or (value := int(digits, 0)).bit_length() > 1023:
        return True
    return (Decimal(repr(float(value))) if digits.isdecimal() else int(float(value))) != value
