import click

from callsheet.cli.common import config_option, configured, drive, explained


@click.command()
@click.option("--no-open", is_flag=True, help="Print the address without opening a browser.")
@click.option("--port", type=click.IntRange(0, 65535), metavar="PORT", default=0, help="Default: any free port.")
@config_option
def ui(no_open: bool, port: int, config_file: str | None) -> None:
    """Open the operator page: runs, approvals, connectors and tools."""
    import secrets

    from callsheet.cli.browser import open_in_browser
    from callsheet.serve.listener import bind, url_of
    from callsheet.serve.page import serve_page

    config = configured(config_file, missing_ok=True, quiet=True)
    with explained():
        listening = bind("127.0.0.1", port)
    key = secrets.token_urlsafe(24)
    url = f"{url_of(listening)}/?key={key}"
    click.echo(f"{url}\nAnyone with this address can approve calls. Press Ctrl-C to stop.")
    if not no_open:
        open_in_browser(url)
    drive(serve_page(config, listening, key), serves=True)
