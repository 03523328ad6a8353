import click

from callsheet.cli.common import config_option, configured, drive

_WAIT_S = 8
_POLL_S = 0.1


@click.command()
@click.argument("run")
@config_option
def cancel(run: str, config_file: str | None) -> None:
    """Stop a run or a job, in whichever gateway has it. It can be resumed afterwards."""
    settings = configured(config_file, missing_ok=True).settings
    import asyncio

    from callsheet.history import run_text, stopping
    from callsheet.store.opening import open_store

    async def stop() -> str:
        async with open_store(settings) as store:
            try:
                await stopping.ask_to_stop(store, run)
            except stopping.NothingToStop as error:
                raise click.ClickException(str(error)) from None
            for _ in range(round(_WAIT_S / _POLL_S)):
                if (found := await run_text.one(store, run)) and found[0].state not in ("running", "waiting"):
                    return f"Stopped. Writes: {run_text.writes_text(found[0].writes) or 'none'}."
                await asyncio.sleep(_POLL_S)
        return "Its gateway has not answered yet. It will stop as soon as it hears of this."

    click.echo(drive(stop()))
