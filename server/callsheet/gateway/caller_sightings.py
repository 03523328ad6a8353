"""What the operator is told of a per-caller connector, from what was seen of each caller's own."""

from collections.abc import Mapping

from msgspec.structs import replace

from callsheet.config.model import Config
from callsheet.config.per_caller import has_caller_placeholder
from callsheet.directory.caller_member import CallerMember
from callsheet.history.connector_status import TROUBLED, Sighting, Trouble
from callsheet_connectors.spec import Misconfigured, is_exchange

_MAX_TROUBLES = 50


def sighting_of_callers(
    config: Config, name: str, seen: Mapping[str, tuple[CallerMember, Sighting]], at: float
) -> Sighting:
    """Callers who have the same trouble are named together."""
    callers_by_trouble: dict[Trouble, list[str]] = {}
    for caller, (member, sighting) in seen.items():
        if trouble := trouble_of(member, sighting):
            callers_by_trouble.setdefault(trouble, []).append(caller)
    troubles = [replace(trouble, callers=tuple(callers)) for trouble, callers in callers_by_trouble.items()]
    troubles.sort(key=lambda trouble: trouble.awaits_sign_in)
    target = next(spec.target for spec in config.connectors if spec.name == name)
    if isinstance(target, Misconfigured) and not has_caller_placeholder(config.per_caller[name]):
        troubles = [Trouble("misconfigured", target.problem, target.fix)]
    return Sighting(
        "per_caller",
        at,
        callers={caller: sighting.state for caller, (_, sighting) in seen.items()},
        troubles=tuple(troubles[:_MAX_TROUBLES]),
        listings={caller: member.listing_key for caller, (member, _) in seen.items() if member.listing},
    )


def trouble_of(member: CallerMember, sighting: Sighting) -> Trouble | None:
    """The hint that a refused caller gets is never passed on, since it can hold that caller's link to sign in at."""
    state, problem = sighting.state, sighting.problem
    if state not in TROUBLED:
        return None
    if lacks := member.entry.lacks:
        return Trouble(state, "The config has no value for this caller.", f"Set `{lacks}` in the config.")
    if state != "auth_required" or member.spec.owner is None or is_exchange(member.spec):
        return Trouble(state, problem, sighting.fix)
    check_key = "Check the caller's values in `http.secrets`." if member.has_own_values else "Check its entry."
    if not member.signs_in_by_link:
        return Trouble(state, problem, check_key)
    by_link = "the caller signs in by the link that its agent is given when it calls."
    if member.has_own_values:
        return Trouble(state, problem, f"{check_key} If the server wants OAuth instead, {by_link}")
    return Trouble(state, problem, by_link.capitalize(), awaits_sign_in=True)
