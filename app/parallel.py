"""Work on many pictures at once. Decoding and the networks run outside Python's lock, so threads suffice."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import joblib

from app.progress import with_progress

# Within a container's quota. Each picture in hand takes memory, and past this many Python itself is the limit.
CORES: int = min(joblib.cpu_count(), 16)
Item = TypeVar("Item")
Answer = TypeVar("Answer")


def on_every_core(
    work: Callable[[Item], Answer], items: Sequence[Item], description: str | None = None
) -> Iterator[Answer]:
    """The answers come in the items' order. With a description, progress is shown."""
    threads = joblib.Parallel(CORES, backend="threading", return_as="generator")
    answers = threads(map(joblib.delayed(work), items))
    yield from with_progress(answers, description, total=len(items)) if description else answers
