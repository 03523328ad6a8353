"""Servers' questions and their answers, on their way between a run and a request that any replica may be serving.

A run has one document. It holds each open question, and any answer that the run has not yet taken. If the run's own
request left with a question, it also comes to hold the run's result.
"""

import json
from collections.abc import Collection, Mapping

from msgspec import Struct, to_builtins

from callsheet.core.policy import Caller
from callsheet.core.request import Answer, Elicitation, Pause, Question, Result
from callsheet.core.text import dumps
from callsheet.store.base import Change, Store
from callsheet_connectors import clock

_ASKED, _ANSWERED = "asked:", "answered:"
_LASTS_S = 3_600
_MAX_ID_LENGTH = 64


class Standing(Struct, frozen=True):
    process: str  # that has the run
    open: dict[str, Elicitation]  # by id
    result: Result | None

    def open_in(self, modes: Collection[str]) -> dict[str, Elicitation]:
        return {name: each for name, each in self.open.items() if each["mode"] in modes}


def new_id() -> str:
    """It cannot be guessed, so an answer can only be to a question that was shown."""
    return clock.new_id(12)


async def post(store: Store, run: str, caller: Caller, question_id: str, elicitation: Elicitation) -> None:
    """Raises StoreError."""
    await store.announce()
    fields = {"caller": caller.scoped_name, "process": store.process_id, _ASKED + question_id: json.dumps(elicitation)}
    await store.commit([Change("question", run, fields, _LASTS_S)])


async def withdraw(store: Store, run: str, question_id: str) -> None:
    """Raises StoreError."""
    gone = dict.fromkeys((_ASKED + question_id, _ANSWERED + question_id))
    await store.commit([Change("question", run, gone, _LASTS_S)])


async def give_answers(store: Store, run: str, caller: Caller, answers: Mapping[str, Answer | None]) -> None:
    """The first answer to an open question of this caller counts. None gives it up. Raises StoreError."""
    fields = await _fields_of(store, run, caller)
    for question_id, answer in answers.items():
        if (asked := fields.get(_ASKED + question_id)) is not None:
            moved = {_ASKED + question_id: None, _ANSWERED + question_id: json.dumps(answer)}
            await store.commit([Change("question", run, moved, _LASTS_S, expect={_ASKED + question_id: asked})])


async def ask_for_job(store: Store, run: str, caller: Caller) -> None:
    """Have the run become a job, which it does while a question is open. Raises StoreError."""
    await store.commit([Change("question", run, {"wants_job": "1"}, _LASTS_S, expect={"caller": caller.scoped_name})])


async def news_of(store: Store, run: str, question_id: str) -> tuple[str | None, bool]:
    """Any answer as JSON, and whether the run is to become a job. Raises StoreError."""
    answer_json, wants_job = await store.get_many("question", run, [_ANSWERED + question_id, "wants_job"])
    return answer_json, wants_job is not None


async def leave_result(store: Store, run: str, caller: Caller, result: Result) -> None:
    """Raises StoreError."""
    parts = {"envelope": result.envelope_json, "blocks": result.blocks, "code": result.code}
    text = dumps(parts | {"pause": result.pause and to_builtins(result.pause)})
    fields = {"caller": caller.scoped_name, "process": store.process_id, "result": text}
    await store.commit([Change("question", run, fields, _LASTS_S, replace=True)])


async def standing_of(store: Store, run: str, caller: Caller) -> Standing | None:
    """None unless this caller's run has had a question. Raises StoreError."""
    if not (fields := await _fields_of(store, run, caller)):
        return None
    asked = {name.removeprefix(_ASKED): json.loads(text) for name, text in fields.items() if name.startswith(_ASKED)}
    result = _decode_result(fields["result"]) if "result" in fields else None
    return Standing(fields["process"], asked, result)


async def _fields_of(store: Store, run: str, caller: Caller) -> dict[str, str]:
    fields = await store.read("question", run) if run.isascii() and len(run) <= _MAX_ID_LENGTH else {}
    return fields if fields.get("caller") == caller.scoped_name else {}


def _decode_result(text: str) -> Result:
    parts, pause = json.loads(text), None
    if parts["pause"]:
        questions = {name: Question(**each) for name, each in parts["pause"]["questions"].items()}
        pause = Pause(parts["pause"]["state"], questions)
    return Result(parts["code"] is None, parts["envelope"], parts["blocks"], pause, parts["code"])
