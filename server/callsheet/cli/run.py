import json
import re
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from callsheet.cli.common import config_option, configured_for_programs, drive

if TYPE_CHECKING:
    from callsheet.config.model import Config
    from callsheet.gateway.gateway import Gateway


@click.command()
@click.argument("file", required=False, metavar="[FILE|NAME]")
@click.option("-e", "code", metavar="CODE", help="The program itself.")
@click.option("--inputs", metavar="JSON", help="An object that the program sees as `inputs`.")
@click.option("--read-only", is_flag=True, help="Refuse every write.")
@click.option("--plan", is_flag=True, help="List its writes and send none. --resume then applies the plan.")
@click.option("--job", is_flag=True, help="Run it as a job, with a job's limits. It ends if this command does.")
@click.option("--resume", metavar="RUN", help="Go on from an earlier run, without repeating its writes.")
@click.option(
    "--settle", metavar="ID=STATUS", multiple=True, help="With --resume: an unknown write is applied or failed."
)
@click.option(
    "--override",
    "overrides",
    metavar="TOKEN",
    multiple=True,
    help="Get past the stop that gave this token. `repeat` says that the program is always safe to run again.",
)
@click.option("--save", metavar="NAME", help="If it succeeds, keep it as a saved program.")
@config_option
def run(
    file: str | None,
    code: str | None,
    inputs: str | None,
    read_only: bool,
    plan: bool,
    job: bool,
    resume: str | None,
    settle: tuple[str, ...],
    overrides: tuple[str, ...],
    save: str | None,
    config_file: str | None,
) -> None:
    """Run one program, from FILE, from stdin (-), from -e, or a saved one by NAME.

    With --resume, the one on record will do. Piped, it prints the envelope as JSON.
    """
    if (file is not None and code is not None) or (file is None and code is None and not resume):
        raise click.UsageError("Give one program: a FILE, a saved program's NAME, - for stdin, or -e CODE.")
    if (read_only or plan) and resume:
        raise click.UsageError(f"--resume cannot go with --{'plan' if plan else 'read-only'}.")
    name = _saved_name(file)
    arguments = {"code": code if file is None or name else _read(file), "inputs": _parsed(inputs), "resume": resume}
    arguments |= {"settle": dict(map(_settled, settle)), "background": job, "plan": plan, "save": save}
    arguments["override"] = overrides
    config, may_wait = configured_for_programs(config_file, partial(_unnamed_in, arguments["code"] or ""))
    if not drive(_run(config, may_wait, arguments, name, read_only or plan)):
        sys.exit(1)


def _unnamed_in(code: object, config: "Config") -> frozenset[str]:
    """Only the connectors that the code names are worth starting early."""
    return frozenset(spec.name for spec in config.connectors if spec.name not in str(code))


def _settled(text: str) -> tuple[str, str]:
    write_id, _, status = text.partition("=")
    if not write_id.isdecimal() or status not in ("applied", "failed"):
        raise click.UsageError("Write --settle with a receipt's id, as 2=applied or 2=failed.")
    return write_id, status


def _saved_name(file: str | None) -> str | None:
    """A file of that name comes first. `saved.NAME` is the way past one."""
    if (
        file is None
        or not re.fullmatch(r"(?:saved\.)?\w[\w-]*", file)
        or (Path(file).exists() and not Path(file).is_dir())
    ):
        return None
    return file.removeprefix("saved.")


async def _call_of(name: str, gateway: "Gateway") -> str:
    from callsheet.gateway.requests import one_line_program

    shelf = await gateway.for_operator().directories.shelves.of(gateway.local_caller.name)
    if shelf.tool_set.tools.get(name) is None:
        raise shelf.failure or click.UsageError(
            f"{name} cannot be read: it is neither a file nor a saved program. `callsheet programs` lists those. For "
            "code on the command line, use -e."
        )
    return one_line_program("saved", name)


def _read(file: str) -> str:
    from callsheet.config.files import decode_text

    try:
        return decode_text(sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes())
    except OSError as error:
        raise click.UsageError(
            f"{file} cannot be read ({error.strerror}). For code on the command line, use -e."
        ) from None
    except UnicodeError:
        raise click.UsageError(f"{file} is not UTF-8 or UTF-16. Save it as UTF-8.") from None


def _parsed(inputs: str | None) -> Any:
    try:
        return None if inputs is None else json.loads(inputs)
    except (ValueError, RecursionError) as error:
        raise click.UsageError(f"""--inputs is not JSON ({error}). Write it like '{{"id": 7}}'.""") from None


async def _run(
    config: "Config", may_wait: frozenset[str], arguments: dict[str, Any], name: str | None, read_only: bool
) -> bool:
    import asyncio

    from callsheet.cli.following import follow
    from callsheet.gateway.gateway import open_gateway
    from callsheet.gateway.reloading import follow_config
    from callsheet.gateway.requests import request_from
    from callsheet.runs.delivery import Delivery

    async with open_gateway(config, may_wait=may_wait) as gateway:
        if name is not None:
            arguments["code"] = await _call_of(name, gateway)
        follow_config(gateway.for_operator())  # A job can last an hour, and a tighter policy must bind it.
        asked = request_from(arguments, gateway.local_caller, read_only=read_only, is_from_a_person=True)
        started = await gateway.execute(asked)
        result = await follow(gateway, started, gateway.local_caller)
        if sys.stdout.isatty():
            from callsheet.cli.terminal import show_result

            show_result(result)
        else:
            for line in (result.envelope_json, *map(json.dumps, result.blocks)):
                click.echo(line)
        started.set_delivered(True)
        if isinstance(started, Delivery) and not started.run.over.done():
            click.echo("callsheet: Waiting for the answer to a sent write, so that a resume can use it.", err=True)
            await asyncio.wait([started.run.over])
    return result.ok and "unknown" not in json.loads(result.envelope_json).get("writes", ())
