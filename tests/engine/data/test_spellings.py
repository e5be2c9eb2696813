"""Values that other files spell differently than training does, and markers of missing values."""

import shutil
import unicodedata

import numpy as np
import pytest
from samples import blobs, finding, image_folders, npz, prepared, rows_of, table

from trainreel.engine import InputError
from trainreel.engine.data.missing import with_marker
from trainreel.engine.data.prepare.spelling import respellings
from trainreel.engine.data.reading import Reading

RAW = {"data.validation_fraction": 0, "data.scale": "none"}
X, Y = blobs(classes=2)
SPELLINGS = [
    (("False", "True"), ("FALSE", "TRUE")),
    (("False", "True"), ("0", "1")),
    (("02", "10"), ("2", "10")),
    (("02", "10"), ("2.0", "10.0")),
    (("high", "low"), ("high.", "Low")),
    (("New York", "Oslo"), ("new  york", "OSLO")),
]


@pytest.mark.parametrize(("trained", "other"), [*SPELLINGS, (("0", "1"), ("FALSE", "TRUE"))])
def test_a_test_file_with_other_spellings_gives_the_same_rows(trained, other):
    for name, words in (("train.csv", np.array(trained)), ("test.csv", np.array(other))):
        table(name, x=X[:, 0], member=words[np.arange(60) // 2 % 2], label=words[Y])
    data = prepared("train.csv", RAW)
    np.testing.assert_equal(rows_of(data, "test"), rows_of(data))
    assert data.description.preprocessing.classes == trained
    [note] = [found.text for found in data.description.findings if (found.kind, found.column) == ("spelling", "label")]
    assert f"{other[0].removesuffix('.0')} as {trained[0]}" in note


def test_a_value_that_could_spell_two_is_not_matched():
    assert respellings(["MALE", "2", "1_0", "nan", "Oslo"], ["male", "Male", "02", "002", "10", "Oslo"]) == {}


def test_labels_of_arrays_and_image_folders_are_matched_too():
    words = np.array(["cat", "dog"])
    data = prepared(npz(x=X, y=words[Y], x_test=X + 1, y_test=np.char.upper(words)[Y]), RAW)
    assert (data.description.preprocessing.classes, rows_of(data, "test")[1].tolist()) == (("cat", "dog"), Y.tolist())
    image_folders("pictures/train", count=2)
    shutil.copytree("pictures/train/light", "pictures/test/Light")
    assert rows_of(prepared("pictures", RAW), "test")[1].tolist() == [1, 1]


def test_unicode_forms_of_a_label_are_one_without_a_word():
    forms = np.array(["tea", "café", "tea", unicodedata.normalize("NFD", "café")])
    data = prepared(npz(x=X, y=forms[np.arange(60) % 4]), RAW)
    assert (data.description.preprocessing.classes, data.description.warnings) == (("café", "tea"), [])
    assert rows_of(data)[1].tolist() == [1, 0] * 30


@pytest.mark.parametrize("spelling", ["Fern", "fern.", "ｆｅｒｎ"])
def test_training_labels_that_look_alike_are_pointed_out(spelling):
    path = table(x=X[:, 0], label=[spelling, *np.array(["fern", "moss"])[Y[1:]]])
    assert "which count as different" in finding(prepared(path).description, "look-alike values").text


def diabetes(outcome=Y):
    return table(births=np.arange(60) % 3, glucose=np.where(np.arange(60) < 6, 0, 100 + X[:, 0]), outcome=outcome)


def test_a_marker_for_one_column_leaves_the_others_alone():
    data = prepared(diabetes(), RAW | {"data.missing": "{Glucose = [0]}"})
    inputs, target = rows_of(data)
    assert (inputs[:, 0].tolist(), target.tolist()) == ((np.arange(60) % 3).tolist(), Y.tolist())
    assert inputs[:6, 1] == pytest.approx(100 + X[6:, 0].mean())


@pytest.mark.parametrize("source", [diabetes, lambda: diabetes(np.arange(60) % 4), lambda: npz(x=X, y=Y)])
def test_a_marker_for_all_columns_that_would_remove_a_class_is_refused(source):
    with pytest.raises(InputError, match=r"0, which is also a class of (outcome|y).*by column, as in \{\w+ = \[0\]\}"):
        prepared(source(), {"data.missing": 0})


@pytest.mark.parametrize("code", [-1, 99])
def test_a_code_apart_from_the_classes_is_still_taken_from_the_target(code):
    description = prepared(diabetes([code, *Y[1:]]), RAW | {"data.missing": code}).description
    assert (description.preprocessing.classes, description.rows["train"]) == (("0", "1"), 59)


def test_a_marker_for_a_column_that_is_not_there_is_refused():
    with pytest.raises(InputError, match=r"names glucos, but t.csv has no column glucos. Did you mean"):
        prepared(diabetes(), {"data.missing": {"glucos": [0]}})


def test_an_arrays_marker_holds_for_its_counterparts():
    test = np.full((2, 4), -200.0)
    data = prepared(npz(x_train=X, y_train=Y, x_test=test, y_test=Y[:2]), RAW | {"data.missing": {"x_train": [-200]}})
    assert rows_of(data, "test")[0][0] == pytest.approx(X.mean(axis=0))


def test_adding_a_marker_keeps_those_that_there_are():
    [added] = with_marker(Reading(missing=(-999.0,)), ["a"], 0.0).values()
    assert [Reading(missing=added).missing_in(name) for name in "ab"] == [(-999, 0), (-999,)]
