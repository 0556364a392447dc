"""The whole loop on tiny networks: signed reviews, `retrain` with a kill, promotion under load, and rollback."""

import base64
import json
import random
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from threading import Event

import httpx
import numpy as np
import onnx
import pytest

from app.errors import ConflictError
from app.inference.bundle import Bundle, ScreenLimit
from app.manifest import Split, read_manifest
from model_training.recipe import read_recipe
from model_training.train import train
from tests.clinic import active_versions, answer_in, command, references_in
from tests.histology import PINK, PURPLE, stained
from tests.support import COMMAND, lesion, lesion_mask, saved, serving, wait_for

RECIPE = """
image_size = 48
data = { augmentation = "geometric", workers = 0 }
training = { epochs = 6, images_per_epoch = 48, batch_size = 8, learning_rate = 5e-3 }
screen = { encoder = "test_vit", pretrained = false, blocks = 2, input_size = 32, images = 48 }
dfm_resnet = { variant = "plain", encoder = "resnet10t" }
"""
STNET = """
[stnet]
texture_encoder = "test_resnet"
shape_encoder = "test_resnet"
pretrained = false
shape_stages = 2
deformable_stages = []
decoder_widths = [8]
"""
# The first model learnt that melanomas are blue and nevi brown. Here both are bluish, and it calls all of them cancer.
LOOKS = {"melanoma": (30, 30, 70), "nevus": (70, 50, 90)}
PATIENTS_EACH = {Split.TRAIN: 16, Split.VALIDATION: 10, Split.TEST: 20}
RETRAIN = ("retrain", "--json", "--nice", "0", "--epochs", "10", "--learning-rate", "2e-3")
SIZE = (160, 130)


@pytest.fixture(scope="module")
def first_model(manifest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    (folder / "recipe.toml").write_text(RECIPE + STNET)
    recipe = read_recipe(str(folder / "recipe.toml"))
    trained = train(recipe, read_manifest(manifest, recipe.specimen), folder / "dermoscopy", negatives=[])
    limits = dict.fromkeys(trained.manifest.screen_limits, ScreenLimit(doubt=1e9, decline=1e9))
    return Bundle.write(trained.folder, trained.manifest.model_copy(update={"screen_limits": limits}))


@pytest.fixture
def new_server(first_model, monkeypatch):
    monkeypatch.setenv("LESIONLENS_MODELS_DIR", str(first_model.folder.parent))
    headers = {"Authorization": f"Bearer {command('keys', 'create', 'Doctor', '--role', 'clinician').strip()}"}
    with ExitStack() as stack:

        def start():
            url = stack.enter_context(serving()).url
            return stack.enter_context(httpx.Client(base_url=f"{url}/api/v1", headers=headers, timeout=120))

        yield start


def upload(client, picture=None, **fields):
    files = {"image": saved(picture or lesion(SIZE), "PNG")}
    return client.post("/cases", files=files, data=fields).raise_for_status().json()


def fill(client, looks=LOOKS, draw=lambda colour, seed: lesion(SIZE, colour=colour, seed=seed), label=str, **fields):
    patients = [
        pair
        for split, count in PATIENTS_EACH.items()
        for pair in zip(references_in(split), [*looks] * count, strict=False)
    ]
    mask = base64.b64encode(saved(lesion_mask(SIZE), "PNG")).decode()
    for seed, (patient_ref, diagnosis) in enumerate(patients, 100):
        case = upload(client, draw(looks[diagnosis], seed), patient_ref=patient_ref, **fields)
        review = {"diagnosis": label(diagnosis), "basis": "histopathology", "mask": mask if seed < 112 else None}
        client.post(f"/cases/{case['id']}/reviews", json=review).raise_for_status()


@contextmanager
def under_load(clients):
    """Fails if any upload does."""
    done, versions = Event(), set()

    def keep_uploading(client):
        while not done.wait(0.05):
            versions.add(upload(client)["assessment"]["model_version"])

    with ThreadPoolExecutor() as pool:
        running = [pool.submit(keep_uploading, client) for client in clients]
        try:
            yield versions
        finally:
            done.set()
    for each in running:
        each.result()


def weights_of(bundle, network):
    graph = onnx.load_model_from_string(bundle.graph(network)).graph
    return {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}


def test_reviews_become_a_better_model_that_every_server_serves_until_it_is_rolled_back(
    new_server, first_model, data_dir
):
    servers = [new_server(), new_server()]
    fill(servers[0])
    before = answer_in(upload(servers[0]))
    with subprocess.Popen([*COMMAND, *RETRAIN], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as killed:
        try:
            wait_for(lambda: any(data_dir.glob("retraining/*/*/bundle/progress/*.ckpt")) or killed.poll() is not None)
            with pytest.raises(ConflictError, match="Another retraining"):
                command(*RETRAIN)
        finally:
            killed.kill()
    resumed = subprocess.run([*COMMAND, *RETRAIN], capture_output=True, text=True)
    assert resumed.returncode == 0, resumed.stderr
    assert "Restoring states from the checkpoint" in resumed.stderr
    assert not any(data_dir.glob("retraining/dermoscopy/*"))

    comparison = json.loads(resumed.stdout)
    candidate = comparison["candidate"]
    assert comparison["refusals"] == []
    assert comparison["trials"]["clinic"]["differences"]["accuracy"]["low"] > 0
    assert active_versions()["dermoscopy"] == first_model.version
    tuned = Bundle.open(data_dir / "files" / "models" / candidate)
    assert tuned.graph("screen") == first_model.graph("screen")
    changed = {
        name.split(".")[0]
        for network in ("stnet", "dfm_resnet")
        for old in [weights_of(first_model, network)]
        for name, weight in weights_of(tuned, network).items()
        if not np.array_equal(weight, old[name])
    }
    assert changed == {"texture", "fusion", "decoder", "encoder", "classifier"}

    with under_load(servers) as versions:
        command("models", "promote", candidate)
        assert [upload(server)["assessment"]["model_version"] for server in servers] == [candidate] * 2
        wait_for(lambda: candidate in versions)
        command("models", "rollback")
        assert [answer_in(upload(server)) for server in servers] == [before] * 2


def test_shuffled_labels_give_a_candidate_that_the_gate_refuses(new_server, first_model):
    labels = random.Random(0).sample([*LOOKS] * 46, 92)
    fill(new_server(), label=lambda _: labels.pop())
    candidate = command(*RETRAIN)["candidate"]
    with pytest.raises(ConflictError, match="not shown to tell cancers from the rest"):
        command("models", "promote", candidate)
    assert active_versions()["dermoscopy"] == first_model.version


def test_a_specimen_without_a_model_starts_from_a_recipe(new_server, manifest, tmp_path):
    server, specimen = new_server(), {"specimen": "skin_histology"}
    fill(server, {"melanoma": PURPLE, "nevus": PINK}, lambda colour, seed: stained(SIZE, colour, seed), **specimen)
    (recipe := tmp_path / "recipe.toml").write_text(f'specimen = "skin_histology"{RECIPE}')
    options = ("--specimen", "skin_histology", "--recipe", recipe, "--data", manifest, "--nice", "0")
    printed = command("retrain", *options)
    assert "other data: 20 pictures" in printed
    command(
        "models", "promote", candidate := re.search(r"skin_histology-\w+", printed)[0], "--override", "--reason", "New"
    )
    assert upload(server, stained(SIZE, PURPLE), **specimen)["assessment"]["model_version"] == candidate
    command("models", "rollback", "--specimen", "skin_histology")
    assert upload(server, stained(SIZE, PURPLE), **specimen)["assessment"]["reason"]["code"] == "no_model"
