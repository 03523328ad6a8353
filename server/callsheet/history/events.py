"""What people and agents decided about a chain, in the order in which they did."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from callsheet.history.run_text import decision_text
from callsheet.records.log_shapes import Act, Summary
from callsheet.records.run_log import Remarks
from callsheet.rules.settling import Settlement


class Event(Struct, frozen=True):
    at: float
    run: str
    text: str  # Text between backticks is code.


def events_of(chain: Sequence[Summary], remarks: Mapping[str, Remarks]) -> list[Event]:
    """`remarks` has those of the runs that were read. A word that a resume has taken over is told once."""
    events, words = [], dict[tuple[int, float], Event]()
    for summary in chain:
        run, said = summary.run, remarks.get(summary.run, Remarks([], [], []))
        for word in (*said.words, *summary.settled):
            words.setdefault((word.write_id, word.at), Event(word.at, run, settlement_text(word)))
        events += [Event(each.at, run, decision_text(each)) for each in said.decisions]
        events += [Event(act.at, run, _act_text(act)) for act in said.acts if act.what != "began"]
        if summary.overrides and not said.is_a_persons:
            tokens = "+".join(summary.overrides)
            events.append(Event(summary.began_at, run, f"Sent by {summary.caller} with the override `{tokens}`."))
    return sorted([*events, *words.values()], key=lambda event: event.at)


def settlement_text(word: Settlement) -> str:
    return f"Write {word.write_id} (`{word.tool}`) was settled as {word.status} by {word.by}."


def _act_text(act: Act) -> str:
    if act.what == "overrode":
        return f"The stop `{act.token}` was overridden by {act.by}."
    return f"{act.what.capitalize()} by {act.by}."
