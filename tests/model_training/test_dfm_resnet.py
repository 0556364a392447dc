import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from model_training.networks.config import DFMResNetConfig
from model_training.networks.dfm_resnet import DFMResNet, RegionalConv2d, StridedConv2d


def network_of(preset):
    return DFMResNet(DFMResNetConfig(preset=preset), 8).eval()


def pixels_read(layer):
    features = torch.randn(1, 4, 8, 8, requires_grad=True)
    layer(features).sum().backward()
    return (features.grad[0] != 0).all(0)


def test_a_strided_shortcut_skips_three_pixels_in_four_and_a_regional_one_skips_none():
    assert pixels_read(StridedConv2d(4, 8, 1)).float().mean() == 0.25
    assert pixels_read(RegionalConv2d(4, 8, 1)).all()


@pytest.mark.parametrize(("size", "dilation"), [(1, 1), (3, 1), (3, 2)])
def test_each_quarter_of_the_kernels_reads_its_own_phase(size, dilation):
    layer, features = RegionalConv2d(4, 8, size, dilation), torch.randn(2, 4, 8, 8)
    unstrided = functional.conv2d(features, layer.weight, padding="same", dilation=dilation).chunk(4, dim=1)
    phases = [unstrided[2 * down + right][..., down::2, right::2] for down in (0, 1) for right in (0, 1)]
    torch.testing.assert_close(layer(features), torch.cat(phases, dim=1))


@pytest.mark.parametrize("size", [1, 3])
def test_regional_convolution_costs_what_a_plain_one_does(size):
    def cost(layer):
        with FlopCounterMode(display=False) as counter:
            shape = layer(torch.randn(1, 16, 15, 15)).shape
        return counter.get_total_flops(), sum(weight.numel() for weight in layer.parameters()), shape

    assert cost(RegionalConv2d(16, 32, size)) == cost(nn.Conv2d(16, 32, size, 2, size // 2, bias=False))


@pytest.mark.parametrize(("depth", "blocks"), [(18, 8), (34, 16)])
@pytest.mark.parametrize(
    ("variant", "regional", "pointwise"),
    [("plain", 0, 3), ("d", 0, 3), ("rfm", 6, 3), ("dm", 0, 6), ("dfm", 6, 6), ("mdfm", 6, 6)],
)
def test_a_variant_has_its_layers(variant, regional, pointwise, depth, blocks):
    network = network_of(f"{variant}{depth}")
    convolutions = [module for module in network.modules() if isinstance(module, nn.Conv2d)]
    assert sum(isinstance(layer, RegionalConv2d) for layer in convolutions) == regional
    assert sum(layer.kernel_size == (1, 1) for layer in convolutions) == pointwise
    assert sum(layer.kernel_size == (3, 3) for layer in convolutions) == 2 * blocks
    assert network(torch.randn(1, 3, 50, 50)).logits.shape == (1, 8)


def test_the_papers_block_strides_in_its_second_convolution():
    block = network_of("dfm18").encoder.layer2[0]
    assert (block.first[0].stride, block.second[0].stride) == ((1, 1), (2, 2))


def test_resnet_d_pools_in_its_shortcut_and_so_reads_every_pixel():
    features = torch.randn(1, 64, 8, 8, requires_grad=True)
    network_of("d18").encoder.layer2[0].downsample(features).sum().backward()
    assert features.grad.all()


@pytest.mark.parametrize(("preset", "exchanges"), [("dfm18", False), ("mdfm18", True)])
def test_only_mdfm_adds_the_shortcuts_first_output_to_the_main_path(preset, exchanges):
    block, features, seen = network_of(preset).encoder.layer2[0], torch.randn(1, 64, 8, 8), []
    block.second.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    block(features)
    torch.testing.assert_close(seen[0], (block.first(features) + exchanges * block.lift(features)).relu())
