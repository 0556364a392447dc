"""What Prometheus reads. No label holds anything that a user sent."""

import shutil
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import func, select

from app.db import now
from app.jobs.tables import Job, JobState
from app.store import Store

SECONDS = (0.025, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)


class Metrics:
    def __init__(self, store: Store) -> None:
        self.registry = registry = CollectorRegistry()
        self.requests = Counter("lesionlens_requests", "Requests.", ["method", "route", "status"], registry=registry)
        self.seconds = Histogram(
            "lesionlens_request_seconds",
            "Time to the reply's end.",
            ["method", "route"],
            buckets=SECONDS,
            registry=registry,
        )
        self.in_hand = Gauge("lesionlens_requests_in_hand", "Running or waiting.", ["lane"], registry=registry)
        free = Gauge("lesionlens_disk_free_bytes", "On the data folder's disk.", registry=registry)
        free.set_function(lambda: shutil.disk_usage(store.files.scratch).free)
        ProcessCollector(registry=registry)
        registry.register(Queues(store))


class Queues(Collector):
    """From the database, so every server reports the jobs of all workers."""

    def __init__(self, store: Store) -> None:
        self._database = store.database

    def collect(self) -> Iterator[GaugeMetricFamily]:
        jobs = GaugeMetricFamily("lesionlens_jobs", "Jobs that are not done.", labels=["kind", "state"])
        wait = GaugeMetricFamily("lesionlens_job_wait_seconds", "How long the oldest has been due.", labels=["kind"])
        counted = select(Job.kind, Job.state, func.count(), func.min(Job.due_at)).where(Job.state != JobState.DONE)
        with self._database.read() as db:
            for kind, state, count, due_at in db.execute(counted.group_by(Job.kind, Job.state)):
                jobs.add_metric([kind, state], count)
                if state == JobState.QUEUED:
                    wait.add_metric([kind], max(0, (now() - due_at).total_seconds()))
        yield from (jobs, wait)
