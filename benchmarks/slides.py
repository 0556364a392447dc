"""`python -m benchmarks.slides`: 40,000 x 40,000 slides, made of the colorectal test tiles, through a real server."""

import json
import random
import resource
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import pyvips

from app.diagnoses import Specimen
from app.imaging.picture import read_picture_file
from app.manifest import Split, read_manifest
from benchmarks import servers
from benchmarks.uploads import DATA

RESULTS = Path("build/slides.json")
SPECIMEN = Specimen.COLORECTAL_HISTOLOGY
SIDE, TILE, MICRONS, GLASS = 40_000, 224, 0.25, 243
# The tissue is a square of this many tiles a side, and its middle fifth each way is cancer.
TISSUE_SIDES = (25, 50)
FIRST_TILE = 40
REST_SECONDS = 2


def tumour_span(tiles: int) -> range:
    return range(tiles * 2 // 5, tiles * 3 // 5)


def write_slide(path: Path, tiles: int) -> None:
    samples = [each for each in read_manifest(DATA / SPECIMEN / "manifest.csv", SPECIMEN) if each.split is Split.TEST]
    cancer, benign = (
        [np.asarray(read_picture_file(each.image).pixels) for each in samples if each.diagnosis in names]
        for names in (["adenocarcinoma"], ["normal", "polyp"])
    )
    span, choose = tumour_span(tiles), random.Random(0).choice
    rows = [
        np.hstack([choose(cancer if x in span and y in span else benign) for x in range(tiles)]) for y in range(tiles)
    ]
    tissue = pyvips.Image.new_from_array(np.vstack(rows), interpretation="srgb")
    slide = tissue.embed(FIRST_TILE * TILE, FIRST_TILE * TILE, SIDE, SIDE, background=GLASS)
    scale = {"xres": 1000 / MICRONS, "yres": 1000 / MICRONS}
    slide.tiffsave(
        str(path), tile=True, tile_width=256, tile_height=256, pyramid=True, compression="jpeg", Q=90, **scale
    )


def time_slide(client: httpx.Client, path: Path, tiles: int) -> dict[str, Any]:
    photographs = [file.read_bytes() for file in sorted((DATA / "uploads").glob("*.jpg"))]
    start, uploads = time.perf_counter(), list[float]()
    with path.open("rb") as file:
        reply = client.post("/api/v1/cases", files={"image": file}, data={"specimen": SPECIMEN.value})
    accepted, case = time.perf_counter() - start, reply.raise_for_status().headers["Location"]
    while (assessment := client.get(case).json()["assessment"])["status"] == "pending":
        time.sleep(REST_SECONDS)
        sent = time.perf_counter()
        client.post("/api/v1/cases", files={"image": photographs[len(uploads) % len(photographs)]}).raise_for_status()
        uploads.append(time.perf_counter() - sent)
    seconds = time.perf_counter() - start
    if "slide" not in assessment:
        raise RuntimeError(assessment["reason"]["message"])
    for layer in ("image", "mask", "slide/heat-map", "slide/mask-overlay", "slide/tiles/16/20/20"):
        client.get(f"{case}/{layer}").raise_for_status()
    slide, span = assessment["slide"], tumour_span(tiles)
    return {
        "megabytes": round(path.stat().st_size / 1e6),
        "seconds_to_202": round(accepted, 2),
        "tissue_tiles": slide["tissue_tiles"],
        "scored_tiles": slide["scored_tiles"],
        "seconds": round(seconds, 1),
        "ms_per_tile": round(seconds * 1000 / slide["tissue_tiles"], 1),
        "top_region_is_cancer": all(slide["regions"][0][axis] // TILE - FIRST_TILE in span for axis in "xy"),
        "dermoscopy_uploads": len(uploads),
        "dermoscopy_median_ms": round(statistics.median(uploads) * 1000),
        "dermoscopy_slowest_ms": round(max(uploads) * 1000),
    }


def main() -> None:
    RESULTS.parent.mkdir(exist_ok=True)
    slides = []
    # The server starts first: a child's peak memory begins at its parent's, and building a slide takes much.
    with servers.lesionlens("integration") as (client, _), tempfile.TemporaryDirectory(dir="build") as folder:
        for tiles in TISSUE_SIDES:
            write_slide(path := Path(folder, "slide.tif"), tiles)
            slides.append(time_slide(client, path, tiles))
    peak = round(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)
    RESULTS.write_text(json.dumps({"slides": slides, "server_peak_megabytes": peak}, indent=2) + "\n")
    print(RESULTS.read_text())


if __name__ == "__main__":
    main()
