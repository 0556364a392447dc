"""Signs that a picture or a reference has been put on the wrong case."""

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from app.accounts.roles import Caller
from app.cases.schemas import CaseNotice, State
from app.cases.tables import Case, CaseImage
from app.patients.service import is_same_name

MOST_NAMED = 3


def notices_for(db: Session, caller: Caller, case: Case, visible: ColumnElement[bool]) -> list[CaseNotice]:
    return _other_identity(case, caller) + _repeated_pictures(db, case, visible)


def _other_identity(case: Case, caller: Caller) -> list[CaseNotice]:
    patient, differing = case.patient, {}
    if patient and not is_same_name(patient.name, case.patient_name):
        differing["name"] = (case.patient_name, patient.name)
    if patient and patient.birth_date and case.birth_date not in (None, patient.birth_date):
        differing["birth date"] = (str(case.birth_date), str(patient.birth_date))
    return [
        CaseNotice(
            code="patient_differs",
            message=f"This case came with the {field} {given}, but its patient reference is known with "
            + (f"{known}." if caller.sees_all_cases else "another."),
        )
        for field, (given, known) in differing.items()
    ]


def _repeated_pictures(db: Session, case: Case, visible: ColumnElement[bool]) -> list[CaseNotice]:
    fingerprints = [image.fingerprint for image in case.images]
    holders = select(CaseImage.case_id).where(CaseImage.fingerprint.in_(fingerprints), CaseImage.case_id != case.id)
    # Filtered below: in the query, `visible` makes SQLite walk all of an integration's cases.
    others = db.execute(select(Case.id, Case.patient_id, Case.state, visible).where(Case.id.in_(holders))).all()
    notices = [
        CaseNotice(
            code="picture_of_other_patient", message="The same picture is in another patient's case.", case_id=other
        )
        if case.patient_id and patient_id not in (None, case.patient_id)
        else CaseNotice(code="picture_repeated", message="The same picture is in another case.", case_id=other)
        for other, patient_id, state, may_see in others
        if may_see and state != State.VOIDED
    ]
    if len(set(fingerprints)) < len(fingerprints):
        notices.append(CaseNotice(code="picture_repeated", message="The same picture is in this case twice."))
    return sorted(notices, key=lambda notice: notice.code)[:MOST_NAMED]
