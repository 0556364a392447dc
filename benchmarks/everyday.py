"""`python -m benchmarks.everyday`: what else users call, at a usual size and at ten times that."""

import csv
import io
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import httpx
from PIL import Image

from app.settings import read_settings
from benchmarks import servers
from benchmarks.large_clinic import fill_clinic
from benchmarks.uploads import DATA, LARGE, SMALL, pictures_of
from tests.dicom_files import photograph

RESULTS = Path("build/everyday.json")
REPEATS = 5
Timings = dict[str, float]
PAGES = {
    "worklist": "/cases",
    "worklist, page 100": "/cases?page=100",
    "worklist, a filter that nothing matches": "/cases?specimen=skin_histology",
    "worklist, model disagrees": "/cases?state=all&model_disagrees=true",
    "search for one patient": "/cases?state=all&q=P001234",
    "search that nothing matches": "/cases?state=all&q=nobody+here",
    "case page": "/cases/{id}",
    "next case": "/cases/{id}/next",
    "follow-up": "/follow-up",
    "second reads": "/second-reads",
    "monitoring": "/monitoring",
    "models": "/models",
    "REST list": "/api/v1/cases?limit=50",
    "REST, changed since": "/api/v1/cases?limit=50&changed_since=2020-01-01T00:00:00Z",
    "worklist as CSV": "/api/v1/worklist.csv",
}
RENDITIONS = ("image", "mask", "measures", "report.pdf", "fhir", "dicom.zip")


def milliseconds(action: Callable[[], object], repeats: int = REPEATS) -> float:
    def once() -> float:
        start = time.perf_counter()
        action()
        return (time.perf_counter() - start) * 1000

    return round(statistics.median(once() for _ in range(repeats)), 1)


def fetch(client: httpx.Client, path: str) -> None:
    if client.get(path).is_error:
        raise RuntimeError(f"{path} failed")


def run(data_dir: Path, *arguments: str | Path) -> None:
    command = [Path(sys.executable).with_name("lesionlens"), *arguments]
    subprocess.run(command, env=servers.environment_for(data_dir), check=True, stdout=subprocess.DEVNULL)


def pages(cases: int) -> Timings:
    with servers.lesionlens("admin") as (client, data_dir):
        case = fill_clinic(client, data_dir, pictures_of(SMALL)[0], cases)
        return {name: milliseconds(partial(fetch, client, path.format(id=case))) for name, path in PAGES.items()}


def one_picture(size: tuple[int, int]) -> Timings:
    picture = pictures_of(size)[0]
    instances = [photograph(Image.open(io.BytesIO(picture))) for _ in range(REPEATS)]
    with servers.lesionlens("clinician") as (client, data_dir):

        def store_instance() -> None:
            body = b"--edge\r\nContent-Type: application/dicom\r\n\r\n%b\r\n--edge--" % instances.pop()
            kind = 'multipart/related; type="application/dicom"; boundary=edge'
            client.post("/dicomweb/studies", content=body, headers={"Content-Type": kind}).raise_for_status()

        case = client.post("/api/v1/cases", files={"image": picture}).raise_for_status().headers["Location"]
        (file := data_dir / "picture.jpg").write_bytes(picture)
        return {name: milliseconds(partial(fetch, client, f"{case}/{name}")) for name in RENDITIONS} | {
            "DICOM in, uncompressed": milliseconds(store_instance),
            "predict one file": milliseconds(partial(run, data_dir, "predict", file)),
        }


def many_files(count: int) -> Timings:
    """Evaluates `count` images, backs up as many cases, and imports ten times as many rows."""
    with (DATA / "dermoscopy/manifest.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    folder = (DATA / "dermoscopy").resolve()
    with servers.lesionlens("integration") as (client, data_dir), tempfile.TemporaryDirectory(dir="build") as name:
        scratch, picture = Path(name), pictures_of((1280, 960))[0]
        for _ in range(count):
            client.post("/api/v1/cases", files={"image": picture}, data={"kind": "overview"}).raise_for_status()
        table = scratch / "table.csv"

        def timed(listed: int, *arguments: str | Path) -> float:
            lines = [(folder / row["image"], row["diagnosis"], "test", row["group"]) for row in rows[:listed]]
            with table.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows([("image", "diagnosis", "split", "group"), *lines])
            return milliseconds(partial(run, data_dir, *arguments), repeats=1)

        bundle = read_settings().models_dir / "dermoscopy"
        return {
            "import": timed(10 * count, "data", "import", table, "--images", folder, "--out", scratch / "out.csv"),
            "evaluate": timed(count, "evaluate", bundle, "--data", table, "--out", scratch),
            "backup": timed(0, "backup", scratch / "backup"),
        }


def starting() -> Timings:
    seconds = []
    for _ in range(REPEATS):
        with servers.lesionlens("integration") as (client, data_dir):
            seconds.append(client.started_in)
            help_ms = milliseconds(partial(run, data_dir, "--help"))
    return {"--help": help_ms, "ready": round(statistics.median(seconds) * 1000)}


def main() -> None:
    RESULTS.parent.mkdir(exist_ok=True)
    results = {"starting": starting()}
    results |= {f"{width} x {height} pixels": one_picture((width, height)) for width, height in ((1280, 960), LARGE)}
    results["memory"] = {"peak megabytes": round(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 976.5625)}
    results |= {f"{count} files": many_files(count) for count in (50, 500)}
    results |= {f"{cases:,} cases": pages(cases) for cases in (10_000, 100_000)}
    RESULTS.write_text(json.dumps(results, indent=2) + "\n")
    print(RESULTS.read_text())


if __name__ == "__main__":
    main()
