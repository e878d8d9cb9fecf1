import click


@click.command()
def route() -> None:
    raise click.UsageError("This command is not built yet.")


@click.command()
def reward() -> None:
    raise click.UsageError("This command is not built yet.")


@click.command()
def learn() -> None:
    raise click.UsageError("This command is not built yet.")


@click.command()
def capabilities() -> None:
    raise click.UsageError("This command is not built yet.")
