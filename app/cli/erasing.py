"""`lesionlens erase`."""

import uuid
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.operating import open_clinic
from app.errors import InvalidInputError, NotFoundError, UnavailableError

if TYPE_CHECKING:
    from app.erasure.schemas import ErasureView

erase = typer.Typer(help="Erase a patient, or a case that has none. It cannot be undone.", no_args_is_help=True)
Confirm = Annotated[str | None, typer.Option(metavar="TEXT", help="The answer to the question, for a script.")]


@erase.command()
def patient(
    reference: str,
    issuer: Annotated[str, typer.Option(help="Who gave out the reference.")] = "clinic",
    confirm: Confirm = None,
) -> None:
    """Erase the patient REFERENCE with all their cases, and list the models that learnt from them."""
    from app.cases.editing import cases_of, patient_label
    from app.erasure.service import erase_patient
    from app.patients.service import find_patient
    from app.typed_text import tidied

    with open_clinic() as (_, store):
        with store.database.read() as db:
            found = find_patient(db, issuer=tidied(issuer), reference=tidied(reference))
            if found is None:
                raise NotFoundError(f"There is no such patient of the issuer {issuer}. --issuer names another.")
            who = ", ".join(map(str, filter(None, (patient_label(found), found.name, found.birth_date))))
            question = f"This erases {who}, with {len(cases_of(db, found))} case(s), for good.\nType {found.reference}"
        _report(erase_patient(store, found.id, confirm=tidied(confirm or typer.prompt(question, err=True))))


@erase.command()
def case(case_id: Annotated[str, typer.Argument(metavar="ID")], confirm: Confirm = None) -> None:
    """Erase a case that has no patient."""
    from app.erasure.service import SHORT_ID, erase_case

    try:
        parsed = uuid.UUID(case_id.strip())
    except ValueError:
        raise InvalidInputError("Give the case's whole id, as in the address of its page.") from None
    question = f"This erases the case for good.\nType {parsed.hex[:SHORT_ID]}"
    with open_clinic() as (_, store):
        _report(erase_case(store, parsed, confirm=(confirm or typer.prompt(question, err=True)).strip()))


def _report(erasure: "ErasureView") -> None:
    whose = f" of the patient with the id {erasure.patient_id}" if erasure.patient_id else ""
    print(f"Erased {len(erasure.case_ids)} case(s){whose}.")
    print(f"Models that learnt from them: {', '.join(erasure.models) or 'none'}.")
    if erasure.look_alikes:
        records = ", ".join(f"{each.reference} ({each.issuer})" for each in erasure.look_alikes)
        print(f"These records may be the same person, and are not erased: {records}.")
    print("Backups, and systems that were sent copies, are not reached.")
    if erasure.finished_at is None:
        raise UnavailableError("The rows are gone, but not yet every trace. A running server or worker finishes it.")
