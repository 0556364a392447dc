"""Measures the range of each activation that is to be held in eight bits."""

import numpy as np
import onnx
from numpy.typing import NDArray

from app.inference.quantisation import activations, folded
from app.inference.runtime import Graph, Ranges

# Of the pictures' own extremes. Clipping the rarest leaves finer steps for all the rest.
PERCENTILE = 90
PASSED_THROUGH = ("Relu", "Add", "MaxPool", "Concat", "BatchNormalization")


def measure_ranges(stored: bytes, pictures: list[NDArray[np.float32]]) -> Ranges:
    model = folded(stored)
    watched = _tensors_around_rectifiers(model)
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in watched)
    if not watched:
        return {}
    graph = Graph(model.SerializeToString(), device="cpu")
    extremes = [[(-tensor.min(), tensor.max()) for tensor in graph.run(picture).values()] for picture in pictures]
    below, above = np.percentile(extremes, PERCENTILE, axis=0).T.round(5).tolist()
    ranges = {name: (-low, high) for name, low, high in zip(watched, below, above, strict=True)}
    # What a convolution reads is kept whole unless it was rectified: in ConvNeXt's trunk a few
    # channels dwarf the others, and eight bits would lose those.
    convolved = {node.input[0] for node in model.graph.node if node.op_type == "Conv"}
    return {name: ends for name, ends in ranges.items() if name not in convolved or ends[0] >= 0}


def _tensors_around_rectifiers(model: onnx.ModelProto) -> list[str]:
    """Those of the nodes that lead into a ReLU: a ResNet's trunk, without offsets or outputs."""
    tensors_of = activations(model)
    leading: set[str] = set()
    tensors: set[str] = set()
    for node in reversed(model.graph.node):
        if node.op_type == "Relu" or node.output[0] in leading:
            tensors.update(tensors_of.get(node.name, []))
            if node.op_type in PASSED_THROUGH:
                leading.update(node.input)
    return sorted(tensors)
