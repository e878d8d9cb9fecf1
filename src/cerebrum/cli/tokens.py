import click


@click.command()
def token() -> None:
    raise click.UsageError("This command is not built yet.")
