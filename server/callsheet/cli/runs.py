import json
from typing import TYPE_CHECKING, Any

import click

from callsheet.cli.common import config_option, configured, drive

if TYPE_CHECKING:
    from callsheet.records.log_rows import Row, Summary


@click.command()
@click.argument("run", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--limit", type=click.IntRange(1, 10_000), metavar="N", default=20, help="How many runs to list.")
@config_option
def runs(run: str | None, as_json: bool, limit: int, config_file: str | None) -> None:
    """List recent runs, or show one RUN's calls."""
    config = configured(config_file, missing_ok=True)
    from callsheet.core.problems import quoted
    from callsheet.records import history
    from callsheet.records.log_codec import encode_row, encode_summary
    from callsheet.store.opening import open_store

    async def show() -> None:
        async with open_store(config.settings) as store:
            if run is None:
                summaries = await history.recent(store, limit)
                return (
                    click.echo(json.dumps([_camel(encode_summary(each)) for each in summaries], indent=2))
                    if as_json
                    else _show_runs(summaries)
                )
            if (found := await history.one(store, run)) is None:
                raise click.ClickException(
                    f"There is no run {quoted(run)} in {store.where}. `callsheet runs` lists them."
                )
        if as_json:
            rows = [_camel(encode_row(row)) for row in found[1]]
            return click.echo(json.dumps(_camel(encode_summary(found[0])) | {"rows": rows}, indent=2))
        return _show_run(*found)

    drive(show())


def _camel(stored: dict[str, Any]) -> dict[str, Any]:
    from pydantic.alias_generators import to_camel

    return {to_camel(name): value for name, value in stored.items() if name != "process"}


def _show_runs(summaries: "list[Summary]") -> None:
    import time

    from callsheet.cli.terminal import say, table
    from callsheet.records.history import duration_text, size_text, writes_text

    if not summaries:
        return say("No runs yet. Try: callsheet run -e 'return Object.keys(tools)'")
    rows = (
        [
            *(
                each.run,
                time.strftime("%b %d %H:%M:%S", time.localtime(each.began_at)),
                each.caller,
                each.state,
                each.code,
            ),
            *(duration_text(each.duration_ms), each.calls, writes_text(each.writes)),
            f"{size_text(each.tool_bytes)} > {size_text(each.agent_bytes)}",
        ]
        for each in summaries
    )
    return table(["RUN", "BEGAN", "CALLER", "STATE", "CODE", "TOOK", "CALLS", "WRITES", "TOOLS > AGENT"], rows)


def _show_run(summary: "Summary", rows: "list[Row]") -> None:
    from callsheet.cli.terminal import say, table
    from callsheet.records.history import duration_text, size_text

    _show_runs([summary])
    for each in summary.settled:
        say(f"{each.by} settled write {each.write_id} ({each.tool}) as {each.status}.")
    say(f"It resumed {summary.resumed}.\n" if summary.resumed else "")
    cells = (
        [
            *(row.name, duration_text(row.began_ms), row.ended_ms and duration_text(row.ended_ms - row.began_ms)),
            *(row.code or ("no answer" if row.ended_ms is None else "ok"), row.write, "replayed" * row.replayed),
            *(size_text(row.args_bytes), size_text(row.result_bytes)),
        ]
        for row in rows
    )
    table(["CALL", "AT", "TOOK", "RESULT", "WRITE", "", "SENT", "RECEIVED"], cells) if rows else say(
        "It made no calls."
    )
