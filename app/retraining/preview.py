"""What a retraining would use, whether that is enough, and how long it would take."""

from collections import Counter
from math import ceil

from pydantic import BaseModel

from app.diagnoses import OTHER, Nature, Specimen, least_to_be_missed, named
from app.evaluation.gate import FEWEST_GROUPS
from app.manifest import Sample, Split
from app.retraining.selection import Selection

FEWEST_PATIENTS = 10
# Pictures a second for the bundled networks, on two cores of a processor without bfloat16.
FINE_TUNED_PER_SECOND, TRAINED_PER_SECOND, ASSESSED_PER_SECOND = 5, 3, 7
EXPORT_SECONDS = 150
# Validation pictures go through both precisions and the parent; test pictures through both models.
READINGS = {Split.VALIDATION: 3, Split.TEST: 2}
# Each patient, with each of their diagnoses and their split.
Diagnosed = set[tuple[str, str, Split]]


class Preview(BaseModel):
    """It counts cases, except in `other_data`, which counts pictures."""

    specimen: Specimen
    starts_from: str
    eligible: int
    left_out: int
    left_out_because: dict[str, int]
    by_class: dict[str, dict[Split, int]]
    corrected_masks: int
    other_data: dict[Split, int]
    expected_minutes: int
    # Retraining starts only when this is empty.
    needs: list[str]
    warnings: list[str]


def preview(
    specimen: Specimen, starts_from: str, selection: Selection, other: list[Sample], *, training_seconds: float
) -> Preview:
    cases = Counter(
        (diagnosis, split) for _, diagnosis, split in {(p.case_id, p.diagnosis, p.split) for p in selection.pictures}
    )
    own = {(str(picture.patient_id), picture.diagnosis, picture.split) for picture in selection.pictures}
    splits = [picture.split for picture in selection.pictures] + [sample.split for sample in other]
    readings = sum(READINGS.get(split, 0) for split in splits)
    return Preview(
        specimen=specimen,
        starts_from=starts_from,
        eligible=cases.total(),
        left_out=selection.left_out.total(),
        left_out_because=dict(selection.left_out.most_common()),
        by_class={name: {split: cases[name, split] for split in Split} for name in sorted({name for name, _ in cases})},
        corrected_masks=sum(picture.mask_review_id is not None for picture in selection.pictures),
        other_data=dict(Counter(sample.split for sample in other)),
        expected_minutes=ceil((training_seconds + readings / ASSESSED_PER_SECOND + EXPORT_SECONDS) / 60),
        needs=_needs(own | {(each.group, each.diagnosis, each.split) for each in other}),
        warnings=_warnings(specimen, own),
    )


def _patients(diagnosed: Diagnosed, names: set[str], wanted: Split) -> int:
    return len({patient for patient, name, split in diagnosed if name in names and split == wanted})


def _needs(diagnosed: Diagnosed) -> list[str]:
    needs, names = [], {name for _, name, _ in diagnosed} - {OTHER}
    if (common := sum(_patients(diagnosed, {name}, Split.TRAIN) >= FEWEST_PATIENTS for name in names)) < 2:
        needs.append(f"Two diagnoses with {FEWEST_PATIENTS} patients each in the train split; there are {common}.")
    for wanted in READINGS:
        if (count := _patients(diagnosed, names, wanted)) < FEWEST_PATIENTS:
            needs.append(f"{FEWEST_PATIENTS} patients in the {wanted} split; there are {count}.")
    return needs


def _warnings(specimen: Specimen, diagnosed: Diagnosed) -> list[str]:
    return [
        f"The gate will refuse the candidate: it needs {FEWEST_GROUPS} test patients with {kind}, not {count}."
        for kind, names in (least_to_be_missed(specimen), ("a benign diagnosis", named(specimen, Nature.BENIGN)))
        if (count := _patients(diagnosed, names, Split.TEST)) < FEWEST_GROUPS
    ]
