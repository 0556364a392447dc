import base64
import io
import os
import subprocess
import sys
import uuid

import numpy as np
import pytest
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import DeflatedExplicitVRLittleEndian
from sqlalchemy import select, text

from app.batches.taking_in import TAKE_IN
from app.cases import scanning
from app.diagnoses import Specimen
from app.erasure.sweeping import sweep
from app.errors import InvalidInputError
from app.inference.bundle import Bundle
from app.manifest import Split
from app.operations.rows import every_table
from app.operations.verifying import faults_in
from app.registry.switching import refusals
from app.registry.tables import Origin
from app.retraining.selection import select_cases
from app.retraining.snapshots import freeze, workspace_of
from app.settings import Settings
from app.store import Store
from tests.clinic import command
from tests.dicom_files import photograph, read
from tests.histology import COLON, PINK, dicom_wsi, stained, svs
from tests.peers.receivers import archive, receiver
from tests.peers.stack import tool
from tests.support import lesion, lesion_mask, saved, wait_for
from tests.web.integrating import stow, work
from tests.web.test_batches import send

# Whatever is said of the patient holds one of these.
TRACES = (b"quixote", b"1931-07-19", b"19310719")
HERS = {"patient_ref": "quixote-1", "patient_name": "Dulcinea Quixote", "birth_date": "1931-07-19"}
KILLED_HALFWAY = """
import os, signal
from app.cli import main
from app.storage import Storage

erase = Storage.erase
Storage.erase = lambda *call: (erase(*call), os.kill(os.getpid(), signal.SIGKILL))
main()
"""
KILLED_WHILE_COPYING = """
import os, signal
from app import storage
from app.store import Settings, Store

files = Store.open(Settings()).files
storage.sync_to_disk = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)
files.local_path(next(files.listing())[0])
"""


def picture(seed):
    return saved(lesion((160, 120), seed=seed), comment=b"Quixote")


def everything(store, *hosts):
    """By its place: each byte of the data folders, each stored file, and a dump of PostgreSQL."""
    found = {
        path: path.read_bytes()
        for host in (store, *hosts)
        for path in host.data_dir.rglob("*")
        if path.is_file() and path.suffix != ".db-shm" and path.suffix != ".db"
    }
    if store.database.is_sqlite:
        # Closing the file in this process would drop SQLite's locks on it.
        found["database"] = subprocess.check_output(["cat", store.data_dir / "lesionlens.db"])
    else:
        found["database"] = subprocess.check_output([tool("pg_dump"), os.environ["LESIONLENS_DATABASE_URL"]])
        with store.database.read() as db:
            found["statistics"] = str(db.scalars(text("SELECT pg_stats::text FROM pg_stats")).all()).encode()
    return found | {name: store.files.read(name) for name, _ in store.files.listing()}


def traces_in(store, *hosts):
    return [place for place, held in everything(store, *hosts).items() if any(t in held.lower() for t in TRACES)]


def tables_with(store, ids):
    with store.database.read() as db:
        tables = {name: str(db.execute(select(table)).all()) for name, table in every_table().tables.items()}
    return {name for name, rows in tables.items() if any(each in rows for each in ids)}


def test_no_trace_is_left_and_nobody_else_is_touched(either, app, store, admin, doctor, colon_models, tmp_path):
    other = doctor.new_case(saved(lesion((160, 120))), patient_ref="sancho", patient_name="Sancho Panza")
    doctor.sign(other, "nevus", action="biopsy", specimen_number="S-1")
    with archive() as pacs, receiver() as hook:
        admin.call("POST", "/archives", 201, **pacs.address)
        admin.call("POST", "/webhooks", 201, url=hook.url)
        doctor.headers["Idempotency-Key"] = "first"
        case = doctor.new_case(picture(1), **HERS, lesion_ref="quixote's mole", note="Mrs Quixote")
        del doctor.headers["Idempotency-Key"]
        drawn = base64.b64encode(saved(lesion_mask((160, 120)), "PNG")).decode()
        doctor.sign(case, "nevus", action="biopsy", specimen_number="quixote-S", mask=drawn, note="Told Quixote")
        doctor.call("POST", "/biopsies/results", specimen_number="quixote-S", diagnosis="melanoma", subtype="quixote")
        header = {"PatientID": "quixote-1", "PatientName": "Quixote^Dulcinea", "PatientBirthDate": "19310719"}
        sent = photograph(**header, IssuerOfPatientID="clinic", AccessionNumber="quixote-A")
        stow(doctor, sent).raise_for_status()
        misfiled = doctor.call("GET", "/cases", accession="quixote-A")["items"][0]
        doctor.sign(misfiled, "nevus")
        work(app, "archive")
        assert pacs.objects
    doctor.call("PATCH", f"/cases/{misfiled['id']}", site="nail")
    doctor.call("POST", f"/cases/{misfiled['id']}/move", patient_ref="sancho", reason="Not Mrs Quixote's")
    doctor.call("POST", f"/cases/{case['id']}/assessments", 201)
    twin = doctor.new_case(picture(2), patient_ref="quixote-2")
    doctor.call("POST", f"/patients/{twin['patient_id']}/merge", into_ref="quixote-1", reason="Quixote twice")
    doctor.call("POST", f"/cases/{twin['id']}/void", reason="Quixote moved")
    slide = doctor.upload(svs(stained((512, 256), PINK)), specimen="skin_histology", **HERS).json()
    work(app, scanning.PREPARE)
    table = "image,patient_ref\nquixote a.jpg,quixote-1\nquixote-1.txt,quixote-1\n"
    send(doctor, table, {"quixote a.jpg": picture(3), "quixote-1.txt": b"Quixote"}, key="second")
    work(app, TAKE_IN)
    files = {"quixote b.jpg": picture(4), "c.jpg": saved(lesion((160, 120), seed=5))}
    waiting = send(doctor, "image,patient_ref\nquixote b.jpg,quixote-2\nc.jpg,sancho\n", files)

    host = Store.open(Settings(data_dir=tmp_path / "host")) if either == "postgres" else store
    for name, _ in store.files.listing():
        host.files.local_path(name)
    with store.database.write() as db:
        pictures = select_cases(db, Specimen.DERMOSCOPY, ["melanoma", "nevus"], one_reader=True).pictures
        assert case["id"] in [str(each.case_id) for each in pictures]
        snapshot, _ = freeze(db, Specimen.DERMOSCOPY, pictures, "plan")
        db.execute(text("ANALYZE"))
    for folder in (
        workspace_of(host.data_dir, "dermoscopy") / str(snapshot.id),
        host.files.scratch / slide["image_id"],
    ):
        folder.mkdir(parents=True)
        (folder / "left").write_text("Quixote")
    bundle = Bundle.open(colon_models / COLON)
    app.state.services.registry.register(bundle, Origin.RETRAINED, {uuid.UUID(twin["patient_id"]): Split.TRAIN})
    before, erase = doctor.case(other), f"/patients/{case['patient_id']}/erasure"
    admin.call("POST", erase, 422, confirm="sancho")
    admin.call("POST", f"/cases/{case['id']}/erasure", 409, confirm=case["id"][:8])
    assert len(traces_in(store, host)) > 6

    erasure = admin.call("POST", erase, 201, confirm=" quixote-1 ")
    assert (len(erasure["case_ids"]), erasure["models"], "finished_at" in erasure) == (4, [bundle.version], True)
    assert traces_in(store) == []
    sweep(host)
    assert traces_in(store, host) == []
    ids = [*erasure["case_ids"], *(each[name] for each in (case, twin, slide) for name in ("patient_id", "image_id"))]
    assert tables_with(store, ids) == {"audit_events", "erasures", "model_patients"}
    assert not [place for place in everything(store, host) if any(each in str(place) for each in ids)]

    assert (doctor.case(other), faults_in(store, store.files.sha256)) == (before, [])
    kept = read(doctor.get(f"/api/v1/cases/{misfiled['id']}/original").content)
    assert np.array_equal(kept.pixel_array, read(sent).pixel_array)
    assert doctor.get(f"/api/v1/cases/{misfiled['id']}/dicom.zip").is_success
    move = doctor.call("GET", f"/cases/{misfiled['id']}/corrections")[-1]
    assert move["changes"]["patient"] == ["(erased)", "sancho (clinic)"]
    work(app, TAKE_IN)
    assert [file["state"] for file in doctor.call("GET", f"/batches/{waiting['id']}")["files"]] == ["stored"]
    trail = admin.call("GET", "/audit", patient=case["patient_id"], action="erased")["items"]
    assert {(each["person"], each.get("case_id")) for each in trail} == {
        ("Admin", each) for each in (None, *erasure["case_ids"])
    }
    with store.database.read() as db:
        assert "have since been erased" in refusals(db, bundle.version, None)[-1]
    admin.call("POST", erase, 404, confirm="quixote-1")


def test_an_erasure_that_is_killed_is_finished_by_the_next_server(app, doctor, admin, store, new_client):
    for seed in range(2):
        doctor.new_case(picture(seed), **HERS)
    arguments = [sys.executable, "-c", KILLED_HALFWAY, "erase", "patient", "quixote-1"]
    killed = subprocess.run(arguments, input="quixote-1\n", capture_output=True, text=True)
    assert (killed.returncode, "Dulcinea Quixote, 1931-07-19, with 2 case(s)" in killed.stderr) == (-9, True)
    assert (doctor.listed(), len(list(store.files.listing()))) == ([], 1)
    assert "finished_at" not in admin.call("GET", "/erasures")["items"][0]
    with new_client():
        wait_for(lambda: "finished_at" in admin.call("GET", "/erasures")["items"][0])
    assert traces_in(store) == []


def test_a_long_read_delays_the_end_of_an_erasure(doctor, admin, store):
    case = doctor.new_case(picture(1), **HERS)
    with store.database.read() as db:
        db.execute(text("SELECT * FROM cases"))
        erasure = admin.call("POST", f"/patients/{case['patient_id']}/erasure", 201, confirm="quixote-1")
        assert ("finished_at" in erasure, bool(traces_in(store))) == (
            not store.database.is_sqlite,
            store.database.is_sqlite,
        )
    sweep(store)
    assert traces_in(store) == []


def test_a_case_without_a_patient_is_erased_from_the_command_line(doctor, store):
    case, other = doctor.new_case(picture(1), note="Quixote"), doctor.new_case()
    doctor.sign(case, "nevus")
    with pytest.raises(InvalidInputError, match="Nothing was erased"):
        command("erase", "case", case["id"], "--confirm", other["id"][:8])
    assert "Erased 1 case(s)." in command("erase", "case", case["id"], "--confirm", case["id"][:8].upper())
    assert (traces_in(store), doctor.listed(state="all")) == ([], [other["id"]])


def test_a_slide_that_was_moved_away_loses_the_name_and_keeps_its_pixels(app, doctor, admin, store):
    sent = read(dicom_wsi(stained((512, 256), PINK)))
    sent.PatientName = "Quixote^Dulcinea"
    sent.private_block(0x0009, "Scanner", create=True).add_new(1, "LO", "Quixote")
    sent.save_as(file := io.BytesIO())
    slide = doctor.upload(file.getvalue(), specimen="skin_histology", **HERS).json()
    doctor.call("POST", f"/cases/{slide['id']}/move", patient_ref="sancho", reason="Mislabelled")
    admin.call("POST", f"/patients/{slide['patient_id']}/erasure", 201, confirm="quixote-1")
    work(app, scanning.PREPARE)
    assert (traces_in(store), faults_in(store, store.files.sha256)) == ([], [])
    assert read(doctor.get(f"/api/v1/cases/{slide['id']}/original").content).PixelData == sent.PixelData
    assert doctor.case(slide)["images"][0]["is_viewable"]


@pytest.mark.parametrize("flaw", ["odd length", "odd length in a sequence", "no preamble", "deflated"])
def test_a_header_that_bends_the_rules_is_blanked_too(doctor, admin, store, flaw):
    sent = read(photograph(PatientName="Quixote", ImageComments="Mrs Quixote", StudyID="quixote-A"))
    holder = sent
    if flaw == "no preamble":
        sent.preamble, sent.file_meta = None, FileMetaDataset()
    elif flaw == "deflated":
        sent.file_meta.TransferSyntaxUID = DeflatedExplicitVRLittleEndian
    else:
        if "sequence" in flaw:
            sent.RequestAttributesSequence = [holder := Dataset()]
        holder.add_new("ExposureInuAs", "SH", "sixsix")
    sent.save_as(file := io.BytesIO(), **{"implicit_vr": True, "little_endian": True} if flaw == "no preamble" else {})
    case = doctor.new_case(file.getvalue().replace(b"SH\6\0sixsix", b"UL\6\0sixsix"), **HERS)
    doctor.call("POST", f"/cases/{case['id']}/move", patient_ref="sancho", reason="Mislabelled")
    shown = doctor.get(f"/api/v1/cases/{case['id']}/image").content
    assert "finished_at" in admin.call("POST", f"/patients/{case['patient_id']}/erasure", 201, confirm="quixote-1")
    assert (traces_in(store), faults_in(store, store.files.sha256)) == ([], [])
    assert doctor.get(f"/api/v1/cases/{case['id']}/image").content == shown


def test_postgresqls_statistics_forget_a_table_that_an_erasure_empties(postgres, doctor, admin, store):
    cases = [doctor.new_case(picture(seed), **HERS) for seed in range(2)]
    with store.database.write() as db:
        db.execute(text("ANALYZE"))
    assert "statistics" in traces_in(store)
    with store.database.read() as db:
        db.execute(text("SELECT * FROM cases"))
        erasure = admin.call("POST", f"/patients/{cases[0]['patient_id']}/erasure", 201, confirm="quixote-1")
    sweep(store)
    assert (traces_in(store), "finished_at" in erasure) == ([], False)
    assert doctor.case(doctor.new_case(patient_ref="sancho"))["patient_ref"] == "sancho"


def test_a_copy_that_a_kill_cut_off_goes_too(postgres, doctor, admin, store):
    case = doctor.new_case(picture(1), **HERS)
    assert subprocess.run([sys.executable, "-c", KILLED_WHILE_COPYING]).returncode == -9
    admin.call("POST", f"/patients/{case['patient_id']}/erasure", 201, confirm="quixote-1")
    assert traces_in(store) == []


def test_other_records_that_may_be_the_same_person_are_named(doctor, admin):
    case, *others = (
        doctor.new_case(picture(1), **fields)
        for fields in [
            HERS,
            {"patient_ref": "quixote-1", "patient_issuer": "pacs"},
            HERS | {"patient_ref": "77", "patient_name": "QUIXOTE, Dulcinea"},
            {"patient_ref": "quixote-1", "patient_issuer": "elsewhere", "patient_name": "Sancho Panza"},
            {"patient_ref": "78", "birth_date": HERS["birth_date"]},
        ]
    )
    page = admin.get(f"/patients/{case['patient_id']}").text
    assert [each["patient_id"] in page for each in others] == [True, True, False, False]
    printed = command("erase", "patient", "quixote-1", "--confirm", "quixote-1")
    assert "may be the same person, and are not erased: 77 (clinic), quixote-1 (pacs)." in printed
    again = doctor.new_case(picture(1), **HERS)
    erasure = admin.call("POST", f"/patients/{again['patient_id']}/erasure", 201, confirm="quixote-1")
    assert {each["id"] for each in erasure["look_alikes"]} == {each["patient_id"] for each in others[:2]}
    assert len(doctor.listed()) == 4
