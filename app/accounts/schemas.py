import uuid
from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from app.accounts.roles import LONGEST_KEY_DAYS, Role
from app.typed_text import Keyword, Line, Reference, Typed

# PS3.5, table 6.2-1: up to 16 ASCII characters, without a backslash.
AeTitle = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[ -\[\]-~]{1,16}$")]


class KeyView(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: uuid.UUID
    created_at: datetime
    expires_at: datetime | None


class AccountView(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: uuid.UUID
    name: str
    role: Role
    blind: bool
    disabled: bool
    issuer: str | None = Field(description="The provider, for an account that uses single sign-on.")
    all_cases: bool
    ae_title: str | None
    patient_issuer: str | None
    keys: list[KeyView]


class NewAccount(Typed):
    name: Line
    role: Annotated[Role, Keyword] = Role.CLINICIAN
    password: str | None = None


class Grants(Typed):
    """For an integration. Null clears a text."""

    all_cases: bool | None = Field(None, description="It may read every case, and deliver any histology result.")
    ae_title: AeTitle | None = Field(None, description="The DICOM listener takes this calling title as this account.")
    patient_issuer: Reference | None = Field(None, description="Of the patients that it sends without naming one.")


class AccountChanges(Grants):
    role: Annotated[Role, Keyword] | None = None
    password: str | None = None
    disabled: bool | None = None


class OwnChanges(Typed):
    blind: bool


class KeyLife(Typed):
    days: int | None = Field(None, ge=1, le=LONGEST_KEY_DAYS, description="By default, the key does not expire.")


class NewKey(KeyView):
    key: str
