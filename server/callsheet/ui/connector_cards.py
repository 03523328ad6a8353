"""Turns the gateways' reports into what the page says of each connector."""

import time
from collections import Counter
from collections.abc import Iterable

from msgspec import Struct, field

from callsheet.config.model import Config
from callsheet.history.connector_status import Report, Sighting, config_file_of

_FRESH_S = 60
_TROUBLED = ("auth_required", "misconfigured", "down")


class Seen(Struct, frozen=True):
    by: Report
    what: Sighting

    @property
    def is_troubled(self) -> bool:
        return self.what.state in _TROUBLED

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
            return "per_caller"
        return self.seen[0].state if self.seen else "unseen"

    @property
    def is_troubled(self) -> bool:
        return self.state in _TROUBLED

    @property
    def has_running_gateway(self) -> bool:
        return any(each.by.is_running for each in self.seen)

    @property
    def callers(self) -> dict[str, str]:
        running = (each for each in reversed(self.seen) if each.by.is_running)
        return {caller: state for each in running for caller, state in each.what.callers.items()}

    @property
    def caller_counts(self) -> Counter[str]:
        return Counter(self.callers.values())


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
