import socket

import pytest
from pydicom import uid
from pynetdicom import AE
from sqlalchemy import select

from app.audit.tables import AuditEvent
from tests.dicom_files import photograph, read
from tests.peers.programs import free_port
from tests.support import serving, wait_for
from tests.web.integrating import grant


def is_closed(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


@pytest.mark.usefixtures("lenient")
def test_a_sender_finishes_after_sigterm_and_no_cause_is_logged(admin, hospital, store, tmp_path, monkeypatch):
    sender_id, port = grant(admin, hospital, ae_title="CAMERA")["id"], free_port()
    monkeypatch.setenv("LESIONLENS_DICOM_HOST", "127.0.0.1")
    monkeypatch.setenv("LESIONLENS_DICOM_PORT", str(port))
    (camera := AE("CAMERA")).add_requested_context(uid.DermoscopicPhotographyImageStorage, uid.ExplicitVRLittleEndian)
    with (tmp_path / "log").open("w") as log, serving(stderr=log) as server:
        association = camera.associate("127.0.0.1", port, ae_title="LESIONLENS")
        refusal = association.send_c_store(read(photograph(Manufacturer="LesionLens")))
        server.process.terminate()
        wait_for(lambda: is_closed(int(server.url.rpartition(":")[2])))
        assert association.send_c_store(read(photograph())).Status == 0
        association.release()
        assert server.process.wait() == 0
    logged = (tmp_path / "log").read_text()
    assert ("NOT_UNDERSTOOD" in logged, refusal.ErrorComment[:20] in logged) == (True, False)
    with store.database.read() as db:
        stored = db.scalars(select(AuditEvent).filter_by(way="C-STORE")).one()
    assert (stored.action, str(stored.account_id)) == ("created", sender_id)
