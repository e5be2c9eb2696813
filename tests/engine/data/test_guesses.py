"""The target, the task and the inputs that are guessed, and what is said of each guess."""

import shlex
from pathlib import Path

import numpy as np
import pytest
from samples import blobs, finding, npz, plants, prepared, rows_of, table

from trainreel.cli.arguments import changes
from trainreel.engine import InputError, train, verify
from trainreel.engine.data.findings import Finding, Remedy
from trainreel.engine.settings.recipe import Recipe

RAW = {"data.validation_fraction": 0, "data.scale": "none"}
ROWS = 600
RANDOM = np.random.RandomState(0)
X, NOISE = RANDOM.randn(2, ROWS).round(3)
LABEL = np.where(X + NOISE > 0, "yes", "no")


def described(path, settings=None):
    return prepared(path, settings).description


@pytest.mark.parametrize("name", ["watts", "target", "label"])
def test_whole_number_measurements_are_a_regression_and_the_guess_is_shown(name):
    size = np.random.RandomState(1).uniform(0, 60, ROWS)
    path = table(size=size + NOISE, **{name: size.round().astype(int)})
    guess = finding(description := described(path), "task")
    assert (description.preprocessing.task, guess.is_warning) == ("regression", True)
    assert (guess.reason, guess.alternatives) == ("they rise or fall with an input", ("classification",))
    assert len(described(path, guess.remedies[0].changes).preprocessing.classes) == 61


def test_counts_that_follow_no_input_are_known_by_their_spread():
    random = np.random.RandomState(0)
    counts = random.exponential(8, 5000).astype(int) % 40
    assert described(npz(x=random.randn(5000, 2), y=counts)).preprocessing.task == "regression"


@pytest.mark.parametrize("labels", [np.arange(ROWS) % 40, np.random.RandomState(0).randint(0, 40, ROWS)])
def test_many_numbered_classes_stay_classes(labels):
    x = np.random.RandomState(1).randn(40, 5)[labels] + NOISE[:, None] / 9
    description = described(npz(x=x, y=labels))
    assert (len(description.preprocessing.classes), finding(description, "task").is_warning) == (40, True)
    assert not finding(described(npz(x=x, label=labels)), "task").is_warning


def test_a_few_uneven_counts_are_classes_with_a_warning_and_a_few_even_ones_without():
    visits = np.random.RandomState(0).poisson(2, ROWS)
    assert finding(described(table(x=X, visits=visits)), "task").is_warning
    assert described(npz(x=blobs(classes=5)[0], y=blobs(classes=5)[1])).warnings == []


def test_one_hot_labels_with_empty_rows_are_classes_without_those_rows():
    x, y = blobs()
    labels = np.eye(3)[y]
    labels[:5] = 0
    data = prepared(npz(x=x, y=labels), RAW)
    assert rows_of(data)[1].tolist() == y[5:].tolist()
    assert "5 of its 60 rows are all zeros" in finding(data.description, "task").reason
    assert "Rows with no target are left out: 5 in all." in data.description.warnings


@pytest.mark.parametrize(
    ("labels", "settings"),
    [(np.arange(30_001), {"data.task": "classification"}), (np.arange(30_001).astype(str), {})],
)
def test_too_many_classes_are_refused_as_such(labels, settings):
    with pytest.raises(InputError, match="y has over 30,000 classes, which is the limit"):
        prepared(npz(x=np.zeros(30_001), y=labels), settings)


def test_of_two_likely_targets_the_other_is_offered():
    path = table(survived=LABEL, age=X, **{"class": np.where(NOISE > 0, "first", "second")})
    guess = finding(described(path), "target")
    assert guess.in_terminal() == (
        "Guessed the target: class, because of its name. It could also be survived. "
        "To predict survived, set data.target=survived."
    )
    assert guess.is_warning
    assert described(path, guess.remedies[0].changes).preprocessing.target == ("survived",)
    assert not finding(described(table(age=X, label=LABEL)), "target").is_warning


def test_the_target_is_the_column_that_the_test_file_lacks_and_stays_so_for_the_run():
    table("train.csv", HouseSubClass=np.where(NOISE > 0, 20, 70), Price=X + NOISE, Area=X)
    table("test.csv", HouseSubClass=[20, 70], Area=[0.5, 1.5])
    description = described("train.csv")
    assert (description.preprocessing.target, finding(description, "target").reason) == (
        ("Price",),
        "test.csv lacks it",
    )
    assert "no Price to score against" in finding(description, "companion").text
    train("train.csv", "a.reel", {"stop.max_steps": 2})
    Path("test.csv").unlink()
    assert verify("a.reel")["verified"]


@pytest.mark.parametrize("header", ["", "kind," + ",".join(f"t{step}" for step in range(12))])
def test_a_label_before_a_series_is_the_target(header):
    steps = np.random.RandomState(0).randn(40, 12)
    np.savetxt("t.csv", np.column_stack([np.arange(40) % 2 + 1, steps]), "%.3f", ",", header=header, comments="")
    preprocessing = described("t.csv").preprocessing
    assert (preprocessing.target, preprocessing.classes) == (("kind" if header else "c1",), ("1", "2"))


def test_a_category_before_named_measurements_is_only_offered_as_the_target():
    measured = dict(zip("abcdefghij", np.random.RandomState(0).randn(10, ROWS), strict=True))
    description = described(table(sex=LABEL, **measured))
    assert (description.preprocessing.target, finding(description, "target").alternatives) == (("j",), ("sex",))


@pytest.mark.parametrize(
    ("name", "values", "why"),
    [
        ("_", RANDOM.permutation(5 * ROWS)[:ROWS], "c1 (a saved index)"),
        ("_", np.arange(ROWS) % 200, "c1 (a saved index)"),
        ("No", RANDOM.permutation(ROWS) + 1, "No (row numbers)"),
        ("code", [f"X{row}" for row in range(ROWS)], "code (identifiers)"),
        ("remark", [f"a note on {row}" for row in range(ROWS)], "remark (free text)"),
        ("seen", [f"{1 + row % 28:02}.03.2024" for row in range(ROWS)], "seen (dates)"),
        ("Sown on", 45_000 + np.arange(ROWS) % 9, "Sown on (dates as numbers)"),
        ("site", ["", *["north"] * (ROWS - 1)], "site (constant)"),
    ],
)
def test_a_column_that_cannot_help_is_left_out_and_named(name, values, why):
    description = described(table(**{name: values}, x=X, label=LABEL))
    assert (description.preprocessing.inputs, finding(description, "left out").text) == (("x",), f"Left out: {why}.")


@pytest.mark.parametrize("settings", [{}, {"data.inputs": "text"}])
def test_free_text_is_refused_as_an_input(settings):
    with pytest.raises(InputError, match="Free text is not an input"):
        prepared(table(text=[f"warm and soft number {row}" for row in range(ROWS)], label=LABEL), settings)


def test_a_date_among_the_inputs_is_refused():
    path = table(day=[f"2024-01-0{1 + row % 9}" for row in range(ROWS)], x=X, label=LABEL)
    with pytest.raises(InputError, match=r"day holds dates.* the month or the weekday"):
        prepared(path, {"data.inputs": ["day", "x"]})


@pytest.mark.parametrize("tick", ["x", "✓", "1"])
@pytest.mark.parametrize("settings", [{}, {"data.inputs": ["x", "ticked"]}])
def test_ticks_and_blanks_are_a_yes_or_no_input(tick, settings):
    data = prepared(table(x=X, ticked=np.where(NOISE > 0, tick, ""), label=LABEL), RAW | settings)
    assert rows_of(data)[0][:, 1].tolist() == (NOISE > 0).tolist()
    assert data.description.warnings == []


def test_many_categories_are_called_so_and_can_be_taken_in():
    path = table(x=X, city=[f"New Town{row % 250}" for row in range(ROWS)], label=LABEL)
    left_out = finding(described(path), "left out")
    assert "over 200 categories" in left_out.reason
    assert len(described(path, left_out.remedies[0].changes).preprocessing.categories["city"]) == 250


def test_categories_past_the_limit_are_counted():
    path = table(city=[f"town{row // 2}" for row in range(2400)], label=np.arange(2400) % 2)
    assert "Of the 1,200 categories of city" in finding(described(path, {"data.inputs": "city"}), "column").text


def test_missing_categories_are_counted():
    assert "Cells that are empty or NA are in no category: soil in 15 rows." in described(plants()).warnings


@pytest.mark.parametrize("value", [["a", "b"], ["$(touch x); 'a'"], ["1"], {"T (°C)": [-200.0]}, "drop"])
def test_a_remedy_can_be_pasted_into_a_shell(value):
    said = Finding(kind="test", text="A.", remedies=(Remedy(label="Mend it", changes={"data.x": value}),)).in_terminal()
    [word] = shlex.split(said.removeprefix("A. To mend it, set ").removesuffix("."))
    key = {list: "data.inputs", dict: "data.missing", str: "data.repeats"}[type(value)]
    pasted = changes([word.replace("data.x", key)])
    assert Recipe().changed(pasted) == Recipe().changed({key: value})


def test_the_window_names_a_control_where_the_terminal_names_a_key():
    guess = Finding(kind="header", text="Took line 3.", reason="it is full", setting="data.header_row")
    assert guess.in_terminal() == "Took line 3, because it is full. To change that, set data.header_row."
    assert guess.in_window() == "Took line 3, because it is full. To change that, set “Header row”."
