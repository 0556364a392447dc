"""A candidate beside the active model, on the same held-out pictures."""

from pydantic import BaseModel

from app.diagnoses import MELANOMA, Nature, Specimen
from app.evaluation import figures
from app.evaluation.figures import Figure
from app.evaluation.metrics import Values, Weights
from app.evaluation.outcomes import Outcomes, assess_listed
from app.evaluation.report import Points, curves_of, reliability_of
from app.inference.assessor import Assessor
from app.inference.networks import SCREEN
from app.inference.triage import FEWEST_MELANOMAS
from app.manifest import Sample

CLINIC, OTHER_DATA = "clinic", "other data"
CASE_ID = "case_id"


class Side(BaseModel):
    figures: dict[str, Figure]
    roc: Points
    reliability: Points


class TriageChange(BaseModel):
    # Only the clinic's pictures have one.
    case_id: str | None
    picture: str
    diagnosis: str
    before: str
    after: str


class Trial(BaseModel):
    """One set of held-out pictures."""

    images: int
    # Patients or lesions, by `cancer`, `benign` and each of the candidate's classes.
    groups: dict[str, int]
    candidate: Side
    active: Side | None = None
    # The candidate's figure less the active model's.
    differences: dict[str, Figure] = {}
    changes: list[TriageChange] = []


class Comparison(BaseModel):
    specimen: Specimen
    candidate: str
    # None for a specimen's first model.
    active: str | None
    keeps_screen: bool
    widens_low_on_few_cases: bool
    # The active model's that it lacks. Its figures leave their cases out.
    lost_classes: list[str]
    trials: dict[str, Trial]


def compare(candidate: Assessor, active: Assessor | None, held_out: dict[str, list[Sample]]) -> Comparison:
    def screen_of(assessor: Assessor) -> object:
        return assessor.bundle.manifest.graphs[SCREEN], assessor.bundle.manifest.screen_limits

    ours = candidate.bundle.manifest
    is_wider = active is not None and ours.thresholds.is_wider_than(active.bundle.manifest.thresholds)
    known = active.bundle.manifest.classes if active else []
    return Comparison(
        specimen=ours.specimen,
        candidate=candidate.bundle.version,
        active=active.bundle.version if active else None,
        keeps_screen=active is None or screen_of(candidate) == screen_of(active),
        widens_low_on_few_cases=is_wider and ours.calibration_positives < FEWEST_MELANOMAS,
        lost_classes=[name for name in known if name not in ours.classes],
        trials={
            name: trial_of(samples, _outcomes(candidate, samples), _outcomes(active, samples) if active else None)
            for name, samples in held_out.items()
            if samples
        },
    )


def trial_of(samples: list[Sample], candidate: Outcomes, active: Outcomes | None) -> Trial:
    kinds = {"cancer": candidate.columns_of(Nature.MALIGNANT), "benign": candidate.columns_of(Nature.BENIGN)}
    kinds |= {name: candidate.columns_named(name) for name in candidate.classes}
    groups = {name: len(set(candidate.rows["group"][candidate.is_one_of(columns)])) for name, columns in kinds.items()}
    trial = Trial(images=len(samples), groups=groups, candidate=_side(candidate))
    if active is None:
        return trial

    def difference(outcomes: Outcomes, weights: Weights) -> dict[str, Values]:
        """Both sides get the same resample, so that what they share cancels."""
        theirs = figures.headline(active, weights)
        return {name: ours - theirs[name] for name, ours in figures.headline(outcomes, weights).items()}

    trial.active, trial.differences = _side(active), figures.with_intervals(candidate, difference)
    trial.changes = [
        TriageChange(
            case_id=sample.traits.get(CASE_ID),
            picture=sample.image.name,
            diagnosis=sample.diagnosis,
            before=before,
            after=after,
        )
        for sample, before, after in zip(samples, active.rows["triage"], candidate.rows["triage"], strict=True)
        if before != after
    ]
    return trial


def _outcomes(assessor: Assessor, samples: list[Sample]) -> Outcomes:
    results = assess_listed(assessor, [sample.image for sample in samples], f"Assessing with {assessor.bundle.version}")
    return Outcomes.of(assessor.bundle.manifest, zip(samples, results, strict=True))


def _side(outcomes: Outcomes) -> Side:
    watched = (
        outcomes.columns_named(MELANOMA) if MELANOMA in outcomes.classes else outcomes.columns_of(Nature.MALIGNANT)
    )
    return Side(
        figures=figures.with_intervals(outcomes),
        roc=curves_of(outcomes, watched).roc,
        reliability=reliability_of(outcomes),
    )
