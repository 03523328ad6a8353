"""Output for a person. Whatever a tool or a program wrote is shown as text, with its control characters escaped."""

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from callsheet.core.text import dumps, readable, visible
from callsheet.history.run_text import size_text, writes_text

if TYPE_CHECKING:
    from callsheet.core.request import Result

_PIPED_WIDTH = 400
_COLOURS = {"ok": "green", "ready": "green", "applied": "green", "failed": "red", "down": "red", "crashed": "red"}
_COLOURS |= dict.fromkeys(("waiting", "lapsed", "partial", "unknown", "auth_required", "misconfigured"), "yellow")

console = Console(highlight=False, emoji=False, markup=False, soft_wrap=True)
if not console.is_terminal:
    console.width = _PIPED_WIDTH


def say(text: str = "", style: str = "") -> None:
    console.print(Text(visible(text), style))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    drawn = Table(box=None, pad_edge=False, header_style="dim")
    for heading in headings:
        drawn.add_column(heading, overflow="fold")
    for row in rows:
        cells = ("" if cell is None else visible(str(cell)) for cell in row)
        drawn.add_row(*(Text(cell, _COLOURS.get(cell, "")) for cell in cells))
    console.print(drawn, soft_wrap=False)


def show_result(result: "Result") -> None:
    show_envelope(json.loads(result.envelope_json))
    for block in result.blocks:
        own = block.get("resource", block)
        size = size_text(len(own.get("data", own.get("blob", ""))) * 3 // 4)
        say(own["text"] if "text" in own else f"[{own['mimeType']}, {size}; pipe the output to get it]")


def show_envelope(envelope: dict[str, Any]) -> None:
    for line in envelope.get("logs", ()):
        say(line, "dim")
    if envelope["ok"]:
        value = envelope["value"]
        say(value if isinstance(value, str) else readable(dumps(value)))
    else:
        _show_error(envelope["error"], "red")
    for error in envelope.get("unhandledRejections", ()):
        _show_error(error, "yellow", "Unhandled ")
    for warning in envelope.get("warnings", ()):
        say(f"Warning: {warning['message']}", "yellow")
    if receipts := envelope.get("receipts"):
        table(
            ["ID", "WRITE", "STATUS", "ARGUMENTS"],
            ([r["id"], r["tool"], r["status"], dumps(r["args"]) if "args" in r else ""] for r in receipts),
        )
    if plan := envelope.get("plan"):
        _show_plan(plan, envelope["run"])
    facts = [f"Calls: {sum(envelope['calls'].values())}."] if "calls" in envelope else []
    facts += [f"Writes: {writes_text(envelope['writes'])}."] if "writes" in envelope else []
    facts += [f'Shortened; results.get("{envelope["handle"]}") has all of it.'] if "handle" in envelope else []
    facts += (
        [f"To go on, add --resume {envelope['run']}"]
        if "run" in envelope and ("plan" in envelope or not envelope["ok"])
        else []
    )
    if facts:
        say(" ".join(facts), "dim")


def _show_plan(plan: dict[str, Any], run: str) -> None:
    def changes_of(call: dict[str, Any]) -> str:
        lines = (f"{each['field']}: {dumps(each['from'])} → {dumps(each['to'])}" for each in call.get("changes", ()))
        return "\n".join(lines) or ("nothing" if "changes" in call else "unchecked")

    rows = ([call["id"], call["tool"], dumps(call["args"]), changes_of(call)] for call in plan["calls"])
    table(["ID", "PLANNED", "ARGUMENTS", "CHANGES"], rows)
    counts = ", ".join(f"{count:,} to {tool}" for tool, count in plan["writes"].items())
    say(f"Writes planned and not sent: {counts or 'none'}. `callsheet runs {run}` shows them all.")
    if "partial" in plan:
        say(f"The plan ends early. {plan['partial']}", "yellow")


def _show_error(error: dict[str, Any], style: str, prefix: str = "") -> None:
    place = f" at line {error['line']}" if "line" in error else ""
    say(f"{prefix}{error['code']}{place}: {error['message']}", style)
    if "hint" in error:
        say(error["hint"])
        if "execute_code with" in error["hint"]:
            say(
                "Here, execute_code's arguments are the flags --resume, --settle and --override of `callsheet run`.",
                "dim",
            )
