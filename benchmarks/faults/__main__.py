"""`python -m benchmarks.faults --help`. It needs root, to mount the disks that it fills.

It writes build/faults.json and the servers' logs beside it, and exits with 1 if anything was lost.
"""

import json
import random
import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import httpx
import typer
from sqlalchemy import ColumnElement, func, select

from app.db import Database
from app.jobs.tables import Job, JobState
from app.progress import with_progress
from benchmarks.faults.clinic import PARTS, Clinic, Fault, Kind, new_clinic
from benchmarks.faults.load import NO_REPLY, Ledger, listening, loading
from benchmarks.faults.losses import lost_work, unheard, wrong_results

RESULTS = Path("build/faults.json")
# Longer than a job's first four waits between tries.
PATIENCE_SECONDS = 900
MOST_SECONDS_BETWEEN_KILLS = 3
IS_OPEN = Job.state.in_([JobState.QUEUED, JobState.RUNNING])


@dataclass(frozen=True, slots=True)
class Drill:
    clinic: Clinic
    database: Database
    ledger: Ledger

    def kill(self, parts: tuple[str, ...]) -> int:
        """Returns how many jobs had been begun and not ended."""
        self.wait_for_reviews(1)
        time.sleep(random.uniform(0, MOST_SECONDS_BETWEEN_KILLS))
        self.clinic.check_alive()
        running = self.jobs(Job.state == JobState.RUNNING)
        self.clinic.kill(*parts)
        self.clinic.start()
        return running

    def suffer(self, fault: Fault, seconds: float) -> Counter[str]:
        """Returns the replies from its start until the same processes have healed."""
        first = len(self.ledger.replies)
        with fault():
            self.wait_for("a refusal", lambda: any(each[0] != "2" for each in self.ledger.replies[first:]))
            time.sleep(seconds)
        self.wait_for_reviews(5)
        self.wait_for("the retries", lambda: not self.jobs(IS_OPEN & (Job.failures > 0)))
        return Counter(self.ledger.replies[first:])

    def wait_for_reviews(self, count: int) -> None:
        wanted = len(self.ledger.reviews) + count
        self.wait_for("the server to work", lambda: len(self.ledger.reviews) >= wanted)

    def wait_for(self, what: str, has_happened: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not has_happened():
            self.clinic.check_alive()
            if time.monotonic() > deadline:
                raise RuntimeError(f"Waited in vain for {what}. See {self.clinic.log.name}.")
            time.sleep(0.2)

    def jobs(self, *which: ColumnElement[bool]) -> int:
        with self.database.read() as db:
            count = db.scalar(select(func.count(Job.id)).where(*which)) or 0
        # An open connection would spare SQLite its recovery after a kill.
        self.database.engine.dispose()
        return count


def run(clinic: Clinic, *, kills: int, clients: int, outage_seconds: float, webhooks: bool) -> dict[str, Any]:
    key, ledger = clinic.run("keys", "create", "Drill", "--role", "admin").stdout.strip(), Ledger()
    own_file = f"sqlite:///{clinic.environment['LESIONLENS_DATA_DIR']}/lesionlens.db"
    drill = Drill(clinic, Database(clinic.environment.get("LESIONLENS_DATABASE_URL", own_file)), ledger)
    # No connection is kept, so that only the fault itself can leave a request without a reply.
    headers, limits = {"Authorization": f"Bearer {key}"}, httpx.Limits(max_keepalive_connections=0)
    client = httpx.Client(base_url=clinic.url, headers=headers, limits=limits, timeout=120, trust_env=False)
    with client, listening(ledger) as receiver:
        clinic.start()
        drill.wait_for("the start", lambda: is_ready(client))
        if webhooks:
            client.post("/api/v1/webhooks", json={"url": receiver}).raise_for_status()
        with loading(client, ledger, clients):
            # The worker dies with the server every other time.
            cut_off = sum(drill.kill(PARTS[: 1 + number % 2]) for number in with_progress(range(kills), "Killing"))
            drill.wait_for_reviews(clients + 1)
            outages = {
                name: drill.suffer(fault, outage_seconds)
                for name, fault in with_progress(list(clinic.outages.items()), "Outages")
            }
        drill.wait_for("the queue to empty", lambda: not drill.jobs(IS_OPEN))
        faults = [*lost_work(client, ledger), *wrong_results(drill.database), *(unheard(ledger) if webhooks else ())]
    if (verified := clinic.run("verify")).returncode:
        faults.append(verified.stderr)
    if unexpected := set(ledger.replies) - {"201", "202", "503", NO_REPLY}:
        faults.append(f"There were replies of {sorted(unexpected)}.")
    faults += [f"During {name}, a request had no reply." for name, replies in outages.items() if replies[NO_REPLY]]
    return {
        "kills": kills,
        "jobs_running_at_kills": cut_off,
        "replies_during": outages,
        "replies": Counter(ledger.replies),
        "cases": len(ledger.cases),
        "reviews": len(ledger.reviews),
        "jobs": drill.jobs(),
        "events_delivered": len(ledger.heard),
        "delivered_again": ledger.heard.total() - len(ledger.heard),
        "faults": faults,
    }


def is_ready(client: httpx.Client) -> bool:
    try:
        return client.get("/readyz").is_success
    except httpx.TransportError:
        return False


def main(
    stack: Annotated[list[Kind] | None, typer.Option(help="By default, both.")] = None,
    kills: int = 50,
    clients: int = 3,
    outage_seconds: float = 10,
    disk_megabytes: Annotated[int, typer.Option(help="Of each disk, which is held in memory.")] = 1024,
    webhooks: Annotated[bool, typer.Option(help="Check deliveries too.")] = True,
) -> None:
    RESULTS.parent.mkdir(exist_ok=True)
    results = {}
    for kind in stack or Kind:
        with (
            RESULTS.with_name(f"faults-{kind}.log").open("w") as log,
            new_clinic(kind, log, disk_megabytes=disk_megabytes) as clinic,
        ):
            results[kind] = run(clinic, kills=kills, clients=clients, outage_seconds=outage_seconds, webhooks=webhooks)
        RESULTS.write_text(json.dumps(results, indent=2) + "\n")
    print(RESULTS.read_text())
    sys.exit(any(result["faults"] for result in results.values()))


if __name__ == "__main__":
    typer.run(main)
