import click


@click.command()
def export() -> None:
    raise click.UsageError("This command is not built yet.")
