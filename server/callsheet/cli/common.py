"""What the commands share: the config option, the event loop, and failing without a traceback."""

import contextlib
import gc
import signal
import sys
from collections.abc import Callable, Coroutine, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from callsheet.config.model import Config

T = TypeVar("T")

# At Python 3.11's own 700, the collector goes through a fan-out's waiting calls again and again. The two other
# numbers are lower than its own, so that full passes come about as often as they would have.
_COLLECTOR_THRESHOLDS = (5_000, 3, 3)

config_option = click.option(
    "--config", "config_file", metavar="FILE", help="The config. Default: CALLSHEET_CONFIG, else your config folder."
)


def whole_caller_name(_context: click.Context, _option: click.Parameter, name: str | None) -> str | None:
    """The callback of a `--caller` option, for which a token's bare name will do."""
    return name if not name or name == "local" or name.startswith(("jwt:", "token:")) else f"token:{name}"


class BadConfig(click.ClickException):
    exit_code = 2


@contextlib.contextmanager
def explained() -> Iterator[None]:
    from callsheet.config.model import ConfigError
    from callsheet.store.base import StoreError

    try:
        yield
    except ConfigError as error:
        raise BadConfig(str(error)) from None
    except StoreError as error:
        raise click.ClickException(f"{error} {error.fix}") from None


def configured(config_file: str | None, *, missing_ok: bool = False, quiet: bool = False) -> "Config":
    from callsheet.config.load import load_config

    with explained():
        config = load_config(config_file, missing_ok=missing_ok)
    for notice in () if quiet else config.notices:
        click.echo(f"callsheet: {notice}", err=True)
    return config


def configured_for_programs(
    config_file: str | None, may_wait: Callable[["Config"], frozenset[str]] = lambda _: frozenset()
) -> tuple["Config", frozenset[str]]:
    """The first worker and the local servers start now, and load while this process imports the rest.

    It also gives the connectors that may wait, whose servers it has not started.
    """
    from callsheet_sandbox.launch import prestart

    prestart()
    config = configured(config_file)
    from callsheet.config.load import refuse_nesting
    from callsheet_connectors.mcp.transports import process

    with explained():
        refuse_nesting(config.path)
    waiting = may_wait(config)
    process.prestart([spec for spec in config.connectors if spec.name not in waiting])
    return config, waiting


def drive(work: Coroutine[Any, Any, T], *, serves: bool = False, logs_json: bool = False) -> T:
    """Run the work. SIGINT and SIGTERM cancel it, so it closes what it opened. For a server that is a clean end."""
    import asyncio

    from callsheet.core.problems import CallRefused
    from callsheet.serve.logs import start_logging
    from callsheet.serve.tracing import start_tracing

    async def cancellable() -> T:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task is not None
        if sys.platform == "win32":
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGBREAK):  # Another process can send only the last.
                signal.signal(number, lambda *_: loop.call_soon_threadsafe(task.cancel))
        else:
            for number in (signal.SIGINT, signal.SIGTERM):
                loop.add_signal_handler(number, task.cancel)
        return await work

    start_logging(verbose=serves, as_json=logs_json)
    start_tracing()
    gc.freeze()
    gc.set_threshold(*_COLLECTOR_THRESHOLDS)
    gc.enable()
    if sys.platform == "win32":
        new_loop = asyncio.new_event_loop
    else:
        from callsheet.cli.event_loop import EventLoop as new_loop
    try:
        with explained(), asyncio.Runner(loop_factory=new_loop) as runner:
            return runner.run(cancellable())
    except CallRefused as refusal:
        raise click.UsageError(refusal.problem.message) from None
    except asyncio.CancelledError:
        raise click.exceptions.Exit(0 if serves else 130) from None
