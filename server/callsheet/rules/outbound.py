"""Whether a read could carry one connector's data out in a URL that the program has built."""

import html
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from callsheet.catalog.tool import Tool

KEPT_VALUES = "results"  # Its values may come from any connector, and a program may have built the URLs in them.

_SCHEME = r"(?:https?:|[a-z][a-z\d+.-]{0,20}://)"
_OPENS_AS_A_URL = re.compile(rf"[\x00-\x20]*(?:{_SCHEME}|//\w|www\.)", re.IGNORECASE)
_URL_IN_PROSE = re.compile(rf"{_SCHEME}\S+", re.IGNORECASE)
_NAMES_A_URL = re.compile(r"(?:ur[il]|link|href|host|hostname|domain|endpoint)s?$", re.IGNORECASE)
_AFTER_A_SCHEME = re.compile(r"""://[^\s"<>]+|(?<=["(])/[^\s"<>]+""")  # or a path that stands alone
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|(/))")
_MAX_WHOLE_CHARACTERS = 4 * 2**20  # Of older results, only the URLs are kept.
_MAX_URL_CHARACTERS = 16 * 2**20


class Provenance:
    """What one pass through a program has been given, and by whom."""

    def __init__(self) -> None:
        self.sources: list[str] = []  # in the order in which they first gave data
        self._whole: list[str] = []
        self._urls: list[str] = []
        self._whole_length = self._urls_length = 0

    def note(self, source: str, value_json: str = "", may_be_asked: Callable[[], bool] = bool) -> None:
        """The value is a connector's own result, whose URLs may therefore be followed, if any tool could do that."""
        if source not in self.sources:
            self.sources.append(source)
        self._whole.append(value_json)
        self._whole_length += len(value_json)
        if self._whole_length > _MAX_WHOLE_CHARACTERS:
            self._whole = self._whole if may_be_asked() else []
            self._keep_only_urls()

    def is_outbound(self, tool: Tool, args: Any, sources: int, given: Iterable[str]) -> bool:
        """The call was made after that many sources had given data. `given` has the code and the inputs."""
        if not tool.is_open_world or all(source == tool.connector for source in self.sources[:sources]):
            return False
        own = [_unescaped(text) for text in given]
        built = [url for url in _urls_in(args) if not any(url in text for text in own)]
        return any(not self._has_had(url) for url in built)

    def has_held(self, url: str) -> bool:
        """Whether a result had this very address, whole or as a path, and not only one that begins so."""
        self._keep_only_urls()
        whole = re.compile(rf"^{re.escape(re.sub(r'^https?(?=://)', '', url))}(?:[.,;:!?]*$|[)\]'\\])", re.MULTILINE)
        return any(whole.search(urls) for urls in self._urls)

    def _has_had(self, url: str) -> bool:
        self._keep_only_urls()
        address = re.sub(r"^[a-z]{1,10}(?=://)", "", url)
        return any(address in urls for urls in self._urls)

    def _keep_only_urls(self) -> None:
        for text in self._whole:
            if "/" in text and self._urls_length < _MAX_URL_CHARACTERS:
                urls = "\n".join(dict.fromkeys(_AFTER_A_SCHEME.findall(_unescaped(text))))
                self._urls.append(f"{urls}\n{html.unescape(urls)}" if "&" in urls else urls)
                self._urls_length += len(self._urls[-1])
        self._whole, self._whole_length = [], 0


def _urls_in(args: Any) -> Iterator[str]:
    """Without what closes a sentence, or the slash that `new URL` adds."""
    pending: list[tuple[str, Any]] = [("", args)]
    for name, value in pending:
        if isinstance(value, dict | list):
            pending += value.items() if isinstance(value, dict) else ((name, item) for item in value)
        elif isinstance(value, str):
            text = re.sub(r"[\t\r\n]", "", value)  # A browser drops these from a URL.
            is_one = _OPENS_AS_A_URL.match(text) or _NAMES_A_URL.search(name)
            yield from (url.rstrip("/.,;:!?) ") for url in ([text] if is_one else _URL_IN_PROSE.findall(value)))


def _unescaped(text: str) -> str:
    """JSON may write any sign of a URL as an escape."""
    return _ESCAPE.sub(lambda found: found[2] or chr(int(found[1], 16)), text) if "\\" in text else text
