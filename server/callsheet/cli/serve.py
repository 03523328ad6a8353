from typing import TYPE_CHECKING

import click

from callsheet.cli.common import config_option, configured_for_programs, drive, explained

if TYPE_CHECKING:
    from callsheet.config.model import Config


def _unused_last_time(config: "Config") -> frozenset[str]:
    from callsheet.directory.start_order import unused_last_time

    return unused_last_time(config)


def _address(context: click.Context, option: click.Parameter, text: str | None) -> tuple[str, int] | None:
    if text is None:
        return None
    host, _, port = text.rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise click.BadParameter("write a port, or a host and a port, such as 8080 or 0.0.0.0:8080.")
    return host.strip("[]") or "127.0.0.1", int(port)


@click.command()
@config_option
@click.option(
    "--http", metavar="[HOST:]PORT", callback=_address, help="Serve streamable HTTP at /mcp. HOST: 127.0.0.1."
)
def serve(config_file: str | None, http: tuple[str, int] | None) -> None:
    """Serve MCP, on stdio unless --http is given."""
    if http is None:
        config, may_wait = configured_for_programs(config_file, _unused_last_time)
        from callsheet.serve.stdio import serve_stdio

        drive(serve_stdio(config, may_wait), serves=True)
        return
    config, _ = configured_for_programs(config_file)
    from callsheet.serve.callers import check_exposure
    from callsheet.serve.http import serve_http
    from callsheet.serve.listener import bind

    with explained():
        check_exposure(config, http[0])
        listening = bind(*http)
    drive(serve_http(config, http[0], listening), serves=True, logs_json=True)
