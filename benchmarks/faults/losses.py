"""Compares the clinic with what its users were told."""

import hashlib
from collections.abc import Iterator

import httpx
from sqlalchemy import select

from app.cases.tables import CaseImage
from app.db import Database
from app.jobs.tables import Job, JobState
from benchmarks.faults.load import SLIDE_TILES, Ledger


def lost_work(client: httpx.Client, ledger: Ledger) -> Iterator[str]:
    for case, sha256 in ledger.cases:
        path, told = f"/api/v1/cases/{case['id']}", case["assessment"]
        if hashlib.sha256(client.get(f"{path}/original").content).hexdigest() != sha256:
            yield f"Case {case['id']} or its file is lost."
        elif told["status"] != "pending" and client.get(path).json()["assessment"] != told:
            yield f"Case {case['id']} has another assessment."
    for case_id, review in ledger.reviews:
        reply = client.get(f"/api/v1/cases/{case_id}/reviews")
        if not reply.is_success or reply.json() != [review]:
            yield f"Review {review['id']} is lost or has changed."


def wrong_results(database: Database) -> Iterator[str]:
    """Of every stored slide, whether or not its sender heard the answer."""
    with database.read() as db:
        for job in db.scalars(select(Job).where(Job.state != JobState.DONE)):
            yield f"Job {job.id} ({job.kind}) is {job.state}. {job.error or ''}"
        for image in db.scalars(select(CaseImage).filter_by(is_slide=True)):
            results = [each.answer for each in image.assessments if each.answer["status"] != "pending"]
            if (tiles := [each.get("slide", {}).get("tissue_tiles") for each in results]) != [SLIDE_TILES]:
                yield f"The slide of case {image.case_id} has {len(results)} results, over {tiles} tiles."


def unheard(ledger: Ledger) -> Iterator[str]:
    due = [("case.assessed", case["id"]) for case, _ in ledger.cases]
    due += [("case.signed", case_id) for case_id, _ in ledger.reviews]
    yield from (
        f"{event} of {case_id} was never delivered." for event, case_id in due if not ledger.heard[event, case_id]
    )
