"""Warnings and their remedies, and splits by group."""

from pathlib import Path

import numpy as np
import pytest
import torch
from samples import SMALL, blobs, hdf5, image, npz, prepared, rows_of
from sklearn.metrics import balanced_accuracy_score

from trainreel.engine import InputError, train
from trainreel.engine.data.prepare.splits import HELD_OUT

X, Y = blobs()


def remedy(description, words):
    [found] = [finding.remedies[0].changes for finding in description.findings if words in finding.text]
    return found


def remedies(description):
    return [remedy for finding in description.findings if finding.kind != "task" for remedy in finding.remedies]


def test_clean_data_gets_no_warning():
    assert prepared(npz(x=X * 400 + 999, y=Y)).description.warnings == []


def test_rows_repeated_across_splits_are_counted_and_can_be_dropped():
    path = npz(x=X, y=Y, x_val=X[:5] + 1, y_val=Y[:5], x_test=np.vstack([X[:3], X[:4] + 2]), y_test=Y[:7])
    after = prepared(path, remedy(prepared(path).description, "flatter the scores: 3 test")).description
    assert (after.rows, remedies(after)) == ({"train": 60, "validation": 5, "test": 4}, [])


@pytest.mark.parametrize(("repeats", "kinds"), [(1, []), (3, ["repeats"])])
def test_only_several_repeated_rows_cast_doubt_on_a_score(repeats, kinds):
    path = npz(x=X, y=Y, x_val=np.vstack([X[:repeats], X[:9] + 2]), y_val=Y[: repeats + 9])
    assert [finding.kind for finding in prepared(path).description.flattering] == kinds


def test_a_label_never_seen_in_training_can_be_dropped():
    path = npz(x=X, y=Y, x_test=X[:3] + 1, y_test=np.array([0, 3, 3]))
    after = prepared(path, remedy(prepared(path).description, "has the label 3")).description
    assert (after.rows["test"], remedies(after)) == (1, [])


def test_a_missing_value_code_can_be_treated_as_missing():
    x, y = X.copy(), X[:, 0].copy()
    x[4, 2] = y[9] = -999
    path = npz(x=x, y=y)
    data = prepared(
        path,
        remedy(prepared(path).description, "-999 in x and y") | {"data.scale": "none", "data.validation_fraction": 0},
    )
    assert (data.description.rows["train"], remedies(data.description)) == (59, [])
    assert rows_of(data)[0].min() > -5


@pytest.mark.parametrize(("usual", "is_code"), [(-0.0614, False), (-999, True)])
def test_a_fraction_that_most_rows_have_is_no_code(usual, is_code):
    x = X.copy()
    x[:, 2] = usual
    x[:6, 2] = [16.2, 16.3, 16.3, 16.4, 16.5, 16.6]
    findings = prepared(npz(x=x, y=X[:, 0])).description.findings
    assert any(each.kind == "missing code" for each in findings) == is_code


def test_skewed_classes_can_be_weighted_and_judged_by_balanced_accuracy():
    x, y = blobs(400, classes=2)
    keep = (y == 0) | (np.arange(400) < 40)
    x, y, model = x[keep], y[keep], torch.nn.Linear(4, 2)
    changes = remedy(prepared(npz(x=x, y=y)).description, "always answering 0 is right for 90.9%")
    run = train((x, y), "a.reel", changes | {"stop.max_epochs": 40}, validation=(x, y), model=model)
    output, weights = model.cpu()(torch.tensor(x)), torch.tensor([1.0, 10.0])
    assert run["validation"]["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(y, output.argmax(1)))
    assert run["validation"]["loss"] == pytest.approx(
        torch.nn.functional.cross_entropy(output, torch.tensor(y), weights).item(), rel=1e-4
    )


def held_out(data):
    return data.splits["train"].assignment == HELD_OUT


def test_a_group_stays_on_one_side_and_is_no_input():
    slide = np.arange(60) // 4
    Path("t.csv").write_text(
        "slide,x,y\n" + "".join(f"s{s},{x:.3f},{y}\n" for s, x, y in zip(slide, X[:, 0], Y, strict=True))
    )
    for path in ("t.csv", npz(x=X, y=Y, slide=slide)):
        data = prepared(path, {"data.group": "slide", "data.validation_fraction": 0.2})
        assert (data.description.preprocessing.inputs, held_out(data).sum()) == (("x",), 12)
        assert not set(slide[held_out(data)]) & set(slide[~held_out(data)])


@pytest.mark.parametrize("group", ["subfolder", r"^(slide\d+)_"])
def test_images_are_grouped_by_subfolder_or_by_their_names(group):
    names = [f"p/{label}/s{slide}/slide{slide}_{cell}.png" for label in "ab" for slide in range(5) for cell in range(3)]
    for number, name in enumerate(names):
        image(name, np.full((4, 4), number, np.uint8))
    held = held_out(prepared("p", {"data.group": group, "data.validation_fraction": 0.2}))
    assert (held.sum(), len({name.split("/")[2] for name in np.array(names)[held]})) == (6, 1)


def test_listed_files_can_be_the_groups():
    for part in range(3):
        hdf5(f"{part}.h5", data=X[part::3] + part, label=Y[:20])
    Path("list.txt").write_text("0.h5\n1.h5\n2.h5\n")
    assert sorted(held_out(prepared("list.txt", {"data.group": "file"})).reshape(3, 20).mean(axis=1)) == [0, 0, 1]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"data.split": "group"}, "Set data.group"),
        ({"data.group": "file"}, "one group"),
        ({"data.group": "slid"}, "no column"),
    ],
)
def test_a_grouping_that_cannot_work_is_refused(settings, words):
    with pytest.raises(InputError, match=words):
        prepared(npz(), settings)


def test_a_last_batch_of_one_trains_under_batch_norm():
    x, y = blobs(17)
    run = train(
        (x, y), "a.reel", SMALL | {"model.batch_norm": True, "data.validation_fraction": 0, "stop.max_epochs": 2}
    )
    assert (run["stop_reason"], run["steps"]) == ("max_epochs", 4)
