"""Assesses a file of any kind there and then, for the command line."""

import tempfile
from pathlib import Path

from app.diagnoses import Specimen
from app.imaging.limits import MICRONS_PER_MM, Limits
from app.imaging.picture import Picture, read_picture_file
from app.imaging.pyramid import files_to_read
from app.imaging.slide import Size, Slide
from app.inference.assessor import Assessor, MissingModel, Result
from app.parallel import on_every_core
from app.slides.opening import assess_field, open_histology
from app.slides.scan import Scan, plan_scan


def assess_file(
    path: Path, specimen: Specimen, assessor: Assessor | MissingModel, limits: Limits, microns_per_pixel: float | None
) -> tuple[Result, Size]:
    if specimen is Specimen.DERMOSCOPY:
        picture = read_picture_file(path, shortest_side=assessor.decode_side, limits=limits)
        return assessor.assess(picture), picture.size
    opened = open_histology(path, assessor, limits, microns_per_pixel and microns_per_pixel / MICRONS_PER_MM)
    if isinstance(opened, Picture):
        return assess_field(opened, assessor), opened.size
    with tempfile.TemporaryDirectory() as scratch:
        scan = plan_scan(Slide(*files_to_read(path, Path(scratch))), assessor, opened.mm_per_pixel)
        if not isinstance(scan, Scan):
            return scan, opened.size
        return scan.result(on_every_core(scan.tile, scan.grid.tissue(scan.slide), "Scoring tiles")), opened.size
