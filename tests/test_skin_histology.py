"""From a laboratory's own manifest to an installed model, for the specimen that has no bundled one."""

import json

from PIL import Image
from typer.testing import CliRunner

from app.cli import cli
from tests.histology import GLASS, PINK, PURPLE, pyramid, stained
from tests.support import dice

RECIPE = """
specimen = "skin_histology"
mask_depicts = "tumour"
image_size = 64
microns_per_pixel = 0.5
data = { augmentation = "geometric", workers = 0 }
training = { epochs = 1, images_per_epoch = 320, batch_size = 8, learning_rate = 5e-3 }
screen = { encoder = "test_vit", pretrained = false, blocks = 2, input_size = 32, images = 96 }

[stnet]
texture_encoder = "test_resnet"
shape_encoder = "test_resnet"
pretrained = false
shape_stages = 2
deformable_stages = []
decoder_widths = [8]
"""
COLOURS = {"melanoma": PURPLE, "nevus": PINK}


def run(*arguments):
    done = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def test_a_model_trained_from_a_manifest_assesses_fields_and_slides(tmp_path, monkeypatch):
    lines = ["image,mask,diagnosis,split"]
    for number in range(60):
        diagnosis = list(COLOURS)[number % 2]
        stained((64, 64), COLOURS[diagnosis], number).save(tmp_path / f"{number}.png")
        Image.new("1", (64, 64), diagnosis == "melanoma").save(tmp_path / f"{diagnosis}.png")
        lines.append(f"{number}.png,{diagnosis}.png,{diagnosis},{'train' if number < 30 else 'validation'}")
    (tmp_path / "manifest.csv").write_text("\n".join(lines))
    (tmp_path / "recipe.toml").write_text(RECIPE)
    slide, tumour = Image.new("RGB", (384, 256), GLASS), Image.new("1", (384, 256))
    for column, diagnosis in enumerate(["nevus", "nevus", "melanoma", "nevus"], 1):
        slide.paste(stained((64, 64), COLOURS[diagnosis], 100 + column), (column * 64, 64))
    tumour.paste(1, (192, 64, 256, 128))
    (tmp_path / "slide.tif").write_bytes(pyramid(slide))
    monkeypatch.setenv("LESIONLENS_MODELS_DIR", str(tmp_path / "models"))

    def predict():
        options = ["--specimen", "skin_histology", "--json", "--masks", tmp_path / "masks"]
        return map(json.loads, run("predict", tmp_path / "58.png", tmp_path / "slide.tif", *options).splitlines())

    assert [answer["reason"]["code"] for answer in predict()] == ["no_model"] * 2
    out = tmp_path / "models" / "skin_histology"
    run("train", tmp_path / "recipe.toml", "--data", tmp_path / "manifest.csv", "--out", out)
    field, whole = predict()
    assert (field["diagnosis"], field["mask"]["depicts"]) == ("melanoma", "tumour")
    assert "diagnosis" not in whole
    assert [whole["slide"]["regions"][0][axis] for axis in "xy"] == [192, 64]
    assert dice(Image.open(tmp_path / "masks" / "slide.png"), tumour) > 0.8
