"""The `callsheet` command. Each subcommand imports what it needs only when it runs, so that help is instant."""

import gc
import io
import sys

import click

from callsheet import __version__
from callsheet.cli import approve, demo, doctor, init, login, run, runs, search, serve, types, ui


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="callsheet")
def callsheet() -> None:
    """Code mode for MCP: an agent's JavaScript, run against your MCP servers.

    Start with `callsheet demo`, then `callsheet init`.
    """


for command in (
    serve.serve,
    run.run,
    search.search,
    types.types,
    doctor.doctor,
    init.init,
    login.login,
    login.logout,
    runs.runs,
    approve.approve,
    approve.deny,
    ui.ui,
    demo.demo,
):
    callsheet.add_command(command)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A pipe on Windows would otherwise get the local code page.
            stream.reconfigure(encoding=stream.encoding if stream.isatty() else "utf-8", errors="backslashreplace")
    gc.disable()  # Importing the SDK makes many objects and no garbage. `drive` turns the collector on again.
    callsheet(prog_name="callsheet")
