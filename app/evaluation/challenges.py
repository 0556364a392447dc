"""Two checks beyond accuracy: that wrong pictures are declined, and that harmless changes are harmless."""

import io
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from PIL import Image
from pydantic import BaseModel

from app.evaluation.outcomes import assess_listed, read_listed_picture
from app.imaging.limits import NO_LIMITS
from app.imaging.picture import read_picture
from app.inference.assessment import Status, Triage
from app.inference.assessor import Assessor
from app.manifest import Negative, Sample
from app.parallel import on_every_core


class Declining(BaseModel):
    images: int = 0
    declined: int = 0
    # Assessed, and not even called unfamiliar.
    unwarned: int = 0


class Stability(BaseModel):
    images: int = 0
    changed: int = 0
    between_low_and_high: int = 0


def _saved(pixels: Image.Image, kind: str = "BMP") -> bytes:
    pixels.save(file := io.BytesIO(), kind, quality=75)
    return file.getvalue()


CHANGES: dict[str, Callable[[Image.Image], bytes]] = {
    "rotated": lambda pixels: _saved(pixels.transpose(Image.Transpose.ROTATE_90)),
    "mirrored": lambda pixels: _saved(pixels.transpose(Image.Transpose.FLIP_LEFT_RIGHT)),
    "halved": lambda pixels: _saved(pixels.resize(((pixels.width + 1) // 2, (pixels.height + 1) // 2))),
    "JPEG at quality 75": lambda pixels: _saved(pixels, "JPEG"),
}


def declining(assessor: Assessor, negatives: list[Negative]) -> dict[str, Declining]:
    kinds: dict[str, Declining] = defaultdict(Declining)
    results = assess_listed(assessor, [negative.image for negative in negatives], "Declining")
    for negative, result in zip(negatives, results, strict=True):
        counts, assessment = kinds[negative.kind], result.assessment
        counts.images += 1
        counts.declined += assessment.status is Status.DECLINED
        counts.unwarned += assessment.warnings == []
    return dict(kinds)


def stability(assessor: Assessor, samples: list[Sample], triages: list[Triage | None]) -> dict[str, Stability]:
    """`triages` are those of the unchanged pictures."""

    def after_each_change(sample: Sample) -> list[Triage | None]:
        pixels = read_listed_picture(sample.image, None).pixels
        read = partial(read_picture, shortest_side=assessor.decode_side, limits=NO_LIMITS)
        return [assessor.assess(read(change(pixels))).assessment.triage for change in CHANGES.values()]

    changes = {name: Stability() for name in CHANGES}
    for before, afterwards in zip(triages, on_every_core(after_each_change, samples, "Stability"), strict=True):
        for counts, after in zip(changes.values(), afterwards, strict=True):
            counts.images += 1
            counts.changed += after != before
            counts.between_low_and_high += {before, after} == {Triage.LOW, Triage.HIGH}
    return changes
