"""Decides what a caller may do with a tool."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import translate
from functools import lru_cache
from typing import Literal

from callsheet.catalog.tool import Tool
from callsheet.config.live import LiveConfig
from callsheet.config.model import CallerPolicy, HttpSettings, PolicySettings, Settings

Verdict = Literal["allow", "ask", "deny"]

_READING_NAME = re.compile(r"(?:get|list|read|search|find|describe|show|lookup)(?![a-z])")
_JOINED = re.compile(r"[_-](?:and|or)[_-]|[a-z](?:And|Or)[A-Z]")  # as in get_or_create


@dataclass(frozen=True, slots=True)
class Policy:
    """The operator's policy, and the caller's own on top of it. The stricter of the two wins."""

    base: PolicySettings
    narrower: CallerPolicy | None = None
    _rulings: dict[tuple[str, bool], tuple[bool, Verdict]] = field(default_factory=dict, compare=False, repr=False)

    @property
    def _layers(self) -> tuple[CallerPolicy, ...]:
        return (self.base,) if self.narrower is None else (self.base, self.narrower)

    @property
    def writes(self) -> Verdict:
        return _strictest(layer.writes for layer in self._layers)

    @property
    def may_ask(self) -> bool:
        return any(layer.ask or layer.writes == "ask" for layer in self._layers)

    @property
    def denied_patterns(self) -> list[str]:
        return [pattern for layer in self._layers for pattern in layer.deny]

    def denies_all_of(self, connector: str) -> bool:
        return any(matches(layer.deny, f"{connector}.*") for layer in self._layers)

    def is_read(self, tool: Tool) -> bool:
        return self._ruling_on(tool)[0]

    def may_read_unasked(self, tool: Tool) -> bool:
        return self._ruling_on(tool) == (True, "allow")

    def may_mistake_for_a_write(self, tool: Tool) -> bool:
        """This is only for advice to a person. A name decides nothing."""
        is_undecided = not (tool.says_what_it_does or self.is_read(tool) or matches(self.base.write, tool.address))
        return is_undecided and bool(_READING_NAME.match(tool.name)) and not _JOINED.search(tool.name)

    def may_repeat(self, address: str) -> bool:
        """Whether the operator has said that sending this write again does no harm."""
        return matches(self.base.repeat, address)

    def asks_about(self, address: str, *, is_write: bool) -> bool:
        """For a call that is known not to be denied."""
        return (is_write and self.writes == "ask") or self._lists("ask", address)

    def verdict(self, tool: Tool) -> Verdict:
        return self._ruling_on(tool)[1]

    def _ruling_on(self, tool: Tool) -> tuple[bool, Verdict]:
        """Whether it is a read, and the verdict. Every call asks several times, so the answer is kept."""
        key = tool.address, tool.declared_read_only
        if (ruling := self._rulings.get(key)) is None:
            address, is_declared_read = key
            is_read = not self._lists("write", address) and (is_declared_read or matches(self.base.read, address))
            ruling = self._rulings[key] = is_read, self._verdict_on(address, is_read=is_read)
        return ruling

    def _verdict_on(self, address: str, *, is_read: bool) -> Verdict:
        by_kind = "allow" if is_read else self.writes
        if by_kind == "deny" or self._lists("deny", address):
            return "deny"
        return "ask" if self._lists("ask", address) else by_kind

    def _lists(self, setting: Literal["deny", "ask", "write"], address: str) -> bool:
        """Whether either layer's patterns match."""
        if matches(getattr(self.base, setting), address):
            return True
        return self.narrower is not None and matches(getattr(self.narrower, setting), address)


class Caller:
    """Whoever sent a request. Handles, runs and approvals belong to its name, and its policy follows the config."""

    __slots__ = ("_live", "_policy", "_settings", "is_local", "name")

    def __init__(self, name: str, live: LiveConfig, *, is_local: bool = False) -> None:
        """A local caller is the person who runs Callsheet. Any other has come through the HTTP endpoint."""
        self.name, self.is_local, self._live = name, is_local, live
        self._settings, self._policy = live.settings, self._policy_under(live.settings)

    @property
    def is_admitted(self) -> bool:
        return self.is_local or is_admitted(self._live.settings.http, self.name)

    @property
    def policy(self) -> Policy:
        """The same object for as long as the same config is in force."""
        if (settings := self._live.config.settings) is not self._settings:
            self._settings, self._policy = settings, self._policy_under(settings)
        return self._policy

    def _policy_under(self, settings: Settings) -> Policy:
        if self.is_local:
            return Policy(settings.policy)
        if not self.is_admitted:
            return Policy(settings.policy, CallerPolicy(writes="deny", deny=("*",)))
        kind, _, own_name = self.name.partition(":")
        policies, key = settings.http.policies, {"token": own_name, "jwt": self.name}.get(kind, "*")
        return Policy(settings.policy, policies.get(key, policies.get("*")))


def is_admitted(http: HttpSettings, caller: str) -> bool:
    """Whether the endpoint has a caller of this name."""
    kind, _, own_name = caller.partition(":")
    admitted = {"token": own_name in http.tokens, "jwt": http.jwt is not None, "local": not http.has_callers}
    return admitted.get(kind, False)


def _strictest(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=("allow", "ask", "deny").index)


def matches(patterns: tuple[str, ...], address: str) -> bool:
    return bool(patterns) and (address in patterns or _compiled(patterns).match(address) is not None)


@lru_cache(maxsize=256)
def _compiled(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, patterns)))


def unmatched_patterns(policy: CallerPolicy, addresses: Sequence[str]) -> list[tuple[str, str]]:
    """The setting and the pattern, for each pattern that no address matches."""
    return [
        (setting, pattern)
        for setting in ("deny", "ask", "read", "write", "repeat")
        for pattern in getattr(policy, setting, ())
        if not any(matches((pattern,), address) for address in addresses)
    ]
