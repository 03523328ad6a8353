"""A person who reads the list that `callsheet approve` shows, and approves it, strikes some of it, or denies it.

A process for each decision would be too slow, so this calls the two functions that the command and the page call.
The person also answers a client's prompts.
"""

import asyncio
import itertools
import json
import re
from collections.abc import Collection
from random import Random
from typing import Literal

from callsheet.core import request
from callsheet.records import approvals
from callsheet.rules.plan import PlannedCall
from callsheet.store.base import Store, StoreError
from checker.actors.trial import Decision, Trial
from checker.programs.ledger import Json

_STORE_RETRY_S = 0.2


class Person:
    def __init__(self, trial: Trial, store: Store) -> None:
        self._first_trial, self._store = trial, store
        self._random = Random(f"person {trial.job.seed}")
        self._prompt_numbers = itertools.count(1)
        self._in_doubt: tuple[int, Decision, str] | None = None  # A frozen store may take a decision in later.
        self.still_edits = True

    @property
    def _trial(self) -> Trial:
        return self._first_trial.current

    def maybe_edit_files(self) -> None:
        """The caller knows that no run is going."""
        trial = self._trial
        trial.maybe_edit_an_item(0.3)
        # A table is left alone once its rows are being written, so that one answer about it is the intent.
        begun = {arrival.args.get("id", "").rstrip("1234") for arrival in trial.arrivals}
        tables = [name for name in trial.ledger.table_edits if name not in begun]
        can_edit = trial.job.person_edits and self.still_edits and not trial.held_writes
        if can_edit and (trial.ledger.files or tables) and self._random.random() < 0.7:
            trial.ledger.edit_files()
            for name in tables:
                trial.ledger.table_edits[name] += 1
            trial.note("  a person edits the files")

    async def decide(self, run: str, *, may_edit_first: bool = False) -> None:
        """Returns once the run has been decided, or turns out to have nothing to decide."""
        self._in_doubt = None
        while True:
            try:
                await self._look_and_decide(run, may_edit_first)
            except approvals.NothingToDecide as reason:
                self._trial.note(f"  the person is told: {reason}")
                if self._in_doubt is not None:
                    self._trial.decisions[self._in_doubt[0]] = self._in_doubt[1]
            except StoreError:
                await asyncio.sleep(_STORE_RETRY_S)
                continue
            return

    async def answer(self, question: request.Question) -> request.Decision:
        trial = self._trial
        trial.turns[-1].prompts += 1
        # A prompt for one call has no id. A negative one cannot be taken for that of a planned call.
        single = {
            "id": -next(self._prompt_numbers),
            "tool": question.tool,
            "args": json.loads(question.args_json or "{}"),
        }
        calls = [single] if question.plan_summary is None else _calls_in(question.plan_summary)
        await asyncio.sleep(self._random.choice([0.01, 0.05, 0.3, 2]))
        trial.maybe_edit_an_item(0.2)
        trial.ledger.items.decisions += 1
        if self._random.random() < 0.1:
            trial.note("  the person dismisses a prompt:", calls)
            return "dismiss"
        declines = trial.job.person_refuses and self._random.random() < 0.25
        refused = frozenset(call["id"] for call in calls if declines)
        omits_some = "still holds" in (question.plan_summary or "")
        trial.decisions.append(Decision(calls, refused, denies_unlisted=declines and omits_some))
        trial.note(f"  the person {'declines' if declines else 'approves'} a prompt:", calls)
        return "decline" if declines else "call"

    async def _look_and_decide(self, run: str, may_edit_first: bool) -> None:
        trial, approval = self._trial, await approvals.undecided(self._store, run)
        trial.ledger.items.decisions += 1
        if self._in_doubt is not None and self._in_doubt[2] != approval.shown:  # It landed, and the job has gone on.
            trial.decisions[self._in_doubt[0]], self._in_doubt = self._in_doubt[1], None
        if may_edit_first:
            self.maybe_edit_files()
        calls, ids = [_shown(call) for call in approval.calls], [call.id for call in approval.calls]
        refuses = trial.job.person_refuses and self._random.random() < 0.7
        denies = refuses and self._random.random() < 0.2
        struck = self._random.sample(ids, self._random.randint(1, min(2, len(ids)))) if refuses and not denies else []
        followers = self._followers(calls, struck, ())
        kept = [each for each in followers if self._random.random() < 0.4]  # Keeping one that uses a result must fail.
        held = frozenset(call.id for call in approval.calls if call.was_approved and approval.gated)
        # A denial of a changed list is about its new calls alone, unless it is of a whole plan or confirms the rest.
        denied = set(ids) if approval.was_asked_for or approval.left else set(ids) - held
        refused = frozenset(denied if denies else [*struck, *self._followers(calls, struck, kept)])
        left = tuple(map(_shown, approval.left))
        if trial.turn_when_store_went_back is not None:  # It may have lost a strike, so this list is the last word.
            held = frozenset()
        decision = Decision(
            calls, refused, bool(struck), "_".join(run.split("_")[:2]), held, left, len(trial.turns) - 1
        )
        if struck:
            trial.note(f"  the person strikes {struck}, and keeps {kept}")
        trial.note(f"  the person refuses {sorted(decision.refused) or 'none'} of {run}:", calls)
        # A job can go on before the store's reply arrives, and that reply can be lost, so the decision is noted first.
        trial.decisions.append(decision)
        try:
            verdict: Literal["approved", "denied"] = "denied" if denies else "approved"
            decided = await approvals.decide(self._store, run, verdict, shown=approval.shown, struck=struck, kept=kept)
            if struck and decided.struck != refused:
                trial.wrong_strikes.append(f"striking {struck} struck {sorted(decided.struck)}, not {sorted(refused)}")
        except approvals.NothingToDecide:
            trial.decisions[-1] = Decision([], frozenset())
            raise
        except StoreError:
            # The next look tells whether it was stored. If it was not, the person decides anew.
            if await self._is_still_undecided(run, approval.shown):
                self._in_doubt = len(trial.decisions) - 1, decision, approval.shown
                trial.decisions[-1] = Decision([], frozenset())
                raise

    def _followers(self, calls: list[Json], struck: Collection[int], kept: Collection[int]) -> list[int]:
        """They come from what the program is known to do, and not from the gateway's rule."""
        if not struck:
            return []
        steps, followers = self._trial.job.program.steps, []
        gone = {call["args"]["id"]: call["id"] for call in calls if call["id"] in struck}
        for call in (call for call in calls if call["id"] not in struck):
            label = call["args"]["id"]
            used = next((gone.get(step.uses_result[label]) for step in steps if label in step.uses_result), None)
            shares = any(step.shares_value.get(label) in gone for step in steps)
            if f"<write {used}>" in json.dumps(call["args"]) or (shares and call["id"] not in kept):
                followers.append(call["id"])
        return followers

    async def _is_still_undecided(self, run: str, shown: str) -> bool:
        """A job that has had its decision may already wait for the next."""
        while True:
            try:
                return (await approvals.undecided(self._store, run)).shown == shown
            except approvals.NothingToDecide:
                return False
            except StoreError:
                await asyncio.sleep(_STORE_RETRY_S)


def _shown(call: PlannedCall) -> Json:
    return {"id": call.id, "tool": call.tool, "args": json.loads(call.args_json)}


def _calls_in(summary: str) -> list[Json]:
    """The calls that a plan's prompt shows. It groups them by tool, and gives the arguments that they share once."""
    calls, tool, shared = [], "", Json()
    for line in summary.splitlines():
        if heading := re.match(r"(\S+): \d+ call", line):
            tool, shared = heading[1], {}
        elif common := re.fullmatch(r"  each with (.*)", line):
            shared = json.loads(common[1])
        elif row := re.fullmatch(r"  (\d+)\. (.*)", line):
            calls.append({"id": int(row[1]), "tool": tool, "args": shared | json.loads(row[2])})
    return calls
