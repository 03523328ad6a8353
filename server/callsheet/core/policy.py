"""Decides what a caller may do with a tool."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import translate
from functools import lru_cache
from typing import Literal

from callsheet.catalog.tool import Tool
from callsheet.config.model import CallerPolicy, PolicySettings, Settings

Verdict = Literal["allow", "ask", "deny"]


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


@dataclass(frozen=True, slots=True)
class Caller:
    """Whoever sent a request. Handles, runs and approvals belong to its name."""

    name: str
    policy: Policy


def caller_named(settings: Settings, name: str) -> Caller | None:
    """A caller of the HTTP endpoint, with its own policy on top. None if the config no longer admits it."""
    http = settings.http
    kind, _, own_name = name.partition(":")
    admitted = {
        "token": own_name in http.tokens,
        "jwt": http.jwt is not None,
        "local": not http.tokens and not http.jwt,
    }
    if not admitted.get(kind):
        return None
    policy_key = {"token": own_name, "jwt": name}.get(kind, "*")
    return Caller(name, Policy(settings.policy, http.policies.get(policy_key, http.policies.get("*"))))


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
