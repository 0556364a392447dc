"""PyTorch modules to ONNX graphs and back.

A graph keeps the module's weight names and its batch norms, so one file serves both inference and
further training. Large weights are stored in half precision, behind a Cast.
"""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from onnxscript import optimizer
from torch import Tensor, nn

from app.errors import BundleError
from app.inference.quantisation import folded
from app.inference.runtime import BATCH, INPUT, Graph

OPSET, FOUR_BIT_OPSET = 20, 21
HALF_SUFFIX = ".half"
TOLERANCE = 5e-3


def _stored_in_half(weight: Tensor) -> bool:
    return weight.ndim > 1 and weight.abs().max().item() < torch.finfo(torch.float16).max


def export_graph(module: nn.Module, output_names: list[str], examples: Tensor, path: Path) -> float:
    """Writes the graph and returns its largest difference from PyTorch on `examples`.

    The module's weights are rounded in place to what is stored.
    """
    module = module.cpu().eval().requires_grad_(False).to(memory_format=torch.contiguous_format)
    halved = {name: weight for name, weight in module.named_parameters() if _stored_in_half(weight)}
    for weight in halved.values():
        weight.copy_(weight.half())
    # A network without a decoder has no mask to name.
    made = [name for name, output in zip(output_names, module(examples[:1]), strict=False) if output is not None]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    program = torch.onnx.export(
        module,
        (torch.cat([examples[:1]] * 2),),
        input_names=[INPUT],
        output_names=made,
        dynamic_shapes=({0: BATCH},),
        opset_version=OPSET,
        optimize=False,
        verbose=False,
    )
    assert program is not None
    # Folding what does not touch a weight lets ONNX Runtime merge the batch norms when it loads.
    weights = set(module.state_dict())
    optimizer.fold_constants(
        program.model, should_fold=lambda node: False if any(v and v.name in weights for v in node.inputs) else None
    )
    optimizer.remove_unused_nodes(program.model)
    model = program.model_proto
    _halve(model.graph, set(halved))
    _drop_debug_notes(model)
    onnx.save(model, path)
    return check_against_pytorch(path, module, output_names, examples)


def _halve(graph: onnx.GraphProto, names: set[str]) -> None:
    for stored in graph.initializer:
        if (name := stored.name) in names:
            half = numpy_helper.to_array(stored).astype(np.float16)
            stored.CopyFrom(numpy_helper.from_array(half, name + HALF_SUFFIX))
            graph.node.insert(0, helper.make_node("Cast", [stored.name], [name], to=onnx.TensorProto.FLOAT))


def _drop_debug_notes(model: onnx.ModelProto) -> None:
    """They hold stack traces, with the paths of the machine that trained."""
    graph = model.graph
    nodes = [node for function in model.functions for node in function.node]
    parts: list[Any] = [model, graph, *nodes, *graph.node]
    for part in (*parts, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        del part.metadata_props[:]


def in_four_bits(graph: bytes) -> onnx.ModelProto:
    """For frozen weights only: they cannot be read back."""
    # Left to configure logging itself, this import would print every library's notes.
    logging.basicConfig()
    from onnxruntime.quantization import QuantFormat
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    unrounded = onnx.version_converter.convert_version(folded(graph), FOUR_BIT_OPSET)
    quantiser = MatMulNBitsQuantizer(unrounded, block_size=32, is_symmetric=True, quant_format=QuantFormat.QDQ)
    quantiser.process()
    model: onnx.ModelProto = quantiser.model.model
    return model


def check_against_pytorch(path: Path, module: nn.Module, output_names: list[str], examples: Tensor) -> float:
    graph = Graph(path.read_bytes(), device="cpu")
    differences = []
    with torch.inference_mode():
        for example in examples.split(1):
            served = graph.run(example[0].numpy())
            for name, expected in zip(output_names, module(example), strict=False):
                if expected is None:
                    continue
                scale = max(1.0, expected.abs().max().item())
                differences.append(np.abs(served[name] - expected[0].numpy()).max() / scale)
    difference = float(np.max(differences))
    if not difference <= TOLERANCE:
        raise BundleError(f"{path.name} differs from PyTorch by {difference:.2g}; the limit is {TOLERANCE}.")
    return difference


def load_graph_weights(module: nn.Module, graph: bytes) -> None:
    stored = {
        weight.name.removesuffix(HALF_SUFFIX): torch.tensor(numpy_helper.to_array(weight))
        for weight in onnx.load_model_from_string(graph).graph.initializer
    }
    for name, weight in module.state_dict().items():
        if name.endswith("num_batches_tracked"):
            continue
        if name not in stored or stored[name].shape != weight.shape:
            raise BundleError(f"The bundle's network is not the recipe's: they differ at {name}.")
        weight.copy_(stored[name])
