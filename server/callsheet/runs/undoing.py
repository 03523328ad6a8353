"""Makes the program of an undo, which is then planned, approved and applied like any other."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import Any

from callsheet.catalog.tool import Tool
from callsheet.core.problems import CallRefused, Problem, RunEnded
from callsheet.core.text import dumps
from callsheet.records import undone
from callsheet.records.record import Record
from callsheet.records.stored import encode
from callsheet.rules import surprises
from callsheet.rules.entry import Entry
from callsheet.rules.looks import Look
from callsheet.rules.plan import Cannot
from callsheet.rules.things import CannotUndo
from callsheet.rules.undo import NO_READER, Restorer, Step, Undoing, by_thing
from callsheet.runs.context import RunContext
from callsheet.runs.outgoing import Outgoing
from callsheet.runs.resuming import check_servers
from callsheet.runs.rulings import by_policy
from callsheet.store.base import StoreError
from callsheet.store.secret_references import LOST
from callsheet_connectors import clock

_NOT_KEPT = "What it replaced is no longer kept, or was never read."


@cache
def _program() -> str:
    return files(__package__).joinpath("undo.js").read_text("utf-8")


async def prepare(context: RunContext, run: str) -> None:
    """Gives the context the undo's program and inputs. Raises RunEnded."""
    services = context.services
    try:
        record = await undone.record_to_undo(services.store, services.live_runs, context.asked.caller, run)
    except StoreError as error:
        raise RunEnded(Problem.from_store(error, "Nothing was planned, since the record cannot be read.")) from None
    await check_servers(context, record, to_undo=True)
    await services.directory.settle(record.servers)
    groups = by_thing(undone.writes_of(record))
    settles_at = max((write.answered_at_ms for writes in groups for write in writes if write.thing), default=0) / 1000
    settles_at += surprises.SHOWS_WITHIN_S
    while True:
        is_settled, context.undo_looks = clock.now() >= settles_at, await _looks_at(context, groups)
        calls, context.undoing = _steps(context, record, groups)
        if is_settled or len(calls) == len(context.undo_looks) == sum(
            len(step.writes) for step in context.undoing.steps
        ):
            break
        await asyncio.sleep(
            min(settles_at - clock.now(), surprises.SHOWS_WITHIN_S)
        )  # The last writes may not show yet.
        settles_at = 0
    # Its token keeps the chain that is undone from stopping a write that it has made too.
    tokens = (*context.asked.overrides, record.run)
    context.take_request(context.asked.replaced(code=_program(), inputs_json=dumps({"calls": calls}), overrides=tokens))


async def prepare_again_if_unplanned(context: RunContext) -> None:
    """For a resume. Until the plan is on record, nothing says what its things were like, so an edit would pass."""
    if context.undoing is not None and context.asked.plan and context.plan is None:
        async with context.deadline.guard():
            await prepare(context, context.undoing.run)
        context.note_request()


async def _looks_at(context: RunContext, groups: list[list[Entry]]) -> dict[str, Look | Problem]:
    """Raises RunEnded if a server is down, since all its things would otherwise be called left."""
    outgoing, looks = Outgoing(context), dict[str, Look | Problem]()
    pending = (thing for writes in groups if (thing := writes[0].thing) is not None and thing.reader)
    failures: list[Problem] = []

    async def work() -> None:
        for thing in pending:
            try:
                _, reader = await context.services.directory.resolve(*_parts_of(context, thing.reader))
            except CallRefused as refusal:
                look: Look | Problem = refusal.problem
            else:
                look = await outgoing.look_after(reader, thing)
            looks[thing.name] = look
            if isinstance(look, Problem) and (look.fields()["retryable"] or look.code == "auth_required"):
                failures.append(look)
            if failures:
                return

    async with asyncio.TaskGroup() as workers:
        for _ in range(context.services.settings.limits.max_concurrent_calls):
            workers.create_task(work())
    if failures:
        raise RunEnded(failures[0].replaced(message=f"Nothing was planned. {failures[0].message}"))
    return looks


def _parts_of(context: RunContext, address: str) -> tuple[str, str]:
    if (tool := context.things.tool_at(address)) is not None:
        return tool.connector, tool.name
    connector, _, name = address.partition(".")
    return connector, name


def _steps(context: RunContext, record: Record, groups: list[list[Entry]]) -> tuple[list[Any], Undoing]:
    of_connector = defaultdict[str, list[Entry]](list)
    for write in (write for writes in groups for write in writes):
        of_connector[_parts_of(context, write.name)[0]].append(write)

    def may_call(tool: Tool, args: Any) -> bool:
        return by_policy(context, tool, args).verdict != "deny"

    @cache
    def restorer_of(name: str) -> Restorer:
        return Restorer(of_connector[name], context.things.pairing_of(name), may_call)

    calls, steps, cannot, already = list[Any](), list[Step](), list[Cannot](), list[int]()
    for writes in groups:
        thing = writes[0].thing
        try:
            if thing is None or not thing.reader:
                raise CannotUndo(_why_unchecked(context, writes[0]))
            if any(LOST in encode(write.thing) or LOST in write.args_json for write in writes):
                raise CannotUndo("Its values hold a secret that is no longer in the config.")
            look, reader = context.undo_looks[thing.name], context.things.tool_at(thing.reader)
            if isinstance(look, Problem) or reader is None:
                reason = look.message if isinstance(look, Problem) else ""
                redact = context.services.directory.connectors[_parts_of(context, writes[0].name)[0]].redact
                raise CannotUndo(f"Its thing cannot be read now: {redact(reason)[:200]}")
            restorer = restorer_of(reader.connector)
            if all(write.thing and write.thing.is_a_file for write in writes):
                call = restorer.call_for_a_file(writes, reader, look, lambda handle: bool(context.files.find(handle)))
            else:
                call = restorer.call_for(writes, reader, look.view)
        except CannotUndo as why:
            cannot += (Cannot(write.write_id or 0, write.name, str(why)) for write in writes)
            continue
        if call is None:
            already += (write.write_id or 0 for write in writes)
        else:
            calls.append({"connector": call[0].connector, "tool": call[0].name, "args": call[1]})
            steps.append(call[2])
    return calls, Undoing(record.run, tuple(steps), tuple(sorted(cannot, key=lambda each: each.id)), tuple(already))


def _why_unchecked(context: RunContext, write: Entry) -> str:
    tool = context.things.tool_at(write.name)
    if tool is None or (pair := context.things.pairing_of(tool.connector).of(tool)) is None:
        return NO_READER
    return "Nothing says which thing it made." if pair.action == "make" else _NOT_KEPT


async def note_undone(context: RunContext, undoing: Undoing, until: float) -> None:
    """It lifts the guard from the writes that are undone. If the store fails, they stay guarded."""
    journal = context.journal
    if any(entry.may_have_happened for entry in journal.entries.values()):
        with suppress(StoreError, TimeoutError):
            async with asyncio.timeout_at(until):
                ids = undoing.undone(journal.entries.values())
                await undone.note(context.services.store, undoing.run, journal.chain, ids)
