"""Reading ids and labels as people write them."""

from pathlib import Path, PureWindowsPath

import numpy as np
import pytest

from trainreel.engine import InputError
from trainreel.engine.monitoring.wording import edit_text
from trainreel.engine.settings.fixes import EXCLUDE, MAX_FIXES, RELABEL, Fixes
from trainreel.engine.settings.recipe import Edit, Recipe
from trainreel.engine.settings.recipe_files import load_recipe, save_recipe
from trainreel.engine.settings.values import spell


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        *(
            (text, [12, 40])
            for text in ("12,40", "40, 12, 12", "12 40", "12;40", "[12,40]", '["12", 40.0]', "(12, 40)")
        ),
        *((value, [12, 40]) for value in ((40, "12"), {12, 40}, np.array([12, 40]), ["line 12", "Row 40"])),
        *((text, []) for text in ("", "none", "[]", [])),
        *((text, [1234]) for text in (1234, "1234", "line 1,234", '["1,234"]', ["1,234"])),
        ("[1,234]", [1, 234]),
        ("319,171,322", [171, 319, 322]),
        ("12,40,130", [12, 40, 130]),
        ("TEST: 3, val:10, train:7, test:20", [7, "test:3", "test:20", "validation:10"]),
        (r".\cat\new 1.png,./dog//2.png", ["cat/new 1.png", "dog/2.png"]),
        (r'["cat\night.png"]', ["cat/night.png"]),
        ('"a, b/1.png", it\'s/2.png', ["a, b/1.png", "it's/2.png"]),
        ([PureWindowsPath("cat/1.png")], ["cat/1.png"]),
    ],
)
def test_ids_to_exclude_are_read_in_every_usual_form(given, meant):
    assert Edit.read(0, EXCLUDE, given).value == meant
    assert Edit.read(0, EXCLUDE, spell(meant)).value == meant


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        *(
            (text, {"12": "cat", "40": "big dog"})
            for text in (
                "12=cat,40=big dog",
                "40: big dog; 12: cat",
                '{12 = "cat", "40" = "big dog"}',
                '{"12": "cat", "line 40": "big dog"}',
                "{12: 'cat', 40: 'big dog'}",
                {np.int64(12): "cat", 40: " big dog"},
            )
        ),
        ("test:12=3.5", {"test:12": "3.5"}),
        ('{1.png = "a"}', {"1.png": "a"}),
        ("{}", {}),
    ],
)
def test_new_labels_are_read_in_every_usual_form(given, meant):
    assert Edit.read(0, RELABEL, given).value == meant
    assert Edit.read(0, RELABEL, spell(meant)).value == meant


@pytest.mark.parametrize(
    ("key", "given", "words"),
    [
        (EXCLUDE, "1,234", r"one id or several. Write 1234, or \[1, 234\]"),
        (EXCLUDE, "5 test:1,234", "one id or several"),
        *((EXCLUDE, bad, "which is no id") for bad in (0, "-3", [1.5], "1.5", [True], [[1]], [""])),
        (EXCLUDE, {"1": "cat"}, "got a table"),
        (EXCLUDE, range(1, MAX_FIXES + 2), "the limit is 100,000"),
        *((RELABEL, bad, "a table from id to label") for bad in ("12", [12], "1,234=cat", "12=3,5")),
        (RELABEL, '{"12": "a", "12": "b"}', "two labels"),
        (RELABEL, {12: "a", "line 12": "b"}, "two labels"),
        *((RELABEL, {12: bad}, "a finite number") for bad in (float("nan"), "", None, [1], 10**400)),
    ],
)
def test_what_is_no_id_or_could_be_misread_is_refused(key, given, words):
    with pytest.raises(InputError, match=words):
        Edit.read(0, key, given)


@pytest.mark.parametrize("name", ["r.toml", "r.json"])
def test_a_recipe_keeps_odd_ids(name):
    odd = ['Cat/a "b".PNG', 'cat/a "b".png', "ü=1/[x].y.png", "test:7", 3]
    fixes = {EXCLUDE: odd, RELABEL: dict.fromkeys(odd, "= a, b")}
    recipe = Recipe().changed(fixes).scripted([Edit.read(3, EXCLUDE, []), Edit.read(4, RELABEL, {odd[0]: 2.5})])
    save_recipe(recipe, Path(name))
    assert len(recipe.fixes.ids) == 5
    assert load_recipe(Path(name)) == recipe


def test_an_edit_is_worded_by_its_count_and_undone_by_the_earlier_value():
    before = Fixes(labels={"2": "cat"})
    after = Fixes(frozenset(map(str, range(1, 2001))), before.labels)
    [(key, value)] = after.changes_from(before).items()
    assert edit_text(Edit.read(0, key, value)) == "excluded → 2,000 samples"
    assert before.changes_from(after) == {EXCLUDE: []}
    assert after.without(after.ids) == Fixes()
