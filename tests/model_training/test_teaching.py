import tomllib

import pytest
import torch

from app.manifest import Split, in_split, read_manifest
from model_training.data.datasets import Batch, PlainImages
from model_training.fitting import CHECKPOINT, fit
from model_training.recipe import Recipe
from model_training.teaching import mixed_up
from model_training.train import prepare

# The pupil's loss has no share of the labels, so all that it knows comes from its teacher.
RECIPE = """
image_size = 32
data = { workers = 0, mixup_share = 0.3 }
training = { epochs = 1, images_per_epoch = 192, batch_size = 8, learning_rate = 5e-3 }
loss = { distillation = 1, feature_weight = 1 }
dfm_resnet = { variant = "dfm", encoder = "resnet10t" }

[teachers]
networks.large = { encoder = "test_resnet", pretrained = false }
training = { epochs = 1, images_per_epoch = 240, batch_size = 8, learning_rate = 1e-2 }
"""


def test_a_pupil_learns_from_its_teacher_alone_and_is_stored_without_it(manifest, tmp_path):
    recipe = Recipe.model_validate(tomllib.loads(RECIPE))
    samples = read_manifest(manifest, recipe.specimen)
    learner, run = prepare(recipe, samples)
    fit(learner, tmp_path)

    (batch,) = torch.utils.data.DataLoader(PlainImages(in_split(samples, Split.TEST), run.classes, recipe), 20)
    named = learner.eval()(batch.images)["dfm_resnet"].logits.argmax(1)
    assert (named == batch.targets.argmax(1)).float().mean() >= 0.9
    assert not [name for name in torch.load(tmp_path / CHECKPOINT)["state_dict"] if "large" in name]
    teacher = torch.load(tmp_path / "teachers" / CHECKPOINT)["state_dict"]
    torch.testing.assert_close(learner.faculty.learner.state_dict(), teacher)


def test_a_blended_picture_has_its_labels_blended_alike_and_no_mask():
    torch.manual_seed(0)
    labels = torch.eye(2).repeat(100, 1)
    batch = mixed_up(Batch(labels.view(-1, 2, 1, 1), labels, torch.ones(200, 1, 1, 1), torch.ones(200)), 0.4)
    blended = (batch.targets != labels).any(1)
    assert blended.float().mean() == pytest.approx(0.4, abs=0.1)
    assert torch.equal(batch.images.flatten(1), batch.targets)
    assert torch.equal(batch.has_mask == 0, blended)
