"""The `lesionlens` command. Each subcommand imports what it needs when it runs, so `--help` is quick."""

import gc
import sys
from typing import Annotated

import typer

from app.audit.activity import Activity, acting, os_user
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
    context.with_resource(acting(Activity(f"lesionlens {context.invoked_subcommand}", os_user=os_user())))


@cli.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
) -> None:
    """Serve the pages and the REST API."""
    # What starting makes is kept for good, so collecting it would only cost time, now and at each later pass.
    gc.disable()
    from concurrent.futures import ThreadPoolExecutor

    from app.inference.assessor import load_assessors
    from app.logs import log_as_json
    from app.settings import read_settings

    settings = read_settings()
    log_as_json(settings.log_level)
    with ThreadPoolExecutor() as meanwhile:
        assessors = meanwhile.submit(load_assessors, settings.models_dir, device=settings.device)
        from app.web import server
    gc.freeze()
    gc.enable()
    # A missing or damaged bundle raises here, before anything is served.
    server.serve(settings, assessors.result(), host=host, port=port)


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
