from pathlib import Path

import lightning

from app.diagnoses import VOCABULARY
from app.manifest import read_manifest
from model_training.fitting import fit
from model_training.learner import Learner
from model_training.networks.build import build_networks
from model_training.recipe import read_recipe


def train(recipe_name: str, manifest: Path, out: Path) -> None:
    recipe = read_recipe(recipe_name)
    samples = read_manifest(manifest, recipe.specimen)
    classes = list(VOCABULARY[recipe.specimen])
    lightning.seed_everything(recipe.seed, verbose=False)
    networks = build_networks(recipe.stnet, recipe.dfm_resnet, len(classes))
    fit(Learner(networks, recipe, classes, samples), out)
