"""Plays a new clinic from its first upload to a rollback: `python -m benchmarks.rehearsal --help`.

One source of a public data set is the clinic. It writes build/rehearsal.json, and exits with 1 if a target is missed.
"""

import base64
import json
import os
import random
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event
from typing import Annotated, Any
from zipfile import ZipFile

import httpx
import typer

from app.diagnoses import OTHER, Specimen
from app.evaluation.comparison import compare
from app.inference.assessor import Assessor
from app.inference.bundle import Bundle
from app.manifest import Sample, Split, in_split, read_manifest
from app.progress import with_progress
from benchmarks import servers

BUILD = Path("build")
LEAST_GAIN, MOST_LOSS, MOST_MINUTES = 0.03, 0.01, 30
ONE_MASK_IN = 10


@dataclass(frozen=True, slots=True)
class Clinic:
    client: httpx.Client
    data_dir: Path

    def run(self, *arguments: object, check: bool = True) -> subprocess.CompletedProcess[str]:
        environment = {
            name: value
            for name, value in os.environ.items()
            if name in servers.KEPT or not name.startswith("LESIONLENS_")
        }
        environment["LESIONLENS_DATA_DIR"] = str(self.data_dir)
        command = [sys.executable, "-m", "app", *map(str, arguments)]
        return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=check)

    def upload(self, sample: Sample, **fields: str) -> httpx.Response:
        return self.client.post("/api/v1/cases", files={"image": sample.image.read_bytes()}, data=fields)

    def answer_for(self, sample: Sample) -> dict[str, Any]:
        answer: dict[str, Any] = self.upload(sample).raise_for_status().json()["assessment"]
        return {name: value for name, value in answer.items() if name not in ("id", "mask")}

    @contextmanager
    def under_load(self, sample: Sample, *, clients: int, pause: float) -> Iterator[list[httpx.Response]]:
        replies, done = [], Event()

        def keep_uploading() -> None:
            while not done.wait(pause):
                replies.append(self.upload(sample))

        with ThreadPoolExecutor(clients) as pool:
            running = [pool.submit(keep_uploading) for _ in range(clients)]
            try:
                yield replies
            finally:
                done.set()
        for each in running:
            each.result()


@contextmanager
def clinic_with(cases: list[Sample]) -> Iterator[Clinic]:
    with servers.lesionlens("clinician") as (client, data_dir):
        clinic = Clinic(client, data_dir)
        for number, sample in enumerate(with_progress(cases, "Uploading and signing")):
            case = clinic.upload(sample, patient_ref=sample.group).raise_for_status().json()
            review = {"diagnosis": sample.diagnosis, "basis": "histopathology"}
            if sample.mask and number % ONE_MASK_IN == 0:
                review["mask"] = base64.b64encode(sample.mask.read_bytes()).decode()
            client.post(f"/api/v1/cases/{case['id']}/reviews", json=review).raise_for_status()
        yield clinic


def divided(samples: list[Sample], cases: int) -> tuple[list[Sample], list[Sample]]:
    """The clinic's cases and the rest, with no group on both sides."""
    shuffled = random.Random(0).sample(samples, len(samples))
    first = {sample.group for sample in shuffled[:cases]}
    return [each for each in shuffled if each.group in first][:cases], [e for e in shuffled if e.group not in first]


def rehearse(
    bundle: Bundle, cases: list[Sample], unseen: dict[str, list[Sample]], options: list[str]
) -> dict[str, Any]:
    probe = cases[0]
    with clinic_with(cases) as clinic, tempfile.TemporaryDirectory() as scratch:
        before, started = clinic.answer_for(probe), time.monotonic()
        with clinic.under_load(probe, clients=1, pause=10) as meanwhile:
            comparison = json.loads(clinic.run("retrain", "--json", *options).stdout)
        minutes, candidate = (time.monotonic() - started) / 60, comparison["candidate"]
        with clinic.under_load(probe, clients=4, pause=0) as switching:
            was_promoted = clinic.run("models", "promote", candidate, check=False).returncode == 0
            if not was_promoted:
                clinic.run("models", "promote", candidate, "--override", "--reason", "To rehearse the rollback")
            served = clinic.answer_for(probe)["model_version"]
            clinic.run("models", "rollback")
            after = clinic.answer_for(probe)
        clinic.run("models", "export", candidate, exported := Path(scratch, "candidate.zip"))
        with ZipFile(exported) as archive:
            archive.extractall(scratch)
        trials = compare(Assessor(Bundle.open(Path(scratch))), Assessor(bundle), unseen).trials
    return {
        "retraining_minutes": minutes,
        "slowest_upload_seconds_meanwhile": max((reply.elapsed.total_seconds() for reply in meanwhile), default=None),
        "gate_differences": {name: trial["differences"] for name, trial in comparison["trials"].items()},
        "refusals": comparison["refusals"],
        "promoted": was_promoted,
        "candidate_served": served == candidate,
        "uploads_while_switching": len(switching),
        "failed_uploads": sum(not reply.is_success for reply in meanwhile + switching),
        "same_answer_after_rollback": before == after,
        "melanoma_auroc": {name: trial.candidate.figures["melanoma_auroc"].value for name, trial in trials.items()},
        "melanoma_auroc_change": {
            name: trial.differences["melanoma_auroc"].model_dump() for name, trial in trials.items()
        },
    }


def refusals_of_shuffled(cases: list[Sample], options: list[str]) -> list[str]:
    labels = random.Random(1).sample([sample.diagnosis for sample in cases], len(cases))
    shuffled = [replace(sample, diagnosis=label) for sample, label in zip(cases, labels, strict=True)]
    with clinic_with(shuffled) as clinic:
        comparison = json.loads(clinic.run("retrain", "--json", *options).stdout)
        was_refused = clinic.run("models", "promote", comparison["candidate"], check=False).returncode != 0
    return list(comparison["refusals"]) if was_refused else []


def main(
    bundle: Annotated[Path, typer.Argument(help="A bundle that was trained without the source.")],
    data: Annotated[Path, typer.Option(help="A dermoscopy manifest with a `source` column.")],
    source: Annotated[str, typer.Option(help="The source that plays the clinic.")] = "isic2017",
    cases: Annotated[int, typer.Option(help="How many of its pictures are uploaded.")] = 1000,
    most_unseen: Annotated[int | None, typer.Option(help="Score only so many pictures of each unseen set.")] = None,
    retrain_options: Annotated[str, typer.Option(help="Passed on to `lesionlens retrain`.")] = "",
    shuffled: Annotated[bool, typer.Option(help="Retrain a second time, on shuffled labels.")] = True,
) -> None:
    BUILD.mkdir(exist_ok=True)
    samples = read_manifest(data, Specimen.DERMOSCOPY)
    elsewhere = [sample for sample in samples if sample.source != source]
    start, known = Bundle.open(bundle), {each.group for each in elsewhere}
    local = [sample for sample in samples if sample.group not in known and sample.diagnosis != OTHER]
    own_credits = {sample.credit for sample in local} - {sample.credit for sample in elsewhere}
    if own_credits & {each.credit for each in start.manifest.credits}:
        sys.exit(f"{bundle} was trained on {source}, so that is no new clinic to it.")
    uploaded, rest = divided(local, cases)
    tests = in_split(elsewhere, Split.TEST)
    unseen = {"clinic": rest[:most_unseen], "elsewhere": random.Random(0).sample(tests, len(tests))[:most_unseen]}
    options = shlex.split(retrain_options)
    shutil.copytree(bundle, BUILD / "rehearsal-models" / Specimen.DERMOSCOPY, dirs_exist_ok=True)
    os.environ["LESIONLENS_MODELS_DIR"] = str(BUILD / "rehearsal-models")

    results: dict[str, Any] = {"cases": len(uploaded), "unseen": {name: len(each) for name, each in unseen.items()}}
    found = results | rehearse(start, uploaded, unseen, options)
    change = found["melanoma_auroc_change"]
    met = {
        "gain": change["clinic"]["value"] >= LEAST_GAIN,
        "no_forgetting": change["elsewhere"]["value"] >= -MOST_LOSS,
        "time": found["retraining_minutes"] < MOST_MINUTES,
        "promotion": found["promoted"],
        "switching": found["candidate_served"] and not found["failed_uploads"],
        "rollback": found["same_answer_after_rollback"],
    }
    if shuffled:
        found["refusals_of_shuffled"] = refusals_of_shuffled(uploaded, options)
        met["shuffled_refused"] = bool(found["refusals_of_shuffled"])
    report = json.dumps(found | {"targets_met": met}, indent=1)
    (BUILD / "rehearsal.json").write_text(report)
    print(report)
    sys.exit(not all(met.values()))


if __name__ == "__main__":
    typer.run(main)
