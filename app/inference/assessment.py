"""The answer for one picture, as every interface gives it."""

from enum import StrEnum

from pydantic import BaseModel, Field

from app.diagnoses import MELANOMA, VOCABULARY, Specimen


class Status(StrEnum):
    ASSESSED = "assessed"
    DECLINED = "declined"
    PENDING = "pending"
    FAILED = "failed"


class Triage(StrEnum):
    HIGH = "high"
    SUSPICIOUS = "suspicious"
    LOW = "low"


NETWORKS_DISAGREE = "networks_disagree"
TRIAGE_WORDS = {
    Triage.HIGH: "High risk: cancer more likely than not",
    Triage.SUSPICIOUS: "Suspicious: cancer not excluded",
    Triage.LOW: "Lower risk: does not rule out melanoma",
}


def triage_words(triage: Triage, specimen: Specimen) -> str:
    """Only a skin model's answer speaks of melanoma."""
    words = TRIAGE_WORDS[triage]
    return words if MELANOMA in VOCABULARY[specimen] else words.replace(MELANOMA, "cancer")


def percent(share: float) -> str:
    """Never rounds to 0% or 100%, which would claim a certainty that no model has."""
    if share < 0.01:
        return "<1%"
    return ">99%" if share > 0.99 else f"{share:.0%}"


class Notice(BaseModel):
    code: str = Field(description="Stable, for programs.")
    message: str = Field(description="For people.")


class MaskLink(BaseModel):
    url: str | None = None
    depicts: str


class Region(BaseModel):
    """One tile, in the slide's full-resolution pixels."""

    x: int
    y: int
    width: int
    height: int
    malignancy: float


class SlideFindings(BaseModel):
    microns_per_pixel: float
    tissue_tiles: int
    scored_tiles: int = Field(description="The rest were declined one by one.")
    regions: list[Region] = Field(description="The highest-scoring tiles that lie apart, highest first.")
    heat_map_url: str | None = None


class Assessment(BaseModel):
    """A field that does not apply is left out."""

    id: str | None = None
    status: Status
    diagnosis: str | None = Field(None, description="The most probable class. Act on `triage`, not on this alone.")
    triage: Triage | None = None
    malignancy: float | None = Field(None, description="The summed probability of the malignant classes.")
    probabilities: dict[str, float] | None = None
    members: dict[str, dict[str, float]] | None = Field(None, description="Each network's own probabilities.")
    slide: SlideFindings | None = Field(None, description="A slide has this, and no diagnosis, triage or probability.")
    progress: float | None = Field(None, description="From 0 to 1, while a slide is `pending`.")
    mask: MaskLink | None = None
    warnings: list[Notice] | None = None
    reason: Notice | None = Field(None, description="Why the picture was not assessed.")
    model_version: str | None = None
    hidden: bool | None = Field(None, description="True when blind mode holds the answer back.")

    def blinded(self) -> "Assessment":
        """Only what says nothing of the diagnosis."""
        if self.status is not Status.ASSESSED:
            return self
        warnings = [warning for warning in self.warnings or [] if warning.code != NETWORKS_DISAGREE]
        return Assessment(
            id=self.id,
            status=self.status,
            mask=self.mask,
            warnings=warnings,
            model_version=self.model_version,
            hidden=True,
        )

    def with_warnings(self, warnings: list[Notice]) -> "Assessment":
        """Every warning is a reason to doubt the answer, so none goes with `low`."""
        if not warnings or self.status is not Status.ASSESSED:
            return self
        triage = Triage.SUSPICIOUS if self.triage is Triage.LOW else self.triage
        return self.model_copy(update={"triage": triage, "warnings": [*(self.warnings or []), *warnings]})
