"""Recognises an error that a server sent as an ordinary result: by the entry's `failsWhen`, or by how it opens."""

import re

from pydantic_core import SchemaError, SchemaValidator, core_schema

MAX_SEARCHED_CHARACTERS = 1_000_000

_PROSE_OPENING = re.compile(
    r"""
    (?: \[ (?:error|fatal) \]
      | [^\w"'{\[]{0,8}  # There may be a bullet, an emoji or bold type first.
        (?: (?: (?! (?:no|zero|\d+|\w+ed) [ ] ) \w+ [ ] | (?:unexpected|unhandled) [ ] )?  # "Database", but not "Fixed"
            [\w.]* (?:error|exception) (?: [ ] [(\[]? -?\d+ [)\]]? )? \** :
          | error [ ] (?:\w+ing|while|during|in|on|at|from) \b [^:\n]{0,100} :
          | (?:failed|fatal) \** :
          | failed [ ] to [ ]
          | an [ ] (?:\w+ [ ])? error [ ] occurred
          | traceback [ ] \(most
        )
    )""",
    re.IGNORECASE | re.VERBOSE,
)
# The quotes may be single, because some servers print a Python dict.
_OBJECT_OPENING = re.compile(
    r"""
    \{ \s* ["']
    (?: errors? ["'] \s* : \s*+ (?! null | none | false | 0 \s* [,}] | "" | '' | \[ \s* \] | \{ \s* \} )
      | (?:ok|success) ["'] \s* : \s* false
      | status ["'] \s* : \s* ["'] error ["']
    )""",
    re.IGNORECASE | re.VERBOSE,
)


def opens_like_an_error(opening: str) -> bool:
    """This is a guess. Give it a text's first few hundred characters."""
    opening = opening.lstrip()
    return bool(_PROSE_OPENING.match(opening) or _OBJECT_OPENING.match(opening))


def has_id(value: object) -> bool:
    """A result with an id is a thing, and any `error` in it is that thing's own."""
    return isinstance(value, dict) and any(value.get(name) is not None for name in ("id", "_id", "Id", "ID", "uuid"))


def says_it_failed(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    if value.keys() == {"result"}:  # Python's MCP servers wrap a value in this.
        return not has_id(value["result"]) and says_it_failed(value["result"])
    return value.get("ok") is False or value.get("success") is False or bool(value.get("error") or value.get("errors"))


class FailurePattern:
    """An entry's `failsWhen`.

    Python's own engine can take years over an innocent pattern, and would stop the whole gateway meanwhile. This is
    Rust's engine, by way of pydantic-core. Its time is linear in the text, so it has no lookaround or backreferences.
    """

    def __init__(self, pattern: str) -> None:
        """Raises ValueError, with the reason, if the pattern cannot be used."""
        try:
            self._validator = SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))
        except SchemaError as error:
            raise ValueError(str(error).splitlines()[-1].strip().removeprefix("error: ")) from None

    def is_found_in_all_of(self, text: str) -> bool:
        """For a pattern that must see the text's end. A text with half a character never matches."""
        return self._validator.isinstance_python(text)

    def is_found_in(self, text: str) -> bool:
        searched = text[:MAX_SEARCHED_CHARACTERS]
        if not searched.isascii():
            searched = searched.encode("utf-8", "replace").decode()  # The engine takes no half characters.
        return self._validator.isinstance_python(searched)
