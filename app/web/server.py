"""Starts the service."""

import asyncio
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import uvicorn

from app.accounts.service import issue_setup_token
from app.errors import SetupError, UnavailableError
from app.inference.assessor import Assessors
from app.operations.checks import places_of
from app.settings import Settings
from app.web.application import create_app

EVERY_ADDRESS = ("0.0.0.0", "::")
DRAIN_SECONDS = 30


def serve(settings: Settings, assessors: Assessors, *, host: str, port: int) -> None:
    # uvicorn drains first and then passes the signal on, which would otherwise read as a failure.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    app = create_app(settings, assessors)
    app.state.services.store.files.hold_temporary_files()
    # Listening comes first: a second server that cannot start must not replace the first one's link.
    listener = _listen(host, port)
    drains: list[Callable[[], None]] = []
    if settings.dicom_port:
        from app.dicom.listener import Listener, drain

        place = (settings.dicom_ae_title, settings.dicom_host, settings.dicom_port)
        drains.append(partial(drain, Listener(app.state.services.intake).start(*place), DRAIN_SECONDS))
    token = None
    # On a full disk it starts all the same, and heals once there is room.
    with suppress(UnavailableError), app.state.services.database.write() as db:
        token = issue_setup_token(db)
    shown_host = "127.0.0.1" if host in EVERY_ADDRESS else f"[{host}]" if ":" in host else host
    address = f"http://{shown_host}:{listener.getsockname()[1]}"
    print(f"Cases are kept in {places_of(settings, app.state.services.store)}")
    if token:
        print(f"Make the first account with this one-time link: {address}/setup?token={token}")
    print(f"LesionLens is serving at {address}", flush=True)
    # uvicorn's access log would hold searches and the set-up token.
    config = uvicorn.Config(
        app, log_config=None, access_log=False, server_header=False, timeout_graceful_shutdown=DRAIN_SECONDS
    )
    _Server(config, drains).run([listener])


class _Server(uvicorn.Server):
    """Drains the other ways in alongside HTTP."""

    def __init__(self, config: uvicorn.Config, drains: list[Callable[[], None]]) -> None:
        super().__init__(config)
        self._drains = drains

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await asyncio.gather(super().shutdown(sockets), *map(asyncio.to_thread, self._drains))


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise SetupError(f"Cannot listen on {host} port {port}: {error.strerror}.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
