"""`lesionlens train` and `evaluate`, end to end, with tiny networks on drawn lesions."""

import json
import subprocess
import time

import pytest
import torch
from PIL import Image

from app.errors import ConflictError, RecipeError
from app.inference.assessor import Assessor
from app.inference.bundle import Bundle
from app.manifest import read_manifest
from model_training import train as training
from model_training.graphs import load_graph_weights
from model_training.networks.build import build_networks
from model_training.recipe import read_recipe
from tests.support import COMMAND, lesionlens

RECIPE = """
image_size = 48
data = {{ augmentation = "geometric", workers = 0 }}
training = {{ epochs = {epochs}, images_per_epoch = 48, batch_size = 8, learning_rate = 5e-3, devices = {devices} }}
loss = {{ distillation = 0.3, mask_weight = 5 }}
screen = {{ encoder = "test_vit", pretrained = false, blocks = 2, input_size = 32, images = 96 }}
dfm_resnet = {{ variant = "mdfm", encoder = "resnet10t" }}

[stnet]
texture_encoder = "test_resnet"
shape_encoder = "test_resnet"
pretrained = false
shape_stages = 2
deformable_stages = [2]
decoder_widths = [8]
dropout = 0.1
"""
CHECKPOINT = "progress/checkpoint.ckpt"


def write_recipe(folder, epochs=8, devices=1):
    path = folder / "recipe.toml"
    path.write_text(RECIPE.format(epochs=epochs, devices=devices))
    return path


def weights_in(out):
    return torch.load(out / CHECKPOINT)["state_dict"]


@pytest.fixture(scope="module")
def killed_and_resumed(manifest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    out = folder / "out"
    arguments = ["train", write_recipe(folder), "--data", manifest, "--out", out]
    with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.DEVNULL) as process:
        while not (out / CHECKPOINT).exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert torch.load(out / CHECKPOINT)["epoch"] < 7
    resumed = lesionlens(*arguments)
    assert "Epoch 7" in resumed.stdout
    assert "Restoring states" in resumed.stderr
    return out


@pytest.fixture
def fit_only(manifest, tmp_path, monkeypatch):
    """Trains in this process, and returns the networks instead of spending time on their export."""
    monkeypatch.setattr(training, "write_bundle", lambda networks, *_: networks)

    def fit(recipe, **options):
        return training.train(recipe, read_manifest(manifest, recipe.specimen), tmp_path, negatives=[], **options)

    return fit


def test_a_killed_and_resumed_run_ends_with_the_weights_of_an_unbroken_one(killed_and_resumed, fit_only, tmp_path):
    fit_only(read_recipe(str(write_recipe(tmp_path))))
    torch.testing.assert_close(weights_in(killed_and_resumed), weights_in(tmp_path), atol=0, rtol=0)


def test_evaluate_shows_that_the_bundle_has_learnt_classes_and_masks(killed_and_resumed, manifest, tmp_path):
    Image.new("RGB", (99, 99), "blue").save(tmp_path / "blank.png")
    (tmp_path / "wrong.csv").write_text(f"image,split,kind\nblank.png,test,blank\n{manifest.parent}/0.jpg,test,lesion")
    options = ["--data", manifest, "--out", tmp_path, "--negatives", tmp_path / "wrong.csv", "--stability"]
    printed = lesionlens("evaluate", killed_and_resumed, *options).stdout
    (report,) = [json.loads(path.read_text()) for path in tmp_path.glob("*-test.json")]
    (page,) = [path.read_text() for path in tmp_path.glob("*-test.html")]
    assert report["images"] == 20
    assert report["figures"]["melanoma_auroc"]["value"] > 0.8
    assert report["figures"]["dice"]["value"] > 0.6
    assert f"{report['figures']['dice']['value']:.3f}" in printed
    assert "By sex" in page
    assert {kind: counts["declined"] for kind, counts in report["declining"].items()} == {"blank": 1, "lesion": 0}
    assert [change["images"] for change in report["stability"].values()] == [20] * 4
    assert "mirrored: the triage changed for" in printed


def test_a_bundle_gives_back_the_weights_that_were_trained(killed_and_resumed):
    bundle, recipe = Bundle.open(killed_and_resumed), read_recipe(str(killed_and_resumed.parent / "recipe.toml"))
    trained = weights_in(killed_and_resumed)
    for name, network in build_networks(recipe.stnet, recipe.dfm_resnet, 2).items():
        load_graph_weights(network, bundle.graph(name))
        for key, weight in network.state_dict().items():
            if weight.is_floating_point():
                torch.testing.assert_close(weight, trained[f"networks.{name}.{key}"], atol=1e-6, rtol=1e-3)


def test_a_bundle_holds_no_path_of_the_machine_that_trained_it(killed_and_resumed):
    files = [path for path in killed_and_resumed.iterdir() if path.is_file()]
    assert len(files) == 4
    assert not [path for path in files if b"site-packages" in path.read_bytes() or b".py" in path.read_bytes()[:9999]]


def test_training_goes_on_from_a_bundle(killed_and_resumed, fit_only, tmp_path):
    recipe = read_recipe(str(write_recipe(tmp_path, epochs=1)))
    frozen = recipe.training.model_copy(update={"learning_rates": {"stnet.*": 0}})
    networks = fit_only(recipe.model_copy(update={"training": frozen}), parent=Bundle.open(killed_and_resumed))
    trained = weights_in(killed_and_resumed)["networks.stnet.classifier.weight"]
    torch.testing.assert_close(networks.stnet.classifier.weight, trained, atol=1e-6, rtol=1e-3)


def test_a_checkpoint_is_not_resumed_under_another_recipe(fit_only, tmp_path):
    recipe = read_recipe(str(write_recipe(tmp_path, epochs=1)))
    fit_only(recipe)
    with pytest.raises(ConflictError, match="another recipe"):
        fit_only(recipe.model_copy(update={"seed": 5}))


def test_too_few_images_for_a_batch_do_not_end_in_an_untrained_bundle(fit_only, tmp_path):
    recipe = read_recipe(str(write_recipe(tmp_path)))
    with pytest.raises(RecipeError, match="fewer than one batch"):
        fit_only(recipe.model_copy(update={"training": recipe.training.model_copy(update={"batch_size": 64})}))


def test_a_finished_bundle_is_not_overwritten(killed_and_resumed):
    with pytest.raises(ConflictError, match="finished bundle"):
        training.train(read_recipe("dermoscopy"), [], killed_and_resumed, negatives=[])


def test_a_rate_for_weights_that_do_not_exist_is_refused(fit_only, tmp_path):
    recipe = read_recipe(str(write_recipe(tmp_path)))
    misspelt = recipe.training.model_copy(update={"learning_rates": {"stnet.txture.*": 0}})
    with pytest.raises(RecipeError, match="txture"):
        fit_only(recipe.model_copy(update={"training": misspelt}))


@pytest.mark.skipif(torch.cuda.device_count() == 1, reason="needs no GPU, or two")
def test_two_devices_share_an_epoch_and_write_one_bundle(killed_and_resumed, manifest, tmp_path):
    recipe, out = write_recipe(tmp_path, epochs=1, devices=2), tmp_path / "out"
    done = lesionlens("train", recipe, "--data", manifest, "--out", out, "--start-from", killed_and_resumed)
    assert done.stdout.count("Wrote") == 1
    assert torch.load(out / CHECKPOINT)["global_step"] == 3
    parent, child = Bundle.open(killed_and_resumed), Assessor(Bundle.open(out)).bundle
    assert child.manifest.parent == parent.version
    assert child.graph("screen") == parent.graph("screen")
