"""Decides what a caller may do with a tool, and with which arguments."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import translate
from functools import cached_property, lru_cache
from itertools import product, takewhile
from typing import Any, Literal, Protocol

from callsheet.catalog.defaults import with_defaults
from callsheet.catalog.tool import Tool
from callsheet.config.live import LiveConfig
from callsheet.config.model import CallerPolicy, HttpSettings, PolicySettings, Settings
from callsheet.config.per_caller import LOCAL
from callsheet.config.policy_rules import Then
from callsheet.core.argument_rules import Arguments, Condition, HoldsStandIn, Sieve, conditions_of
from callsheet.core.values import Value

Verdict = Literal["allow", "ask", "deny"]

_VERDICTS = ("allow", "ask", "deny")
_READING_NAME = re.compile(r"(?:get|list|read|search|find|describe|show|lookup)(?![a-z])")
_JOINED = re.compile(r"[_-](?:and|or)[_-]|[a-z](?:And|Or)[A-Z]")  # as in get_or_create

# These two are named where a rule would be. They hold under any policy: see `runs/rulings.py`.
OWN_FILES, OUTBOUND = "own files", "outbound read"
_REASONS = {
    OWN_FILES: "It names Callsheet's config or state, a file that Callsheet loads or starts, or a folder above one.",
    OUTBOUND: "Its URL was built after the program had data from elsewhere, and could carry that out.",
}


class Ruling(Value, frozen=True):
    is_read: bool
    verdict: Verdict
    rule: str = ""  # that decided it, if one did

    @property
    def is_an_unasked_read(self) -> bool:
        return self.is_read and self.verdict == "allow"

    @property
    def is_allowed_by_a_rule(self) -> bool:
        return self.verdict == "allow" and bool(self.rule)


class _Rule(Value, frozen=True):
    name: str
    tool: str
    then: Then
    conditions: Sequence[Condition]


_Places = tuple[int | None, ...]  # of the first of a tool's rules that matches, in each layer
_Decided = tuple[_Rule | None, ...]  # those rules


class Policy:
    """The operator's policy, and the caller's own on top of it. The stricter of the two wins.

    `on` decides a call. The methods that take only a tool are for listings and advice.
    """

    def __init__(self, base: PolicySettings, narrower: CallerPolicy | None = None) -> None:
        self.base, self._layers = base, (base,) if narrower is None else (base, narrower)
        self._rules: dict[str, list[list[_Rule]]] = {}  # by address, then by layer
        self._rulings: dict[tuple[str, bool], dict[_Places, Ruling]] = {}  # by tool
        self._sieves: dict[str, list[Sieve]] = {}  # by address, then by layer

    @property
    def writes(self) -> Verdict:
        return _strictest(layer.writes for layer in self._layers)

    @cached_property
    def may_ask(self) -> bool:
        asks_by_rule = any(rule.then == "ask" for layer in self._layers for rule in layer.rules)
        return asks_by_rule or any(layer.ask or layer.writes == "ask" for layer in self._layers)

    @property
    def has_any_rules(self) -> bool:
        return any(layer.rules for layer in self._layers)

    @property
    def denied_patterns(self) -> list[str]:
        return [pattern for layer in self._layers for pattern in layer.deny]

    def denies_all_of(self, connector: str) -> bool:
        """By `deny`, or by a rule with no `args` that no milder rule could come before."""
        everything = f"{connector}.*"
        for layer in self._layers:
            near = (rule for rule in layer.rules if rule.tool.startswith((f"{connector}.", "*")))
            denials = takewhile(lambda rule: rule.then == "deny", near)
            if matches((*layer.deny, *(rule.tool for rule in denials if not rule.args)), everything):
                return True
        return False

    def on(self, tool: Tool, args: Any, holds_stand_in: HoldsStandIn) -> Ruling:
        possible = self._possible(tool)
        if len(possible) == 1:
            return next(iter(possible.values()))
        real = with_defaults(args, tool.input_schema) if tool.has_defaults and isinstance(args, dict) else args
        arguments = Arguments(real, holds_stand_in)
        return possible[tuple([sieve.first_that_matches(arguments) for sieve in self._sieves[tool.address]])]

    def is_a_read(self, tool: Tool, args: Any, holds_stand_in: HoldsStandIn) -> bool:
        """As `on` says, which is spared unless a rule could change that."""
        may_differ = self._has_read_rules and self.has_rules(tool)
        return (
            self.on(tool, args, holds_stand_in) if may_differ else next(iter(self._possible(tool).values()))
        ).is_read

    def nearest_miss(self, tool: Tool, args: Any, holds_stand_in: HoldsStandIn) -> str:
        """A sentence on the rule that came closest to letting a call through, or nothing if there is no such rule."""
        arguments = Arguments(args, holds_stand_in)
        milder = (rule for rules in self._rules_of(tool) for rule in rules if rule.then in ("allow", "read"))
        misses = (([c.path for c in rule.conditions if not c.is_met_by(arguments)], rule.name) for rule in milder)
        paths, rule = min((each for each in misses if each[0]), key=lambda each: len(each[0]), default=([], ""))
        return f"Its {', '.join(f'`{path}`' for path in paths)} does not fit {rule}." if rule else ""

    def has_rules(self, tool: Tool) -> bool:
        """Whether its calls are decided by their arguments."""
        return any(rules[0].conditions for rules in self._rules_of(tool) if rules)

    def is_read(self, tool: Tool) -> bool:
        return all(each.is_read for each in self._possible(tool).values())

    def verdict(self, tool: Tool) -> Verdict:
        """The mildest that a call of it can get."""
        return min((each.verdict for each in self._possible(tool).values()), key=_VERDICTS.index)

    def may_read_unasked(self, tool: Tool) -> bool:
        return self.is_read(tool) and self.verdict(tool) == "allow"

    def may_mistake_for_a_write(self, tool: Tool) -> bool:
        """This is only for advice to a person. A name decides nothing."""
        is_undecided = not (tool.says_what_it_does or self.is_read(tool) or matches(self.base.write, tool.address))
        is_undecided = is_undecided and not self.has_rules(tool)
        return is_undecided and bool(_READING_NAME.match(tool.name)) and not _JOINED.search(tool.name)

    def may_repeat(self, address: str) -> bool:
        """Whether the operator has said that sending this write again does no harm."""
        return matches(self.base.repeat, address)

    @cached_property
    def _has_read_rules(self) -> bool:
        return any(rule.then == "read" for rule in self.base.rules)

    @cached_property
    def _all_rules(self) -> list[list[_Rule]]:
        return [
            [_Rule(f"{place}[{n}]", rule.tool, rule.then, conditions_of(rule)) for n, rule in enumerate(layer.rules)]
            for place, layer in zip(("policy.rules", "the caller's rules"), self._layers, strict=False)
        ]

    def _rules_of(self, tool: Tool) -> list[list[_Rule]]:
        if (layers := self._rules.get(address := tool.address)) is None:
            layers = [[rule for rule in rules if matches((rule.tool,), address)] for rules in self._all_rules]
            self._rules[address] = layers
        return layers

    def _possible(self, tool: Tool) -> Mapping[_Places, Ruling]:
        """What its calls can get."""
        if (rulings := self._rulings.get(key := (tool.address, tool.declared_read_only))) is None:
            layers = self._rules_of(tool)
            self._sieves[tool.address] = [Sieve([rule.conditions for rule in rules]) for rules in layers]
            ways = (zip(*way, strict=True) for way in product(*map(_reachable, layers)))
            rulings = self._rulings[key] = {places: self._ruling(tool, decided) for places, decided in ways}
        return rulings

    def _ruling(self, tool: Tool, decided: _Decided) -> Ruling:
        """A `read` rule is more exact than the operator's own `write`, and gives way to a caller's."""
        address, own = tool.address, decided[0]
        is_read = (tool.declared_read_only or matches(self.base.read, address)) and not matches(
            self.base.write, address
        )
        is_read = is_read or (own is not None and own.then == "read")
        if any(matches(layer.write, address) for layer in self._layers[1:]):
            is_read, decided = False, (None if own and own.then == "read" else own, *decided[1:])
        rulings = (_by_layer(*each, address, is_read=is_read) for each in zip(self._layers, decided, strict=True))
        return max(rulings, key=lambda each: _VERDICTS.index(each.verdict))


def _reachable(rules: Sequence[_Rule]) -> Iterator[tuple[int | None, _Rule | None]]:
    for place, rule in enumerate(rules):
        yield place, rule
        if not rule.conditions:
            return
    yield None, None


def _by_layer(layer: CallerPolicy, rule: _Rule | None, address: str, *, is_read: bool) -> Ruling:
    if matches(layer.deny, address):
        return Ruling(is_read, "deny")
    if rule is not None:
        return Ruling(is_read, "allow" if rule.then == "read" else rule.then, rule.name)
    by_kind = "allow" if is_read else layer.writes
    return Ruling(is_read, "ask" if by_kind == "allow" and matches(layer.ask, address) else by_kind)


def reason_of(rule: str) -> str:
    """A sentence, or nothing if no rule decided."""
    return _REASONS.get(rule) or f"That is by {rule}." * bool(rule)


class Owned(Protocol):
    @property
    def caller(self) -> str: ...

    @property
    def scope(self) -> str: ...


class Caller:
    """Whoever sent a request. Handles, runs and approvals belong to its name, and its policy follows the config."""

    __slots__ = ("_live", "_policy", "_settings", "is_local", "name", "scope")

    def __init__(self, name: str, live: LiveConfig, *, is_local: bool = False) -> None:
        """A local caller is the person who runs Callsheet. Any other has come through the HTTP endpoint."""
        self.name, self.is_local, self._live = name, is_local, live
        self.scope = "" if name == LOCAL else live.config.scope  # That person is the same under every config.
        self._settings, self._policy = live.settings, self._policy_under(live.settings)

    @property
    def scoped_name(self) -> str:
        """It differs from that of a namesake on another endpoint."""
        return self.name + self.scope

    def owns(self, stored: Owned) -> bool:
        """A namesake on another endpoint is another caller. What names no scope belongs to the name on every one."""
        return stored.caller == self.name and stored.scope in ("", self.scope)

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
    return max(verdicts, key=_VERDICTS.index)


def matches(patterns: tuple[str, ...], address: str) -> bool:
    return bool(patterns) and (address in patterns or _compiled(patterns).match(address) is not None)


@lru_cache(maxsize=1_024)
def _compiled(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, patterns)))
