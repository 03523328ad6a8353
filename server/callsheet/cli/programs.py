import json
import sys
from typing import TYPE_CHECKING, Any

import click

from callsheet.cli.common import config_option, configured, drive, whole_caller_name

if TYPE_CHECKING:
    from callsheet.programs.overview import Owned
    from callsheet.store.base import Store

_DESCRIPTION_LENGTH = 100


@click.command()
@click.argument("words", nargs=-1, metavar="[[show|remove] NAME]")
@click.option(
    "--caller",
    metavar="CALLER",
    callback=whole_caller_name,
    help="Whose programs: a token's name, or jwt:SUBJECT. Default: all to list, else local.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@config_option
def programs(words: tuple[str, ...], caller: str | None, as_json: bool, config_file: str | None) -> None:
    """List the saved programs, show the code of one, or remove one.

    `callsheet run NAME` runs one.
    """
    if len(words) > 2 or (len(words) == 2 and words[0] not in ("show", "remove")):
        raise click.UsageError("Write `callsheet programs`, and for one of them add `show NAME` or `remove NAME`.")
    config = configured(config_file, missing_ok=True)
    from callsheet.config.per_caller import LOCAL
    from callsheet.programs.folder import Folder
    from callsheet.programs.overview import all_programs
    from callsheet.store.opening import open_store

    folder = Folder().contents(config)
    for notice in folder.notices:
        click.echo(f"callsheet: {notice}", err=True)

    async def act() -> None:
        async with open_store(config.settings) as store:
            if not words:
                _list(await all_programs(store, config.scope, folder, caller), as_json=as_json)
                return
            name, owner = words[-1].removeprefix("saved."), caller or LOCAL
            found = await all_programs(store, config.scope, folder, owner)
            if not (named := [each for each in found if each.program.name == name]):
                raise click.ClickException(f"{owner} has no program {name}. `callsheet programs` lists all callers'.")
            if words[:-1] == ("remove",):
                await _remove(store, config.scope, named[-1])
            else:
                _show(named[0], as_json=as_json)

    drive(act())


def _list(found: list["Owned"], *, as_json: bool) -> None:
    from callsheet.core.text import visible
    from callsheet.directory.search import brief

    if as_json:
        click.echo(json.dumps([_facts(each) for each in found]))
        return
    if not found:
        click.echo(
            "No program is saved. An agent saves one with `save`, and you with `callsheet run FILE --save NAME`."
        )
    for each in found:
        owner = (
            f"{each.caller}{', hidden by the folder' * each.is_hidden}" if each.caller else "everyone, from the folder"
        )
        description = brief(each.program.header.description, _DESCRIPTION_LENGTH)
        click.echo(visible(f"{each.program.name} ({owner}) {description}".strip() + f"\n  {each.signature}"))


def _show(found: "Owned", *, as_json: bool) -> None:
    """In a terminal, code that an agent wrote must not be able to hide a part of itself."""
    from callsheet.core.text import visible

    code = found.program.code
    if as_json:
        click.echo(json.dumps(_facts(found) | {"code": code}))
    else:
        click.echo(visible(code.expandtabs(2)) if sys.stdout.isatty() else code, color=True)


async def _remove(store: "Store", scope: str, found: "Owned") -> None:
    from callsheet.programs import stored

    if found.caller is None:
        raise click.ClickException(f"{found.program.name} is a file. To remove it, delete {found.program.file}.")
    await stored.remove(store, found.caller, scope, found.program.name)
    click.echo(f"Removed {found.program.name}.")


def _facts(found: "Owned") -> dict[str, Any]:
    program = found.program
    return {
        "name": program.name,
        "caller": found.caller,
        "file": program.file,
        "description": program.header.description,
        "signature": found.signature,
        "readOnly": program.is_read_only,
        "savedAt": program.saved_at,
    }
