import click

from callsheet.cli.common import config_option, configured, drive


@click.command()
@click.argument("query", nargs=-1)
@click.option("--connector", metavar="NAME", help="Only this connector's tools.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="How many to show.")
@click.option("--offset", type=click.IntRange(0), metavar="N", default=0, help="How many to skip.")
@click.option("--full", is_flag=True, help="Include every field's description.")
@config_option
def search(
    query: tuple[str, ...], connector: str | None, limit: int | None, offset: int, full: bool, config_file: str | None
) -> None:
    """Find tools, as the agent's search_tools would.

    With no QUERY it lists the connectors.
    """
    config = configured(config_file)
    from callsheet.core.policy import Policy
    from callsheet.directory.search import Query, Search
    from callsheet.directory.search_text import search_text
    from callsheet.gateway.opening import open_resources

    async def show() -> None:
        async with open_resources(config) as resources:
            directory, shelf = await resources.connected()
            search = Search(directory, Policy(config.settings.policy), shelf)
            asked = Query(" ".join(query), connector, limit, offset, full)
            click.echo(await search_text(search, asked, config.settings.limits.max_output_bytes))

    drive(show())
