"""Sending a signed case to an archive by C-STORE."""

import uuid
from dataclasses import dataclass

from pydicom import uid
from pynetdicom import AE
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, code_to_category
from sqlalchemy import select

from app.accounts.roles import Caller
from app.accounts.tables import Account
from app.cases.schemas import State
from app.cases.tables import Case, CaseReader
from app.dicom.export import objects_of
from app.errors import ConflictError, UnavailableError
from app.store import Store

CONNECT_SECONDS = 10


@dataclass(frozen=True, slots=True)
class Archive:
    host: str
    port: int
    ae_title: str
    own_ae_title: str = "LESIONLENS"


def forward_case(store: Store, case_id: uuid.UUID, archive: Archive) -> list[str]:
    """Returns the UIDs stored. After `UnavailableError` it is safe to call again: the UIDs will be the same."""
    objects = list(objects_of(store, _signer(store, case_id), case_id))
    sender = AE(archive.own_ae_title)
    sender.connection_timeout = CONNECT_SECONDS
    for sop_class in {each.SOPClassUID for each in objects}:
        sender.add_requested_context(sop_class, [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
    try:
        association = sender.associate(archive.host, archive.port, ae_title=archive.ae_title)
    except OSError as error:
        raise UnavailableError(f"The archive's host {archive.host} cannot be found.") from error
    try:
        if refused := [context.abstract_syntax for context in association.rejected_contexts]:
            raise UnavailableError(f"The archive does not take {', '.join(each.name for each in refused if each)}.")
        for each in objects:
            if not association.is_established:
                raise UnavailableError(f"The archive {archive.ae_title} cannot be reached, or refuses the connection.")
            status = association.send_c_store(each).get("Status")
            if status is None or code_to_category(status) not in (STATUS_SUCCESS, STATUS_WARNING):
                answer = "no answer" if status is None else f"status {status:04X}"
                raise UnavailableError(f"The archive did not store a {each.SOPClassUID.name} object: {answer}.")
    finally:
        association.release()
    return [each.SOPInstanceUID for each in objects]


def _signer(store: Store, case_id: uuid.UUID) -> Caller:
    """The case is read as someone who has signed it, from whom blind mode hides nothing."""
    signers = (
        select(Account)
        .join(CaseReader, CaseReader.account_id == Account.id)
        .join(Case, Case.id == CaseReader.case_id)
        .where(Case.id == case_id, Case.state.in_([State.SIGNED, State.AWAITING_RESULT]), CaseReader.has_answered)
    )
    with store.database.read() as db:
        signer = db.scalar(signers.limit(1))
    if signer is None:
        raise ConflictError("Only a signed case is sent to an archive.")
    return signer.as_caller()
