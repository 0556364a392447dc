"""The evaluation report: every figure for one bundle on one split, as JSON and as a page."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from app.diagnoses import MELANOMA, VOCABULARY, Nature, Specimen
from app.evaluation import challenges, figures, metrics
from app.evaluation.figures import Figure
from app.evaluation.outcomes import DECLINED, Outcomes, assess_listed, within_classes
from app.inference.assessor import Assessor
from app.inference.bundle import Bundle
from app.manifest import TRAITS, Negative, Sample, Split, in_split, read_manifest
from app.templating import render

FEWEST_POSITIVE_GROUPS = 10
AGE_BANDS = {18: "0 to 17", 40: "18 to 39", 60: "40 to 59", 80: "60 to 79", np.inf: "80 and over"}
UNKNOWN = "not stated"
CURVE_POINTS = 400

Points = list[tuple[float, float]]


class Subgroup(BaseModel):
    images: int
    groups: int
    cancer_groups: int
    melanoma_groups: int
    figures: dict[str, Figure]


class Curves(BaseModel):
    roc: Points
    precision_recall: Points


class Report(BaseModel):
    model_version: str
    specimen: Specimen
    split: Split
    images: int
    groups: int
    # Images of diagnoses that the model does not have.
    left_out: int = 0
    figures: dict[str, Figure]
    classes: dict[str, dict[str, Figure]]
    confusion: dict[str, dict[str, int]]
    curves: dict[str, Curves]
    reliability: Points
    subgroups: dict[str, dict[str, Subgroup]]
    declining: dict[str, challenges.Declining] = {}
    stability: dict[str, challenges.Stability] = {}

    def remarks(self) -> Iterator[str]:
        if self.left_out:
            yield f"Left out {self.left_out} images of diagnoses that this model does not have."
        for kind, counts in self.declining.items():
            yield f"{kind}: {counts.declined} of {counts.images} declined; {counts.unwarned} assessed with no warning."
        for name, change in self.stability.items():
            share = change.changed / change.images
            yield f"{name}: the triage changed for {share:.1%}; {change.between_low_and_high} between low and high."

    def write(self, folder: Path) -> list[Path]:
        page = render("evaluation.html", report=self, labels=figures.LABELS, vocabulary=VOCABULARY[self.specimen])
        contents = {"html": page, "json": self.model_dump_json(indent=1)}
        paths = [_path(folder, self.model_version, self.split, suffix) for suffix in contents]
        for path, content in zip(paths, contents.values(), strict=True):
            path.write_text(content, encoding="utf-8")
        return paths


def _path(folder: Path, version: str, split: Split, suffix: str) -> Path:
    return folder / f"{version}-{split}.{suffix}"


def report_kept_with(bundle: Bundle) -> Report | None:
    """The test report, if one was written into the bundle's folder."""
    path = _path(bundle.folder, bundle.version, Split.TEST, "json")
    return Report.model_validate_json(path.read_bytes()) if path.exists() else None


def evaluate(
    assessor: Assessor, manifest: Path, split: Split, *, negatives: list[Negative], with_stability: bool
) -> Report:
    described = assessor.bundle.manifest
    listed = in_split(read_manifest(manifest, described.specimen), split)
    samples = in_split(within_classes(listed, described.classes), split)
    results = assess_listed(assessor, [sample.image for sample in samples], "Assessing")
    report = build_report(Outcomes.of(described, zip(samples, results, strict=True)), samples, assessor.bundle.version)
    report.left_out = len(listed) - len(samples)
    report.declining = challenges.declining(assessor, negatives)
    if with_stability:
        report.stability = challenges.stability(assessor, samples, [result.assessment.triage for result in results])
    return report


def build_report(outcomes: Outcomes, samples: list[Sample], version: str) -> Report:
    watched = {MELANOMA: outcomes.columns_named(MELANOMA), "cancer": outcomes.columns_of(Nature.MALIGNANT)}
    return Report(
        model_version=version,
        specimen=outcomes.specimen,
        split=samples[0].split,
        images=len(samples),
        groups=len(set(outcomes.rows["group"])),
        figures=figures.with_intervals(outcomes),
        classes={
            name: figures.with_intervals(outcomes, partial(figures.of_class, name=name)) for name in outcomes.classes
        },
        confusion=_confusion(outcomes),
        curves={name: curves_of(outcomes, columns) for name, columns in watched.items() if any(columns)},
        reliability=reliability_of(outcomes),
        subgroups={trait: found for trait in TRAITS if (found := _subgroups(outcomes, samples, trait))},
    )


def _confusion(outcomes: Outcomes) -> dict[str, dict[str, int]]:
    answers = np.column_stack([outcomes.called(), ~outcomes.assessed])
    counts = outcomes.rows["truth"].T.astype(int) @ answers
    return {
        name: dict(zip([*outcomes.classes, DECLINED], row, strict=True))
        for name, row in zip(outcomes.classes, counts.tolist(), strict=True)
    }


def _points(across: metrics.Values, up: metrics.Values) -> Points:
    points = np.column_stack([across[0], up[0]]).round(4)
    points = points[np.isfinite(points).all(axis=1)]
    kept = np.linspace(0, len(points) - 1, min(len(points), CURVE_POINTS)).round().astype(int)
    return [(x, y) for x, y in points[kept].tolist()]


def curves_of(outcomes: Outcomes, columns: list[bool]) -> Curves:
    ranking = figures.ranking(outcomes, figures.as_observed(outcomes), columns)
    return Curves(
        roc=_points(ranking.false_alarm_rate, ranking.sensitivity),
        precision_recall=_points(ranking.sensitivity, ranking.precision),
    )


def reliability_of(outcomes: Outcomes) -> Points:
    images, claimed, right = metrics.reliability(
        figures.as_observed(outcomes),
        outcomes.rows["probabilities"].max(axis=1),
        (outcomes.called() & outcomes.rows["truth"]).any(axis=1),
        among=outcomes.labelled & outcomes.assessed,
    )
    return _points(metrics.ratio(claimed, images), metrics.ratio(right, images))


def _subgroups(outcomes: Outcomes, samples: list[Sample], trait: str) -> dict[str, Subgroup]:
    stated = [sample.traits.get(trait, UNKNOWN) for sample in samples]
    names = np.array([_age_band(value) for value in stated] if trait == "age" else stated)
    if set(names) == {UNKNOWN}:
        return {}
    return {str(name): _subgroup(outcomes.where(names == name)) for name in np.unique(names)}


def _age_band(age: str) -> str:
    try:
        return next(band for below, band in AGE_BANDS.items() if float(age.replace(",", ".")) < below)
    except (ValueError, StopIteration):
        return UNKNOWN


def _subgroup(outcomes: Outcomes) -> Subgroup:
    def groups_with(columns: list[bool]) -> int:
        return len(set(outcomes.rows["group"][outcomes.is_one_of(columns)]))

    cancers = groups_with(outcomes.columns_of(Nature.MALIGNANT))
    melanomas = groups_with(outcomes.columns_named(MELANOMA))
    measured = figures.with_intervals(outcomes) if cancers >= FEWEST_POSITIVE_GROUPS else {}
    return Subgroup(
        images=len(outcomes.rows),
        groups=len(set(outcomes.rows["group"])),
        cancer_groups=cancers,
        melanoma_groups=melanomas,
        figures={
            name: figure
            for name, figure in measured.items()
            if melanomas >= FEWEST_POSITIVE_GROUPS or MELANOMA not in name
        },
    )
