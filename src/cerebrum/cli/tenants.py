import click


@click.command()
def tenant() -> None:
    raise click.UsageError("This command is not built yet.")
