"""What an admin changes about accounts and keys."""

import uuid
from typing import Any

from sqlalchemy import delete, select
from sqlalchemy.orm import Session, selectinload

from app.accounts.roles import Role
from app.accounts.schemas import AccountChanges, Grants
from app.accounts.service import check_is_local, find_dicom_sender, has_admin, set_password
from app.accounts.tables import Account, ApiKey, BrowserSession
from app.errors import ConflictError, NotFoundError


def list_accounts(db: Session) -> list[Account]:
    return list(db.scalars(select(Account).options(selectinload(Account.keys)).order_by(Account.login)))


def reader_names(db: Session) -> list[str]:
    readers = select(Account.name).where(Account.role != Role.INTEGRATION, ~Account.disabled)
    return list(db.scalars(readers.order_by(Account.login)))


def get_account(db: Session, account_id: uuid.UUID) -> Account:
    account = db.get(Account, account_id)
    if account is None:
        raise NotFoundError("There is no such account.")
    return account


def change_account(db: Session, account: Account, changes: AccountChanges) -> None:
    was_admin = account.role == Role.ADMIN
    if changes.role:
        check_is_local(account)
        # A system's keys must never come to see every case, nor a person's reviews to be a system's.
        if (changes.role is Role.INTEGRATION) != (account.role == Role.INTEGRATION):
            raise ConflictError("An account cannot change between a person's and an integration's. Make a new one.")
        account.role = changes.role
    if granted := changes.model_dump(include=set(Grants.model_fields), exclude_unset=True):
        _grant(db, account, granted)
    if changes.disabled is not None:
        account.disabled = changes.disabled
    if account.disabled:
        db.execute(delete(BrowserSession).filter_by(account_id=account.id))
    if changes.password:
        set_password(db, name=account.name, password=changes.password)
    if was_admin and not has_admin(db):
        raise ConflictError("That would leave no admin.")


def _grant(db: Session, account: Account, granted: dict[str, Any]) -> None:
    if account.role != Role.INTEGRATION:
        raise ConflictError(f"Only an integration has {', '.join(granted)}.")
    if (title := granted.get("ae_title")) and find_dicom_sender(db, title) not in (None, account):
        raise ConflictError(f"Another account has the AE title {title}.")
    account.ae_title = granted.get("ae_title", account.ae_title)
    account.patient_issuer = granted.get("patient_issuer", account.patient_issuer)
    account.all_cases = bool(granted.get("all_cases", account.all_cases))


def revoke_key(db: Session, key_id: uuid.UUID) -> None:
    key = db.get(ApiKey, key_id)
    if key is None:
        raise NotFoundError("There is no such key.")
    db.delete(key)
