import uuid
from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from app.accounts.roles import Role
from app.typed_text import Keyword, Line, Typed


class KeyView(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: uuid.UUID
    created_at: datetime


class AccountView(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: uuid.UUID
    name: str
    role: Role
    blind: bool
    disabled: bool
    issuer: str | None = Field(description="The provider, for an account that uses single sign-on.")
    keys: list[KeyView]


class NewAccount(Typed):
    name: Line
    role: Annotated[Role, Keyword] = Role.CLINICIAN
    password: str | None = None


class AccountChanges(Typed):
    role: Annotated[Role, Keyword] | None = None
    password: str | None = None
    disabled: bool | None = None


class OwnChanges(Typed):
    blind: bool


class NewKey(BaseModel):
    key: str
