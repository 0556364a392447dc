"""Which cases may teach a model, and why the others may not."""

import uuid
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.cases.schemas import State
from app.cases.tables import Case, CaseImage
from app.diagnoses import OTHER, Specimen
from app.inference.assessment import Status
from app.manifest import Split
from app.patients.tables import Patient
from app.retraining.splits import PastSplits
from app.reviews.confirmation import Finding, findings_among

REASONS = {
    "voided": "voided",
    "no_patient": "no patient, so no split that would hold",
    "opted_out": "the patient opted out",
    "unread": "not signed, or changed since it was",
    "disputed": "the readers disagree",
    "awaiting_result": "a laboratory result is awaited",
    "one_reader": "one reader's opinion, not confirmed",
    "later_cancer": "the lesion later proved to be a cancer",
    "unknown_class": "a diagnosis that the model does not have",
    "no_picture": "only slides, unscored or declined pictures",
    "duplicate": "the same picture under another patient or diagnosis",
    "split_conflict": "a merge or move has put the patient in two splits",
}


class Labelled(NamedTuple):
    """One picture. The fields are the columns of `SnapshotImage`."""

    image_id: uuid.UUID
    case_id: uuid.UUID
    patient_id: uuid.UUID
    mask_review_id: uuid.UUID | None
    file_name: str
    sha256: str
    diagnosis: str
    split: Split


@dataclass(frozen=True, slots=True)
class Selection:
    pictures: list[Labelled]
    # Cases, by the keys of `REASONS`.
    left_out: Counter[str]


def select_cases(db: Session, specimen: Specimen, classes: list[str], *, one_reader: bool) -> Selection:
    # Before the findings, which would load the same cases without their pictures.
    cases = db.scalars(select(Case).filter_by(specimen=specimen).order_by(Case.created_at, Case.id)).all()
    findings = findings_among(db, Case.specimen == specimen)
    left_out: Counter[str] = Counter()
    usable = []
    for case in cases:
        if reason := _objection(case, findings.get(case.id), classes, one_reader=one_reader):
            left_out[reason] += 1
        elif case.patient:
            usable.append((case.patient, findings[case.id]))

    duplicated = _duplicated([case for case in cases if case.state != State.VOIDED])
    by_patient: dict[Patient, list[Finding]] = defaultdict(list)
    for patient, finding in usable:
        if finding.case.id in duplicated:
            left_out["duplicate"] += 1
        else:
            by_patient[patient].append(finding)

    past, pictures = PastSplits(db), []
    for patient, own in by_patient.items():
        if split := past.split_of(patient, [image for finding in own for image in finding.case.images]):
            pictures += [_labelled(each, image, patient, split) for each in own for image in _pictures(each.case)]
        else:
            left_out["split_conflict"] += len(own)
    return Selection(pictures, left_out)


def _objection(case: Case, finding: Finding | None, classes: list[str], *, one_reader: bool) -> str | None:
    if case.state == State.VOIDED:
        return "voided"
    if case.patient is None:
        return "no_patient"
    if case.patient.training_opt_out:
        return "opted_out"
    if case.state != State.SIGNED:
        return case.state
    if finding is None:
        return "unread"
    objections = {
        "later_cancer": finding.later_cancer,
        "one_reader": not (finding.is_confirmed or one_reader),
        "unknown_class": finding.diagnosis not in (*classes, OTHER),
        "no_picture": not _pictures(case),
    }
    return next((reason for reason, holds in objections.items() if holds), None)


def _pictures(case: Case) -> list[CaseImage]:
    """A picture that was declined may be of the wrong kind, unless there was no model to look at it."""
    answers = {image: image.assessments[-1].answer for image in case.images if image.assessments and not image.is_slide}
    return [
        image
        for image, answer in answers.items()
        if answer["status"] == Status.ASSESSED or answer.get("reason", {}).get("code") == "no_model"
    ]


def _duplicated(cases: list[Case]) -> set[uuid.UUID]:
    """Cases that share a picture, but not its patient or diagnosis. One of them is a mistake."""
    sharing: dict[str, list[Case]] = defaultdict(list)
    for case in cases:
        for image in _pictures(case):
            for key in (image.sha256, image.fingerprint):
                sharing[key].append(case)
    return {
        case.id
        for alike in sharing.values()
        if len({each.patient_id for each in alike} - {None}) > 1
        or len({each.final_diagnosis for each in alike} - {None}) > 1
        for case in alike
    }


def _labelled(finding: Finding, image: CaseImage, patient: Patient, split: Split) -> Labelled:
    mask = next((review.id for review in reversed(finding.standing) if review.mask_image_id == image.id), None)
    return Labelled(
        image.id, finding.case.id, patient.id, mask, image.file_name, image.sha256, finding.diagnosis, split
    )
