import shutil
from pathlib import Path

import pytest

from trainreel.engine import InputError
from trainreel.engine.settings.recipe import Edit
from trainreel.engine.settings.recipe_files import load_recipe, recipe_for, save_recipe

CLEAN = '[data]\npath = "données/größe.npz"\n\n[optimizer]\nkind = "adam"\nlearning_rate = 0.01\n'


@pytest.mark.parametrize("suffix", [".toml", ".json"])
def test_a_saved_recipe_loads_the_same_and_moves_with_its_data(suffix):
    Path("a").mkdir()
    changes = {"training.display_period": {"every": 5, "after": 10}, "schedules": [{"kind": "cosine", "end": 9}]}
    changes["model.args"] = {"numLayers": 2, "blocks": [{"K": 3}]}
    recipe = recipe_for("a/x.npz", changes).completed(None).scripted([Edit.read(4, "optimizer.rho", 0.5)])
    save_recipe(recipe, Path(f"a/r{suffix}"))
    assert load_recipe(Path(f"a/r{suffix}")) == recipe
    shutil.move("a", "b")
    assert load_recipe(Path(f"b/r{suffix}")).data.path == str(Path("b/x.npz").resolve())


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("[optimizer]", "[Optimizer]").replace("adam", "Adam").replace("0.01", '"1e-2"').encode(),
        CLEAN.replace('"données/größe.npz"', r"'données\größe.npz'").encode(),
    ],
)
def test_a_recipe_as_people_save_it_reads_like_the_clean_one(content):
    Path("clean.toml").write_text(CLEAN, encoding="utf-8")
    Path("other.TOML").write_bytes(content)
    assert recipe_for("other.TOML", {}) == recipe_for("clean.toml", {})


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("r.toml", "[optimizer]\nrho = 0,5", "line 2"),
        ("r.toml", "version = 2", "version 2 recipe"),
        ("r.toml", "[optimiser]\nrho = 0.5", "Did you mean optimizer.rho"),
        ("r.toml", 'model = "mlp"', "is a section"),
        ("r.toml", "edits = [{step = 1}]", "step, setting, value"),
        ("r.json", '{"stop": {"max_steps": 1, "max_steps": 2}}', "given twice"),
        ("r.json", "[1, 2]", "not a recipe"),
        ("r.json", "[" * 100_000, "not valid JSON"),
    ],
    ids=range(8),
)
def test_a_broken_recipe_is_named_with_its_cause(name, content, words):
    Path(name).write_text(content)
    with pytest.raises(InputError, match=f"{name}.*{words}"):
        load_recipe(Path(name))
