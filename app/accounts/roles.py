import uuid
from dataclasses import dataclass
from enum import StrEnum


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

    @property
    def is_reader(self) -> bool:
        """A person, who sees every case and may sign."""
        return self.role is not Role.INTEGRATION
