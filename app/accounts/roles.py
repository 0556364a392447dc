import uuid
from dataclasses import dataclass
from enum import StrEnum

LONGEST_KEY_DAYS = 3650


class Role(StrEnum):
    ADMIN = "admin"
    CLINICIAN = "clinician"
    INTEGRATION = "integration"


@dataclass(frozen=True, slots=True)
class Caller:
    """The account behind a request."""

    id: uuid.UUID
    name: str
    role: Role
    blind: bool = False
    all_cases: bool = False
    patient_issuer: str | None = None

    @property
    def sees_all_cases(self) -> bool:
        return self.is_reader or self.all_cases

    @property
    def is_reader(self) -> bool:
        """A person, who may sign."""
        return self.role is not Role.INTEGRATION
