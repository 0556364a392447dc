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
ALONE, IN_A_CROWD = (1, 8), (CORES, 2)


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


def workloads() -> Iterator[Figures]:
    small = pictures_of(SMALL)
    with servers.lesionlens("integration") as (client, _):
        ours = partial(_sent, client, "/api/v1/cases")
        with servers.baseline(*ALONE) as theirs:
            for name, pictures in (("rest_small", small * 3), ("rest_large", pictures_of(LARGE))):
                jobs = [[picture] for picture in pictures[:WARM_UP] + pictures]
                yield compare(name, ours, partial(_sent, theirs, "/predict"), jobs, warm_up=WARM_UP)
        with servers.baseline(*IN_A_CROWD) as theirs:
            crowd = small * 2
            jobs = [crowd[:CLIENTS], *[crowd] * 5]
            yield compare(
                "rest_throughput", ours, partial(_sent, theirs, "/predict"), jobs, images=len(crowd), warm_up=1
            )
