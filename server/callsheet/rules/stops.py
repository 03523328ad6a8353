"""The errors that end a resume or stop a write, and the tokens that get past the stops.

A token names exactly what it allows, and holds for the rest of the chain that was given it. Nothing else gets past a
stop, so nothing depends on whether the agent has heard of it. Several tokens can be joined with `+`.
"""

import json
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Literal

from callsheet.core.digests import digest_of
from callsheet.core.problems import Problem, quoted
from callsheet.core.text import clip, size_of
from callsheet.rules.entry import Entry
from callsheet.rules.epoch import chain_of
from callsheet.rules.repeats import Chain, standing_of

Reason = Literal[
    "repeat",
    "server_changed",
    "stale",
    "no_record",
    "already_resumed",
    "not_ended",
    "closed",
    "undone",
    "other_server",
    "writes_differ",
    "record_incomplete",
    "secret_missing",
    "no_plan",
    "wrong_answers",
]

ANY_REPEAT = "repeat"  # Only the command line can give this token.
STALE_AFTER_MS, STALE_FOR_LONG_WORK_MS = 3_600_000, 86_400_000

_SHOWN_ARGS_BYTES = 600
_MAX_NAMED_RUNS = 20
_MAX_NAMED_READS = 200


def cannot_resume(reason: Reason, message: str, *hints: str, **details: Any) -> Problem:
    return Problem("resume_failed", message, hints=hints, details={"reason": reason, **details})


class Overrides:
    """The tokens that a chain holds."""

    def __init__(self, tokens: Iterable[str], seed: str) -> None:
        self._tokens = set(tokens)
        self._chains = {chain_of(token) for token in self._tokens}
        self._seed = seed

    def allow_request_of(self, chain: Chain) -> bool:
        return ANY_REPEAT in self._tokens or chain_of(chain.latest.run) in self._chains

    def allow_write_of(self, chain: Chain, write: Entry) -> bool:
        return self.allow_request_of(chain) or _write_token(chain, write) in self._tokens

    def allow_servers(self, digest: str) -> bool:
        return _server_token(digest) in self._tokens

    def has(self, token: str) -> bool:
        return token in self._tokens

    def allow_old_reads(self) -> bool:
        return _stale_token(self._seed) in self._tokens

    @cached_property
    def allowed_changed_reads(self) -> set[int]:
        """By entry."""
        prefix = f"{_stale_token(self._seed)}:"
        named = (token.removeprefix(prefix).split(".") for token in self._tokens if token.startswith(prefix))
        return {int(each) for numbers in named for each in numbers if each.isdecimal() and len(each) < 10}


def what_a_token_allows(reason: str, *, is_of_one_write: bool) -> str:
    """For a person who is about to give one."""
    if reason == "repeat" and is_of_one_write:
        return "That one write is made a second time. The earlier run's other writes stay guarded."
    return {
        "repeat": "The earlier run's writes are made a second time, and it can no longer be resumed.",
        "conflict": "The write overwrites the value that stopped it. Any other value stops it again.",
        "erased": "Further calls of that tool may erase the same fields. What has been erased is not put back.",
        "server_changed": "The work goes on with the present settings. Earlier approvals and idempotency keys lapse.",
        "stale": "The program goes on from the old answers, so its writes may overwrite what has changed since.",
        "record_incomplete": "The record is taken as whole, so any write that it lacks is made a second time.",
    }[reason]


def _write_token(chain: Chain, write: Entry) -> str:
    return f"repeat:{chain_of(chain.latest.run)}:{write.digest[:8]}"


def _server_token(digest: str) -> str:
    return f"server_changed:{digest[:12]}"


def _stale_token(seed: str) -> str:
    return f"stale:{digest_of(seed)[:8]}"


class Repeat:
    """A run would repeat these chains: with their code and inputs, or with `writes`, one of each of them."""

    def __init__(self, tool: str, chains: Sequence[Chain], writes: Sequence[Entry] = ()) -> None:
        self.tool, self.chains, self.writes = tool, chains[:_MAX_NAMED_RUNS], writes[:_MAX_NAMED_RUNS]
        self.latest = max((chain.latest for chain in chains), key=lambda latest: latest.began_at)
        self._chain = next(chain for chain in chains if chain.latest is self.latest)

    @property
    def token(self) -> str:
        of_writes = (_write_token(chain, write) for chain, write in zip(self.chains, self.writes, strict=False))
        return "+".join(of_writes if self.writes else (chain.latest.run for chain in self.chains))

    def problem(self) -> Problem:
        latest, standing = self.latest, standing_of(self.latest)
        what = f"has already made this same call to {self.tool}" if self.writes else "has the same code and inputs"
        if latest.is_going or standing == "going":
            why = "is still going"
        elif self._chain.may_lack_writes:
            why = "the store may have lost the record of its latest writes"
        elif standing == "lost":
            why = "its result never reached you: it was cancelled, or Callsheet stopped"
        elif standing == "ok" and any(write.status != "applied" for write in self._chain.writes):
            why = "has writes that may or may not have happened"
        else:
            why = "was still going when this one began" if standing == "ok" else "did not finish, after it had written"
        message = f"{'Job' if latest.is_job else 'Run'} {latest.run} {what}, and {why}. {self.tool} was not sent."
        if differences := self._chain.differences:
            message += f" Since then {' and '.join(differences)} changed, so that may have been another account."
        runs = [chain.latest.run for chain in self.chains]
        stop = cannot_resume("repeat", message, override=self.token, run=latest.run, runs=runs)
        return stop.replaced(tool=self.tool)

    def hint(self, own_record: str | None, *, has_written: bool) -> str:
        """`own_record` is the stopped run, if it can be resumed."""
        run, override = self.latest.run, f'override: "{self.token}"'
        again = f'pass resume: "{own_record}" with {override}' if own_record else f"send this again with {override}"
        if has_written:
            return (
                f'Correct the code to leave that call out, and call execute_code with resume: "{own_record}" and the '
                f"whole corrected `code`. Only if the write is meant to be made a second time, {again}."
            )
        if self._chain.is_undone:
            return f"That run was undone, but some of its writes were left. Only if they may be made again, {again}."
        if self._chain.may_lack_writes:
            step = "Read what its writes did, and send a new program that makes only those that are missing."
            return f"{step} Only if they may be made a second time, {again}."
        if self._chain.differences:
            step = f'Check with a read whether its writes are on this server. If they are, pass resume: "{run}".'
            return f"{step} If they are not, or are meant to be made a second time, {again}."
        if self.latest.is_going and self.latest.is_job:
            step = f'Call wait_for_run with run: "{run}".'
        elif not self._chain.writes:
            step = "Wait for that run's own answer."
        else:
            when = "Once it has ended, call" if self.latest.is_going else "Call"
            code = " and this `code`" if self.writes else ""
            step = f'{when} execute_code with resume: "{run}"{code}, which goes on from there and repeats no write.'
        return f"{step} Only if the writes are meant to be made a second time, {again}."


def other_server(run: str, names: Sequence[str]) -> Problem:
    return cannot_resume(
        "other_server",
        f"Run {run} called another server under the name {quoted(', '.join(names))}: the entry has another URL or "
        "command here, or is missing. Its record says nothing of this server, so nothing was run.",
        "Resume it through the config that it ran with. To do the same work here, send the code without `resume`.",
    )


def server_changed(
    run: str, differences: Sequence[str], digest: str, argument: str = "resume", *, has_begun: bool = False
) -> Problem:
    return cannot_resume(
        "server_changed",
        f"{'During' if has_begun else 'Since'} run {run}, {' and '.join(differences)} changed. Even a new key may be "
        f"another account, such as production in place of staging, so nothing {'more ' * has_begun}was run.",
        f'Ask the person whether it is the same account. Only if it is, pass {argument}: "{run}" with override: '
        f'"{_server_token(digest)}"; earlier approvals then no longer count. If not, send the code without `resume`.',
        override=_server_token(digest),
    )


def incomplete_token(version: str) -> str:
    return f"record_incomplete:{digest_of(version)[:8]}"


def record_incomplete(run: str, token: str) -> Problem:
    return cannot_resume(
        "record_incomplete",
        f"The store may have lost the latest part of the record of run {run}, so that run may have made more writes "
        "than its receipts show. Nothing was run.",
        "Do not send the program again: read what the run's writes did, and send a new program that makes only those "
        f'that are missing. Only if it made none beyond its receipts, pass resume: "{run}" with override: "{token}".',
        override=token,
    )


def old_reads(run: str, seed: str, write: str, oldest: Entry, age_ms: float) -> Problem:
    hours = round(age_ms / 3_600_000)
    stop = cannot_resume(
        "stale",
        f"{write} was not sent, because it follows answers that were replayed from the record, such as that to "
        f"{oldest.name}, which is {hours} hour{'s' * (hours != 1)} old.",
        "Check whether that data still holds. If it does, call execute_code with resume: "
        f'"{run}" and override: "{_stale_token(seed)}". If not, send a new program that reads afresh, and makes '
        "only the writes that `receipts` lacks.",
        override=_stale_token(seed),
    )
    return stop.replaced(tool=write)


def changed_reads(run: str, seed: str, reads: Sequence[Entry], unmatched: Entry) -> Problem:
    read, numbers = reads[0], ".".join(str(each.number) for each in reads[:_MAX_NAMED_READS])
    stop = cannot_resume(
        "stale",
        f"The answer to {_shown(read.name, read.args_json)} has changed since it was recorded, and a write to the "
        "same thing was about to follow. With the new answer the program no longer makes a write that has already "
        f"happened, {_shown(unmatched.name, unmatched.args_json)}, so it was stopped.",
        "Look at what changed, and finish the work with a new program that makes only the missing writes. To use the "
        f'old answer, which may overwrite the change, pass resume: "{run}" with the token in `details.override`.',
        override=f"{_stale_token(seed)}:{numbers}",
        read=_brief(read.name, read.args_json),
        unmatched=_brief(unmatched.name, unmatched.args_json),
    )
    return stop.replaced(tool=read.name)


def writes_differ(tool: str, args_json: str, line: int | None, unmatched: Sequence[Entry]) -> Problem:
    old = next((entry for entry in unmatched if entry.name == tool), unmatched[0])
    problem = cannot_resume(
        "writes_differ",
        "The program makes a new write before it has repeated all that are on record, so it could be one of them "
        f"again. It was not sent. New: {_shown(tool, args_json)}. On record as {old.status}, and not repeated: "
        f"{_shown(old.name, old.args_json)}.",
        "Keep each earlier write in the code with exactly its earlier arguments; it is answered from the record. "
        "Put new writes after them. To do something else instead, start a run without `resume`.",
        new=_brief(tool, args_json),
        unmatched=_brief(old.name, old.args_json),
    )
    return problem.replaced(tool=tool, line=line)


def _shown(tool: str, args_json: str) -> str:
    return f"{clip(tool, 200)}({clip(args_json, _SHOWN_ARGS_BYTES)})"


def _brief(tool: str, args_json: str) -> dict[str, object]:
    is_small = 0 < len(args_json) < _SHOWN_ARGS_BYTES and size_of(args := json.loads(args_json)) < _SHOWN_ARGS_BYTES
    return {"tool": tool, "args": args} if is_small else {"tool": tool}
