import click

from callsheet.cli.common import config_option, configured, drive

_CONNECT_WAIT_S = 20


@click.command()
@config_option
def types(config_file: str | None) -> None:
    """Print every tool and saved program as TypeScript declarations, for an editor."""
    config = configured(config_file)
    from callsheet.catalog.declarations import declarations
    from callsheet.gateway.opening import open_resources

    async def show() -> None:
        async with open_resources(config) as resources:
            directory, shelf = await resources.connected(_CONNECT_WAIT_S)
            await directory.shapes.load(set(directory.connectors))
            click.echo(declarations(shelf.joined_to(directory.catalog), directory.shapes.shape), nl=False)
            for name in (name for name, connector in directory.connectors.items() if connector.listing is None):
                click.echo(f"callsheet: The tools of {name} are missing. `callsheet doctor` shows why.", err=True)

    drive(show())
