"""Fills a database with years of cases."""

import random
import uuid
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

import httpx
from sqlalchemy import insert, select
from sqlalchemy.orm import Session

from app.cases.tables import Case, CaseImage, StoredAssessment
from app.db import Table, now
from app.patients.tables import Lesion, Patient
from app.progress import with_progress
from app.reviews.tables import Biopsy, Review
from app.settings import Settings
from app.store import connect

CASES_PER_PATIENT, AT_ONCE = 2, 5000
# An archive that was loaded and half read: a harder mix than a clinic that keeps up.
STATES = {"unread": 50, "signed": 49.8, "disputed": 0.2}
TRIAGES = {("high", 0): 10, ("suspicious", 1): 28, ("declined", 1): 2, ("low", 2): 60}


def _copies(first: dict[type[Table], dict[str, Any]], numbers: range) -> Iterator[tuple[type[Table], dict[str, Any]]]:
    """Rows like the first case's, which the server itself stored. Pictures are left out."""
    for number in numbers:
        ids = {table: uuid.uuid4() for table in first}
        moment = now() - timedelta(minutes=20 * number)
        if number % CASES_PER_PATIENT == 0:
            patient = {"patient_id": ids[Patient], "lesion_id": ids[Lesion]}
            reference, name = f"P{number:06}", f"Test {uuid.uuid4().hex[:9]}"
            yield Patient, first[Patient] | {"id": ids[Patient], "reference": reference, "name": name}
            yield Lesion, first[Lesion] | {"id": ids[Lesion], "patient_id": ids[Patient]}
        (state,) = random.choices(list(STATES), list(STATES.values()))
        ((triage, urgency),) = random.choices(list(TRIAGES), list(TRIAGES.values()))
        case = patient | {"id": ids[Case], "created_at": moment, "visit_date": moment.date(), "state": state}
        case |= {"triage": triage, "urgency": urgency, "final_diagnosis": "nevus" if state == "signed" else None}
        yield Case, first[Case] | case | {"search_text": f"{reference} {name} posterior torso 1970-01-01".lower()}
        image = {"id": ids[CaseImage], "case_id": ids[Case], "fingerprint": ids[CaseImage].hex, "thumbnail": b""}
        yield CaseImage, first[CaseImage] | image
        assessment = {"id": ids[StoredAssessment], "image_id": ids[CaseImage], "soft_mask": None}
        yield StoredAssessment, first[StoredAssessment] | assessment
        if state != "unread":
            yield Review, first[Review] | {"id": ids[Review], "case_id": ids[Case]}
        if state != "unread" and number % 10 == 0:
            biopsy = {"id": ids[Biopsy], "case_id": ids[Case], "resulted_at": moment, "flagged_from": None}
            yield Biopsy, first[Biopsy] | biopsy


def _fill(db: Session, cases: int) -> None:
    tables: list[type[Table]] = [Patient, Lesion, Case, CaseImage, StoredAssessment, Review, Biopsy]
    first = {table: dict(db.execute(select(table.__table__)).one()._mapping) for table in tables}
    random.seed(0)
    for start in with_progress(range(0, cases, AT_ONCE), "Making cases"):
        rows = list(_copies(first, range(start, start + AT_ONCE)))
        for table in tables:
            db.connection().execute(insert(table), [row for kind, row in rows if kind is table])


def fill_clinic(client: httpx.Client, data_dir: Path, picture: bytes, cases: int) -> str:
    """Takes a server with no cases, and returns the id of the one case that has a picture."""
    fields = {"patient_ref": "first", "lesion_ref": "back"}
    case: str = client.post("/api/v1/cases", files={"image": picture}, data=fields).raise_for_status().json()["id"]
    review = {"diagnosis": "nevus", "basis": "clinical", "action": "biopsy"}
    client.post(f"/api/v1/cases/{case}/reviews", json=review).raise_for_status()
    with connect(Settings(data_dir=data_dir, database_url=None)).write() as db:
        _fill(db, cases)
    return case
