"""Reads the arguments of the tools that run a program, or wait for one."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from callsheet.catalog.cost import depth_of
from callsheet.catalog.names import member
from callsheet.core.arguments import flag_in, invalid, refuse_others, text_in, whole_number_in
from callsheet.core.policy import Caller
from callsheet.core.request import RunRequest, Settled, WaitRequest
from callsheet.core.text import dumps
from callsheet.programs.program import CONNECTOR, NAME_RULE, is_name
from callsheet.rules.stops import ANY_REPEAT
from callsheet_connectors.jsontext import MAX_DEPTH

_OF_A_RUN = ("code", "inputs", "timeout_ms", "background", "resume", "settle", "override", "plan", "save", "undo")
_MAX_TOKENS, _MAX_TOKEN_LENGTH = 100, 4_000
_WRITE_ID = re.compile(r"[0-9]{1,9}")


def request_from(
    arguments: Mapping[str, Any], caller: Caller, *, read_only: bool, is_from_a_person: bool = False
) -> RunRequest:
    """Raises CallRefused."""
    if read_only and arguments.get("resume"):
        raise invalid("resume", "left out here: only execute_code can resume a run")
    if not read_only or "code" not in arguments:  # Beside a program that can write, a guessed `dry_run` must stop it.
        refuse_others(arguments, _OF_A_RUN)
    if (plan := flag_in(arguments, "plan")) and not read_only:
        raise invalid("plan", "given to execute_read_code, which lists the writes and sends none")
    code, resume = text_in(arguments, "code") or "", (text_in(arguments, "resume") or "").strip() or None
    if (undo := (text_in(arguments, "undo") or "").strip() or None) is not None:
        _check_undo(arguments, read_only=read_only)
    elif not code.strip() and resume is None:
        raise invalid("code", "a JavaScript program, as a string")
    if (settle := _settled(arguments.get("settle"))) and resume is None:
        raise invalid("settle", "given beside `resume`, which names the run whose writes it settles")
    inputs_json, timeout_ms = _inputs_json(arguments.get("inputs")), whole_number_in(arguments, "timeout_ms", 1)
    return RunRequest(
        caller,
        code if code.strip() else "",
        inputs_json,
        timeout_ms,
        read_only,
        resume,
        settle=settle,
        overrides=_tokens(arguments.get("override"), is_from_a_person=is_from_a_person),
        background=flag_in(arguments, "background"),
        plan=plan or undo is not None,
        undo=undo,
        save=_name_to_save_as(arguments),
    )


def _check_undo(arguments: Mapping[str, Any], *, read_only: bool) -> None:
    if not read_only:
        raise invalid("undo", "given to execute_read_code, which makes a plan. Pass that plan's `run` as `resume` here")
    if beside := next((name for name in ("code", "inputs", "save") if arguments.get(name)), None):
        raise invalid(beside, "left out beside `undo`, which makes its own program")


def one_line_program(connector: str, tool: str) -> str:
    """The program that calls one tool with its inputs."""
    return f"return await tools{member(connector)}{member(tool)}(inputs);"


def _name_to_save_as(arguments: Mapping[str, Any]) -> str | None:
    name = (text_in(arguments, "save") or "").strip().removeprefix("tools.").removeprefix(f"{CONNECTOR}.")
    if name and not is_name(name):
        raise invalid("save", NAME_RULE)
    return name or None


def wait_from(arguments: Mapping[str, Any]) -> WaitRequest:
    """Raises CallRefused."""
    if "run" not in arguments and arguments.keys() & {"id", "job", "run_id"}:
        raise invalid("run", "the name under which the job's id is given")
    run, cancel = (text_in(arguments, "run") or "").strip() or None, flag_in(arguments, "cancel")
    if cancel and run is None:
        raise invalid("run", "given with `cancel`, to say which job to stop")
    return WaitRequest(run, whole_number_in(arguments, "wait_ms", 0), cancel)


def _tokens(given: Any, *, is_from_a_person: bool) -> tuple[str, ...]:
    """Only a person can make the standing choice that a program is safe to run again."""
    given = _parsed_if_text(given) if isinstance(given, str) and given.startswith("[") else given
    tokens = [given] if isinstance(given, str) else given or []
    is_list = isinstance(tokens, list | tuple) and len(tokens) <= _MAX_TOKENS
    if not is_list or not all(isinstance(each, str) and len(each) <= _MAX_TOKEN_LENGTH for each in tokens):
        raise invalid("override", "the token from a stop's `details.override`, or a list of them")
    parts = (part for token in tokens for part in token.strip().split("+"))
    return tuple(part for part in parts if part and (is_from_a_person or part != ANY_REPEAT))


def _settled(given: Any) -> dict[int, Settled]:
    given = _parsed_if_text(given) or {}
    is_valid = isinstance(given, dict) and all(
        _WRITE_ID.fullmatch(write_id) and status in ("applied", "failed") for write_id, status in given.items()
    )
    if not is_valid:
        raise invalid("settle", 'an object from the ids of receipts to "applied" or "failed", such as {"2": "applied"}')
    return {int(write_id): status for write_id, status in given.items()}


def _parsed_if_text(value: Any) -> Any:
    """Some clients send a nested object as its JSON text."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _inputs_json(inputs: Any) -> str:
    inputs = _parsed_if_text(inputs)
    if inputs in (None, "", 0):
        return "{}"
    if not isinstance(inputs, dict):
        raise invalid("inputs", 'an object, such as {"id": 7}')
    if depth_of(inputs) > MAX_DEPTH:
        raise invalid("inputs", f"nested at most {MAX_DEPTH} levels deep (limits.maxResultBytes)")
    try:
        return dumps(inputs)
    except ValueError:
        raise invalid("inputs", "JSON, which has no NaN or Infinity") from None
