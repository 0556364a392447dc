"""Bringing an archive up to date with a case: it gets what is signed, and what no longer holds is withdrawn."""

import uuid
from collections.abc import Iterator

from pydicom import Dataset, uid
from pynetdicom import AE
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, code_to_category
from sqlalchemy import delete, exists, select
from sqlalchemy.orm import Session

from app.accounts.roles import Caller, Role
from app.audit.activity import Action
from app.audit.recording import Entry, record_now
from app.cases.schemas import SIGNED_STATES
from app.cases.tables import Case, Correction
from app.deliveries.tables import ArchivedObject, Delivery, Destination
from app.dicom.export import CHANGED_MEANWHILE, objects_of
from app.dicom.withdrawal import notes_withdrawing, what_a_note_needs
from app.errors import ConflictError, UnavailableError
from app.store import Store

CONNECT_SECONDS = 10
# No person, so blind mode hides nothing from it and it is not recorded as a reader.
EXPORTER = Caller(uuid.UUID(int=0), "LesionLens", Role.INTEGRATION, all_cases=True)


def forward(store: Store, own_title: str, delivery: Delivery) -> str:
    """Goes by the case as it is now, whatever the event. Safe to repeat: the UIDs will be the same."""
    archive, case_id = delivery.destination, delivery.case_id
    own = {"destination_id": archive.id, "case_id": case_id}
    with store.database.read() as db:
        case = db.get_one(Case, case_id)
        objection = _objection(db, archive, case)
        held = {each.sop_instance_uid: each for each in db.scalars(select(ArchivedObject).filter_by(**own))}
    try:
        current = list(objects_of(store, EXPORTER, case_id)) if held or not objection else []
    except ConflictError as error:
        current, objection = [], str(error)
    _check_unchanged(store, case)
    stale = [held[each] for each in sorted(held.keys() - {each.SOPInstanceUID for each in current})]
    results = [] if objection else current
    notes = notes_withdrawing([Dataset.from_json(each.header) for each in stale])
    if results or notes:
        record_now(store.database, Entry(Action.EXPORTED, case_id, case.patient_id, "destination", archive.id))
    # Results first, so that an archive which takes no notes still gets the amendment.
    for each in _sending(own_title, archive, results):
        if each.SOPInstanceUID not in held:
            with store.database.write() as db:
                db.add(ArchivedObject(**own, sop_instance_uid=each.SOPInstanceUID, header=what_a_note_needs(each)))
    if list(_sending(own_title, archive, notes)):
        with store.database.write() as db:
            db.execute(delete(ArchivedObject).where(ArchivedObject.id.in_(each.id for each in stale)))
    # Another worker may have dealt with a change before these objects were recorded.
    _check_unchanged(store, case)
    sent = f"No results were sent. {objection}" if objection else f"The archive stored {len(results)} objects."
    return sent + f" It was asked to withdraw {len(stale)} earlier objects." * bool(stale)


def _objection(db: Session, archive: Destination, case: Case) -> str | None:
    """Many archives ignore the issuer, and would file another system's number under a patient of their own."""
    if case.state not in SIGNED_STATES:
        return "The case is not signed."
    if case.patient and case.patient.issuer == archive.patient_issuer:
        return None
    was_refiled = exists().where(Correction.case_id == case.id, Correction.kind.in_(["moved", "merged"]))
    if case.study_uid and case.owner.ae_title == archive.ae_title and not db.scalar(select(was_refiled)):
        return None
    return f"The case has no patient of the archive's issuer, {archive.patient_issuer}."


def _check_unchanged(store: Store, case: Case) -> None:
    with store.database.read() as db:
        if db.scalar(select(Case.changed_at).filter_by(id=case.id)) != case.changed_at:
            raise UnavailableError(CHANGED_MEANWHILE)


def _sending(own_title: str, archive: Destination, objects: list[Dataset]) -> Iterator[Dataset]:
    """Yields each object just before it goes, since an archive may keep one whose answer is lost."""
    if not objects:
        return
    sender = AE(own_title)
    sender.connection_timeout = CONNECT_SECONDS
    for sop_class in {each.SOPClassUID for each in objects}:
        sender.add_requested_context(sop_class, [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
    try:
        association = sender.associate(str(archive.host), archive.port or 0, ae_title=str(archive.ae_title))
    except (OSError, UnicodeError) as error:
        raise UnavailableError(f"The archive's host {archive.host} cannot be found.") from error
    try:
        if refused := [context.abstract_syntax for context in association.rejected_contexts]:
            raise UnavailableError(f"The archive does not take {', '.join(each.name for each in refused if each)}.")
        for each in objects:
            if not association.is_established:
                raise UnavailableError(f"The archive {archive.ae_title} cannot be reached, or refuses the connection.")
            yield each
            status = association.send_c_store(each).get("Status")
            if status is None or code_to_category(status) not in (STATUS_SUCCESS, STATUS_WARNING):
                answer = "no answer" if status is None else f"status {status:04X}"
                raise UnavailableError(f"The archive did not store a {each.SOPClassUID.name} object: {answer}.")
    finally:
        association.release()
