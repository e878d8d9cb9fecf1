import click


@click.command()
def ask() -> None:
    raise click.UsageError("This command is not built yet.")
