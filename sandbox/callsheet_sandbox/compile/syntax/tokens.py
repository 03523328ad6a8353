"""The patterns of tokens, and the sets of words that the grammar treats alike."""

import re

NAME, PRIVATE_NAME, NUMBER, STRING, END = "name", "private", "number", "string", "end"

_REST_OF_LINE = r"[^\n\r\u2028\u2029]*"
_GAP = rf"(?P<html>(?:<!--|\n[ \t]*-->){_REST_OF_LINE})|[^\S\n]+|[\n\ufeff]|//{_REST_OF_LINE}|/\*.*?\*/"
_SPACE_OUTSIDE_ASCII = r"\s\ufeff"
_ESCAPE = r"\\u(?:\{\w+\}|\w{4})"
_WORD = rf"(?:[\w$]+|[^\x00-\x7f{_SPACE_OUTSIDE_ASCII}]|{_ESCAPE})+"

# `>` is always a token alone, since it may close a list of types. `/` and a backtick are read on by the parser, which
# knows whether a regular expression or a template may begin there. The last alternative takes any other character.
# A comment with no end leaves `/*`, which fits nowhere. The usual gap and the usual marks come first, only for speed.
TOKEN = re.compile(
    rf"""
    [ ]* (?: (?![\s/<\ufeff]) | (?:{_GAP})* )
    (?: (?P<punctuation> [(){{}}\[\],;:] )
      | (?P<number> 0[xXoObB]\w+ | (?:[0-9][0-9_]*\.?[0-9_]*|\.[0-9][0-9_]*)(?:[eE][+-]?[0-9_]+)?n? )
      | (?P<name> {_WORD} )
      | (?P<string> "(?:[^"\\\n\r]+(?![^"\\\n\r])|\\\r\n|\\.)*" | '(?:[^'\\\n\r]+(?![^'\\\n\r])|\\\r\n|\\.)*' )
      | (?P<private> \#{_WORD} )
      | (?P<end> \Z )
      | (?P<mark> \.\.\. | => | /\* | [=!]==? | \+\+ | -- | \?\.(?![0-9])
                | (?:\*\*|<<|&&|\|\||\?\?|[-+*/%&|^<])=? | . )
    )""",
    re.VERBOSE | re.DOTALL,
)
GREATER_THAN_OPERATOR = re.compile(r">{1,3}=?")
REGULAR_EXPRESSION = re.compile(r"/(?:[^\\/\[\n\r]|\\.|\[(?:[^\\\]\n\r]|\\.)*\])+/\w*")
TEMPLATE_TEXT = re.compile(r"(?:[^\\`$]+|\\.|\$(?!\{))*", re.DOTALL)
LINE_BREAK = re.compile(r"\r\n?|[\n\u2028\u2029]")


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


RESERVED = words(
    "break case catch class const continue debugger default delete do else enum export extends false finally for "
    "function if import in instanceof new null return super switch this throw true try typeof var void while with"
)
KEYWORD_TYPES = words("any bigint boolean never number object string symbol undefined unknown")
CLOSERS = words(") ] } , ; :")  # No expression without a comma goes on past one of these.
PREFIX_OPERATORS = words("! ~ + - ++ -- typeof void delete")
ASSIGNMENT_OPERATORS = words("= += -= *= /= %= **= <<= >>= >>>= &= |= ^= &&= ||= ??=")

_LOOSEST_TO_TIGHTEST = (
    "?? ||",
    "&&",
    "|",
    "^",
    "&",
    "== != === !==",
    "< > <= >= instanceof in as satisfies",
    "<< >> >>>",
    "+ -",
    "* / %",
    "**",
)
PRECEDENCE = {operator: level for level, row in enumerate(_LOOSEST_TO_TIGHTEST, 1) for operator in row.split()}
