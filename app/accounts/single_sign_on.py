"""The accounts of people whom an OpenID Connect provider vouches for."""

import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from app.accounts.roles import Role
from app.accounts.service import LONGEST_NAME, create_account, find_account
from app.accounts.sessions import start_session
from app.accounts.tables import Account, BrowserSession
from app.audit.activity import Action
from app.audit.recording import Entry, record
from app.db import Database
from app.errors import ForbiddenError
from app.settings import Settings
from app.typed_text import tidied

if TYPE_CHECKING:
    from app.accounts.provider import Provider

ROOM_FOR_NUMBER = 8


@dataclass(frozen=True, slots=True)
class Person:
    issuer: str
    subject: str
    name: str
    # None for someone in neither group.
    role: Role | None


def provider_in(settings: Settings) -> "Provider | None":
    if settings.oidc_issuer is None:
        return None
    # Authlib would slow the start of every clinic that does without it.
    from app.accounts.provider import Provider

    return Provider(settings, settings.oidc_issuer)


def sign_in(database: Database, person: Person) -> str:
    """Returns the new session's token. A name never leads to an existing account, which may be someone else's."""
    with database.write() as db:
        account = db.scalar(select(Account).filter_by(issuer=person.issuer, subject=person.subject))
        if person.role and not (account and account.disabled):
            account = account or _new_account(db, person, person.role)
            account.role = person.role
            return start_session(db, account.id)
        if account:
            db.execute(delete(BrowserSession).filter_by(account_id=account.id))
        record(db, [Entry(Action.SIGN_IN_FAILED, account_id=account.id if account else None)])
    if person.role:
        raise ForbiddenError("Your account has been disabled by an admin of LesionLens.")
    raise ForbiddenError("You are in no group that may use LesionLens. Ask whoever manages your sign-in.")


def _new_account(db: Session, person: Person, role: Role) -> Account:
    printable = "".join(filter(str.isprintable, tidied(person.name)))
    name = tidied(printable[: LONGEST_NAME - ROOM_FOR_NUMBER]) or "Unnamed"
    names = itertools.chain([name], (f"{name} ({number})" for number in itertools.count(2)))
    account = create_account(
        db, name=next(each for each in names if not find_account(db, each)), role=role, password=None
    )
    account.issuer, account.subject = person.issuer, person.subject
    return account
