"""How firmly each case's final diagnosis is known. Retraining and monitoring both go by this."""

import uuid
from collections import defaultdict
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session, raiseload

from app.cases.schemas import State
from app.cases.tables import Case
from app.diagnoses import Nature
from app.reviews import final
from app.reviews.schemas import Basis
from app.reviews.tables import Review

SIX_MONTHS = timedelta(days=182)


class Evidence(StrEnum):
    HISTOPATHOLOGY = "histopathology"
    TWO_READERS = "two_readers"
    STABLE_VISIT = "stable_visit"
    ONE_READER = "one_reader"


@dataclass(slots=True)
class Finding:
    case: Case
    standing: list[Review]
    diagnosis: str
    nature: str | None
    evidence: Evidence
    # What the laboratory later found in the same lesion, if that was a cancer and this is not.
    later_cancer: str | None = None

    @property
    def is_confirmed(self) -> bool:
        return self.evidence is not Evidence.ONE_READER


def findings_among(db: Session, which: ColumnElement[bool]) -> dict[uuid.UUID, Finding]:
    """By case id, for the cases that have a final diagnosis. The cases come without their relations."""
    decided = (which, Case.final_diagnosis.is_not(None), Case.state != State.VOIDED)
    in_order = select(Review).join(Case).where(*decided).order_by(Review.created_at).options(raiseload("*"))
    reviews = defaultdict(list)
    for review in db.scalars(in_order):
        reviews[review.case_id].append(review)
    findings, visits = {}, defaultdict(list)
    for case in db.scalars(select(Case).where(*decided).options(raiseload("*"))):
        if last := final.final_review(reviews[case.id], case):
            standing, nature = final.standing(reviews[case.id], case), final.nature_of(last, case.specimen)
            findings[case.id] = Finding(case, standing, last.diagnosis, nature, _evidence(last, reviews[case.id], case))
            if case.lesion_id:
                visits[case.lesion_id].append(findings[case.id])
    for of_lesion in visits.values():
        for finding in of_lesion:
            _weigh_later_visits(finding, of_lesion)
    return findings


def _evidence(last: Review, reviews: list[Review], case: Case) -> Evidence:
    if last.basis == Basis.HISTOPATHOLOGY:
        return Evidence.HISTOPATHOLOGY
    deciding = final.deciding(reviews, case)
    # One person signs a consensus, but it counts only if there was another reader to agree with.
    readers = final.standing(reviews, case) if deciding[0].basis == Basis.CONSENSUS else deciding
    return Evidence.TWO_READERS if len({review.author_id for review in readers}) > 1 else Evidence.ONE_READER


def _weigh_later_visits(finding: Finding, of_lesion: list[Finding]) -> None:
    day = finding.case.visit_date
    later = [each for each in of_lesion if each is not finding and each.case.visit_date >= day]
    if finding.nature == Nature.MALIGNANT:
        return
    cancers = (each for each in later if (each.evidence, each.nature) == (Evidence.HISTOPATHOLOGY, Nature.MALIGNANT))
    finding.later_cancer = next((each.diagnosis for each in cancers), None)
    is_stable = (
        finding.nature == Nature.BENIGN
        and any(each.case.visit_date - day >= SIX_MONTHS for each in later)
        and all(
            each.diagnosis == finding.diagnosis and each.case.state == State.SIGNED and not each.case.reported_change
            for each in later
        )
    )
    if is_stable and finding.evidence is Evidence.ONE_READER:
        finding.evidence = Evidence.STABLE_VISIT
