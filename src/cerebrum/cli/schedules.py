import click


@click.command()
def schedule() -> None:
    raise click.UsageError("This command is not built yet.")
