"""The REST workloads: one upload at a time, small and large, and many at once."""

import io
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import httpx
from PIL import Image

from app.parallel import CORES
from benchmarks import servers
from benchmarks.comparing import Answers, Figures, compare

DATA = Path(os.environ.get("LESIONLENS_TEST_DATA", "../shared/data"))
PICTURES, WARM_UP, CLIENTS = 30, 3, 16
SMALL, LARGE = (600, 450), (4000, 3000)
# The baseline's quickest workers and batch on two cores: for one client, and for many.
ALONE, IN_A_CROWD = (1, 8), (CORES, 1)


def pictures_of(size: tuple[int, int]) -> list[bytes]:
    files = []
    for path in sorted((DATA / "uploads").glob("*.jpg"))[:PICTURES]:
        Image.open(path).resize(size).save(file := io.BytesIO(), "JPEG", quality=92)
        files.append(file.getvalue())
    return files


def _sent(client: httpx.Client, path: str, pictures: list[bytes]) -> Answers:
    def send(picture: bytes) -> dict[str, float] | None:
        reply = client.post(path, files={"image": picture}).raise_for_status().json()
        probabilities: dict[str, float] | None = reply.get("assessment", reply).get("probabilities")
        return probabilities

    with ThreadPoolExecutor(CLIENTS) as clients:
        return list(clients.map(send, pictures))


def _compared(
    name: str, ours: servers.Server, theirs: servers.Server, jobs: list[list[bytes]], warm_up: int
) -> Figures:
    def send_to_ours(pictures: list[bytes]) -> Answers:
        # An idle LitServe worker that batches polls its queue without rest, and takes a core.
        with theirs.paused():
            return _sent(ours, "/api/v1/cases", pictures)

    return compare(name, send_to_ours, partial(_sent, theirs, "/predict"), jobs, images=len(jobs[-1]), warm_up=warm_up)


def workloads() -> Iterator[Figures]:
    small = pictures_of(SMALL)
    with servers.lesionlens("integration") as (ours, _):
        with servers.baseline(*ALONE) as theirs:
            for name, pictures in (("rest_small", small * 3), ("rest_large", pictures_of(LARGE))):
                yield _compared(name, ours, theirs, [[each] for each in pictures[:WARM_UP] + pictures], WARM_UP)
        with servers.baseline(*IN_A_CROWD) as theirs:
            yield _compared("rest_throughput", ours, theirs, [small[:CLIENTS], *[small * 2] * 5], warm_up=1)
