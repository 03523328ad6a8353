import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import click

from callsheet.cli.common import config_option, configured, drive, whole_caller_name

if TYPE_CHECKING:
    from callsheet_connectors.connector import Connector


@click.command()
@click.argument("name")
@click.option("--no-open", is_flag=True, help="Print the address without opening a browser.")
@config_option
def login(name: str, no_open: bool, config_file: str | None) -> None:
    """Sign in to a connector with OAuth.

    On a machine with no browser, open the address anywhere, and paste the address that it ends at.
    """
    from callsheet.cli.browser import open_in_browser
    from callsheet_connectors.auth.login import sign_in

    def show_url(url: str) -> None:
        click.echo(f"Open this address to sign in:\n\n{url}\n")
        click.echo("If the browser is on another machine, paste here the address that it ends at.")
        if not no_open:
            open_in_browser(url)

    async def act(connector: "Connector") -> None:
        await connector.ready()  # Its refusal says which scopes to ask for.
        await sign_in(connector, show_url=show_url, read_pasted=_read_line)
        if failure := await connector.refresh():
            raise click.ClickException(f"Signed in, but {failure.message} {failure.hint or ''}")
        click.echo(f"Signed in to {connector.name}. Running gateways take this up by themselves.")

    _with_connector(config_file, name, act)


@click.command()
@click.argument("name")
@click.option(
    "--caller",
    metavar="CALLER",
    callback=whole_caller_name,
    help="Sign out one caller of the endpoint: a token's name, or jwt:SUBJECT.",
)
@config_option
def logout(name: str, caller: str | None, config_file: str | None) -> None:
    """Forget a connector's OAuth tokens, and ask their provider to revoke them."""

    async def act(connector: "Connector") -> None:
        if caller and connector.spec.owner is None:
            raise click.UsageError(f"{connector.name} has no sign-in of {caller}'s own. Leave out --caller.")
        click.echo((await connector.sign_in.end()).text(connector.name, caller))

    _with_connector(config_file, name, act, caller)


def _with_connector(
    config_file: str | None, name: str, act: Callable[["Connector"], Awaitable[None]], caller: str | None = None
) -> None:
    from dataclasses import replace

    from callsheet.config.per_caller import LOCAL
    from callsheet.gateway.opening import open_directory
    from callsheet_connectors.auth.oauth import LoginError

    config = configured(config_file)
    unstarted = replace(
        config,
        connectors=tuple(replace(spec, lazy=True) for spec in config.connectors),
        settings=config.settings.model_copy(update={"search": "keywords"}),
    )

    async def work() -> None:
        async with open_directory(unstarted, caller or LOCAL) as directory:
            await act(directory.connector(name))

    try:
        drive(work())
    except LoginError as error:
        raise click.ClickException(str(error)) from None


async def _read_line() -> str:
    """On a daemon thread and with no buffer, so that a line that never comes does not hold up the exit."""
    import asyncio
    import concurrent.futures
    import contextlib
    import threading

    line: concurrent.futures.Future[str] = concurrent.futures.Future()

    def read() -> None:
        with (
            contextlib.suppress(OSError, concurrent.futures.InvalidStateError),
            open(sys.stdin.fileno(), "rb", 0, closefd=False) as raw,
        ):
            line.set_result(raw.readline().decode(errors="replace"))

    threading.Thread(target=read, daemon=True).start()
    return await asyncio.wrap_future(line)
