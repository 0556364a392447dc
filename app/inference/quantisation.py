"""Derives a stored graph's faster forms: eight bits for a CPU, from the ranges in its bundle, and sixteen for a GPU."""

import logging
import tempfile
from pathlib import Path

import numpy as np
import onnx

from app.inference.runtime import Ranges, onnxruntime, session_options

# isort: split
from onnxruntime import quantization
from onnxruntime.quantization import calibrate
from onnxruntime.transformers import float16
from onnxruntime.transformers.onnx_model import OnnxModel

# The quantiser's advice to pre-process, which `folded` has done, goes to the root logger.
logging.getLogger().addFilter(lambda record: "pre-processing before quantization" not in record.getMessage())

STATIC_OPERATORS = ["Conv", "Add", "Relu"]
# Weights keep seven bits: with eight, sums saturate on processors that lack VNNI.
WEIGHTS = {"per_channel": True, "reduce_range": True}


def folded(stored: bytes, batch: int = 1) -> onnx.ModelProto:
    """With weights in single precision, batch norms merged, and matrix products left as they are."""
    with tempfile.TemporaryDirectory() as scratch:
        options = session_options(batch)
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        # So that weights stored in four bits are unpacked too.
        options.add_session_config_entry("session.disable_quant_qdq", "1")
        options.optimized_model_filepath = str(Path(scratch) / "folded.onnx")
        onnxruntime.InferenceSession(
            stored, options, providers=["CPUExecutionProvider"], disabled_optimizers=["MatMulAddFusion"]
        )
        return onnx.load(options.optimized_model_filepath)


def halved(stored: bytes, batch: int) -> bytes:
    model = OnnxModel(float16.convert_float_to_float16(folded(stored, batch), keep_io_types=True))
    model.topological_sort()
    content: bytes = model.model.SerializeToString()
    return content


def activations(model: onnx.ModelProto) -> dict[str, list[str]]:
    """The computed tensors that each node of a kind that can be quantised reads and writes."""
    weights = {weight.name for weight in model.graph.initializer}
    return {
        node.name: [name for name in (*node.input, *node.output) if name and name not in weights]
        for node in model.graph.node
        if node.op_type in STATIC_OPERATORS
    }


def _approximate_gelu(model: onnx.ModelProto) -> None:
    """Twice as quick, and its error of under 0.001 is lost in the rounding to eight bits."""
    for node in model.graph.node:
        if node.op_type == "Gelu":
            del node.attribute[:]
            node.attribute.append(onnx.helper.make_attribute("approximate", "tanh"))


def quantised(stored: bytes, ranges: Ranges) -> bytes:
    """Nodes whose tensors all have a range get fixed scales; matrix products scale for each picture."""
    model = folded(stored)
    _approximate_gelu(model)
    fixed = [node for node, tensors in activations(model).items() if set(tensors) <= set(ranges)]
    with tempfile.TemporaryDirectory() as scratch:
        graph, known = Path(scratch) / "graph.onnx", Path(scratch) / "ranges.json"
        onnx.save(model, graph)
        quantization.quantize_dynamic(graph, graph, op_types_to_quantize=["MatMul"], **WEIGHTS)
        if fixed:
            limits = {name: tuple(np.array(end, np.float32) for end in ends) for name, ends in ranges.items()}
            calibrate.save_tensors_data(calibrate.TensorsData(calibrate.CalibrationMethod.MinMax, limits), known)
            quantization.quantize_static(
                graph,
                graph,
                op_types_to_quantize=STATIC_OPERATORS,
                nodes_to_quantize=fixed,
                activation_type=quantization.QuantType.QUInt8,
                calibration_cache_path=known,
                **WEIGHTS,
            )
        return graph.read_bytes()
