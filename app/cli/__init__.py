"""The `lesionlens` command. Each subcommand imports what it needs when it runs, so `--help` is quick."""

import getpass
import os
import sys
from typing import Annotated

import typer

from app.audit.activity import Activity, acting
from app.cli import accounts, datasets, erasing, models, operating, predicting, retraining, training
from app.errors import LesionLensError

cli = typer.Typer(
    help="Decision support for skin lesions. Not a certified medical device.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


@cli.callback()
def _audited(context: typer.Context) -> None:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        # A container may run as a user who has no name.
        user = f"uid {os.getuid()}"
    context.with_resource(acting(Activity(f"lesionlens {context.invoked_subcommand}", os_user=user)))


@cli.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
) -> None:
    """Serve the pages and the REST API."""
    from app.settings import read_settings
    from app.web import server

    server.serve(read_settings(), host=host, port=port)


cli.command()(operating.worker)
cli.command()(operating.doctor)
cli.command()(operating.backup)
cli.command()(operating.restore)
cli.command()(operating.verify)
cli.command()(predicting.predict)
cli.command()(training.train)
cli.command()(training.evaluate)
cli.command()(training.experiments)
cli.command()(retraining.retrain)
cli.add_typer(models.models, name="models")
cli.add_typer(datasets.data, name="data")
cli.add_typer(erasing.erase, name="erase")
cli.add_typer(accounts.keys, name="keys")
cli.add_typer(accounts.users, name="users")


def main() -> None:
    try:
        cli()
    except (LesionLensError, OSError) as error:
        sys.exit(f"Error: {error}")
