"""The monitoring page's figures. Each case counts with the answer that it was first shown with."""

import uuid
from collections import defaultdict
from dataclasses import dataclass
from datetime import date, datetime, time
from statistics import stdev

from sqlalchemy import ColumnElement, and_, exists, func, or_, select
from sqlalchemy.orm import Session, aliased, raiseload

from app.cases.schemas import State
from app.cases.tables import Case, CaseImage, StoredAssessment
from app.db import today
from app.diagnoses import OTHER, Nature, Specimen, named
from app.evaluation.figures import Figure
from app.evaluation.intervals import Share, mean_of, share_of
from app.inference.assessment import Status, Triage
from app.monitoring.second_reads import count_waiting
from app.registry.tables import FirstAnswer
from app.reviews.confirmation import Evidence, Finding, findings_among
from app.reviews.final import nature_of
from app.reviews.tables import Review

MONTHS = 12
FEWEST_FOR_DRIFT = 30
# In standard deviations. A busy clinic would otherwise be warned of any change at all.
LEAST_DRIFT = 0.3
BANDS = (*Triage, Status.DECLINED)
FIRST_TRIAGE = func.coalesce(FirstAnswer.triage, Case.triage)


@dataclass(frozen=True, slots=True)
class Cancer:
    """A case of a cancer. The finding is its own, or the laboratory's at a later visit of the lesion."""

    triage: str
    visit_date: date
    finding: Finding


@dataclass(frozen=True, slots=True)
class Seen:
    triage: str
    model_diagnosis: str | None
    distance: float | None
    finding: Finding | None
    cancer: Cancer | None

    @property
    def confirmed_nature(self) -> str | None:
        finding = self.cancer.finding if self.cancer else self.finding
        return finding.nature if finding and finding.is_confirmed else None


@dataclass(frozen=True, slots=True)
class Period:
    cases: int
    shares: dict[str, Share]
    distance: Figure | None


@dataclass(frozen=True, slots=True)
class Miss:
    case_id: uuid.UUID
    visit_date: date
    diagnosis: str
    evidence: Evidence
    found_later: bool


@dataclass(frozen=True, slots=True)
class Monitoring:
    months: dict[date, Period]
    overall: Period
    has_drifted: bool
    confirmed_by_band: dict[str, Share]
    # Of all time, newest first.
    misses: list[Miss]
    second_reads_waiting: int
    # Of the `low` cases that a second reader read blind, those in which that reader named a cancer.
    second_reads_alarmed: Share


def monitor(db: Session, specimen: Specimen) -> Monitoring:
    this_month = today().year * 12 + today().month - 1
    months = [date(number // 12, number % 12 + 1, 1) for number in range(this_month - MONTHS + 1, this_month + 1)]
    since = datetime.combine(months[0], time()).astimezone()
    cancers = _cancers(db, specimen)
    recent = and_(Case.specimen == specimen, Case.created_at >= since, ~Case.from_archive)
    by_month = _seen_by_month(db, recent, cancers)
    seen = [each for month in months for each in by_month[month]]
    return Monitoring(
        months={month: _period(by_month[month]) for month in months},
        overall=_period(seen),
        has_drifted=_has_drifted([_distances(by_month[month]) for month in months]),
        confirmed_by_band={
            band: share_of([each.confirmed_nature is not None for each in seen if each.triage == band])
            for band in BANDS
        },
        misses=_misses(cancers),
        second_reads_waiting=count_waiting(db),
        second_reads_alarmed=_second_reads_alarmed(db, specimen, since),
    )


def _seen_by_month(db: Session, which: ColumnElement[bool], cancers: dict[uuid.UUID, Cancer]) -> dict[date, list[Seen]]:
    findings = findings_among(db, which)
    measured = select(StoredAssessment.screen_distance).join(CaseImage).where(CaseImage.case_id == Case.id)
    first_distance = measured.order_by(StoredAssessment.created_at).limit(1).scalar_subquery()
    first_name = func.coalesce(FirstAnswer.model_diagnosis, Case.model_diagnosis)
    # A slide has no triage, which is not the same as being declined.
    has_slide = exists().where(CaseImage.case_id == Case.id, CaseImage.is_slide)
    cases = select(Case.id, Case.created_at, FIRST_TRIAGE, first_name, first_distance).outerjoin(FirstAnswer)
    by_month = defaultdict(list)
    for case_id, created_at, triage, diagnosis, distance in db.execute(
        cases.where(which, Case.state != State.VOIDED, ~has_slide)
    ):
        month = created_at.astimezone().date().replace(day=1)
        by_month[month].append(Seen(triage, diagnosis, distance, findings.get(case_id), cancers.get(case_id)))
    return by_month


def _period(seen: list[Seen]) -> Period:
    assessed = [each for each in seen if each.triage != Status.DECLINED]

    def triages_of(nature: Nature) -> list[str]:
        return [each.triage for each in assessed if each.confirmed_nature == nature]

    shares = {
        "sensitivity": [triage != Triage.LOW for triage in triages_of(Nature.MALIGNANT)],
        "specificity": [triage == Triage.LOW for triage in triages_of(Nature.BENIGN)],
        "agreement": [each.model_diagnosis == each.finding.diagnosis for each in assessed if each.finding],
        "declined": [each.triage == Status.DECLINED for each in seen],
    }
    return Period(len(seen), {name: share_of(flags) for name, flags in shares.items()}, mean_of(_distances(seen)))


def _distances(seen: list[Seen]) -> list[float]:
    return [each.distance for each in seen if each.distance is not None]


def _has_drifted(months: list[list[float]]) -> bool:
    """The latest month that has enough pictures lies clear of the earlier ones together, and not just barely."""
    full = [distances for distances in months if len(distances) >= FEWEST_FOR_DRIFT]
    before = [distance for distances in full[:-1] for distance in distances]
    if not (earlier := mean_of(before)) or not (latest := mean_of(full[-1])):
        return False
    is_clear = latest.low > earlier.high or latest.high < earlier.low
    return is_clear and abs(latest.value - earlier.value) > LEAST_DRIFT * stdev(before)


def _cancers(db: Session, specimen: Specimen) -> dict[uuid.UUID, Cancer]:
    """By case id. A case counts, signed or not, if the laboratory found a cancer in its lesion at a later visit."""
    names = sorted(named(specimen, Nature.MALIGNANT))
    may_be_cancer = and_(Case.specimen == specimen, Case.final_diagnosis.in_([*names, OTHER]))
    cancers = {key: each for key, each in findings_among(db, may_be_cancer).items() if each.nature == Nature.MALIGNANT}
    proven: dict[uuid.UUID | None, list[Finding]] = defaultdict(list)
    for cancer in cancers.values():
        if cancer.case.lesion_id and cancer.evidence is Evidence.HISTOPATHOLOGY:
            proven[cancer.case.lesion_id].append(cancer)
    lesions = select(Case.lesion_id).where(may_be_cancer).correlate(None)
    visits = select(Case.id, Case.lesion_id, Case.visit_date, FIRST_TRIAGE).outerjoin(FirstAnswer)
    visits = visits.where(Case.specimen == specimen, Case.state != State.VOIDED)
    found = {}
    for case_id, lesion_id, day, triage in db.execute(visits.where(or_(may_be_cancer, Case.lesion_id.in_(lesions)))):
        own = cancers.get(case_id)
        later = (each for each in proven.get(lesion_id, []) if each.case.visit_date >= day)
        if finding := own if own and own.is_confirmed else next(later, own):
            found[case_id] = Cancer(triage, day, finding)
    return found


def _misses(cancers: dict[uuid.UUID, Cancer]) -> list[Miss]:
    misses = [
        Miss(case_id, each.visit_date, each.finding.diagnosis, each.finding.evidence, each.finding.case.id != case_id)
        for case_id, each in cancers.items()
        if each.triage == Triage.LOW
    ]
    return sorted(misses, key=lambda miss: miss.visit_date, reverse=True)


def _second_reads_alarmed(db: Session, specimen: Specimen, since: datetime) -> Share:
    earlier = aliased(Review)
    is_second = exists().where(
        earlier.case_id == Review.case_id, earlier.author_id != Review.author_id, earlier.created_at < Review.created_at
    )
    reads = select(Review).join(Case).outerjoin(FirstAnswer).where(Case.state != State.VOIDED).options(raiseload("*"))
    chosen = (Case.specimen == specimen, Case.created_at >= since, FIRST_TRIAGE == Triage.LOW, Review.blind, is_second)
    return share_of([nature_of(review, specimen) == Nature.MALIGNANT for review in db.scalars(reads.where(*chosen))])
