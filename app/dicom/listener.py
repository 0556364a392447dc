"""The C-STORE listener. DICOM has no keys, so a sender is known by the AE title that an admin gave its account."""

import io
import logging
import time
from threading import BoundedSemaphore

from pydicom import Dataset, uid
from pynetdicom import AE, evt
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.transport import ThreadedAssociationServer

from app.accounts.roles import Caller
from app.accounts.service import find_dicom_sender
from app.audit.activity import Activity, acting
from app.cases.intake import Intake
from app.dicom.receiving import Outcome, Status, receive
from app.dicom.source import PHOTOGRAPHS
from app.dicom.values import long_string
from app.errors import SetupError, UnavailableError
from app.imaging.limits import MEGA

logger = logging.getLogger(__name__)
# The first that a sender offers is chosen. Lossless ones lead, so that it never compresses a picture for us.
SYNTAXES = [
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.RLELossless,
    uid.JPEGBaseline8Bit,
    uid.JPEGLSNearLossless,
    uid.JPEG2000,
]
MOST_SENDERS, PICTURES_AT_ONCE = 10, 2
# Result, source and reason: PS3.8, table 9-21.
UNKNOWN_CALLER, TRY_LATER = (1, 1, 3), (2, 3, 1)


def drain(server: ThreadedAssociationServer, seconds: float) -> None:
    """Takes no new sender, and gives those that are connected time to finish."""
    deadline = time.monotonic() + seconds
    server.shutdown()
    for association in server.active_associations:
        association.join(max(0, deadline - time.monotonic()))
    for association in server.active_associations:
        association.abort()


class Listener:
    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._turns = BoundedSemaphore(PICTURES_AT_ONCE)

    def start(self, ae_title: str, host: str, port: int) -> ThreadedAssociationServer:
        """It serves on threads of its own, until it is shut down or the process ends."""
        entity = AE(ae_title)
        entity.require_called_aet, entity.maximum_associations = True, MOST_SENDERS
        entity.add_supported_context(Verification)
        for sop_class in PHOTOGRAPHS:
            entity.add_supported_context(sop_class, SYNTAXES)
        handlers = [(evt.EVT_REQUESTED, self._admit), (evt.EVT_DATA_RECV, self._limit), (evt.EVT_C_STORE, self._store)]
        try:
            server = entity.start_server((host, port), block=False, evt_handlers=handlers)  # type: ignore[arg-type]
        except OSError as error:
            raise SetupError(f"Cannot listen for DICOM on {host} port {port}: {error.strerror}.") from error
        assert server is not None
        return server

    def _sender(self, title: str) -> Caller | None:
        with self._intake.store.database.read() as db:
            account = find_dicom_sender(db, title.strip())
        return account.as_caller() if account and not account.disabled else None

    def _admit(self, event: evt.Event) -> None:
        title = event.assoc.requestor.primitive.calling_ae_title  # type: ignore[union-attr]
        try:
            refusal = None if self._sender(title) else UNKNOWN_CALLER
        except UnavailableError:
            refusal = TRY_LATER
        if refusal:
            logger.warning("A DICOM connection from the AE title %r was refused.", title)
            event.assoc.acse.send_reject(*refusal)
            # Waits for the refusal to go out. Otherwise the sender sees only a dropped connection.
            event.assoc.kill()

    def _limit(self, event: evt.Event) -> None:
        """An instance is held in memory. One a little over the limit still gets an answer that says so."""
        message = event.assoc.dimse.message
        if message and message.data_set and message.data_set.tell() > 2 * self._intake.limits.megabytes * MEGA:
            logger.warning("A DICOM sender was cut off, far past the limit of %g MB.", self._intake.limits.megabytes)
            event.assoc.dul.socket.close()  # type: ignore[union-attr]

    def _store(self, event: evt.Event) -> Dataset:
        title = event.assoc.requestor.ae_title
        try:
            outcome = self._outcome(title, event)
        except UnavailableError as error:
            outcome = Outcome(status=Status.OUT_OF_RESOURCES, cause=str(error))
        answer = Dataset()
        answer.Status = int(outcome.status)
        if outcome.cause:
            # The cause may quote the header, so only the sender gets it.
            logger.warning("A DICOM instance from %r was refused: %s.", title, outcome.status.name)
            answer.ErrorComment = long_string(outcome.cause.encode("ascii", "replace").decode())
        return answer

    def _outcome(self, title: str, event: evt.Event) -> Outcome:
        # Asked again, because a connection may outlast its account.
        caller = self._sender(title)
        if caller is None:
            return Outcome(status=Status.NOT_AUTHORISED, cause="No enabled account has this AE title.")
        with self._turns, acting(Activity("C-STORE", account_id=caller.id)):
            return receive(self._intake, caller, io.BytesIO(event.encoded_dataset()))
