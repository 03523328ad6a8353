import json
import sys
from typing import TYPE_CHECKING

import click

from callsheet.cli.common import config_option, configured, drive

if TYPE_CHECKING:
    from callsheet.gateway.doctor import Checkup
    from callsheet.gateway.reader_findings import Readers

_MAX_NAMED = 40


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@config_option
def doctor(as_json: bool, config_file: str | None) -> None:
    """Check the connectors, the store and the sandbox, and say how to fix what is wrong."""
    config = configured(config_file, quiet=True)
    from msgspec import to_builtins

    from callsheet.gateway.gateway import open_gateway

    async def examine() -> "Checkup":
        async with open_gateway(config) as gateway:
            return await gateway.check_up()

    checkup = drive(examine())
    if as_json:
        click.echo(json.dumps({"ok": checkup.ok, "config": str(config.path), **to_builtins(checkup)}, indent=2))
    else:
        _show(checkup, str(config.path))
    sys.exit(0 if checkup.ok else 1)


def _show(checkup: "Checkup", path: str) -> None:
    from callsheet.cli.terminal import say, table

    say(f"Config: {path}\nStore: {checkup.store.name} ({checkup.store.state})")
    layers = (f"{each.name} {'on' if each.active else f'OFF: {each.detail}'}" for each in checkup.protections)
    say(f"Sandbox: {checkup.sandbox.state} ({'; '.join(['own process', 'empty environment', *layers])})\n")
    if checkup.connectors:
        rows = (
            [
                each.name,
                each.state,
                each.tools,
                None if each.latency_ms is None else f"{each.latency_ms} ms",
                each.transport,
                each.protocol,
            ]
            for each in checkup.connectors
        )
        table(["CONNECTOR", "STATE", "TOOLS", "LATENCY", "TRANSPORT", "PROTOCOL"], rows)
    for readers in checkup.readers:
        _show_readers(readers)
    for finding in (*checkup.connectors, checkup.store, checkup.sandbox):
        if finding.problem:
            say(f"\n{finding.problem}", "red")
            say(f"  Fix: {finding.fix or 'Check its entry in the config.'}")
    for warning in checkup.warnings:
        say(f"\nWarning: {warning}", "yellow")
    if checkup.ok:
        say("\nEverything works.", "green")


def _show_readers(readers: "Readers") -> None:
    from callsheet.cli.terminal import say

    def listed(heading: str, names: list[str]) -> None:
        more = f", and {len(names) - _MAX_NAMED:,} more that --json lists" * (len(names) > _MAX_NAMED)
        if names:
            say(f"  {heading}: {', '.join(names[:_MAX_NAMED])}{more}")

    say(f"\nThe writes of {readers.connector}")
    listed("Checked, with their readers", [f"{write} ({reader})" for write, reader in readers.pairs.items()])
    listed("Undone by a delete", [f"{write} ({delete})" for write, delete in readers.made.items()])
    listed("With no reader", readers.unchecked)
    if readers.line_to_paste:
        say(f"  Where one of these reads shows what its write changes, add it to the entry: {readers.line_to_paste}")
