import pytest

from app.errors import RecipeError
from model_training.recipe import BUILT_IN, read_recipe

CLEAN = '[training]\nepochs = 1\nlearning_rate = 0.1\n[dfm_resnet]\npreset = "mdfm34"\n'


@pytest.fixture
def read(tmp_path):
    def read_text(text, encoding="utf-8"):
        (tmp_path / "recipe.toml").write_bytes(text.encode(encoding))
        return read_recipe(str(tmp_path / "recipe.toml"))

    return read_text


@pytest.mark.parametrize("path", sorted(BUILT_IN.glob("*.toml")), ids=lambda path: path.stem)
def test_a_built_in_recipe_is_found_by_name(path):
    assert read_recipe(path.stem) == read_recipe(str(path))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_recipe_saved_on_windows_reads_the_same(read, encoding):
    assert read(CLEAN.replace("\n", "\r\n"), encoding) == read(CLEAN)


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ("epochs = 1", "epochs = 1\nepocs = 2", "training.epocs"),
        ("0.1", "0,1", "line 3"),
        ("mdfm34", "mdfm50", "unknown preset"),
        ('"mdfm34"', '"dfm18"\npretrained = true', "destroys pretrained weights"),
        ('[dfm_resnet]\npreset = "mdfm34"', "", r"no \[stnet\]"),
    ],
)
def test_a_mistake_is_named(read, before, after, message):
    with pytest.raises(RecipeError, match=message):
        read(CLEAN.replace(before, after))
