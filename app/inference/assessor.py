"""The one path from a picture to an assessment."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from app.diagnoses import LESION, SPECIMEN_LABELS, Nature, Specimen
from app.errors import BundleError
from app.imaging.evidence import evidence_png
from app.imaging.masks import SoftMask
from app.imaging.picture import Picture
from app.inference.assessment import Assessment, MaskLink, Notice, Status
from app.inference.bundle import Bundle, BundleManifest
from app.inference.calibration import Calibration
from app.inference.graph_cache import served_graph
from app.inference.networks import Networks, Reading
from app.inference.quality import reason_to_decline, retake_warnings
from app.inference.runtime import Device
from app.inference.triage import disagreement_warnings, share_of, triage_of

DECIMALS = 6
DECODE_SIDE_WITHOUT_MODEL = 256


@dataclass(frozen=True, slots=True)
class Result:
    assessment: Assessment
    mask: SoftMask | None = None
    evidence_png: bytes | None = None
    # How unlike its training pictures the screen found this one.
    screen_distance: float | None = None


class Assessor:
    def __init__(self, bundle: Bundle, *, device: Device = "cpu") -> None:
        self.bundle = bundle
        manifest = bundle.manifest
        graphs = {
            name: served_graph(bundle.graph(name), manifest.activation_ranges.get(name), device=device)
            for name in manifest.graphs
        }
        self.networks = Networks(graphs, manifest.preprocessing)
        self.decode_side = manifest.preprocessing.decode_side

    def assess(self, picture: Picture) -> Result:
        reading = self.networks.read(picture)
        result = judge(reading, self.bundle.manifest, self.bundle.version)
        return replace(result, screen_distance=reading.screen_scores.get("distance"))


class MissingModel:
    """Declines every picture of a specimen that has no bundle, so that its cases are still stored."""

    decode_side = DECODE_SIDE_WITHOUT_MODEL

    def __init__(self, specimen: Specimen) -> None:
        self.reason = Notice(code="no_model", message=f"No model for {SPECIMEN_LABELS[specimen]} is installed.")

    def assess(self, picture: Picture) -> Result:
        return Result(Assessment(status=Status.DECLINED, reason=self.reason))


Assessors = Mapping[Specimen, Assessor | MissingModel]


def load_assessor(models_dir: Path, specimen: Specimen, *, device: Device) -> Assessor | MissingModel:
    folder = models_dir / specimen
    if specimen is not Specimen.DERMOSCOPY and not folder.exists():
        return MissingModel(specimen)
    bundle = Bundle.open(folder)
    if bundle.manifest.specimen is not specimen:
        raise BundleError(f"The model bundle in {folder} is for {bundle.manifest.specimen}, not for {specimen}.")
    return Assessor(bundle, device=device)


def load_assessors(models_dir: Path, *, device: Device) -> Assessors:
    return {each: load_assessor(models_dir, each, device=device) for each in Specimen}


def judge(reading: Reading, manifest: BundleManifest, version: str | None) -> Result:
    if reason := _reason_to_decline(reading, manifest):
        return Result(Assessment(status=Status.DECLINED, reason=reason, model_version=version))
    if not all(np.isfinite(logits).all() for logits in reading.logits.values()):
        reason = Notice(code="model_failed", message="The model gave no usable answer for this picture.")
        return Result(Assessment(status=Status.FAILED, reason=reason, model_version=version))

    def by_class(calibration: Calibration) -> dict[str, float]:
        shares = calibration.probabilities(reading.logits).round(DECIMALS)
        return dict(zip(manifest.classes, shares.tolist(), strict=True))

    probabilities = by_class(manifest.ensemble)
    likeliest = max(probabilities, key=probabilities.__getitem__)
    members = {name: by_class(calibration) for name, calibration in manifest.members.items()}
    assessment = Assessment(
        status=Status.ASSESSED,
        diagnosis=likeliest,
        triage=triage_of(probabilities, manifest.specimen, manifest.thresholds),
        malignancy=min(round(share_of(Nature.MALIGNANT, probabilities, manifest.specimen), DECIMALS), 1),
        probabilities=probabilities,
        members=members,
        mask=MaskLink(depicts=manifest.mask_depicts) if manifest.mask_depicts else None,
        warnings=[],
        model_version=version,
    )
    mask = reading.mask if manifest.mask_depicts else None
    lesion_share = mask.coverage if mask and manifest.mask_depicts == LESION else None
    warnings = [
        *_screen_warnings(reading, manifest),
        *retake_warnings(reading.quality, lesion_share=lesion_share),
        *disagreement_warnings(members, manifest.specimen),
    ]
    evidence = None if reading.evidence is None else evidence_png(reading.evidence, manifest.classes.index(likeliest))
    return Result(assessment.with_warnings(warnings), mask, evidence)


def _screen_warnings(reading: Reading, manifest: BundleManifest) -> list[Notice]:
    if all(reading.screen_scores[name] <= limit.doubt for name, limit in manifest.screen_limits.items()):
        return []
    message = f"The picture is unusual for {SPECIMEN_LABELS[manifest.specimen]}. If it is not that, ignore this result."
    return [Notice(code="unfamiliar_picture", message=message)]


def _reason_to_decline(reading: Reading, manifest: BundleManifest) -> Notice | None:
    code = "not_dermoscopy" if manifest.specimen is Specimen.DERMOSCOPY else "not_histology"
    if cause := reason_to_decline(reading.quality):
        return Notice(code=code, message=cause)
    if any(not reading.screen_scores[name] <= limit.decline for name, limit in manifest.screen_limits.items()):
        return Notice(code=code, message=f"The picture does not look like {SPECIMEN_LABELS[manifest.specimen]}.")
    return None
