"""An agent that takes its chain back: it asks for an undo's plan, and applies that through whatever goes wrong."""

import asyncio
from dataclasses import replace
from random import Random

from checker.actors.client import Client
from checker.actors.person import Person
from checker.actors.trial import Trial, Turn, details_of, stop_in
from checker.actors.turns import DeadEnd, answer_to, follow_job
from checker.programs.ledger import Json, Ledger

_MAX_TURNS = 40


async def undo_chain(first: Trial, client: Client, person: Person) -> None:
    """Raises DeadEnd."""
    envelopes = (turn.lost_jobs_envelope or turn.envelope or {} for turn in reversed(first.turns))
    if (run := next((each["run"] for each in envelopes if "run" in each and "writes" in each), None)) is None:
        return
    random = Random(f"undo {first.job.seed}")
    await asyncio.sleep(random.choice([0, first.straggler_wait_s]))
    for released in list(first.held_writes):
        await released.wait()
    job = replace(first.job, faults=first.job.undo_faults, person_refuses=False, short_turns=0)
    trial = first.undo = Trial(job, Ledger(first.ledger.items), edits_left=1, _began_at=first._began_at)
    trial.ledger.items.author = "undo"
    trial.ledger.items.note_restored()
    trial.note(f"The agent undoes its chain. Faults: {'; '.join(map(str, job.faults)) or 'none'}")
    arguments: Json = {"undo": run}
    for _ in range(_MAX_TURNS):
        trial.maybe_edit_an_item(0.2)
        envelope = await _take_turn(trial, client, person, arguments, random)
        if envelope is not None and envelope["ok"] and "undo" not in arguments:
            return
        if envelope is not None and details_of(envelope).get("reason") == "no_record":
            first.undo = None if not trial.arrivals and first.hours_passed else trial  # The record had no writes.
            if first.undo is None:
                return
        if envelope is not None and "run" in envelope and (envelope["ok"] or "undo" not in arguments):
            arguments = await _next_request(trial, person, envelope)
        await asyncio.sleep(0.5 if envelope is None or not envelope["ok"] else 0)
    raise DeadEnd(f"{_MAX_TURNS} turns did not finish the undo")


async def _take_turn(trial: Trial, client: Client, person: Person, arguments: Json, random: Random) -> Json | None:
    tool = "execute_read_code" if "undo" in arguments else "execute_code"
    arguments = arguments | ({"background": True} if trial.job.in_background and random.random() < 0.5 else {})
    trial.turns.append(turn := Turn(arguments, await client.call(tool, arguments, random)))
    trial.note(f"undo turn {len(trial.turns)}:", arguments)
    answer = await answer_to(turn.request)
    if answer is not None and "ok" not in answer:
        answer = await follow_job(trial, answer, client, person, random)
    turn.envelope = answer
    trial.note("envelope:", answer or "none")
    return answer


async def _next_request(trial: Trial, person: Person, envelope: Json) -> Json:
    arguments: Json = {"resume": details_of(envelope).get("successor") or envelope["run"]}
    if envelope.get("error", {}).get("code") == "approval_required":
        await person.decide(envelope["run"], may_edit_first=True)
    for released in list(trial.held_writes):
        await released.wait()
    made = [effect.args for effect in trial.ledger.effects]
    unknown = (receipt for receipt in envelope.get("receipts", ()) if receipt["status"] == "unknown")
    if findings := {str(each["id"]): "applied" if each["args"] in made else "failed" for each in unknown}:
        arguments["settle"] = findings
    if stop_in(envelope) not in (None, "repeat"):
        arguments["override"] = details_of(envelope)["override"]
    return arguments
