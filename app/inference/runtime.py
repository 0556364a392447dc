"""ONNX Runtime, on the device that the settings ask for."""

import os
from collections import deque
from concurrent.futures import Future
from functools import cached_property
from threading import Lock
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from app.errors import SetupError
from app.parallel import CORES

# ONNX Runtime reports usage to its makers unless this is set before it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime as onnxruntime

Device = Literal["cpu", "cuda"]
# The least and greatest value of each activation that is held in eight bits, by its name.
Ranges = dict[str, tuple[float, float]]
Planes = NDArray[np.float32]
Outputs = dict[str, NDArray[np.float32]]
INPUT = "images"
BATCH = "batch"
CUDA = "CUDAExecutionProvider"
ERRORS_ONLY = 3
# These networks are too small to gain from more.
MOST_THREADS = 8


def session_options(batch: int = 1, threads: int = 1) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = ERRORS_ONLY
    options.add_free_dimension_override_by_name(BATCH, batch)
    options.intra_op_num_threads = threads
    # A spinning thread takes its core from the next graph, or from another request.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # It would move pooling into eight bits, where it is twenty times slower.
    options.add_session_config_entry("optimization.disable_specified_optimizers", "QDQPropagationTransformer")
    return options


class Graph:
    """Runs one picture at a time, so that an answer never depends on another picture."""

    def __init__(self, model: bytes, *, device: Device, batch: int = 1, threads: int = 1) -> None:
        provider = CUDA if device == "cuda" else "CPUExecutionProvider"
        if provider not in onnxruntime.get_available_providers():
            raise SetupError("The device is set to cuda, but onnxruntime-gpu is not installed.")
        if device == "cuda":
            # Finds CUDA's libraries where pip puts them, as well as on the system.
            onnxruntime.preload_dlls()
        self._session = onnxruntime.InferenceSession(model, session_options(batch, threads), providers=[provider])
        # Left alone, ONNX Runtime falls back to the CPU and only logs it.
        if provider not in self._session.get_providers():
            raise SetupError("The device is set to cuda, but CUDA did not start. Check the driver and libraries.")
        self._session.disable_fallback()
        self._outputs = [output.name for output in self._session.get_outputs()]

    @property
    def device(self) -> Device:
        return "cuda" if CUDA in self._session.get_providers() else "cpu"

    def run(self, image: Planes) -> Outputs:
        return self._run(image[None])[0]

    def run_alone(self, image: Planes) -> Outputs:
        """For when no other picture is being assessed."""
        return self.run(image)

    def _run(self, images: Planes) -> list[Outputs]:
        outputs = self._session.run(None, {INPUT: images})
        return [dict(zip(self._outputs, row, strict=True)) for row in zip(*outputs, strict=True)]


class SpreadingGraph(Graph):
    """A picture that is alone is spread over the cores. In company each keeps to one, which wastes less."""

    def __init__(self, model: bytes) -> None:
        super().__init__(model, device="cpu")
        self._model = model

    @cached_property
    def _on_every_core(self) -> Graph:
        return Graph(self._model, device="cpu", threads=min(CORES, MOST_THREADS))

    def run_alone(self, image: Planes) -> Outputs:
        return self._on_every_core.run(image)


class BatchingGraph(Graph):
    """Pictures that wait together share a run.

    Every run is padded to one size, so that the same kernels give a picture the same answer in any company.
    """

    def __init__(self, model: bytes, *, device: Device, batch: int) -> None:
        super().__init__(model, device=device, batch=batch)
        self._batch = np.zeros(self._session.get_inputs()[0].shape, np.float32)
        self._waiting: deque[tuple[Planes, Future[Outputs]]] = deque()
        self._turn = Lock()
        # The first run chooses the kernels, which takes seconds.
        self._run(self._batch)

    def run(self, image: Planes) -> Outputs:
        self._waiting.append((image, answer := Future[Outputs]()))
        with self._turn:
            while not answer.done():
                self._run_waiting()
        return answer.result()

    def _run_waiting(self) -> None:
        taken = [self._waiting.popleft() for _ in range(min(len(self._waiting), len(self._batch)))]
        try:
            np.stack([image for image, _ in taken], out=self._batch[: len(taken)])
            rows = self._run(self._batch)
        except Exception as error:
            for _, answer in taken:
                answer.set_exception(error)
        else:
            for (_, answer), outputs in zip(taken, rows, strict=False):
                answer.set_result(outputs)
