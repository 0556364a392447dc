"""A set: a base recipe, and what each of its runs changes."""

from pathlib import Path
from typing import Any

from pydantic import Field

from model_training.recipe import BUILT_IN, Recipe, Section, read_toml, validated

BUILT_IN_SETS = Path(__file__).parent / "sets"
Changes = dict[str, Any]


class ExperimentSet(Section):
    base: str
    runs: dict[str, Changes] = Field(min_length=1)
    # With folds, each run is repeated with every fold of groups held out in turn.
    folds: int | None = Field(None, ge=2)
    # Adds the spread of validation accuracy over the last tenth of the epochs.
    spread: bool = False
    # The runs whose features are plotted with t-SNE.
    embed: tuple[str, ...] = ()

    def recipes(self, *, small: bool) -> dict[str, Recipe]:
        base = read_toml(self.base, BUILT_IN)
        size = read_toml(self.base, BUILT_IN_SETS / "small") if small else {}
        return {name: validated(Recipe, _merged(_merged(base, size), run), name) for name, run in self.runs.items()}


def read_set(name_or_path: str) -> ExperimentSet:
    return validated(ExperimentSet, read_toml(name_or_path, BUILT_IN_SETS), name_or_path)


def _merged(base: Changes, changes: Changes) -> Changes:
    return base | {
        key: _merged(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in changes.items()
    }
