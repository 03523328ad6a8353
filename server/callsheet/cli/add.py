import os
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from callsheet.cli.common import config_option, configured, drive, explained

if TYPE_CHECKING:
    from callsheet.config.model import Config

_USAGE = "Give one of: a URL, -- and then a command, --openapi and a description, --graphql and a URL, or --folder."
_WEB_ADDRESS = re.compile(r"https?://|\$\{", re.IGNORECASE)


class _AddCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Click drops the `--` that tells a command from a URL."""
        ctx.meta["has_command"] = "--" in args
        return super().parse_args(ctx, args)


@click.command(cls=_AddCommand)
@click.argument("name")
@click.argument("words", nargs=-1, metavar="[URL | -- COMMAND...]")
@click.option("--openapi", metavar="WHERE", help="The URL or path of a REST API's description.")
@click.option("--base-url", metavar="URL", help="With --openapi: where the API is.")
@click.option("--graphql", metavar="URL", help="Where a GraphQL API is.")
@click.option("--schema", metavar="PATH", help="With --graphql: an SDL file, in place of introspection.")
@click.option("--folder", metavar="PATH", help="A local folder, whose files programs can read and write.")
@click.option("--read-only", is_flag=True, help="With --folder: leave only its reads.")
@click.option("--header", "headers", metavar="'NAME: VALUE'", multiple=True, help="Sent with every request.")
@click.option("--env", "variables", metavar="NAME=VALUE", multiple=True, help="A variable for the command.")
@click.option("--per-caller", is_flag=True, help="Give each caller of the endpoint its own session and sign-in.")
@click.option("--replace", "may_replace", is_flag=True, help="Replace an entry of this name.")
@config_option
@click.pass_context
def add(
    context: click.Context,
    name: str,
    words: tuple[str, ...],
    openapi: str | None,
    base_url: str | None,
    graphql: str | None,
    schema: str | None,
    folder: str | None,
    read_only: bool,
    headers: tuple[str, ...],
    variables: tuple[str, ...],
    per_caller: bool,
    may_replace: bool,
    config_file: str | None,
) -> None:
    """Add a server to the config, and try it. The config's comments are kept.

    To keep a key out of the file, write a placeholder in single quotes: --header 'Authorization: Bearer ${TOKEN}'.
    """
    from callsheet.config.editing import add_entry
    from callsheet.config.folders import config_path

    if not name.strip() or not name.isprintable() or "://" in name:
        raise click.UsageError("Give the server a name first, as in: callsheet add github https://example.com/mcp")
    named = {"openapi": openapi, "graphql": graphql, "folder": folder}
    entry = _target(
        words, {key: value for key, value in named.items() if value}, has_command=context.meta["has_command"]
    )
    misplaced = {
        "--env": variables and "command" not in entry,
        "--header": headers and ("command" in entry or folder),
        "--base-url": base_url and not openapi,
        "--schema": schema and not graphql,
        "--read-only": read_only and not folder,
    }
    for option in (option for option, is_misplaced in misplaced.items() if is_misplaced):
        raise click.UsageError(f"{option} does not go with this kind of server. See `callsheet add --help`.")
    options = {"baseUrl": base_url, "schema": schema and _pinned(schema), "readOnly": read_only}
    pairs = {"headers": _pairs(headers, ":", "--header"), "env": _pairs(variables, "=", "--env")}
    entry |= {key: value for key, value in {**options, **pairs, "perCaller": per_caller}.items() if value}
    path = config_path(config_file)
    with explained():
        add_entry(path, name, entry, may_replace=may_replace)
    click.echo(f"Added {name} to {path}.")
    _try_out(configured(str(path), quiet=True), name, config_file)


@click.command()
@click.argument("name")
@config_option
def remove(name: str, config_file: str | None) -> None:
    """Remove a server from the config. `callsheet init` will not bring it back."""
    from callsheet.config.editing import remove_entry
    from callsheet.config.folders import config_path
    from callsheet.config.past_servers import PastServers

    path = config_path(config_file)
    with explained():
        entry = remove_entry(path, name)
    PastServers(path).note({name: entry})
    click.echo(f"Removed {name} from {path}.")


def _pinned(where: str) -> str:
    """A gateway may run in any folder, so what is relative to this one is pinned to it."""
    return where if _WEB_ADDRESS.match(where) else str(Path(where).expanduser().absolute())


def _target(words: tuple[str, ...], named: dict[str, str], *, has_command: bool) -> dict[str, Any]:
    if len(named) + bool(words) != 1:
        raise click.UsageError(_USAGE)
    if not _WEB_ADDRESS.match(named.get("graphql", "https://")):
        raise click.UsageError("--graphql takes a URL, which begins with https:// or http://.")
    if named:
        return {key: _pinned(where) for key, where in named.items()}
    if has_command:
        names_a_file_here = any(not os.path.isabs(word) and os.path.exists(word) for word in words)  # noqa: PTH110, PTH117
        return {"command": words[0], "args": list(words[1:])} | ({"cwd": str(Path.cwd())} if names_a_file_here else {})
    if len(words) > 1 or not _WEB_ADDRESS.match(words[0]):
        raise click.UsageError("A URL begins with https:// or http://. Put -- before a command.")
    return {"url": words[0]}


def _pairs(given: tuple[str, ...], separator: str, option: str) -> dict[str, str]:
    pairs = [each.partition(separator) for each in given]
    if not all(name.strip() and found for name, found, _ in pairs):
        raise click.UsageError(f"Write {option} as 'NAME{separator}VALUE'.")
    return {name.strip(): value.strip() if separator == ":" else value for name, _, value in pairs}


def _try_out(config: "Config", name: str, config_file: str | None) -> None:
    from dataclasses import replace

    from callsheet.cli.terminal import say
    from callsheet.gateway.doctor import ConnectorFinding, check_connector
    from callsheet.gateway.opening import open_directory

    specs = tuple(spec for spec in config.connectors if spec.name == name)
    if not specs:
        say("It is not in use: the config turns it off, or it would start Callsheet on this same config.", "yellow")
        return
    settings = config.settings.model_copy(update={"search": "keywords"})
    per_caller = {key: entry for key, entry in config.per_caller.items() if key == name}
    alone = replace(config, connectors=specs, per_caller=per_caller, settings=settings)

    async def check() -> ConnectorFinding:
        async with open_directory(alone) as directory:
            return await check_connector(directory.connectors[name], alone)

    finding = drive(check())
    if finding.problem:
        undo = shlex.join(["callsheet", "remove", name, *(["--config", config_file] if config_file else [])])
        say(f"It does not work yet. {finding.problem}", "yellow")
        say(f"  Fix: {finding.fix or 'Check its entry in the config.'}\n  To take it out again: {undo}")
    elif finding.state == "per_caller":
        say("Each caller connects with its own keys or sign-in, so it could not be tried from here.")
    else:
        say(f"It works, and has {finding.tools} tool{'s' * (finding.tools != 1)}.", "green")
