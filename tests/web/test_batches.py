import pytest
from sqlalchemy import select

from app.batches import service
from app.batches.tables import BatchFile
from app.batches.taking_in import TAKE_IN
from app.errors import UnavailableError
from tests.peers.receivers import archive, receiver
from tests.support import lesion, saved
from tests.web.integrating import skip_the_wait, work

FILES = {name: saved(lesion((160, 120), seed=seed)) for seed, name in enumerate(["a.jpg", "Ü 2.JPG"])}
OLD = """image,patient_ref,diagnosis,basis,captured_at
a.jpg,7,Melanoma in situ,histopathology,2019-05-06
Ü 2.JPG,8,NV,,
"""


def send(client, table=None, files=FILES, status=202, key=None, **fields):
    parts = [("images", each) for each in files.items()] + ([("table", ("t.csv", table))] if table else [])
    reply = client.post("/api/v1/batches", files=parts, data=fields, headers={"Idempotency-Key": key} if key else {})
    assert reply.status_code == status, reply.text
    return reply.json()


def finished(app, client, batch):
    work(app, TAKE_IN)
    return client.call("GET", f"/batches/{batch['id']}")


def cases_of(client, batch):
    return [client.call("GET", f"/cases/{file['case_id']}") for file in batch["files"]]


def test_each_file_has_its_own_result_and_nothing_is_left_waiting(app, hospital, doctor, store, data_dir):
    files = FILES | {"notes.txt": b"Not a picture", "huge.png": bytes(2_100_000)}
    batch = send(hospital, files=files)
    assert (batch["state"], batch["counts"]["pending"], doctor.listed()) == ("pending", 4, [])
    done = finished(app, hospital, batch)
    assert (done["state"], done["counts"]) == ("done", {"pending": 0, "stored": 2, "failed": 2})
    assert [file["name"] for file in done["files"]] == list(files)
    assert [file["error"]["code"] for file in done["files"][2:]] == ["not_an_image", "too_large"]
    assert set(doctor.listed()) == {file["case_id"] for file in done["files"][:2]}
    assert (
        done["files"][0]["assessment"]["probabilities"]
        == hospital.new_case(FILES["a.jpg"])["assessment"]["probabilities"]
    )
    assert not [path for path in (data_dir / "files" / "batches").rglob("*") if path.is_file()]
    doctor.call("GET", f"/batches/{batch['id']}", 404)


@pytest.mark.parametrize(
    "table",
    [
        "image,patient_ref,age,room\na.jpg,007,54.5,1\nÜ 2.JPG,,,2\n".encode(),
        "Export\r\nFile name;Patient ID;Age;Room\r\nü 2;unknown;NA;2\r\nC:\\old\\A.JPG;007;54,5;1\r\n;;;\r\n".encode(
            "cp1252"
        ),
        "image\tMRN\tage\troom\nU\u0308 2.jpg\t-\t\t2\nold/a.jpg\t 007 \t54.5\t1".encode("utf-16"),
    ],
)
def test_a_table_is_read_as_spreadsheets_save_it(app, hospital, store, table):
    done = finished(app, hospital, send(hospital, table, patient_issuer="North"))
    said = [(case.get("patient_ref"), case.get("patient_issuer"), case.get("age")) for case in cases_of(hospital, done)]
    assert (said, done["ignored_columns"]) == ([("007", "North", 54.5), (None, None, None)], ["room"])
    with store.database.read() as db:
        assert list(db.scalars(select(BatchFile.entry))) == [{}, {}]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (None, "need one"),
        (OLD.replace("NV", ""), "line 3: diagnosis is empty"),
        (OLD.replace("NV", "benign"), "line 3: diagnosis is not one of"),
        (OLD.replace("2019-05-06", "05/06/2019"), "line 2: captured_at: write it year first"),
        (OLD.replace(",7,", ",1.23457E+11,"), "line 2: patient_ref: a spreadsheet has rounded"),
        (OLD.replace("Ü 2", "b"), "line 3: no files"),
        (OLD.replace("Ü 2", "a"), "line 3: its file has a row already"),
        (OLD.partition("Ü")[0], "no row for:\n  file 2"),
        (OLD.replace("image", "photo"), "with the columns image"),
    ],
)
def test_a_faulty_table_is_refused_whole(doctor, store, table, cause):
    assert cause in send(doctor, table, status=422, from_archive=True)["detail"]
    with store.database.read() as db:
        assert db.scalar(select(BatchFile)) is None


def test_two_patient_numbers_in_a_row_are_not_chosen_between(hospital):
    table = "image,patient_id,mrn\na.jpg,7,7\nÜ 2.JPG,8,90210"
    assert "line 3: the columns patient_id and mrn differ" in send(hospital, table, status=422)["detail"]


def test_a_child_and_a_nail_are_noticed_under_their_usual_headings(app, hospital):
    done = finished(app, hospital, send(hospital, "Image,Age (years),Body site\na.jpg,9,back\nÜ 2.JPG,50,thumb nail"))
    child, nail = ({warning["code"] for warning in file["assessment"]["warnings"]} for file in done["files"])
    assert ("age_not_covered" in child, "site_not_covered" in nail, done["ignored_columns"]) == (True, True, [])


def test_files_of_one_name_cannot_share_a_row(hospital):
    files = {"left/a.jpg": FILES["a.jpg"], "right/A.jpg": FILES["Ü 2.JPG"]}
    assert "same name:\n  file 2" in send(hospital, "image,age\na.jpg,50", files, status=422)["detail"]


def test_old_cases_bring_their_diagnoses_and_disturb_nobody(app, admin, doctor, hospital):
    send(hospital, OLD, status=403, from_archive=True)
    assert "only with from_archive" in send(hospital, OLD, status=422)["detail"]
    with receiver() as hook, archive() as pacs:
        admin.call("POST", "/webhooks", 201, url=hook.url)
        admin.call("POST", "/archives", 201, **pacs.address)
        first, second = cases_of(doctor, finished(app, doctor, send(doctor, OLD, from_archive=True)))
        assert [(case["state"], case["final_diagnosis"]) for case in (first, second)] == [
            ("signed", "melanoma"),
            ("signed", "nevus"),
        ]
        (review,) = doctor.call("GET", f"/cases/{first['id']}/reviews")
        assert (review["basis"], review["subtype"], "assessment_seen" in review) == (
            "histopathology",
            "Melanoma in situ",
            False,
        )
        assert (doctor.listed(), doctor.call("GET", "/biopsies"), admin.call("GET", "/deliveries")["items"]) == (
            [],
            [],
            [],
        )

        doctor.upload(path=f"/api/v1/cases/{second['id']}/images")
        work(app, "webhook")
        assert (doctor.listed(), hook.events()) == ([second["id"]], [("case.assessed", second["id"])])


def test_a_batch_is_safe_to_send_again(app, hospital):
    batch = send(hospital, key="k")
    work(app, TAKE_IN)
    assert (send(hospital, key="k")["id"], len(hospital.call("GET", "/cases")["items"])) == (batch["id"], 2)
    assert send(hospital, files={"a.jpg": FILES["a.jpg"]}, key="k", status=422)["code"] == "idempotency_key_reused"


@pytest.mark.parametrize("failing", ["put", "delete"])
def test_an_outage_before_or_after_the_case_is_stored_makes_no_second_one(app, hospital, store, monkeypatch, failing):
    def away(*_):
        raise UnavailableError("The file store is away.")

    batch = send(hospital)
    with monkeypatch.context() as patch:
        patch.setattr(store.files, failing, away)
        work(app, TAKE_IN)
    skip_the_wait(store)
    assert finished(app, hospital, batch)["counts"]["stored"] == len(hospital.call("GET", "/cases")["items"]) == 2


def test_a_file_that_is_lost_fails_in_the_end(app, hospital, store):
    batch = send(hospital)
    with store.database.read() as db:
        store.files.delete(db.scalar(select(BatchFile).filter_by(position=0)).file_name)
    while (done := finished(app, hospital, batch))["state"] == "pending":
        skip_the_wait(store)
    assert [file["state"] for file in done["files"]] == ["failed", "stored"]
    assert "send it again" in done["files"][0]["error"]["message"]


def test_a_sender_with_too_much_waiting_is_told_when_to_come_back(app, hospital, doctor, monkeypatch):
    assert "500" in send(hospital, files={f"{number}.jpg": b"x" for number in range(501)}, status=422)["detail"]
    monkeypatch.setattr(service, "MOST_WAITING", 3)
    send(hospital)
    reply = hospital.post("/api/v1/batches", files=[("images", each) for each in FILES.items()])
    assert (reply.status_code, reply.headers["Retry-After"]) == (429, "60")
    send(doctor)
    work(app, TAKE_IN)
    send(hospital)
