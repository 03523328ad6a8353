"""What an entry's config changes about its tools. It holds names, and no value."""

import re

from msgspec import Struct

from callsheet_connectors.spec import is_admitted

_CREDENTIAL = re.compile(r"(?:x|access|auth|api|private|bearer)*(?:token|apikey|authorization)")


class Options(Struct, frozen=True):
    filled: list[str]  # the parameters that the config fills, as in "header x-api-key" or "query key"
    has_authorization: bool
    included: list[str] | None
    excluded: list[str]

    def fills(self, place: str, name: str) -> bool:
        """A token that the config sends in one place need not be given again in another."""
        if f"{place} {name.lower() if place == 'header' else name}" in self.filled:
            return True
        if place == "header" and name.lower() == "authorization":
            return self.has_authorization
        is_sent_elsewhere = any(each.partition(" ")[2].lower() == name.lower() for each in self.filled)
        return is_sent_elsewhere and place != "path" and _is_credential(name)

    def may_fill(self, place: str, name: str) -> bool:
        """Some descriptions require a token as a parameter, although their servers take an Authorization header."""
        return self.has_authorization and place != "path" and _is_credential(name)

    def admits(self, name: str) -> bool:
        return is_admitted(name, self.included, self.excluded)


def _is_credential(name: str) -> bool:
    return _CREDENTIAL.fullmatch(re.sub(r"[-_]", "", name.lower())) is not None
