import json
import sys
from pathlib import Path

import click

from callsheet.cli.common import config_option, explained


@click.command()
@config_option
def init(config_file: str | None) -> None:
    """Write a config from the MCP servers of the clients on this machine.

    It prints the entry to paste into each client, and changes no client's file. Run again, it adds only what is new.
    """
    from callsheet.config.adopt import adopt
    from callsheet.config.clients import known_clients
    from callsheet.config.folders import config_path
    from callsheet.config.own_command import own_command

    path = config_path(config_file)
    existed = path.exists()
    with explained():
        adoption = adopt(path, _may_adopt)
    for client, file, names in adoption.sources:
        click.echo(f"{client.name} ({file}): {', '.join(names) or 'no servers'}")
    if not adoption.sources:
        click.echo("No client's MCP config was found. Add your servers under `mcpServers` in the file below.")
    for note in adoption.notes:
        click.echo(f"Note: {note}")
    if not adoption.is_saved:
        click.echo(f"\n{path} has comments or is TOML, so it was left alone. Add these servers to it:")
        click.echo(json.dumps(adoption.added, indent=2, default=str))
    elif existed and not adoption.added:
        click.echo(f"\n{path} is up to date.")
    else:
        click.echo(f"\n{'Updated' if existed else 'Wrote'} {path}. Servers added: {len(adoption.added)}.")

    command = [*own_command(), "serve", "--config", str(path)]
    found = {client.name for client, _, _ in adoption.sources}
    for client in known_clients():
        if client.name in found or not found:
            click.echo(f"\nFor {client.name}:\n{client.entry(command, adoption.variables)}")
            if link := client.install_link(command, adoption.variables):
                click.echo(f"Or open this link: {link}")
    click.echo("\nThen turn those servers off in the client, so that the agent reaches them through Callsheet.")
    click.echo(f"Check it all with: {_doctor_command(own_command(), config_file)}")


def _doctor_command(callsheet: list[str], config_file: str | None) -> str:
    """Under uvx, or from an environment that is not active, the bare name would not be found."""
    import shlex
    import shutil
    import subprocess

    words = ["callsheet"] if shutil.which("callsheet") == callsheet[0] else callsheet
    words = [*words, "doctor", *(["--config", config_file] if config_file else [])]
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)


def _may_adopt(name: str, file: Path, does: str, is_approved: bool) -> bool:
    click.echo(f"{json.dumps(name)}, in this project's {file.name}, {does}")
    return click.confirm("Add it to your config?", default=is_approved) if sys.stdin.isatty() else is_approved
