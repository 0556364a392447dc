"""Scores a slide's tissue one tile at a time, and puts the tiles together."""

import base64
from collections.abc import Iterable
from dataclasses import dataclass

from PIL import Image
from pydantic import BaseModel

from app.diagnoses import SPECIMEN_LABELS
from app.imaging.limits import MICRONS_PER_MM
from app.imaging.masks import SoftMask, as_png
from app.imaging.picture import Picture
from app.imaging.slide import Box, Slide, fitted
from app.inference.assessment import Assessment, MaskLink, Notice, Region, SlideFindings, Status
from app.inference.assessor import Assessor, MissingModel, Result
from app.slides.grid import Grid
from app.slides.heat_map import NOT_SCORED, level_of
from app.slides.opening import tile_microns

# Of the stitched mask and the heat map.
MAP_SIDE = 4096
MOST_REGIONS = 10
# Regions keep this share of the slide apart, so that one tumour does not fill the list.
REGION_SPACING = 0.04
LEAST_SCORED_SHARE = 0.25
# How many times coarser than the model's own scale a slide may be: without a warning, and at all.
COARSE, TOO_COARSE = 1.5, 4.2
SCALE_NEEDED = Notice(
    code="scale_needed",
    message="The file states no plausible scale. Give its microns per pixel or, if it is not histology, "
    "send it again as the right specimen.",
)
NO_DIAGNOSIS = Notice(
    code="no_slide_diagnosis",
    message="The model has been validated on single fields only, so it gives no diagnosis for a slide. "
    "The heat map suggests where to look first, and rules nothing out. It scores cancer alone, so a precancer can "
    "look like normal tissue.",
)


class Tile(BaseModel):
    """One that the model declined has only its place."""

    box: Box
    malignancy: float | None = None
    probabilities: dict[str, float] | None = None
    # Base64 of a small PNG, at the size that it has in the stitched mask.
    mask: str | None = None


@dataclass(frozen=True, slots=True)
class Scan:
    slide: Slide
    assessor: Assessor
    microns_per_pixel: float
    grid: Grid
    warnings: list[Notice]

    def tile(self, number: int) -> Tile:
        box, side = self.grid.box(number), self.assessor.bundle.manifest.preprocessing.size
        pixels = self.slide.region(box, (side, side))
        result = self.assessor.assess(Picture(pixels, pixels.size, orientation=1, media_type=""))
        tile = Tile(box=box, malignancy=result.assessment.malignancy, probabilities=result.assessment.probabilities)
        if result.mask:
            left, top, right, bottom = self._on_map(box)
            small = result.mask.levels.resize((right - left, bottom - top), Image.Resampling.BILINEAR)
            tile.mask = base64.b64encode(as_png(small)).decode()
        return tile

    def result(self, tiles: Iterable[Tile]) -> Result:
        bundle = self.assessor.bundle
        mask, heat = (Image.new("L", fitted(self.slide.size, MAP_SIDE)) for _ in range(2))
        count, scored = 0, []
        for tile in tiles:
            count, place = count + 1, self._on_map(tile.box)
            heat.paste(NOT_SCORED if tile.malignancy is None else level_of(tile.malignancy), place)
            if tile.malignancy is not None:
                scored.append((tile.malignancy, tile.box))
            if tile.mask:
                mask.paste(SoftMask.from_png(base64.b64decode(tile.mask)).levels, place)
        if not count:
            return declined(Notice(code="no_tissue", message="No stained tissue was found."), bundle.version)
        label = SPECIMEN_LABELS[bundle.manifest.specimen]
        unscored = f"{count - len(scored):,} of {count:,} tiles of tissue do not look like the {label} that it knows"
        if len(scored) < count * LEAST_SCORED_SHARE:
            message = f"The model declined the slide: {unscored}. Check the specimen, the stain and the scale."
            return declined(Notice(code="not_histology", message=message), bundle.version)
        skipped = Notice(code="tiles_not_scored", message=f"The model left out the grey areas: {unscored}.")
        depicts = bundle.manifest.mask_depicts
        assessment = Assessment(
            status=Status.ASSESSED,
            slide=SlideFindings(
                microns_per_pixel=self.microns_per_pixel,
                tissue_tiles=count,
                scored_tiles=len(scored),
                regions=self._regions(scored),
            ),
            mask=MaskLink(depicts=depicts) if depicts else None,
            warnings=[NO_DIAGNOSIS, *self.warnings, *([skipped] if len(scored) < count else [])],
            model_version=bundle.version,
        )
        return Result(assessment, SoftMask(mask) if depicts else None, as_png(heat))

    def _on_map(self, box: Box) -> tuple[int, int, int, int]:
        scale = min(1, MAP_SIDE / max(self.slide.size))
        left, top, right, bottom = (round(edge * scale) for edge in box)
        return left, top, max(right, left + 1), max(bottom, top + 1)

    def _regions(self, scored: list[tuple[float, Box]]) -> list[Region]:
        spacing, side = max(1.5 * self.grid.side, REGION_SPACING * max(self.slide.size)), round(self.grid.side)
        regions: list[Region] = []
        for malignancy, (x, y, _, _) in sorted(scored, key=lambda each: -each[0]):
            if all(max(abs(x - region.x), abs(y - region.y)) > spacing for region in regions):
                regions.append(Region(x=round(x), y=round(y), width=side, height=side, malignancy=malignancy))
            if len(regions) == MOST_REGIONS:
                break
        return regions


def plan_scan(slide: Slide, assessor: Assessor | MissingModel, mm_per_pixel: float | None) -> Scan | Result:
    """A `Result` where the slide must be declined unread."""
    if isinstance(assessor, MissingModel):
        return declined(assessor.reason, None)
    version, known = assessor.bundle.version, assessor.bundle.manifest.microns_per_pixel
    tile = tile_microns(assessor)
    if not (tile and known):
        message = "The installed model states no scale, so it can assess single fields only."
        return declined(Notice(code="model_has_no_scale", message=message), version)
    if not mm_per_pixel:
        return declined(SCALE_NEEDED, version)
    microns = round(mm_per_pixel * MICRONS_PER_MM, 6)
    scales = f"The slide has {microns:.3g} µm per pixel, and the model learnt from {known:.3g}."
    if microns > known * TOO_COARSE:
        return declined(Notice(code="scale_too_coarse", message=f"{scales} Scan it at a higher power."), version)
    coarse = Notice(code="scale_coarse", message=f"{scales} Its scores are less reliable.")
    return Scan(slide, assessor, microns, Grid(slide.size, tile / microns), [coarse] * (microns > known * COARSE))


def declined(reason: Notice, model_version: str | None) -> Result:
    return Result(Assessment(status=Status.DECLINED, reason=reason, model_version=model_version))
