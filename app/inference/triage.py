"""From probabilities to `high`, `suspicious` or `low`, and the doubts that rule `low` out."""

import re

from pydantic import BaseModel

from app.diagnoses import MELANOMA, VOCABULARY, Nature, Specimen
from app.inference.assessment import NETWORKS_DISAGREE, Notice, Triage

MORE_LIKELY_THAN_NOT = 0.5
LIKELY_PRECANCER = 0.25
STRONG_DISAGREEMENT = 0.5
ADULT_AGE = 18
# With fewer melanomas to fit its thresholds to, a new model's `low` may be no wider than the active model's.
FEWEST_MELANOMAS = 60
UNCOVERED_SITE = re.compile(
    r"mucos|genital|ungual|nail|onych|foreskin|prepuc|clitor|vulv|vagin|conjunctiv|gingiv|scrot"
    r"|\b(oral|mouth|lips?|tongue|palate|buccal|labi(a|al|um)|penis|penile|glans|(peri)?anal|anus)\b",
    re.IGNORECASE,
)


class Thresholds(BaseModel):
    """`low` needs both risks to be under these."""

    melanoma: float
    malignancy: float

    def is_wider_than(self, other: "Thresholds") -> bool:
        return self.melanoma > other.melanoma or self.malignancy > other.malignancy


def share_of(nature: Nature, probabilities: dict[str, float], specimen: Specimen) -> float:
    return sum(share for name, share in probabilities.items() if VOCABULARY[specimen][name].nature is nature)


def triage_of(probabilities: dict[str, float], specimen: Specimen, thresholds: Thresholds) -> Triage:
    malignancy = share_of(Nature.MALIGNANT, probabilities, specimen)
    if malignancy > MORE_LIKELY_THAN_NOT:
        return Triage.HIGH
    most_probable = max(probabilities, key=probabilities.__getitem__)
    is_low = (
        malignancy < thresholds.malignancy
        and probabilities.get(MELANOMA, 0) < thresholds.melanoma
        and share_of(Nature.PRECANCEROUS, probabilities, specimen) < LIKELY_PRECANCER
        and VOCABULARY[specimen][most_probable].nature is Nature.BENIGN
    )
    return Triage.LOW if is_low else Triage.SUSPICIOUS


def disagreement_warnings(members: dict[str, dict[str, float]], specimen: Specimen) -> list[Notice]:
    risks = [share_of(Nature.MALIGNANT, probabilities, specimen) for probabilities in members.values()]
    if max(risks) - min(risks) < STRONG_DISAGREEMENT:
        return []
    return [Notice(code=NETWORKS_DISAGREE, message="The two networks disagree strongly about the risk of cancer.")]


def coverage_warnings(*, age: float | None, site: str | None) -> list[Notice]:
    warnings = []
    if age is not None and age < ADULT_AGE:
        warnings.append(Notice(code="age_not_covered", message="The model has seen almost no lesions of children."))
    if site and UNCOVERED_SITE.search(site.replace("_", " ")):
        warnings.append(
            Notice(code="site_not_covered", message="The model has seen almost no mucosal or nail lesions.")
        )
    return warnings
