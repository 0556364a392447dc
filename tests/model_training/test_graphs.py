import pytest
import torch
from torch import nn

from app.errors import BundleError
from model_training.graphs import check_against_pytorch, export_graph, load_graph_weights


class Tiny(nn.Sequential):
    def __init__(self, width=4):
        super().__init__(nn.Conv2d(3, width, 3, bias=False), nn.BatchNorm2d(width), nn.ReLU())

    def forward(self, images):
        return (super().forward(images).mean((2, 3)),)


def test_a_graph_that_differs_from_pytorch_or_the_recipe_is_refused(tmp_path):
    network, examples, path = Tiny(), torch.randn(2, 3, 8, 8), tmp_path / "tiny.onnx"
    assert export_graph(network, ["logits"], examples, path) < 1e-5
    network[1].bias += 0.1
    with pytest.raises(BundleError, match="differs from PyTorch"):
        check_against_pytorch(path, network, ["logits"], examples)
    with pytest.raises(BundleError, match=r"differ at 0\.weight"):
        load_graph_weights(Tiny(width=5), path.read_bytes())
