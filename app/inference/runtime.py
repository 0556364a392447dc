"""ONNX Runtime, on the device that the settings ask for."""

import os
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from app.errors import SetupError

# ONNX Runtime reports usage to its makers unless this is set before it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime as onnxruntime

Device = Literal["cpu", "cuda"]
# The least and greatest value of each activation that is held in eight bits, by its name.
Ranges = dict[str, tuple[float, float]]
INPUT = "images"
BATCH = "batch"
CUDA = "CUDAExecutionProvider"
ERRORS_ONLY = 3


def session_options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = ERRORS_ONLY
    options.add_free_dimension_override_by_name(BATCH, 1)
    # Graphs run one after another, and a finished one's threads must not spin on the next one's cores.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


class Graph:
    """Runs one picture at a time, so that an answer never depends on another picture."""

    def __init__(self, model: bytes, *, device: Device) -> None:
        provider = CUDA if device == "cuda" else "CPUExecutionProvider"
        if provider not in onnxruntime.get_available_providers():
            raise SetupError("The device is set to cuda, but onnxruntime-gpu is not installed.")
        self._session = onnxruntime.InferenceSession(model, session_options(), providers=[provider])
        # Left alone, ONNX Runtime falls back to the CPU and only logs it.
        if provider not in self._session.get_providers():
            raise SetupError("The device is set to cuda, but CUDA did not start. Check the driver and libraries.")
        self._session.disable_fallback()
        self._outputs = [output.name for output in self._session.get_outputs()]

    @property
    def device(self) -> Device:
        return "cuda" if CUDA in self._session.get_providers() else "cpu"

    def run(self, image: NDArray[np.float32]) -> dict[str, NDArray[np.float32]]:
        outputs = self._session.run(None, {INPUT: image[None]})
        return {name: output[0] for name, output in zip(self._outputs, outputs, strict=True)}
