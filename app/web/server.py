"""Starts the service."""

import logging
import os
import socket
import tempfile

import uvicorn

from app.accounts.service import issue_setup_token
from app.diagnoses import Specimen
from app.errors import SetupError
from app.inference.assessor import load_assessor
from app.settings import Settings
from app.web.application import create_app

EVERY_ADDRESS = ("0.0.0.0", "::")


def serve(settings: Settings, *, host: str, port: int) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    # A missing or damaged bundle raises here, before anything is served.
    assessors = {each: load_assessor(settings.models_dir, each, device=settings.device) for each in Specimen}
    app = create_app(settings, assessors)
    # Uploads wait in temporary files. The system's folder for those may be small, shared, or held in memory.
    tempfile.tempdir = os.environ["TMPDIR"] = str(app.state.services.store.files.scratch)
    # Listening comes first: a second server that cannot start must not replace the first one's link.
    listener = _listen(host, port)
    if settings.dicom_port:
        from app.dicom.listener import Listener

        Listener(app.state.services.intake).start(settings.dicom_ae_title, settings.dicom_host, settings.dicom_port)
    with app.state.services.database.write() as db:
        token = issue_setup_token(db)
    shown_host = "127.0.0.1" if host in EVERY_ADDRESS else f"[{host}]" if ":" in host else host
    address = f"http://{shown_host}:{listener.getsockname()[1]}"
    print(f"Cases are kept in {settings.data_dir}")
    if token:
        print(f"Make the first account with this one-time link: {address}/setup?token={token}")
    print(f"LesionLens is serving at {address}", flush=True)
    # The access log would hold case ids and the set-up token.
    uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, server_header=False)).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise SetupError(f"Cannot listen on {host} port {port}: {error.strerror}.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
