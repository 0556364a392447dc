"""Offers a server many times the uploads that it can take: `python -m benchmarks.overload --help`.

It writes build/overload.json, and exits with 1 if a target is missed.
"""

import asyncio
import itertools
import json
import statistics
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event
from typing import Annotated, Any

import httpx
import typer
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import func, select

from app.accounts.roles import Role
from app.accounts.service import create_key
from app.cases.tables import Case
from app.settings import Settings
from app.store import Store
from benchmarks import servers
from tests.support import lesion, saved

RESULTS = Path("build/overload.json")
SENDERS, PICTURES, PROBE_SECONDS = 4, 50, 0.1
SLOWEST_HEALTH_MS, MOST_GROWTH = 250, 1.05
ALLOWED = ("201", "429", "503")
Outcome = tuple[str, float]


async def upload(url: str, request: tuple[bytes, bytes]) -> Outcome:
    """On a bare connection, since a full client costs more than a refusal does, and would itself set the pace."""
    start, address = time.perf_counter(), httpx.URL(url)
    try:
        async with asyncio.timeout(120):
            reader, writer = await asyncio.open_connection(address.host, address.port)
            writer.writelines(request)
            head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
            await writer.drain()
            writer.close()
    except (OSError, asyncio.IncompleteReadError) as error:
        return type(error).__name__, time.perf_counter() - start
    status = head.split()[1]
    is_told = status == "201" or "retry-after:" in head
    return status if is_told else f"{status} without Retry-After", time.perf_counter() - start


def requests_with(keys: list[str]) -> Iterator[tuple[bytes, bytes]]:
    made = []
    for seed, key in zip(range(PICTURES), itertools.cycle(keys)):
        form = httpx.Request("POST", "/", files={"image": saved(lesion(seed=seed), quality=95)})
        headers = {"Host": "clinic", "Authorization": f"Bearer {key}", **form.headers}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        made.append((f"POST /api/v1/cases HTTP/1.1\r\n{lines}\r\n".encode(), form.read()))
    return itertools.cycle(made)


async def at_its_own_pace(url: str, requests: Iterator[tuple[bytes, bytes]], seconds: float) -> list[Outcome]:
    outcomes, end = [], time.monotonic() + seconds

    async def send() -> None:
        while time.monotonic() < end:
            outcomes.append(await upload(url, next(requests)))

    await asyncio.gather(*(send() for _ in range(SENDERS)))
    return outcomes


async def flood(url: str, requests: Iterator[tuple[bytes, bytes]], rate: float, seconds: float) -> list[Outcome]:
    """By the clock, whatever the server answers."""
    sent, start = [], time.monotonic()
    for number in range(round(rate * seconds)):
        await asyncio.sleep(start + number / rate - time.monotonic())
        sent.append(asyncio.create_task(upload(url, next(requests))))
    if time.monotonic() - start > seconds * 1.05:
        raise RuntimeError("This machine cannot send that fast.")
    return await asyncio.gather(*sent)


def watch(client: httpx.Client, done: Event) -> tuple[list[float], list[float]]:
    """The milliseconds of each health check, and the server's megabytes once a second."""
    health, memory = list[float](), list[float]()
    while not done.wait(PROBE_SECONDS):
        health.append(client.get("/healthz").raise_for_status().elapsed.total_seconds() * 1000)
        if len(health) % 10 == 1:
            metrics = {each.name: each for each in text_string_to_metric_families(client.get("/metrics").text)}
            memory.append(metrics["process_resident_memory_bytes"].samples[0].value / 1e6)
    return health, memory


def spread(milliseconds: list[float]) -> dict[str, float]:
    ordered = sorted(milliseconds) or [0]
    places = {"median": len(ordered) // 2, "p99": len(ordered) * 99 // 100, "slowest": -1}
    return {name: round(ordered[place], 1) for name, place in places.items()}


def main(
    seconds: Annotated[float, typer.Option(min=10, help="Of overload.")] = 300,
    times: Annotated[float, typer.Option(help="How many times the capacity is offered.")] = 10,
    capacity_seconds: Annotated[float, typer.Option(help="Of measuring the capacity first.")] = 20,
) -> None:
    RESULTS.parent.mkdir(exist_ok=True)
    with servers.lesionlens("integration") as (client, data_dir), ThreadPoolExecutor() as pool:
        database = Store.open(Settings(data_dir=data_dir, database_url=None, storage_url=None)).database
        with database.write() as db:
            keys = [create_key(db, name=f"sender {number}", role=Role.INTEGRATION) for number in range(SENDERS)]
        url, requests, done, start = str(client.base_url), requests_with(keys), Event(), time.monotonic()
        paced = asyncio.run(at_its_own_pace(url, requests, capacity_seconds))
        capacity = len(paced) / (time.monotonic() - start)
        watching = pool.submit(watch, client, done)
        try:
            flooded = asyncio.run(flood(url, requests, capacity * times, seconds))
        finally:
            done.set()
        health, memory = watching.result()
        with database.read() as db:
            stored = db.scalar(select(func.count(Case.id)))

    replies = Counter(status for status, _ in flooded)
    fifths = [round(statistics.median(memory[n * len(memory) // 5 : (n + 1) * len(memory) // 5])) for n in range(5)]
    targets = {
        "the capacity was measured on successes": {status for status, _ in paced} == {"201"},
        "only successes, 429 and 503": set(replies) <= set(ALLOWED),
        "some were taken and some refused": 0 < replies["201"] < len(flooded),
        "as many stored as acknowledged": stored == len(paced) + replies["201"],
        f"99% of /healthz within {SLOWEST_HEALTH_MS} ms": spread(health)["p99"] <= SLOWEST_HEALTH_MS,
        # The queues fill during the first fifth.
        "memory is flat": max(fifths[2:]) <= fifths[1] * MOST_GROWTH,
    }
    results: dict[str, Any] = {
        "seconds": seconds,
        "capacity_per_second": round(capacity, 1),
        "offered_per_second": round(len(flooded) / seconds, 1),
        "replies": replies,
        "ms_to_reply": {each: spread([took * 1000 for status, took in flooded if status == each]) for each in replies},
        "healthz_ms": spread(health),
        "megabytes_in_each_fifth": fifths,
        "missed": [target for target, is_met in targets.items() if not is_met],
    }
    RESULTS.write_text(json.dumps(results, indent=2) + "\n")
    print(RESULTS.read_text())
    sys.exit(bool(results["missed"]))


if __name__ == "__main__":
    typer.run(main)
