from datetime import timedelta

from PIL import ExifTags, Image

from app.db import today
from tests.support import lesion, saved


def codes(case):
    return [notice["code"] for notice in case["notices"]]


def visits(client, kind, case):
    return [visit["id"] for visit in client.call("GET", f"/{kind}s/{case[f'{kind}_id']}")["visits"]]


def test_the_same_picture_again_is_pointed_out_but_not_to_a_stranger_to_the_first(doctor, hospital):
    first = doctor.new_case(patient_ref="1", kind="close_up")
    assert codes(doctor.new_case(saved(lesion(), comment="copy"), patient_ref="1", kind="close_up")) == [
        "picture_repeated"
    ]
    assert codes(hospital.new_case(patient_ref="2", kind="close_up")) == []
    assert codes(doctor.case(first)) == ["picture_of_other_patient", "picture_repeated"]


def test_a_known_reference_with_another_name_is_pointed_out_and_overwrites_nothing(doctor, triaged):
    known = {"patient_ref": "1", "patient_issuer": "clinic"}
    triaged("low", doctor, patient_name="Éva Test", birth_date="1980-01-02", **known)
    assert codes(triaged("low", patient_name="TEST, Eva", birth_date="19800102", **known)) == []
    assert not {"patient_name", "birth_date", "age"} & set(triaged("low", **known))
    other = triaged("low", patient_name="Other Test", birth_date="1980-02-01", **known)
    assert (codes(other), "Éva" in str(other)) == (["patient_differs"] * 2, False)
    assert doctor.case(other)["patient_name"] == "Éva Test"
    assert codes(doctor.call("PATCH", f"/cases/{other['id']}", patient_name=None, birth_date="")) == []


def test_capture_time_comes_from_the_file_unless_it_is_typed_and_gives_the_age(doctor):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2020:05:06 07:08:09"
    picture, fields = saved(lesion(), exif=exif), {"kind": "overview", "birth_date": "2000-05-07"}
    case = doctor.new_case(picture, **fields)
    assert (case["captured_at"], case["age"]) == ("2020-05-06T07:08:09", 19)
    assert (case["assessment"]["reason"]["code"], "assessment" in case["images"][0]) == ("no_scored_picture", False)
    assert doctor.new_case(picture, captured_at="2020-05-07T10:00", **fields)["age"] == 20


def test_a_corrected_site_or_birth_date_changes_the_triage_and_is_recorded(doctor, hospital, triaged):
    case = triaged("low", patient_ref="1", site="hand", note="Kept")
    address = f"/cases/{case['id']}"
    edited = doctor.call("PATCH", address, site="nail", revision=1)
    assert (edited["assessment"]["triage"], edited["note"]) == ("suspicious", "Kept")
    doctor.call("PATCH", address, 409, site="foot", revision=1)
    doctor.call("PATCH", address, site="hand")
    assert doctor.listed(triage="low") == [case["id"]]
    born = str(today() - timedelta(days=3000))
    doctor.call("PATCH", f"/patients/{case['patient_id']}", birth_date=born, reason="From the referral")
    assert doctor.listed(triage="suspicious") == [case["id"]]
    assert "birth_date" not in hospital.case(case)
    assert [each["changes"] for each in doctor.call("GET", f"{address}/corrections")] == [
        {"site": ["hand", "nail"]},
        {"site": ["nail", "hand"]},
        {"birth_date_on_record": [None, born]},
    ]


def test_a_moved_case_needs_signing_again_and_keeps_its_histology(doctor, triaged):
    case = triaged("low", doctor, patient_ref="1", patient_name="Wrong Test", lesion_ref="a", age="70")
    doctor.sign(case, "nevus", next_look="2030-01-01")
    doctor.sign(case, "melanoma", "histopathology")
    address = f"/cases/{case['id']}"
    assert "reason" in doctor.call("POST", f"{address}/move", 422, patient_ref="2")["detail"]
    moved = doctor.call("POST", f"{address}/move", patient_ref="2", lesion_ref="b", reason="Wrong card")
    assert (moved["state"], {"final_diagnosis", "patient_name", "age"} & set(moved)) == ("unread", set())
    assert (visits(doctor, "patient", case), visits(doctor, "lesion", moved)) == ([], [case["id"]])
    assert doctor.call("GET", f"/lesions/{moved['lesion_id']}")["next_look"] == "2030-01-01"
    assert doctor.listed(q="wrong") == []
    assert "name" not in doctor.call("GET", f"/patients/{case['patient_id']}")
    assert [review["stands"] for review in doctor.call("GET", f"{address}/reviews")] == [False, True]
    doctor.sign(case, "nevus")
    assert doctor.case(case)["final_diagnosis"] == "melanoma"
    (record,) = doctor.call("GET", f"{address}/corrections")
    assert (record["reason"], record["changes"]["patient"]) == ("Wrong card", ["1 (clinic)", "2 (clinic)"])


def test_a_case_that_gets_its_first_patient_is_checked_against_that_record(doctor, triaged):
    triaged("low", doctor, patient_ref="1", birth_date="1950-01-01")
    child = triaged("low", doctor, birth_date=str(today() - timedelta(days=3000)))
    moved = doctor.call("POST", f"/cases/{child['id']}/move", patient_ref="1", reason="Found the card")
    assert (codes(moved), moved["assessment"]["triage"]) == (["patient_differs"], "suspicious")


def test_a_voided_case_leaves_every_list_and_cannot_be_signed(doctor, triaged):
    case = triaged("high", patient_ref="1", lesion_ref="a")
    doctor.sign(case, "nevus", action="biopsy", next_look=str(today() + timedelta(days=5)))
    assert len(doctor.call("GET", "/lesions")) == 1
    assert "awaited" in doctor.call("POST", f"/cases/{case['id']}/void", 409, reason="A test shot")["detail"]
    doctor.call("POST", f"/biopsies/{doctor.call('GET', '/biopsies')[0]['id']}/cancellation", 204, reason="Not taken")
    assert doctor.case(case)["state"] == "signed"
    doctor.call("POST", f"/cases/{case['id']}/void", reason="A test shot")
    assert doctor.listed(state="all") == doctor.call("GET", "/cases")["items"] == visits(doctor, "lesion", case) == []
    assert doctor.call("GET", "/biopsies") == doctor.call("GET", "/lesions") == []
    assert doctor.listed(state="voided") == [case["id"]]
    assert "A test shot" in doctor.get(f"/cases/{case['id']}").text
    doctor.sign(case, "nevus", status=409)


def test_merged_patients_keep_their_lesions_apart_and_the_old_reference_still_leads_there(doctor, triaged):
    kept, merged = (triaged("low", doctor, patient_ref=ref, lesion_ref="1", birth_date="1980-01-01") for ref in "AB")
    triaged("low", doctor, patient_ref="C", birth_date="1990-01-01")
    doctor.sign(merged, "nevus")
    address = f"/patients/{merged['patient_id']}/merge"
    assert "birth dates" in doctor.call("POST", address, 409, into_ref="C", reason="Twice")["detail"]
    doctor.call("POST", address, into_ref="A", reason="Registered twice")
    assert visits(doctor, "patient", kept) == visits(doctor, "patient", merged) == [kept["id"], merged["id"]]
    after = doctor.case(merged)
    assert (after["patient_ref"], after["lesion_ref"], after["state"]) == ("A", "1 (B)", "signed")
    assert triaged("low", doctor, patient_ref="\u200eB", lesion_ref="1")["lesion_id"] == merged["lesion_id"]
    doctor.sign(merged, "nevus", action="biopsy", specimen_number="S")
    doctor.call("POST", "/biopsies/results", specimen_number="S", patient_ref="B", diagnosis="nevus")
    doctor.call("POST", f"/patients/{kept['patient_id']}/merge", 409, into_ref="B", reason="A circle")


def test_a_timeline_goes_by_capture_time_and_a_visit_answers_the_look_that_was_due(doctor, triaged):
    later, earlier = (
        triaged("low", patient_ref="1", lesion_ref="a", captured_at=f"{year}-01-01") for year in (2025, 2024)
    )
    assert visits(doctor, "lesion", later) == [earlier["id"], later["id"]]
    doctor.call("PATCH", f"/lesions/{later['lesion_id']}", next_look="2024-12-01")
    doctor.sign(earlier, "nevus")
    assert "overdue" in doctor.get("/follow-up").text
    doctor.sign(later, "nevus")
    assert doctor.call("GET", "/lesions") == []
