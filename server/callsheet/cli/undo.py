import json
import sys
from typing import TYPE_CHECKING, Any

import click

from callsheet.cli.approve import call_ids, decide
from callsheet.cli.common import config_option, configured_for_programs, drive

if TYPE_CHECKING:
    from callsheet.config.model import Config


@click.command()
@click.argument("run")
@click.option("--yes", "-y", is_flag=True, help="Do not ask. This is a person's approval.")
@click.option("--except", "struck", metavar="ID,...", multiple=True, callback=call_ids, help="Strike these calls.")
@click.option("--override", "overrides", metavar="TOKEN", multiple=True, help="Get past the stop that gave this token.")
@config_option
def undo(run: str, yes: bool, struck: frozenset[int], overrides: tuple[str, ...], config_file: str | None) -> None:
    """Show what it would take to put back what RUN wrote, ask, and do it."""
    config, _ = configured_for_programs(config_file)
    from callsheet.cli.terminal import say, show_envelope

    planned = drive(_run(config, run, None, overrides))
    if not planned["ok"]:
        show_envelope(planned)
        sys.exit(1)
    if planned["plan"]["calls"]:
        decide(config_file, planned["run"], "approved", asks=not yes, struck=struck)
    else:
        for each in planned["plan"]["cannot"]:
            say(f"Write {each['id']}, {each['tool']}: {each['why']}")
    applied = drive(_run(config, run, planned["run"], overrides))
    if not applied["ok"]:
        show_envelope(applied)
        sys.exit(1)
    for line in (*applied.get("logs", ()), *(each["message"] for each in applied.get("warnings", ()))):
        say(line, "yellow")
    undone, left = applied["value"]["undone"], applied["value"]["left"]
    can_be_undone = "writes" in applied and any(call["undo"] for call in planned["plan"]["calls"])
    again = f" To take this back in turn: callsheet undo {applied['run']}" if can_be_undone else ""
    say(f"Undone: {undone:,} write{'s' * (undone != 1)}. Left: {left:,}.{again}")


async def _run(config: "Config", run: str, plan: str | None, overrides: tuple[str, ...]) -> dict[str, Any]:
    """Make the plan, or apply it. No gateway is open while the person reads."""
    from callsheet.cli.following import follow
    from callsheet.gateway import undos
    from callsheet.gateway.gateway import open_gateway

    async with open_gateway(config) as gateway:
        caller = await undos.caller_of(gateway, run)
        asked = (
            undos.to_plan(gateway, caller, run, overrides) if plan is None else undos.to_apply(caller, plan, overrides)
        )
        started = await gateway.execute(asked.replaced(client="callsheet undo"))
        result = await follow(gateway, started, caller)
        started.set_delivered(True)
    return dict(json.loads(result.envelope_json))
