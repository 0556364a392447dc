import pytest
import torch
from torch import nn
from torchvision.ops import deform_conv2d

from model_training.networks.deformable import DeformableConv2d

strides = pytest.mark.parametrize("stride", [1, 2])


@strides
def test_zero_offsets_equal_a_plain_convolution(stride):
    plain, features = nn.Conv2d(5, 7, 3, stride, padding=1), torch.randn(2, 5, 9, 12)
    torch.testing.assert_close(DeformableConv2d(plain)(features), plain(features), atol=1e-5, rtol=0)


@strides
def test_learnt_offsets_and_their_gradients_equal_torchvisions(stride):
    layer, features = DeformableConv2d(nn.Conv2d(5, 7, 3, stride, padding=1)), torch.randn(2, 5, 9, 12)
    nn.init.normal_(layer.offsets.weight, std=0.3)
    ours = layer(features)
    theirs = deform_conv2d(features, layer.offsets(features), layer.weight, layer.bias, stride, padding=1)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
    gradients = [torch.autograd.grad(output.square().sum(), layer.offsets.weight)[0] for output in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=1e-2, rtol=1e-3)


def test_an_offset_of_one_column_reads_the_neighbour():
    plain, features = nn.Conv2d(2, 2, 3, padding=1), torch.randn(1, 2, 6, 6)
    layer = DeformableConv2d(plain)
    layer.offsets.bias.data[1::2] = 1
    torch.testing.assert_close(layer(features)[..., :-1], plain(features)[..., 1:], atol=1e-5, rtol=0)
