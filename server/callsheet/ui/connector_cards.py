"""Turns the gateways' reports into what the page says of each connector."""

import time
from collections import Counter
from collections.abc import Iterable

from msgspec import Struct, field
from msgspec.structs import replace

from callsheet.config.model import Config
from callsheet.history.connector_status import EVERYONE, TROUBLED, Report, Sighting, Trouble, config_file_of

_FRESH_S = 60


class Seen(Struct, frozen=True):
    by: Report
    what: Sighting

    @property
    def is_troubled(self) -> bool:
        return self.what.state in TROUBLED or any(not each.awaits_sign_in for each in self.what.troubles)

    @property
    def state(self) -> str:
        """Nothing says that a server is still there, once it has not been heard from for a while."""
        is_old = not self.by.is_running or time.time() - self.what.at > _FRESH_S
        return "was_ready" if self.what.state == "ready" and is_old else self.what.state


class Card(Struct):
    name: str
    config_file: str | None
    is_own: bool  # whether it is in this page's config, so that the page can sign it in
    is_per_caller: bool = False
    seen: list[Seen] = field(default_factory=list)  # Trouble comes first, and then the latest.

    @property
    def state(self) -> str:
        if self.is_per_caller:
            faults = (each.state for each in self.troubles if not each.awaits_sign_in)
            return min(faults, key=TROUBLED.index, default="per_caller")
        return self.seen[0].state if self.seen else "unseen"

    @property
    def is_troubled(self) -> bool:
        return self.state in TROUBLED

    @property
    def has_running_gateway(self) -> bool:
        return any(each.by.is_running for each in self.seen)

    @property
    def callers(self) -> dict[str, str]:
        """The state of each. If gateways differ, trouble counts."""
        states = [pair for each in reversed(self.seen) if each.by.is_running for pair in each.what.callers.items()]
        return dict(states) | {caller: state for caller, state in states if state in TROUBLED}

    @property
    def troubles(self) -> list[Trouble]:
        """Those of its callers, faults first. One that several gateways report is given once."""
        callers: dict[Trouble, set[str]] = {}
        for trouble in (trouble for each in self.seen if each.by.is_running for trouble in each.what.troubles):
            callers.setdefault(replace(trouble, callers=()), set()).update(trouble.callers)
        merged = (replace(trouble, callers=tuple(sorted(names))) for trouble, names in callers.items())
        return sorted(merged, key=lambda each: (each.awaits_sign_in, -len(each.callers), each.callers))

    def trouble_for(self, caller: str) -> Trouble | None:
        return next((each for each in self.troubles if caller in each.callers or not each.callers), None)

    def state_for(self, caller: str) -> str:
        if not self.is_per_caller:
            return self.state
        return trouble.state if (trouble := self.trouble_for(caller)) else self.callers.get(caller, "idle")

    def listing_key_for(self, caller: str) -> str | None:
        whose = caller if self.is_per_caller else EVERYONE
        return next(filter(None, (each.what.listings.get(whose) for each in self.seen)), None)

    @property
    def caller_counts(self) -> Counter[str]:
        """Of those whose connector has no trouble."""
        troubled = {caller for trouble in self.troubles for caller in trouble.callers}
        return Counter(state for caller, state in self.callers.items() if caller not in troubled)


def cards_of(config: Config, reports: Iterable[Report]) -> list[Card]:
    """Those of the page's own config, and then those of the other configs whose gateways are running."""
    own_file = config_file_of(config)
    cards = {
        (own_file, spec.name): Card(spec.name, own_file, True, spec.name in config.per_caller)
        for spec in config.connectors
    }
    for report in reports:
        # Replicas have the same config, wherever each keeps it.
        file = own_file if config.settings.store is not None else report.config_file
        for name, sighting in report.sightings.items():
            if report.is_running:
                cards.setdefault((file, name), Card(name, file, False, sighting.state == "per_caller"))
            if (card := cards.get((file, name))) is not None:
                card.seen.append(Seen(report, sighting))
    for card in cards.values():
        running = [each for each in card.seen if each.by.is_running]
        latest = sorted(card.seen, key=lambda each: -each.what.at)[:1]
        card.seen = sorted(running or latest, key=lambda each: (not each.is_troubled, -each.what.at))
    return list(cards.values())
