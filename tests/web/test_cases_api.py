import hashlib
import io
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import ExifTags, Image
from sqlalchemy import event, func, select, update
from sqlalchemy.exc import IntegrityError

from app.accounts.roles import Role
from app.cases.tables import Case, StoredAssessment
from app.diagnoses import VOCABULARY, Specimen
from app.patients.tables import Lesion, Patient
from tests.support import dice, lesion, lesion_mask, saved

CASES = "/api/v1/cases"


def picture_in(reply):
    assert reply.status_code == 200
    return Image.open(io.BytesIO(reply.content))


def count(store, table):
    with store.database.read() as db:
        return db.scalar(select(func.count()).select_from(table))


def store_triage(store, assessment, triage):
    answer = assessment | {"triage": triage, "warnings": []}
    with store.database.write() as db:
        db.execute(update(StoredAssessment).filter_by(id=uuid.UUID(assessment["id"])).values(answer=answer))


def test_a_picture_gets_both_networks_answers_and_is_stored(hospital):
    reply = hospital.upload(patient_ref="P-1", lesion_ref="back 1", site="posterior torso", age="54", sex="female")
    case, assessment = reply.json(), reply.json()["assessment"]
    assert reply.status_code == 201
    assert set(assessment) == {
        *("id", "status", "diagnosis", "triage", "malignancy", "probabilities"),
        *("members", "mask", "warnings", "model_version"),
    }
    probabilities = assessment["probabilities"]
    assert set(probabilities) == set(VOCABULARY[Specimen.DERMOSCOPY])
    assert sum(probabilities.values()) == pytest.approx(1, abs=1e-4)
    assert assessment["diagnosis"] == max(probabilities, key=probabilities.get)
    cancers = ("melanoma", "basal_cell_carcinoma", "squamous_cell_carcinoma")
    assert assessment["malignancy"] == pytest.approx(sum(map(probabilities.get, cancers)), abs=1e-5)
    assert assessment["members"]["stnet"] != assessment["members"]["dfm_resnet"]
    assert (case["patient_ref"], case["lesion_ref"], case["age"], case["sex"]) == ("P-1", "back 1", 54, "female")
    assert hospital.get(reply.headers["Location"]).json() == case


def test_the_mask_lies_on_the_lesion_of_a_picture_stored_sideways(hospital):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.Base.Artist] = "private"
    sideways = saved(lesion(centre=(0.3, 0.35)).transpose(Image.Transpose.ROTATE_90), exif=exif)
    case = hospital.new_case(sideways)
    mask = picture_in(hospital.get(case["assessment"]["mask"]["url"]))
    assert (mask.mode, mask.size, set(np.unique(mask))) == ("L", (600, 450), {0, 255})
    assert dice(mask, lesion_mask(centre=(0.3, 0.35))) > 0.8
    shown = picture_in(hospital.get(f"{CASES}/{case['id']}/image"))
    assert (shown.size, dict(shown.getexif())) == ((600, 450), {})
    assert picture_in(hospital.get(f"{CASES}/{case['id']}/image?size=100")).size == (100, 75)
    assert hospital.get(f"{CASES}/{case['id']}/original").content == sideways
    assert case["images"][0]["sha256"] == hashlib.sha256(sideways).hexdigest()


@pytest.mark.parametrize(
    ("picture", "specimen", "code"),
    [(Image.new("RGB", (300, 300), "pink"), "dermoscopy", "not_dermoscopy"), (lesion(), "skin_histology", "no_model")],
)
def test_a_declined_picture_is_stored_with_a_reason_and_no_diagnosis(hospital, picture, specimen, code):
    case = hospital.new_case(saved(picture), specimen=specimen)
    assert set(case["assessment"]) <= {"id", "status", "reason", "model_version"}
    assert (case["assessment"]["status"], case["assessment"]["reason"]["code"]) == ("declined", code)
    assert picture_in(hospital.get(f"{CASES}/{case['id']}/image")).size == picture.size
    assert hospital.get(f"{CASES}/{case['id']}/mask").status_code == 404


@pytest.mark.parametrize(
    ("fields", "code"), [({"age": "9"}, "age_not_covered"), ({"site": "Left thumb NAIL"}, "site_not_covered")]
)
def test_what_the_data_does_not_cover_is_never_low(hospital, store, fields, code):
    case = hospital.new_case(**fields)
    store_triage(store, case["assessment"], "low")
    assessment = hospital.get(f"{CASES}/{case['id']}").json()["assessment"]
    assert (assessment["triage"], [warning["code"] for warning in assessment["warnings"]]) == ("suspicious", [code])


def test_a_case_shows_its_most_worrying_picture(hospital, store):
    case = hospital.new_case()
    address = f"{CASES}/{case['id']}"
    for size in [(400, 300), (320, 300)]:
        images = hospital.upload(saved(lesion(size)), f"{address}/images").json()["images"]
    for image, triage in zip(images, ["suspicious", "high", "low"], strict=True):
        store_triage(store, image["assessment"], triage)
    assert hospital.get(address).json()["assessment"]["id"] == images[1]["assessment"]["id"]
    assert picture_in(hospital.get(f"{address}/mask")).size == (400, 300)
    assert picture_in(hospital.get(f"{address}/image")).size == (400, 300)
    assert picture_in(hospital.get(f"{address}/image?image_id={images[2]['id']}")).size == (320, 300)


def test_two_systems_patients_merge_only_when_they_name_one_issuer(with_key, reader, store):
    north, south = with_key("north"), with_key("south")
    for client in (north, north, south, reader):
        client.new_case(patient_ref="12345", lesion_ref="a")
    assert count(store, Patient) == count(store, Lesion) == 3
    south.new_case(patient_ref=" 12345\xa0", patient_issuer="clinic")
    assert count(store, Patient) == 3


def test_a_later_visit_keeps_the_lesions_site_if_its_sender_may_know_it(hospital, with_key):
    lesion = {"patient_ref": "1", "patient_issuer": "clinic", "lesion_ref": "a"}
    hospital.new_case(site="nail", **lesion)
    assert hospital.new_case(**lesion)["site"] == "nail"
    assert "site" not in with_key("other").new_case(**lesion)


def test_the_database_refuses_a_case_whose_lesion_is_another_patients(hospital, store):
    hospital.new_case(patient_ref="1", lesion_ref="a")
    hospital.new_case(patient_ref="2")
    with pytest.raises(IntegrityError), store.database.write() as db:
        db.execute(update(Case).values(lesion_id=db.scalar(select(Lesion.id))))


def test_fields_are_read_as_people_type_them(hospital):
    case = hospital.new_case(age=" 54,5 ", sex="F", specimen="Dermoscopy", site="", patient_ref="  ")
    assert (case["age"], case["sex"], case["specimen"]) == (54.5, "female", "dermoscopy")
    assert not {"site", "patient_ref"} & set(case)


def test_uploads_side_by_side_are_all_kept_and_get_the_same_answer(hospital, store):
    # Entering the client keeps every request on one event loop, as in the server.
    with hospital, ThreadPoolExecutor(6) as pool:
        cases = list(pool.map(lambda _: hospital.new_case(patient_ref="1", lesion_ref="a"), range(6)))
    assert (count(store, Case), count(store, Patient)) == (6, 1)
    assert len({case["assessment"]["malignancy"] for case in cases}) == 1


def test_paging_repeats_and_skips_nothing_while_cases_arrive(hospital):
    made = [hospital.new_case(specimen="skin_histology")["id"] for _ in range(4)]
    first = hospital.get(CASES, params={"limit": 2}).json()
    hospital.new_case(specimen="skin_histology")
    second = hospital.get(CASES, params={"limit": 2, "cursor": first["next"]}).json()
    assert [case["id"] for case in first["items"] + second["items"]] == made[::-1]
    assert second["next"] is None


def test_a_longer_list_costs_no_more_queries(hospital, store):
    queries, totals = [], []
    event.listen(store.database.engine, "before_cursor_execute", lambda *call: queries.append(call))
    for number in range(3):
        hospital.new_case(specimen="skin_histology", patient_ref=str(number), lesion_ref="a")
        queries.clear()
        hospital.get(CASES)
        totals.append(len(queries))
    assert totals[0] == totals[2] > 0


def test_an_integration_sees_only_its_own_cases_and_a_clinician_sees_all(hospital, with_key):
    case, other, clinician = hospital.new_case(), with_key("other"), with_key("doctor", Role.CLINICIAN)
    address = f"{CASES}/{case['id']}"
    addresses = [address, *(f"{address}/{file}" for file in ("image", "mask", "original", "thumbnail"))]
    addresses += [f"{address}/{part}" for part in ("reviews", "biopsies", "measures", "report.pdf")]
    assert {other.get(each).status_code for each in addresses} == {404}
    assert {clinician.get(each).status_code for each in addresses} == {200}
    assert other.upload(path=f"{address}/images").status_code == 404
    assert other.get(f"{CASES}/{other.new_case()['id']}/image?image_id={case['image_id']}").status_code == 404
    assert case["id"] not in other.get(CASES).text + other.get("/cases").text


def test_the_openapi_document_describes_the_upload_and_its_errors(hospital):
    document = hospital.get("/openapi.json").json()
    operation = document["paths"][CASES]["post"]
    assert list(operation["requestBody"]["content"]) == ["multipart/form-data"]
    assert {"image", "specimen", "patient_ref"} <= set(document["components"]["schemas"]["NewCase"]["properties"])
    assert "items" in document["components"]["schemas"]["Page_CaseView_"]["properties"]
    assert "application/problem+json" in operation["responses"]["422"]["content"]
