import pytest
import torch
from timm.models.resnet import Bottleneck

from model_training import losses
from model_training.networks.config import STNetConfig
from model_training.networks.deformable import DeformableConv2d
from model_training.networks.stnet import ChannelAttention, STNet, scale_gradient
from model_training.networks.texture import PyramidBranch

SMALL = {"texture_encoder": "resnet14t", "shape_encoder": "resnet10t", "decoder_widths": (16, 8), "pretrained": False}
IMAGES = torch.randn(3, 3, 64, 64, generator=torch.Generator().manual_seed(0))


def small(**changes):
    torch.manual_seed(0)
    return STNet(STNetConfig(**SMALL | changes), 2)


def gradients(network, *, classification=0, mask=0):
    output = network(IMAGES)
    targets = torch.eye(2)[[0, 1, 0]]
    loss = classification * losses.asymmetric_loss(output.logits, targets, gamma_positive=1, gamma_negative=3, shift=0)
    loss += mask * losses.mask_loss(output.mask_logits, torch.ones(3, 1, 64, 64), torch.ones(3), dice_weight=0)
    loss.backward()
    return {
        name: torch.cat([weight.grad.flatten() for weight in part.parameters()])
        for name, part in network.named_children()
        if list(part.parameters())
    }


def reached(found):
    return {name for name, gradient in found.items() if gradient.any()}


def test_classification_trains_everything_but_the_decoder():
    assert reached(gradients(small(), classification=1)) == {"texture", "shape", "fusion", "classifier"}


def test_the_mask_trains_only_the_shape_encoder_and_decoder():
    assert reached(gradients(small(), mask=1)) == {"shape", "decoder"}


def test_the_shape_encoder_learns_from_alpha_classification_plus_beta_mask():
    classification = gradients(small(shape_gradient_scale=1), classification=1)
    mask = gradients(small(), mask=1)
    both = gradients(small(shape_gradient_scale=0.25), classification=1, mask=3)
    expected = 0.25 * classification["shape"] + 3 * mask["shape"]
    torch.testing.assert_close(both["shape"], expected, atol=1e-4, rtol=1e-3)
    torch.testing.assert_close(both["texture"], classification["texture"])


def test_gradient_scaling_is_the_identity_going_forward():
    features = torch.randn(4, requires_grad=True)
    assert torch.equal(scale_gradient(features, 0.1), features)


def test_the_mask_comes_from_the_deepest_shape_features_alone():
    network = small().eval()
    assert torch.equal(network(IMAGES).mask_logits, network.decoder(network.shape(IMAGES)))


def test_channel_attention_equals_the_papers_equation():
    fusion, features = ChannelAttention(16), torch.zeros(1, 16, 1, 2)
    features[0, 0, 0] = torch.tensor([1.0, 3.0])
    for layer in (fusion.squeeze, fusion.expand):
        layer.weight.data.fill_(1)
        layer.bias.data.zero_()
    weight = torch.tensor((2 + 3) / 2).sigmoid().sigmoid()
    torch.testing.assert_close(fusion(features), weight * features)


def test_groups_grow_layer_by_layer_in_a_rebuilt_block_and_in_a_branch():
    blocks = [block for block in small(pyramid_groups=(2, 4)).texture.modules() if isinstance(block, Bottleneck)]
    assert {(block.conv1.groups, block.conv2.groups, block.conv3.groups) for block in blocks} == {(1, 2, 8)}
    assert [layer.groups for layer in PyramidBranch(64, (2, 4)).layers if hasattr(layer, "groups")] == [1, 2, 8]


def parts_of(network):
    kinds = {type(module) for module in network.modules()}
    found = {
        "pyramid": any(getattr(module, "groups", 1) > 1 for module in network.modules()),
        "deformable": DeformableConv2d in kinds,
        "fusion": ChannelAttention in kinds,
        "mask": network(IMAGES).mask_logits is not None,
    }
    return {name for name, present in found.items() if present}


@pytest.mark.parametrize(
    ("switch", "lost"),
    [
        ({"pyramid": "off"}, {"pyramid"}),
        ({"deformable_stages": ()}, {"deformable"}),
        ({"channel_attention": False}, {"fusion"}),
        ({"decoder": False}, {"mask"}),
        ({"shape_stream": False}, {"deformable", "mask"}),
    ],
)
def test_each_ablation_removes_its_part_and_no_other(switch, lost):
    assert parts_of(small(**switch)) == {"pyramid", "deformable", "fusion", "mask"} - lost


@pytest.mark.parametrize(("preset", "blocks"), [("stnet50", 16), ("stnet101", 33)])
def test_the_papers_presets_have_its_depth_and_a_mask_the_size_of_the_image(preset, blocks):
    network = STNet(STNetConfig(preset=preset, pretrained=False), 2).eval()
    assert sum(isinstance(module, DeformableConv2d) for module in network.shape.modules()) == blocks
    assert sum(isinstance(module, Bottleneck) for module in network.texture.modules()) == blocks
    with torch.inference_mode():
        assert [output.shape for output in network(IMAGES[:1])[:2]] == [(1, 2), (1, 1, 64, 64)]


def test_in_the_cascade_the_classifier_sees_the_masked_image_and_does_not_train_the_shape_stream():
    network, seen = small(cascade=True), []
    network.texture.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    assert reached(gradients(network, classification=1)) == {"texture", "fusion", "classifier"}
    assert (seen[0].abs() < IMAGES.abs()).all()


def test_the_evidence_map_averages_to_the_texture_streams_share_of_each_logit():
    network = small().eval()
    network.classifier.weight.data[:, network.texture.channels :] = 0
    output = network(IMAGES)
    torch.testing.assert_close(output.evidence.mean((2, 3)) + network.classifier.bias, output.logits)
