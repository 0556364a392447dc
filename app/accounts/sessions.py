"""Signing in and out of the pages."""

import math
import uuid
from datetime import timedelta

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from app.accounts.passwords import is_right
from app.accounts.roles import Caller
from app.accounts.service import find_account, login_of
from app.accounts.tables import BrowserSession, SignInAttempt
from app.accounts.tokens import find_secret, hashed, new_token
from app.audit.activity import Action
from app.audit.recording import Entry, record_now
from app.db import Database, now
from app.errors import NotSignedInError, ThrottledError

LONGEST_SESSION = timedelta(hours=12)
# Noting every request would make every page view a write.
SEEN_PRECISION = timedelta(seconds=30)
ATTEMPT_WINDOW = timedelta(minutes=15)
# The first is low and the others higher, so that one stranger cannot lock a colleague out.
ATTEMPTS_FOR_NAME_FROM_ADDRESS = 5
ATTEMPTS_FOR_NAME = 25
ATTEMPTS_FROM_ADDRESS = 50


def sign_in(database: Database, *, name: str, password: str, address: str) -> str:
    """Returns the new session's token."""
    login_hash = hashed(login_of(name))
    # Counted before the password is checked, so that attempts made side by side count too.
    with database.write() as db:
        _count_attempt(db, login_hash, address)
        account = find_account(db, name)
    if not is_right(password, account.password_hash if account else None) or account is None or account.disabled:
        record_now(database, Entry(Action.SIGN_IN_FAILED, account_id=account.id if account else None))
        raise NotSignedInError("The name or the password is wrong.")
    with database.write() as db:
        db.execute(delete(SignInAttempt).filter_by(login_hash=login_hash, address=address))
        return start_session(db, account.id)


def start_session(db: Session, account_id: uuid.UUID) -> str:
    db.execute(delete(BrowserSession).where(BrowserSession.created_at < now() - LONGEST_SESSION))
    token = new_token()
    db.add(BrowserSession(account_id=account_id, token_hash=hashed(token)))
    return token


def end_session(db: Session, token: str) -> None:
    db.execute(delete(BrowserSession).filter_by(token_hash=hashed(token)))


def caller_in_session(database: Database, token: str, *, idle_limit: timedelta) -> Caller | None:
    with database.read() as db:
        session = find_secret(db, BrowserSession, token)
    if session is None or session.account.disabled:
        return None
    if now() - session.created_at > LONGEST_SESSION or now() - session.last_seen_at > idle_limit:
        return None
    if now() - session.last_seen_at > SEEN_PRECISION:
        with database.write() as db:
            db.execute(update(BrowserSession).filter_by(id=session.id).values(last_seen_at=now()))
    return session.account.as_caller()


def _count_attempt(db: Session, login_hash: str, address: str) -> None:
    db.execute(delete(SignInAttempt).where(SignInAttempt.created_at < now() - ATTEMPT_WINDOW))
    this_name, this_address = SignInAttempt.login_hash == login_hash, SignInAttempt.address == address
    limits = [
        (this_name & this_address, ATTEMPTS_FOR_NAME_FROM_ADDRESS),
        (this_name, ATTEMPTS_FOR_NAME),
        (this_address, ATTEMPTS_FROM_ADDRESS),
    ]
    for counted, most in limits:
        newest_first = select(SignInAttempt.created_at).where(counted).order_by(SignInAttempt.created_at.desc())
        if oldest := db.scalar(newest_first.offset(most - 1).limit(1)):
            seconds = math.ceil((oldest + ATTEMPT_WINDOW - now()).total_seconds())
            raise ThrottledError(
                f"Too many failed attempts. Try again in {math.ceil(seconds / 60)} min.", retry_after_seconds=seconds
            )
    db.add(SignInAttempt(login_hash=login_hash, address=address))
