import sys
from typing import TYPE_CHECKING

import click

from callsheet.cli.common import config_option, configured, drive

if TYPE_CHECKING:
    from callsheet.records.log_shapes import Verdict
    from callsheet.rules.plan import Approval


def call_ids(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> frozenset[int]:
    words = [word.strip() for text in given for word in text.split(",")]
    if not all(word.isascii() and word.isdecimal() and len(word) < 10 for word in words):
        raise click.BadParameter("write the numbers of the calls with commas between them, such as 2,5.")
    return frozenset(map(int, words))


@click.command()
@click.argument("run")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@click.option("--except", "struck", metavar="ID,...", multiple=True, callback=call_ids, help="Strike these calls.")
@click.option(
    "--keep", "kept", metavar="ID,...", multiple=True, callback=call_ids, help="Do not strike these with them."
)
@click.option("--rest", is_flag=True, help="Also approve later calls to these tools, until the code or inputs change.")
@config_option
def approve(
    run: str, yes: bool, struck: frozenset[int], kept: frozenset[int], rest: bool, config_file: str | None
) -> None:
    """Show the calls that RUN plans, and approve them, once each."""
    approval, next_step = decide(config_file, run, "approved", asks=not yes, struck=struck, kept=kept, rest=rest)
    count = sum(call.id not in approval.struck for call in approval.to_approve)
    denied = f", and struck {len(approval.struck):,}" if struck else ""
    later = " Later calls to these tools are approved too, until the code or inputs change." * rest
    click.echo(f"Approved {count:,} call{'s' * (count != 1)}{denied}.{later} {next_step}")


@click.command()
@click.argument("run")
@click.option("--yes", "-y", is_flag=True, hidden=True, expose_value=False)
@config_option
def deny(run: str, config_file: str | None) -> None:
    """Show the calls that RUN plans, and deny them."""
    _, next_step = decide(config_file, run, "denied", asks=False)
    click.echo(f"Denied. {next_step}")


def decide(
    config_file: str | None,
    run: str,
    verdict: "Verdict",
    *,
    asks: bool,
    struck: frozenset[int] = frozenset(),
    kept: frozenset[int] = frozenset(),
    rest: bool = False,
) -> tuple["Approval", str]:
    """Gives the request as it was shown, with the decision, and what happens next."""
    from callsheet.cli.terminal import say
    from callsheet.history.next_steps import after_decision
    from callsheet.history.plan_text import summary_text
    from callsheet.records import approvals
    from callsheet.store.opening import open_store

    settings = configured(config_file, missing_ok=True).settings

    async def act(shown: str | None) -> tuple["Approval", str]:
        async with open_store(settings) as store:
            try:
                if shown is None:
                    return await approvals.undecided(store, run), ""
                by = f"{user_name()}, on the command line"
                decided = await approvals.decide(
                    store, run, verdict, by=by, shown=shown, struck=struck, kept=kept, rest=rest
                )
                return decided, await after_decision(store, run)
            except approvals.NothingToDecide as error:
                raise click.ClickException(str(error)) from None

    approval, _ = drive(act(None))
    say(f"Run {run} of {approval.caller} plans these calls:\n")
    click.echo(f"{summary_text(approval)}\n")
    all_struck = struck | _show_followers(approval, struck, kept)
    if asks and not sys.stdin.isatty():
        raise click.UsageError("There is no terminal to ask on. Add --yes to approve these calls.")
    but = f", except {', '.join(map(str, sorted(all_struck)))}" if struck else ""
    if asks and not click.confirm(f"Approve{but}{', and later calls to these tools' * rest}?"):
        raise click.ClickException(f"Nothing was decided. To refuse these calls, run `callsheet deny {run}`.")
    return drive(act(approval.shown))


def _show_followers(approval: "Approval", struck: frozenset[int], kept: frozenset[int]) -> set[int]:
    from callsheet.cli.terminal import say
    from callsheet.history.plan_text import follower_text
    from callsheet.rules.strikes import followers_of

    if both := struck & kept:
        raise click.UsageError(f"Call {min(both)} is both struck and kept. Nothing was decided.")
    followers = followers_of(approval.calls, struck, kept)
    if forced := next((each for each in followers if each.call.id in kept), None):
        raise click.UsageError(
            f"Call {forced.call.id} cannot be kept: it {follower_text(forced)}. Nothing was decided."
        )
    if followers:
        can_keep = any(each.shared_value is not None for each in followers)
        say(f"These are struck too.{' To send one that only shares a value, add --keep ID.' * can_keep}")
        for each in followers:
            say(f"  {each.call.id}. {each.call.tool} {follower_text(each)}")
    return {each.call.id for each in followers}


def user_name() -> str:
    import getpass

    try:
        return getpass.getuser()
    except (OSError, KeyError, ImportError):  # A container's user may have no name.
        return "the operator"
