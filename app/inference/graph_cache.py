"""Keeps the eight-bit graphs, which take seconds to derive, in the user's cache folder."""

import json
import logging
from contextlib import suppress
from pathlib import Path

import platformdirs

from app.inference.bundle import checksum
from app.inference.runtime import BatchingGraph, Device, Graph, Ranges, SpreadingGraph, onnxruntime

logger = logging.getLogger(__name__)
GPU_BATCH = 4
QUANTISER = Path(__file__).with_name("quantisation.py")


def served_graph(stored: bytes, ranges: Ranges | None, *, device: Device) -> Graph:
    """Only a graph with ranges, which was shown to be safe in eight bits, leaves single precision."""
    if device == "cpu":
        return SpreadingGraph(stored if ranges is None else _cached_or_derived(stored, ranges))

    from app.inference.quantisation import halved

    return BatchingGraph(stored if ranges is None else halved(stored, GPU_BATCH), device=device, batch=GPU_BATCH)


def _cached_or_derived(stored: bytes, ranges: Ranges) -> bytes:
    folder = platformdirs.user_cache_path("lesionlens")
    key = checksum(json.dumps([checksum(stored), ranges, onnxruntime.__version__, QUANTISER.read_text()]).encode())
    # A file is named for its own checksum too, so one that is damaged or half written is passed over.
    with suppress(OSError):
        for path in folder.glob(f"{key}-*"):
            if path.name == f"{key}-{checksum(content := path.read_bytes())}":
                return content

    from app.inference.quantisation import quantised

    content = quantised(stored, ranges)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / f"{key}-{checksum(content)}").write_bytes(content)
    except OSError as error:
        logger.warning("Starting is slower because %s cannot be written: %s.", folder, error.strerror)
    return content
