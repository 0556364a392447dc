"""The served networks add the papers' modules without disturbing what their encoders know."""

import numpy as np
import pytest
import timm
import torch
from torch.nn import functional

from model_training.networks.build import build_networks
from model_training.networks.dfm_resnet import RegionalConv2d, StridedConv2d
from model_training.recipe import read_recipe
from tests.support import lesion

RECIPE = read_recipe("dermoscopy")
pytestmark = pytest.mark.usefixtures("without_gradients")


@pytest.fixture
def without_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def networks():
    return build_networks(RECIPE.stnet, RECIPE.dfm_resnet, 8).eval()


@pytest.fixture(scope="module")
def images():
    return torch.from_numpy(np.stack([RECIPE.preprocessing.normalised(RECIPE.preprocessing.square(lesion()))]))


def pretrained(name, **options):
    return timm.create_model(name, pretrained=True, **options).eval()


def test_the_texture_stream_starts_with_its_encoders_outputs(networks, images):
    expected = pretrained(RECIPE.stnet.texture_encoder, num_classes=0)(images)
    torch.testing.assert_close(networks.stnet.texture(images).mean((2, 3)), expected, atol=1e-4, rtol=1e-4)


def test_the_shape_stream_starts_with_its_encoders_outputs(networks, images):
    resized = functional.interpolate(images, RECIPE.stnet.shape_input_size, mode="bilinear")
    expected = pretrained(RECIPE.stnet.shape_encoder, features_only=True)(resized)[RECIPE.stnet.shape_stages]
    torch.testing.assert_close(networks.stnet.shape(images), expected, atol=1e-3, rtol=1e-3)


def test_dfm_resnet_starts_with_its_encoders_outputs_but_for_the_regional_offsets(networks, images, monkeypatch):
    expected = pretrained(RECIPE.dfm_resnet.encoder, num_classes=0)(images)
    assert functional.cosine_similarity(networks.dfm_resnet.encoder(images), expected) > 0.7
    monkeypatch.setattr(RegionalConv2d, "forward", StridedConv2d.forward)
    torch.testing.assert_close(networks.dfm_resnet.encoder(images), expected, atol=1e-4, rtol=1e-4)
