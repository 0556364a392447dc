"""A model's answers beside the truth, as arrays with a row for each image."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from app.diagnoses import OTHER, Nature, Specimen, of_nature
from app.errors import InvalidInputError, TableError
from app.imaging.masks import read_labelled_mask
from app.imaging.picture import Picture, read_picture_file
from app.inference.assessor import Assessor, Result
from app.inference.bundle import BundleManifest
from app.manifest import Sample
from app.parallel import on_every_core

DECLINED = "declined"


@dataclass(frozen=True, slots=True)
class Outcomes:
    specimen: Specimen
    classes: list[str]
    prevalence: NDArray[np.float64]
    # A record array, so that a subgroup is one indexing. See `_fields` for its fields.
    rows: NDArray[np.void]

    @classmethod
    def of(cls, manifest: BundleManifest, answers: Iterable[tuple[Sample, Result]]) -> Self:
        rows = [
            (
                sample.group,
                [name == sample.diagnosis for name in manifest.classes],
                [(result.assessment.probabilities or {}).get(name, np.nan) for name in manifest.classes],
                result.assessment.triage or DECLINED,
                bool(result.assessment.warnings),
                _jaccard(sample.mask, result) if sample.mask and manifest.mask_depicts else np.nan,
            )
            for sample, result in answers
        ]
        prevalence = np.array([manifest.prevalence[name] for name in manifest.classes])
        return cls(manifest.specimen, manifest.classes, prevalence, np.array(rows, _fields(len(manifest.classes))))

    @classmethod
    def of_scores(
        cls, specimen: Specimen, classes: list[str], groups: list[str], truth: list[int], scores: list[list[float]]
    ) -> Self:
        """For a bare network, which has no triage, mask or prior."""
        rows = np.zeros(len(groups), _fields(len(classes)))
        rows["group"], rows["probabilities"], rows["jaccard"] = groups, scores, np.nan
        rows["truth"] = np.eye(len(classes))[truth]
        return cls(specimen, classes, np.ones(len(classes)), rows)

    def where(self, chosen: NDArray[np.bool_]) -> Self:
        return type(self)(self.specimen, self.classes, self.prevalence, self.rows[chosen])

    def columns_named(self, name: str) -> list[bool]:
        return [each == name for each in self.classes]

    def columns_of(self, nature: Nature) -> list[bool]:
        return of_nature(self.specimen, self.classes, nature)

    def is_one_of(self, columns: list[bool]) -> NDArray[np.bool_]:
        return np.asarray(self.rows["truth"][:, columns].any(axis=1))

    @property
    def labelled(self) -> NDArray[np.bool_]:
        return self.is_one_of([True] * len(self.classes))

    @property
    def assessed(self) -> NDArray[np.bool_]:
        return np.asarray(self.rows["triage"] != DECLINED)

    def risk(self, columns: list[bool]) -> NDArray[np.float64]:
        """A declined image is a miss whatever it shows: it ranks on the wrong side of all others."""
        worst = np.where(self.is_one_of(columns), -1.0, 2.0)
        return np.where(self.assessed, self.rows["probabilities"][:, columns].sum(axis=1), worst)

    def called(self, *, without_prior: bool = False) -> NDArray[np.bool_]:
        """The most probable class, one-hot; all false when declined."""
        scores = self.rows["probabilities"] / (self.prevalence if without_prior else 1)
        return np.asarray(np.eye(len(self.classes), dtype=bool)[scores.argmax(axis=1)] & self.assessed[:, None])


def _fields(class_count: int) -> np.dtype[np.void]:
    return np.dtype(
        [
            ("group", object),
            ("truth", bool, class_count),  # All false for a lesion outside the classes.
            ("probabilities", float, class_count),  # NaN when declined.
            ("triage", object),
            ("warned", bool),
            ("jaccard", float),  # NaN without a labelled mask.
        ]
    )


def within_classes(samples: list[Sample], classes: list[str]) -> list[Sample]:
    """A model of fewer classes than the vocabulary is not asked about the rest."""
    return [sample for sample in samples if sample.diagnosis in (*classes, OTHER)]


def read_listed_picture(path: Path, shortest_side: int | None) -> Picture:
    try:
        return read_picture_file(path, shortest_side=shortest_side)
    except InvalidInputError as error:
        raise TableError(f"{path}: {error}") from error


def assess_listed(assessor: Assessor, paths: list[Path], description: str) -> list[Result]:
    def assess(path: Path) -> Result:
        return assessor.assess(read_listed_picture(path, assessor.decode_side))

    return list(on_every_core(assess, paths, description))


def _jaccard(labelled_mask: Path, result: Result) -> float:
    if result.mask is None:
        return 0.0
    labelled = read_labelled_mask(labelled_mask)
    truth, drawn = np.asarray(labelled) > 0, np.asarray(result.mask.at_size(labelled.size)) > 0
    union = np.count_nonzero(truth | drawn)
    return float(np.count_nonzero(truth & drawn) / union) if union else 1.0
