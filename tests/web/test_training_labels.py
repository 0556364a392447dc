"""Which cases may teach a model, in which split, and how they are frozen."""

import base64
import uuid

import pytest
from sqlalchemy import func, select

from app.diagnoses import VOCABULARY, Specimen
from app.errors import DamagedImageError, InvalidInputError
from app.imaging.masks import read_labelled_mask
from app.manifest import Split
from app.retraining.selection import select_cases
from app.retraining.snapshots import freeze, samples_of
from app.retraining.tables import Snapshot
from tests.clinic import command, references_in
from tests.support import dice, lesion, lesion_mask, saved

SKIN = Specimen.DERMOSCOPY
HISTOLOGY = "histopathology"


@pytest.fixture
def selected(store):
    def select_now(classes=VOCABULARY[SKIN], *, one_reader=False):
        with store.database.read() as db:
            return select_cases(db, SKIN, list(classes), one_reader=one_reader)

    return select_now


@pytest.fixture
def proven(triaged, doctor):
    def make(patient_ref, diagnosis="nevus", triage="low", **fields):
        case = triaged(triage, doctor, patient_ref=patient_ref, **fields)
        doctor.sign(case, diagnosis, HISTOLOGY)
        return case

    return make


@pytest.fixture
def frozen(store, selected):
    def freeze_now(plan="plan"):
        pictures = selected().pictures
        with store.database.write() as db:
            return freeze(db, SKIN, pictures, plan)

    return freeze_now


def labels(selection):
    return {str(picture.case_id): picture.diagnosis for picture in selection.pictures}


def splits(selection):
    return {str(picture.case_id): picture.split for picture in selection.pictures}


def test_the_label_is_the_laboratorys_and_never_the_models(triaged, proven, doctor, selected):
    missed = proven("A", "melanoma", triage="low")
    triaged("high", doctor, patient_ref="B")
    assert labels(selected(one_reader=True)) == {missed["id"]: "melanoma"}
    assert selected().left_out == {"unread": 1}


def test_one_reader_needs_another_who_agrees(triaged, doctor, colleague, selected):
    case = triaged("low", doctor, patient_ref="A")
    doctor.sign(case, "nevus")
    doctor.sign(case, "nevus", "consensus")
    assert selected().left_out == {"one_reader": 1}
    assert labels(selected(one_reader=True)) == {case["id"]: "nevus"}
    colleague.sign(case, "nevus")
    assert labels(selected()) == {case["id"]: "nevus"}


def test_a_disagreement_teaches_nothing_until_it_is_settled(triaged, doctor, colleague, selected):
    case = triaged("low", doctor, patient_ref="A")
    doctor.sign(case, "nevus")
    colleague.sign(case, "benign_keratosis")
    assert selected(one_reader=True).left_out == {"disputed": 1}
    doctor.sign(case, "benign_keratosis", "consensus")
    assert labels(selected()) == {case["id"]: "benign_keratosis"}


def test_an_opinion_waits_for_the_biopsy(triaged, doctor, colleague, selected):
    case = triaged("low", doctor, patient_ref="A")
    doctor.sign(case, "nevus", action="biopsy")
    colleague.sign(case, "nevus")
    assert selected().left_out == {"awaiting_result": 1}


@pytest.mark.parametrize(
    ("later", "diagnosis", "basis", "outcome"),
    [
        ({"captured_at": "2020-07-01"}, "nevus", "clinical", "nevus"),
        ({"captured_at": "2020-06-01"}, "nevus", "clinical", None),
        ({"captured_at": "2020-07-01", "reported_change": "It has grown"}, "nevus", "clinical", None),
        ({"captured_at": "2020-07-01", "lesion_ref": "2"}, "nevus", "clinical", None),
        ({"captured_at": "2020-07-01"}, "melanoma", "clinical", None),
    ],
)
def test_a_stable_visit_six_months_on_confirms(triaged, doctor, selected, later, diagnosis, basis, outcome):
    mole = {"patient_ref": "A", "lesion_ref": "1"}
    first = triaged("low", doctor, captured_at="2020-01-01", **mole)
    doctor.sign(first, "nevus")
    doctor.sign(triaged("low", doctor, **mole | later), diagnosis, basis)
    assert labels(selected()) == ({first["id"]: outcome} if outcome else {})


@pytest.mark.parametrize("basis", ["clinical", HISTOLOGY])
def test_a_lesion_that_later_proved_malignant_is_not_taught_as_benign(
    triaged, proven, doctor, colleague, selected, basis
):
    first = triaged("low", doctor, patient_ref="A", lesion_ref="1", captured_at="2020-01-01")
    for reader in (doctor, colleague):
        reader.sign(first, "nevus", basis)
    second = proven("A", "melanoma", lesion_ref="1", captured_at="2020-04-01")
    assert (labels(selected()), selected().left_out) == ({second["id"]: "melanoma"}, {"later_cancer": 1})


def test_histology_does_not_outweigh_the_other_objections(triaged, proven, doctor, selected):
    doctor.call("POST", f"/cases/{proven('A')['id']}/void", reason="A test picture")
    doctor.sign(triaged("low", doctor), "nevus", HISTOLOGY)
    doctor.call("PUT", f"/patients/{proven('B')['patient_id']}/training", opt_out=True)
    proven("C", triage="declined")
    proven("D", "dermatofibroma")
    for patient_ref in "EF":
        doctor.sign(doctor.new_case(saved(lesion()), patient_ref=patient_ref), "nevus", HISTOLOGY)
    found = selected(["melanoma", "nevus"], one_reader=True)
    assert found.pictures == []
    once = dict.fromkeys(["voided", "no_patient", "opted_out", "no_picture", "unknown_class"], 1)
    assert found.left_out == once | {"duplicate": 2}


def test_an_opt_out_outlasts_a_merge_and_can_be_withdrawn(proven, doctor, hospital, selected):
    merged, kept = (proven(name)["patient_id"] for name in "AB")
    hospital.call("PUT", f"/patients/{merged}/training", 403, opt_out=True)
    doctor.call("PUT", f"/patients/{merged}/training", opt_out=True)
    doctor.call("POST", f"/patients/{merged}/merge", into_ref="B", reason="One person")
    assert selected().left_out == {"opted_out": 2}
    doctor.call("PUT", f"/patients/{kept}/training", opt_out=False)
    assert len(selected().pictures) == 2


def test_a_split_stays_as_cases_arrive_and_diagnoses_change(proven, doctor, selected, frozen):
    cases = {split: proven(next(references_in(split))) for split in Split}
    before = splits(selected())
    assert before == {case["id"]: split for split, case in cases.items()}
    frozen()
    doctor.sign(cases[Split.TEST], "melanoma", HISTOLOGY, reason="The slide was read again")
    another = proven(next(references_in(Split.TEST)))
    assert splits(selected()) == before | {another["id"]: Split.TEST}


def test_a_test_patient_stays_one_under_another_reference(proven, doctor, selected, frozen):
    case = proven(next(references_in(Split.TEST)))
    frozen()
    merged_into, moved_to, *_ = (name for name, _ in zip(references_in(Split.TRAIN), "ab", strict=False))
    newer = proven(merged_into)
    doctor.call("POST", f"/patients/{case['patient_id']}/merge", into_ref=merged_into, reason="One person")
    assert splits(selected()) == {case["id"]: Split.TEST, newer["id"]: Split.TEST}
    doctor.call("POST", f"/cases/{case['id']}/move", patient_ref=moved_to, reason="Wrong patient")
    doctor.sign(case, "nevus")
    assert splits(selected())[case["id"]] == Split.TEST


def test_a_patient_merged_from_two_splits_is_in_neither(proven, doctor, selected, frozen):
    tested, trained = (proven(next(references_in(split))) for split in (Split.TEST, Split.TRAIN))
    frozen()
    doctor.call("POST", f"/patients/{tested['patient_id']}/merge", into_ref=trained["patient_ref"], reason="One person")
    assert (selected().pictures, selected().left_out) == ([], {"split_conflict": 2})


def test_a_snapshot_resumes_without_new_cases_but_not_after_a_label_changed(proven, doctor, frozen, store):
    case = proven("A")
    first, pictures = frozen()
    proven("B")
    resumed, kept = frozen()
    assert (resumed.id, kept) == (first.id, pictures)
    doctor.sign(case, "melanoma", HISTOLOGY, reason="The slide was read again")
    fresh, pictures = frozen()
    assert fresh.checksum != first.checksum
    assert [picture.diagnosis for picture in pictures] == ["melanoma", "nevus"]
    assert frozen("other options")[0].id != fresh.id


def test_a_snapshot_holds_the_corrected_mask_and_notices_a_changed_picture(triaged, doctor, frozen, store, tmp_path):
    drawn = lesion_mask((160, 120), (0.6, 0.5))
    for patient_ref, mask in (("A", base64.b64encode(saved(drawn, "PNG")).decode()), ("B", None)):
        doctor.sign(triaged("low", doctor, patient_ref=patient_ref), "nevus", HISTOLOGY, mask=mask)
    _, pictures = frozen()
    corrected, plain = samples_of(store, pictures, tmp_path)
    assert dice(read_labelled_mask(corrected.mask), drawn) == 1
    assert plain.mask is None
    plain.image.write_bytes(saved(lesion()))
    with pytest.raises(DamagedImageError, match=str(uuid.UUID(plain.traits["case_id"]))):
        samples_of(store, pictures, tmp_path)


def test_a_dry_run_counts_and_freezes_nothing(triaged, proven, doctor, store):
    proven(next(references_in(Split.TEST)), "melanoma")
    proven(next(references_in(Split.TRAIN)))
    triaged("low", doctor)
    found = command("retrain", "--dry-run", "--json")
    assert (found["eligible"], found["left_out"], found["left_out_because"]) == (2, 1, {"no_patient": 1})
    assert found["by_class"]["melanoma"] == {"train": 0, "validation": 0, "test": 1}
    printed = command("retrain", "--dry-run")
    assert "Left out 1: no patient" in printed
    assert f"about {found['expected_minutes']} minutes" in printed
    with pytest.raises(InvalidInputError, match="10 patients in the test split; there are 1"):
        command("retrain")
    with store.database.read() as db:
        assert db.scalar(select(func.count(Snapshot.id))) == 0


def test_a_dry_run_counts_a_patient_with_two_diagnoses_once(proven):
    for diagnosis in ("melanoma", "nevus"):
        proven(next(references_in(Split.TEST)), diagnosis)
    assert "10 patients in the test split; there are 1." in command("retrain", "--dry-run")


@pytest.mark.parametrize("specimen", Specimen)
def test_an_empty_clinic_is_told_what_it_needs(specimen, monkeypatch):
    monkeypatch.setattr("app.cli.training.find_spec", lambda _: None)
    found = command("retrain", "--specimen", specimen, "--dry-run", "--json")
    assert (found["eligible"], found["left_out"]) == (0, 0)
    watched = "cancer" if specimen is Specimen.COLORECTAL_HISTOLOGY else "melanoma"
    assert [each.partition(" with ")[2] for each in found["warnings"]] == [
        f"{watched}, not 0.",
        "a benign diagnosis, not 0.",
    ]
    with pytest.raises(InvalidInputError, match=r'(?s)Two diagnoses.*"train" extra'):
        command("retrain", "--specimen", specimen)
