"""Runs a bundle's graphs on a picture. What they return is not yet calibrated or judged."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from app.imaging.masks import SoftMask
from app.imaging.picture import Picture
from app.inference.calibration import Scores
from app.inference.preprocessing import Preprocessing
from app.inference.quality import Quality, measure_quality
from app.inference.runtime import Graph, Outputs, Planes
from app.parallel import CORES

SCREEN = "screen"
LOGITS = "logits"
MASK = "mask"
EVIDENCE = "evidence"
# An entry for each picture that any networks are reading.
_being_read: list[None] = []


@dataclass(frozen=True, slots=True)
class Reading:
    logits: dict[str, Scores]
    mask: SoftMask | None
    evidence: NDArray[np.float32] | None
    screen_scores: dict[str, float]
    quality: Quality


class Networks:
    def __init__(self, graphs: dict[str, Graph], preprocessing: Preprocessing) -> None:
        self.graphs = graphs
        self.preprocessing = preprocessing

    def read(self, picture: Picture) -> Reading:
        square = self.preprocessing.square(picture.pixels)
        planes = self.preprocessing.normalised(square)
        outputs = self._outputs(planes)
        screen = outputs.pop(SCREEN, {})
        mask_logits = next((output[MASK][0] for output in outputs.values() if MASK in output), None)
        return Reading(
            logits={name: output[LOGITS] for name, output in outputs.items()},
            mask=None if mask_logits is None else SoftMask.from_logits(mask_logits),
            evidence=next((output[EVIDENCE] for output in outputs.values() if EVIDENCE in output), None),
            screen_scores={name: float(score) for name, score in screen.items()},
            quality=measure_quality(square, picture.size),
        )

    def _outputs(self, planes: Planes) -> dict[str, Outputs]:
        _being_read.append(None)
        try:
            if len(_being_read) > 1 or CORES == 1:
                return {name: graph.run(planes) for name, graph in self.graphs.items()}
            # The first is the largest. The others fill the gaps that it leaves on the cores.
            (first, largest), *others = self.graphs.items()
            with ThreadPoolExecutor(max(1, CORES // 2)) as beside:
                running = {name: beside.submit(graph.run, planes) for name, graph in others}
                return {first: largest.run_alone(planes)} | {name: each.result() for name, each in running.items()}
        finally:
            _being_read.pop()
