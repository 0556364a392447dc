"""Blind mode: who may see the model's answer for a case, and who has."""

from sqlalchemy import ColumnElement, exists, true

from app.accounts.roles import Caller
from app.cases.tables import Case, CaseReader


def reader_row(case: Case, caller: Caller) -> CaseReader | None:
    return next((reader for reader in case.readers if reader.account_id == caller.id), None)


def is_hidden(case: Case, caller: Caller) -> bool:
    reader = reader_row(case, caller)
    return caller.blind and not (reader and reader.has_answered)


def has_answered(caller: Caller) -> ColumnElement[bool]:
    return exists().where(CaseReader.case_id == Case.id, CaseReader.account_id == caller.id, CaseReader.has_answered)


def is_revealed(caller: Caller) -> ColumnElement[bool]:
    """The opposite of `is_hidden`, for a query."""
    return has_answered(caller) if caller.blind else true()


def is_first_sight(case: Case, caller: Caller) -> bool:
    return caller.is_reader and not caller.blind and reader_row(case, caller) is None


def note_sight(case: Case, caller: Caller) -> None:
    """So that turning blind mode on afterwards does not make a review count as blind."""
    if is_first_sight(case, caller):
        case.readers.append(CaseReader(account_id=caller.id))


def note_answer(case: Case, caller: Caller) -> bool:
    """Returns whether the answer was given blind."""
    reader = reader_row(case, caller)
    was_blind = caller.blind and reader is None
    if reader is None:
        case.readers.append(reader := CaseReader(account_id=caller.id))
    reader.has_answered = True
    return was_blind
