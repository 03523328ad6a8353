import json
from typing import TYPE_CHECKING

import click

from callsheet.cli.common import config_option, configured, drive

if TYPE_CHECKING:
    from callsheet.history.masking import Mask
    from callsheet.store.base import Store

# The same as `history.STANDINGS`, which is too slow to import for `--help`.
_STANDINGS = ("running", "waiting", "ok", "partial", "failed", "crashed", "planned", "approved", "denied", "lapsed")
_FOLLOW_EVERY_S = 0.5


@click.command()
@click.argument("run", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--limit", type=click.IntRange(1, 10_000), metavar="N", default=20, help="How many runs to list.")
@click.option("--before", metavar="RUN", help="List the runs that are older than this one.")
@click.option("--state", type=click.Choice(_STANDINGS), help="List only the runs in this state.")
@click.option("--connector", metavar="NAME", help="List only the runs that called this connector.")
@click.option("--caller", metavar="NAME", help="List only this caller's runs.")
@click.option("--program", metavar="NAME", help="List only the runs of this saved program.")
@click.option("--attention", is_flag=True, help="List what needs a person's attention.")
@click.option("--dismiss", is_flag=True, help="Take RUN off that list.")
@click.option("--follow", is_flag=True, help="Show the progress of RUN for as long as it is running.")
@config_option
def runs(
    run: str | None,
    as_json: bool,
    limit: int,
    before: str | None,
    state: str | None,
    connector: str | None,
    caller: str | None,
    program: str | None,
    attention: bool,
    dismiss: bool,
    follow: bool,
    config_file: str | None,
) -> None:
    """List recent runs, or show one RUN's program, calls and writes."""
    if follow and run is None:
        raise click.UsageError("--follow needs a RUN. `callsheet runs --state running` lists those that are going.")
    if dismiss and run is None:
        raise click.UsageError("--dismiss needs a RUN. `callsheet runs --attention` lists them.")
    if attention and any((run, state, connector, caller, program)):
        raise click.UsageError("--attention takes no RUN and no filter, but only --limit, --before and --json.")
    if before is not None and not before.isascii():
        raise click.UsageError("--before takes the id of a run.")
    config = configured(config_file, missing_ok=True)
    from callsheet.cli import runs_json, runs_text
    from callsheet.history import chains
    from callsheet.history.masking import Mask
    from callsheet.store.opening import open_store

    async def show() -> None:
        async with open_store(config.settings) as store:
            if attention:
                return await _show_attention(store, limit, before, as_json=as_json)
            if run is not None:
                if dismiss:
                    return await _dismiss(store, run)
                if follow:
                    await _follow(store, run, Mask.of_config(config))
                return await _show_one(store, run, Mask.of_config(config), as_json=as_json)
            wanted = chains.Filter(state or "", connector or "", caller or "", (program or "").removeprefix("saved."))
            listing = await chains.listed(store, limit, wanted, before)
        if as_json:
            return click.echo(json.dumps([runs_json.of_work(work) for work in listing.work], indent=2))
        return runs_text.show_listing(listing, is_narrowed=wanted != chains.Filter() or before is not None)

    drive(show())


async def _show_one(store: "Store", run: str, mask: "Mask", *, as_json: bool) -> None:
    from callsheet.cli import runs_json, runs_text
    from callsheet.core.problems import quoted
    from callsheet.history import run_details

    if (account := await run_details.account_of(store, run, mask)) is None:
        raise click.ClickException(f"There is no run {quoted(run)} in {store.where}. `callsheet runs` lists them.")
    calls = await run_details.calls_of(store, account, account.rows, mask)
    plan = await run_details.plan_of(store, run, mask)
    if as_json:
        click.echo(json.dumps(runs_json.of_account(account, calls, plan), indent=2))
    else:
        runs_text.show_account(account, calls, plan)


async def _show_attention(store: "Store", limit: int, before: str | None, *, as_json: bool) -> None:
    from callsheet.cli import runs_json, runs_text
    from callsheet.history import attention

    found = await attention.listed(store, limit, before)
    if as_json:
        click.echo(json.dumps(list(map(runs_json.of_item, found.items)), indent=2))
    else:
        runs_text.show_attention(found)


async def _dismiss(store: "Store", run: str) -> None:
    from callsheet.cli.approve import user_name
    from callsheet.core.problems import quoted
    from callsheet.history import attention, outlook

    if not await attention.dismiss(store, [run], by=f"{user_name()}, on the command line"):
        raise click.ClickException(f"Run {quoted(run)} is not on the list. `callsheet runs --attention` shows it.")
    click.echo(f"Dismissed. {outlook.DISMISSING}")


async def _follow(store: "Store", run: str, mask: "Mask") -> None:
    """Each change is a line on stderr, which leaves stdout to the run itself."""
    import asyncio

    from callsheet.core.text import visible
    from callsheet.history import run_text
    from callsheet.records.run_log import call_progress_of, read_summary

    shown = ""
    while run.isascii() and (summary := await read_summary(store, run)) and summary.state == "running":
        text = run_text.progress_text(summary, mask(await call_progress_of(store, run)))
        if text != shown:
            took = run_text.duration_text(run_text.as_of_now(summary, "running").duration_ms)
            click.echo(visible(f"{took}: {(shown := text)}"), err=True)
        await asyncio.sleep(_FOLLOW_EVERY_S)
