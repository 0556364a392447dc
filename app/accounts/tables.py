import uuid
from datetime import datetime

from sqlalchemy import ForeignKey, Index, false
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.accounts.roles import Caller, Role
from app.db import Table, now


class Account(Table):
    __tablename__ = "accounts"
    __table_args__ = (Index(None, "issuer", "subject", unique=True), Index(None, "ae_title", unique=True))

    name: Mapped[str]
    # The name without case, which is what must be unique and what signing in looks up.
    login: Mapped[str] = mapped_column(unique=True)
    role: Mapped[str]
    password_hash: Mapped[str | None]
    blind: Mapped[bool] = mapped_column(default=False)
    disabled: Mapped[bool] = mapped_column(default=False)
    # Who the person is at the single sign-on provider. Names and addresses there can be changed and reused.
    issuer: Mapped[str | None]
    subject: Mapped[str | None]
    # What an admin grants an integration.
    all_cases: Mapped[bool] = mapped_column(default=False, server_default=false())
    ae_title: Mapped[str | None]
    patient_issuer: Mapped[str | None]

    keys: Mapped[list["ApiKey"]] = relationship(viewonly=True, order_by="ApiKey.created_at")

    def as_caller(self) -> Caller:
        return Caller(self.id, self.name, Role(self.role), self.blind, self.all_cases, self.patient_issuer)


class Secret(Table):
    """A random token, of which only the hash is kept."""

    __abstract__ = True

    token_hash: Mapped[str] = mapped_column(unique=True)


class SetupLink(Secret):
    __tablename__ = "setup_links"


class ApiKey(Secret):
    __tablename__ = "api_keys"

    account_id: Mapped[uuid.UUID] = mapped_column(ForeignKey(Account.id), index=True)
    account: Mapped[Account] = relationship(lazy="joined")
    expires_at: Mapped[datetime | None]

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= now()


class BrowserSession(Secret):
    __tablename__ = "sessions"

    account_id: Mapped[uuid.UUID] = mapped_column(ForeignKey(Account.id), index=True)
    account: Mapped[Account] = relationship(lazy="joined")
    last_seen_at: Mapped[datetime] = mapped_column(default=now)


class SignInAttempt(Table):
    """Removed again if it succeeds."""

    __tablename__ = "sign_in_attempts"
    __table_args__ = (Index(None, "created_at"),)

    # Hashed, because people type their password into the name field.
    login_hash: Mapped[str]
    address: Mapped[str]
