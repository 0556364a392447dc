from dataclasses import replace

import pytest

from app.diagnoses import Specimen
from app.manifest import Split, in_split, read_manifest
from model_training.experiments import running
from model_training.experiments.comparing import compare
from model_training.experiments.definition import BUILT_IN_SETS, ExperimentSet, read_set

TINY = {
    "image_size": 32,
    "data": {"workers": 0},
    "training": {"epochs": 3, "batch_size": 8, "images_per_epoch": 48},
    "dfm_resnet": {"encoder": "resnet10t"},
}


@pytest.mark.parametrize("small", [False, True])
@pytest.mark.parametrize("name", sorted(path.stem for path in BUILT_IN_SETS.glob("*.toml")))
def test_a_built_in_set_holds_valid_recipes_that_all_differ(name, small):
    experiments = read_set(name)
    recipes = experiments.recipes(small=small)
    assert len({recipe.model_dump_json() for recipe in recipes.values()}) == len(experiments.runs)
    assert set(experiments.embed) <= set(recipes)
    assert {recipe.image_size < 224 for recipe in recipes.values()} == {small}


def test_folds_hold_out_each_group_once_and_whole(manifest):
    samples = [replace(each, group=str(n // 4)) for n, each in enumerate(read_manifest(manifest, Specimen.DERMOSCOPY))]
    held_out = []
    for number in range(5):
        fold = running.fold_of(samples, number, 5)
        groups = {split: {sample.group for sample in in_split(fold, split)} for split in Split}
        assert not groups[Split.TRAIN] & groups[Split.TEST]
        held_out += groups[Split.TEST]
    assert len(held_out) == len(set(held_out)) == 10


def test_a_set_gives_a_table_and_a_plot_and_does_not_repeat_a_finished_run(manifest, tmp_path, monkeypatch):
    experiments = ExperimentSet(base="dfm_resnet", runs={"Tiny DFM": TINY}, spread=True, embed=["Tiny DFM"])
    table = compare(experiments, manifest, tmp_path, small=False)
    header, _, row = ([cell.strip() for cell in line.split("|")] for line in table.splitlines())
    cells = dict(zip(header, row, strict=True))
    assert cells["Run"] == "Tiny DFM"
    assert float(cells["Melanoma AUROC"].split()[0]) > 0.8
    assert " to " in cells["Validation accuracy, last tenth"]
    assert (tmp_path / "tsne-tiny-dfm.svg").read_text().count("<circle") == 20
    monkeypatch.delattr(running, "fit")
    assert compare(experiments, manifest, tmp_path, small=False) == table
