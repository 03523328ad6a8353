import click

from callsheet.cli.common import drive


@click.command()
def demo() -> None:
    """See it work, with no config and no network."""
    from callsheet.demo.tour import give_tour

    if problem := drive(give_tour()):
        raise click.ClickException(problem)
