"""Making accounts and keys, and finding the account behind a key."""

from datetime import timedelta

from sqlalchemy import delete, exists, select
from sqlalchemy.orm import Session

from app.accounts.passwords import hash_password
from app.accounts.roles import Caller, Role
from app.accounts.tables import Account, ApiKey, BrowserSession, SetupLink, SignInAttempt
from app.accounts.tokens import find_secret, hashed, new_token
from app.db import now
from app.errors import ConflictError, ForbiddenError, InvalidInputError, NotFoundError, NotSignedInError
from app.typed_text import tidied

KEY_PREFIX = "llk_"
LONGEST_NAME = 100


def login_of(name: str) -> str:
    return tidied(name).casefold()


def find_account(db: Session, name: str) -> Account | None:
    login = login_of(name)
    return db.scalar(select(Account).where(Account.login == login)) if login.isprintable() else None


def create_account(db: Session, *, name: str, role: Role, password: str | None) -> Account:
    name = tidied(name)
    if not 0 < len(name) <= LONGEST_NAME or not name.isprintable():
        raise InvalidInputError(f"A name has 1 to {LONGEST_NAME} printable characters.")
    if find_account(db, name):
        raise ConflictError(f"There is already an account named {name}.")
    if password and role is Role.INTEGRATION:
        raise InvalidInputError("An integration uses keys and has no password.")
    password_hash = None if password is None else hash_password(password)
    account = Account(name=name, login=login_of(name), role=role, password_hash=password_hash)
    db.add(account)
    db.flush()
    return account


def set_password(db: Session, *, name: str, password: str) -> None:
    """Also ends the account's sessions, and lifts any wait that failed attempts have caused."""
    account = account_named(db, name)
    if account.role == Role.INTEGRATION:
        raise ConflictError(f"{account.name} is an integration, which uses keys and has no password.")
    check_is_local(account)
    account.password_hash = hash_password(password)
    db.execute(delete(BrowserSession).where(BrowserSession.account_id == account.id))
    db.execute(delete(SignInAttempt).where(SignInAttempt.login_hash == hashed(account.login)))


def create_key(db: Session, *, name: str, role: Role, days: int | None = None) -> str:
    """Makes the account too, if there is none of that name."""
    account = find_account(db, name) or create_account(db, name=name, role=role, password=None)
    if account.role != role:
        raise ConflictError(f"The account {account.name} has the role {account.role}, not {role}.")
    check_is_local(account)
    key = KEY_PREFIX + new_token()
    expires_at = now() + timedelta(days=days) if days else None
    db.add(ApiKey(account_id=account.id, token_hash=hashed(key), expires_at=expires_at))
    return key


def check_is_local(account: Account) -> None:
    """A password or a key would go on working after the provider has shut the person out."""
    if account.issuer:
        raise ConflictError(
            f"{account.name} uses single sign-on: the provider sets the role, and there is no password or key."
        )


def revoke_keys(db: Session, *, name: str) -> int:
    keys = db.scalars(select(ApiKey).where(ApiKey.account_id == account_named(db, name).id)).all()
    for key in keys:
        db.delete(key)
    return len(keys)


def caller_with_key(db: Session, key: str) -> Caller:
    found = find_secret(db, ApiKey, key)
    if found is None or found.account.disabled:
        raise NotSignedInError("The API key is unknown or has been revoked.")
    if found.has_expired:
        raise NotSignedInError("The API key has expired. Ask an admin for a new one.")
    return found.account.as_caller()


def find_dicom_sender(db: Session, ae_title: str) -> Account | None:
    return db.scalar(select(Account).filter_by(ae_title=ae_title))


def has_admin(db: Session) -> bool:
    return bool(db.scalar(select(exists().where(Account.role == Role.ADMIN, ~Account.disabled))))


def issue_setup_token(db: Session) -> str | None:
    """None once there is an admin. It replaces any earlier token, which may lie in an old log."""
    db.execute(delete(SetupLink))
    if has_admin(db):
        return None
    token = new_token()
    db.add(SetupLink(token_hash=hashed(token)))
    return token


def check_setup_token(db: Session, token: str) -> None:
    if has_admin(db):
        raise ForbiddenError("The first account has been made already. Please sign in.")
    if not find_secret(db, SetupLink, token):
        raise ForbiddenError("This set-up link is not valid. Use the one that the server printed when it last started.")


def create_first_admin(db: Session, *, token: str, name: str, password: str) -> Account:
    check_setup_token(db, token)
    db.execute(delete(SetupLink))
    return create_account(db, name=name, role=Role.ADMIN, password=password)


def account_named(db: Session, name: str) -> Account:
    account = find_account(db, name)
    if account is None:
        raise NotFoundError(f"There is no account named {name}.")
    return account
