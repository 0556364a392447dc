"""The two jobs of a stored slide: making it viewable, and scoring its tiles."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from app.accounts.roles import Caller
from app.cases import events, summary
from app.cases.editing import correcting
from app.cases.service import get_case_to_change, get_image
from app.cases.tables import Case, CaseImage, ScannedTiles, StoredAssessment
from app.diagnoses import Specimen
from app.errors import ConflictError
from app.imaging.limits import MICRONS_PER_MM
from app.imaging.pyramid import files_to_read
from app.imaging.renditions import THUMBNAIL_SIDE, thumbnail_of
from app.imaging.slide import Slide
from app.inference.assessment import Assessment, Notice, Status
from app.inference.assessor import Assessors, Result
from app.jobs.queue import Run, enqueue
from app.jobs.tables import Job
from app.parallel import on_every_core
from app.slides.scan import Scan, Tile, plan_scan
from app.store import Store

# Two kinds, so that a new slide can be looked at while another is being scored.
PREPARE, SCAN = "prepare_slide", "scan_slide"
# A few seconds' work, which is the most that a restart loses.
TILES_PER_SAVE = 32


def start(db: Session, image: CaseImage) -> None:
    image.assessments.append(StoredAssessment.of(Result(Assessment(status=Status.PENDING))))
    image.job = enqueue(db, PREPARE, image.id)


def start_again(
    db: Session, caller: Caller, case_id: uuid.UUID, image_id: uuid.UUID | None, microns_per_pixel: float | None
) -> Case:
    case = get_case_to_change(db, caller, case_id)
    image = get_image(case, caller, image_id)
    if not image.is_slide:
        raise ConflictError("That picture is not a slide.")
    if image.assessments[-1].answer["status"] == Status.PENDING:
        raise ConflictError("The slide is being assessed. Wait until that has ended.")
    scale = f" at {microns_per_pixel:g} µm per pixel" if microns_per_pixel else ""
    with correcting(db, caller, case, kind="reassessed", reason=f"The slide was sent to the model again{scale}."):
        if microns_per_pixel:
            image.mm_per_pixel = microns_per_pixel / MICRONS_PER_MM
        db.execute(delete(ScannedTiles).filter_by(image_id=image.id))
        start(db, image)
    return case


def open_slide(store: Store, names: tuple[str, ...]) -> Slide:
    return Slide(*map(store.files.local_path, names))


def tiles_of(store: Store, image_id: uuid.UUID) -> Iterator[Tile]:
    parts = select(ScannedTiles.tiles).filter_by(image_id=image_id).order_by(ScannedTiles.end)
    with store.database.read() as db:
        for part in db.scalars(parts.execution_options(yield_per=50)):
            yield from map(Tile.model_validate, part)


def give_up(db: Session, job: Job) -> None:
    reason = Notice(code="slide_failed", message=f"The slide could not be assessed. {job.error}")
    _conclude(db, job.subject_id, Result(Assessment(status=Status.FAILED, reason=reason)))


@dataclass(frozen=True, slots=True)
class Scanner:
    store: Store
    assessors: Assessors

    def prepare(self, run: Run) -> None:
        image, specimen = self._subject(run)
        with self.store.files.reading(image.file_name):
            names = image.slide_files or self._store_pyramid(image)
            slide = open_slide(self.store, tuple(names))
            thumbnail = thumbnail_of(slide.overview(THUMBNAIL_SIDE))
            planned = plan_scan(slide, self.assessors[specimen], image.mm_per_pixel)
        with run.finishing() as db:
            image = db.get_one(CaseImage, image.id)
            image.slide_files, image.thumbnail = names, thumbnail
            if isinstance(planned, Scan):
                image.job = enqueue(db, SCAN, image.id)
            else:
                _conclude(db, image.id, planned)

    def scan(self, run: Run) -> None:
        image, specimen = self._subject(run)
        with self.store.files.reading(image.file_name):
            slide = open_slide(self.store, tuple(image.slide_files))
            planned = plan_scan(slide, self.assessors[specimen], image.mm_per_pixel)
            result = self._scanned(run, planned) if isinstance(planned, Scan) else planned
        with run.finishing() as db:
            _conclude(db, image.id, result)

    def _scanned(self, run: Run, scan: Scan) -> Result:
        image_id, version = run.job.subject_id, scan.assessor.bundle.version
        numbers, own = scan.grid.tissue(scan.slide), ScannedTiles.image_id == image_id
        with run.holding() as (db, _):
            # The model may have been replaced during a restart, and one result is never two models' work.
            db.execute(delete(ScannedTiles).where(own, ScannedTiles.model_version != version))
            done = db.scalar(select(func.max(ScannedTiles.end)).where(own)) or 0
        left = [number for number in numbers if number >= done]
        for first in range(0, len(left), TILES_PER_SAVE):
            part = left[first : first + TILES_PER_SAVE]
            tiles = [tile.model_dump(exclude_none=True) for tile in on_every_core(scan.tile, part)]
            with run.saving(1 - (len(left) - first - len(part)) / len(numbers)) as db:
                db.add(ScannedTiles(image_id=image_id, model_version=version, end=part[-1] + 1, tiles=tiles))
        return scan.result(tiles_of(self.store, image_id))

    def _subject(self, run: Run) -> tuple[CaseImage, Specimen]:
        with self.store.database.read() as db:
            image = db.get_one(CaseImage, run.job.subject_id)
            return image, Specimen(db.get_one(Case, image.case_id).specimen)

    def _store_pyramid(self, image: CaseImage) -> list[str]:
        original, names = self.store.files.local_path(image.file_name), []
        with self.store.files.scratch_folder(str(image.id)) as scratch:
            for path in files_to_read(original, scratch):
                names.append(image.file_name if path == original else image.pyramid_name)
                if path != original:
                    with path.open("rb") as file:
                        self.store.files.put(image.pyramid_name, file)
        return names


def _conclude(db: Session, image_id: uuid.UUID, result: Result) -> None:
    image = db.get_one(CaseImage, image_id)
    image.assessments.append(StoredAssessment.of(result))
    summary.refresh(case := db.get_one(Case, image.case_id))
    events.announce_assessment(db, case)
