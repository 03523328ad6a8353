"""Waits for a run or a job that a command has started, with a bar of its progress if a person is watching."""

import asyncio
import contextlib
import json
import sys
from collections.abc import Callable, Iterator

import click
from msgspec.structs import replace

from callsheet.core.policy import Caller
from callsheet.core.request import Result, WaitRequest
from callsheet.core.text import dumps, visible
from callsheet.gateway.gateway import Gateway
from callsheet.jobs.request import JobRequest
from callsheet.runs.delivery import Delivery

_REFRESH_S = 0.1
_JOB_WAIT_MS = 1_000


async def follow(gateway: Gateway, started: Delivery | JobRequest, caller: Caller) -> Result:
    """Ctrl-C stops the work, and the person is still there to be told what was written."""
    waiting = asyncio.ensure_future(
        started.result() if isinstance(started, Delivery) else _end_of(gateway, started, caller)
    )
    with _progress_bar() as show:
        try:
            while not (await asyncio.wait([waiting], timeout=_REFRESH_S))[0]:
                show(started.progress())
        except asyncio.CancelledError:
            if isinstance(started, Delivery):
                started.run.cancel()
            else:
                await gateway.cancel_job(started.run_id, caller)
        return await waiting


async def _end_of(gateway: Gateway, started: JobRequest, caller: Caller) -> Result:
    """The job's last envelope, with the console lines of the answers before it put back."""
    result, logs, state = await started.result(_JOB_WAIT_MS), [], "running"
    while not result.is_final:
        answer = json.loads(result.envelope_json)
        logs += answer.get("logs", ())
        if answer["state"] == "waiting" and state != "waiting":
            click.echo(f"callsheet: The job waits. In another terminal: callsheet approve {started.run_id}", err=True)
        state = answer["state"]
        result = await gateway.wait_for_run(WaitRequest(started.run_id, _JOB_WAIT_MS), caller)
    if not logs:
        return result
    envelope = json.loads(result.envelope_json)
    last = {"value": envelope.pop("value")} if "value" in envelope else {}
    return replace(result, envelope_json=dumps(envelope | {"logs": logs + envelope.get("logs", [])} | last))


@contextlib.contextmanager
def _progress_bar() -> Iterator[Callable[[str], None]]:
    """A program does not say how much it has to do, so the bar pulses beside the counts."""
    if not (sys.stdout.isatty() or sys.stderr.isatty()):
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = BarColumn(bar_width=20), TextColumn("{task.description}", style="dim", markup=False)
    with Progress(
        *columns, console=Console(stderr=not sys.stdout.isatty()), transient=True, redirect_stdout=False
    ) as progress:
        task = progress.add_task("", total=None)
        yield lambda text: progress.update(task, description=visible(text))
