"""The `callsheet` command. Each subcommand imports what it needs only when it runs, so that help is instant."""

import contextlib
import gc
import io
import os
import sys
import threading

import click

from callsheet import __version__
from callsheet.cli import (
    add,
    approve,
    cancel,
    demo,
    doctor,
    init,
    login,
    programs,
    run,
    runs,
    search,
    serve,
    types,
    ui,
    undo,
)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="callsheet")
def callsheet() -> None:
    """Code mode for MCP: an agent's JavaScript, run against your MCP servers.

    Start with `callsheet demo`, then `callsheet init`.
    """


for command in (
    serve.serve,
    run.run,
    programs.programs,
    search.search,
    types.types,
    doctor.doctor,
    init.init,
    add.add,
    add.remove,
    login.login,
    login.logout,
    runs.runs,
    cancel.cancel,
    approve.approve,
    approve.deny,
    undo.undo,
    ui.ui,
    demo.demo,
):
    callsheet.add_command(command)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A pipe on Windows would otherwise get the local code page.
            stream.reconfigure(encoding=stream.encoding if stream.isatty() else "utf-8", errors="backslashreplace")
    gc.disable()  # Importing the SDK makes many objects and no garbage. `drive` turns the collector on again.
    try:
        callsheet(prog_name="callsheet")
    except SystemExit as end:
        # The search model's runtime aborts the process if Python shuts down while it loads or works.
        if any(thread.name == "embedder" for thread in threading.enumerate()):
            with contextlib.suppress(OSError):
                sys.stdout.flush()
            os._exit(end.code if isinstance(end.code, int) else 1)
        raise
