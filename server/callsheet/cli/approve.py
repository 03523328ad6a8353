import sys
from typing import TYPE_CHECKING

import click

from callsheet.cli.common import config_option, configured, drive

if TYPE_CHECKING:
    from callsheet.records.approvals import Approval, Verdict


@click.command()
@click.argument("run")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@config_option
def approve(run: str, yes: bool, config_file: str | None) -> None:
    """Show the calls that RUN waits on, and approve them, once."""
    _decide(config_file, run, "approved", asks=not yes)
    click.echo(f'Approved. Tell the agent to go on, with resume: "{run}".')


@click.command()
@click.argument("run")
@click.option("--yes", "-y", is_flag=True, hidden=True, expose_value=False)
@config_option
def deny(run: str, config_file: str | None) -> None:
    """Show the calls that RUN waits on, and deny them."""
    _decide(config_file, run, "denied", asks=False)
    click.echo("Denied. If the agent resumes the run, these calls fail with `denied`.")


def _decide(config_file: str | None, run: str, verdict: "Verdict", *, asks: bool) -> None:
    from callsheet.cli.terminal import say
    from callsheet.core.text import readable
    from callsheet.records import approvals
    from callsheet.store.opening import open_store

    settings = configured(config_file, missing_ok=True).settings

    async def look(deciding: "Verdict | None") -> "Approval":
        async with open_store(settings) as store:
            try:
                return await (approvals.decide(store, run, deciding) if deciding else approvals.undecided(store, run))
            except approvals.NothingToDecide as error:
                raise click.ClickException(str(error)) from None

    approval = drive(look(None))
    say(f"Run {run} of {approval.caller} waits to make these calls:")
    for number, (_, question) in enumerate(approval.calls, 1):
        say(f"\n{number}. {question.tool}", "bold")
        say(readable(question.args_json))
    say()
    if asks and not sys.stdin.isatty():
        raise click.UsageError("There is no terminal to ask on. Add --yes to approve these calls.")
    if asks and not click.confirm("Approve?"):
        raise click.ClickException(f"Nothing was decided. To refuse these calls, run `callsheet deny {run}`.")
    drive(look(verdict))
