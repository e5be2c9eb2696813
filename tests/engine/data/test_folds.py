"""Test shares and folds: which rows go where, for each kind of data."""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest
from own_code import Rows, linear
from samples import SMALL, blobs, builder, finding, hdf5, image_folders, npz, prepared, prose, rows_of, table
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, StratifiedKFold, TimeSeriesSplit
from torch.utils.data import DataLoader, WeightedRandomSampler

from trainreel import InputError, resume, train, verify
from trainreel.engine.data.prepare.folds import group_folds, row_folds
from trainreel.engine.runs.user_objects import UserObjects
from trainreel.engine.settings.recipe import Recipe

X, Y = blobs(103)
SKEWED = np.random.RandomState(0).choice(3, 103, p=[0.6, 0.3, 0.1])
GROUPS = np.random.RandomState(1).randint(0, 17, 103)
SHARE = {"data.test_fraction": 0.2}


def numbers(data):
    """Return the numbers of each split's rows in its arrays."""
    return {name: set(np.flatnonzero(each.assignment == each.side).tolist()) for name, each in data.splits.items()}


def folds_of(path, count=5, settings=None):
    each = [{"data.folds": count, "data.fold": fold, **(settings or {})} for fold in range(1, count + 1)]
    return [numbers(prepared(path, fold)) for fold in each]


def class_table(folds, labels):
    """Return each class's rows in each fold, in an order that does not depend on which fold is which."""
    return np.sort([np.bincount(labels[sorted(rows)], minlength=3) for rows in folds], axis=0)


def test_folds_have_the_sizes_and_class_counts_of_scikit_learns_and_each_has_validation_rows_of_its_own():
    folds = folds_of(npz(x=X, y=SKEWED))
    scored = [fold["test"] for fold in folds]
    theirs = [rows for _, rows in StratifiedKFold(5).split(X, SKEWED)]
    assert sorted(row for rows in scored for row in rows) == list(range(103))
    assert sorted(map(len, scored)) == sorted(map(len, theirs))
    assert class_table(scored, SKEWED).tolist() == class_table(theirs, SKEWED).tolist()
    for fold in folds:
        assert len(fold["validation"]) == 8
        assert sorted([*fold["train"], *fold["validation"], *fold["test"]]) == list(range(103))


def test_folds_keep_groups_whole_on_every_side():
    folds = folds_of(npz(x=X, y=SKEWED, person=GROUPS), 4, {"data.group": "person", **SHARE})
    share = numbers(prepared("data.npz", {"data.group": "person", **SHARE}))["test"]
    assert sorted([*share, *(row for fold in folds for row in fold["test"])]) == list(range(103))
    for fold in folds:
        groups = [set(GROUPS[sorted(rows)]) for rows in (*fold.values(), share)]
        assert sum(map(len, groups)) == 17


def test_group_folds_are_as_even_as_scikit_learns():
    spreads = []
    for seed in range(10):
        random = np.random.RandomState(seed)
        groups = random.zipf(1.3, 600) % 40
        labels = np.where(random.rand(600) < 0.7, groups % 3, random.choice(3, 600))
        ours = group_folds(labels, groups, 5, seed)
        theirs = [rows for _, rows in StratifiedGroupKFold(5).split(labels, labels, groups)]
        tables = (
            class_table([np.flatnonzero(ours == fold) for fold in range(1, 6)], labels),
            class_table(theirs, labels),
        )
        spreads.append([(each / np.bincount(labels)).std(axis=0).mean() for each in tables])
        sizes = np.bincount(group_folds(0 * labels, groups, 5, seed))[1:]
        assert sorted(sizes) == sorted(len(rows) for _, rows in GroupKFold(5).split(labels, groups=groups))
    ours, theirs = np.mean(spreads, axis=0)
    assert ours <= 1.05 * theirs


def test_ordered_folds_are_those_of_a_time_series_split_and_validate_on_their_last_training_rows():
    folds = folds_of(npz(x=X, y=X[:, 0]), 4, {"data.split": "ordered"})
    for fold, (earlier, scored) in zip(folds, TimeSeriesSplit(4).split(X), strict=True):
        assert sorted(fold["test"]) == scored.tolist()
        assert [*sorted(fold["train"]), *sorted(fold["validation"])] == earlier.tolist()


def test_the_folds_of_stored_runs_do_not_change_with_scikit_learn():
    labels = np.arange(12) % 2
    assert row_folds(labels, 3, "auto", 0).tolist() == [1, 1, 3, 1, 2, 3, 1, 3, 3, 2, 2, 2]
    assert row_folds(labels, 3, "random", 0).tolist() == [1, 3, 3, 3, 1, 1, 2, 1, 2, 2, 2, 3]


@pytest.mark.parametrize("split", [{}, {"data.split": "ordered"}, {"data.group": "person"}])
def test_the_test_share_is_the_same_rows_whatever_else_is_drawn(split):
    path, settings = npz(x=X, y=SKEWED, person=GROUPS), {"data.split_seed": 7, **SHARE, **split}
    first = numbers(prepared(path, settings))
    assert numbers(prepared(path, settings | {"training.seed": 3})) == first
    assert numbers(prepared(path, settings | {"data.validation_fraction": 0.3}))["test"] == first["test"]
    assert not any(first["test"] & rows for fold in folds_of(path, 3, settings) for rows in fold.values())
    is_last = first["test"] == set(range(82, 103))
    assert is_last == ("data.split" in split)
    assert (numbers(prepared(path, settings | {"data.split_seed": 8}))["test"] == first["test"]) == is_last


def test_both_shares_are_of_all_the_rows_and_have_each_class():
    description = prepared(npz(x=X[:100], y=np.repeat([0, 1], [70, 30])), SHARE).description
    assert description.class_rows == {"train": (49, 21), "validation": (7, 3), "test": (14, 6)}


def test_the_split_seed_is_the_runs_unless_it_is_set():
    drawn = [numbers(prepared(npz(), seeds)) for seeds in ({"training.seed": 4}, {"data.split_seed": 4}, {})]
    assert drawn[0] == drawn[1] != drawn[2]


@pytest.mark.parametrize("aside", [SHARE, {"data.folds": 4, "data.fold": 2, "data.scale": "robust"}])
def test_nothing_in_the_test_rows_reaches_the_weights(aside):
    columns = {"size": X[:, 0].copy(), "soil": np.array(["clay", "sand", "peat"])[GROUPS % 3], "yield": X[:, 1].copy()}
    settings = SMALL | aside | {"stop.max_epochs": 2, "data.target": "yield"}
    before = train(table(**columns), "a.reel", settings)
    tested = sorted(numbers(prepared("t.csv", settings))["test"])
    columns["size"][tested], columns["soil"][tested], columns["yield"][tested] = 50, "bog", -9
    after = train(table("u.csv", **columns), "a.reel", settings)
    assert (after["weights_sha256"], after["validation"]) == (before["weights_sha256"], before["validation"])
    assert after["test"]["loss"] > 10 * before["test"]["loss"]
    assert resume("a.reel", settings={"stop.max_epochs": 3})["epochs"] == 3
    assert verify("a.reel")["verified"]


def test_on_noise_the_cross_validated_accuracy_is_chance_though_accuracy_picks_the_weights():
    random = np.random.RandomState(0)
    path = npz(x=random.randn(400, 10), y=random.permutation(400) % 2)
    settings = {"model.hidden": [32], "optimizer.kind": "adam", "optimizer.learning_rate": 0.05, "data.folds": 5}
    settings |= {"stop.monitor": "accuracy", "stop.max_steps": 60, "training.validation_period": 1}
    settings |= {"data.validation_fraction": 0.05}
    runs = [train(path, "a.reel", settings | {"data.fold": fold}) for fold in range(1, 6)]
    scored, flattered = (np.mean([run[split]["accuracy"] for run in runs]) for split in ("test", "validation"))
    assert scored == pytest.approx(0.5, abs=0.05)  # twice the standard error of 400 tosses
    assert flattered > 0.6


def test_a_fold_takes_the_place_of_a_test_file_and_leaves_validation_to_a_file():
    data = prepared(npz(x=X, y=Y, x_val=X[:7] + 1, y_val=Y[:7], x_test=X[:9] + 99, y_test=Y[:9]), {"data.folds": 2})
    assert data.description.rows == {"train": 51, "validation": 7, "test": 52}
    assert rows_of(data, "test")[0].max() < 9
    assert data.description.warnings == []
    assert "fold 1 of 2" in finding(data.description, "fold").text


def test_rows_repeated_across_folds_are_counted_or_dropped():
    path = npz(x=np.concatenate([X, X[:40]]), y=np.concatenate([Y, Y[:40]]))
    kept, dropped = (prepared(path, {"data.folds": 3, "data.repeats": choice}) for choice in ("keep", "drop"))
    twins = {name: {row % 103 for row in rows} for name, rows in numbers(dropped).items()}
    assert not twins["test"] & (twins["train"] | twins["validation"])
    lost = kept.description.rows["test"] - dropped.description.rows["test"]
    assert f"{lost} rows of fold 1" in finding(kept.description, "repeats").text


def test_streamed_data_has_the_same_folds_and_each_its_own_cached_scan():
    path = hdf5(x=X, y=Y)
    for _ in range(2):
        assert folds_of(path, 3, {"data.memory_mb": 0.001, **SHARE}) == folds_of(path, 3, SHARE)


def test_images_and_text_have_a_test_share():
    assert prepared(image_folders(count=10), SHARE).description.class_rows["test"] == (2, 2)
    whole = prepared(prose(), {"data.validation_fraction": 0}).tokens["train"]
    tokens = prepared(prose(), SHARE).tokens
    assert [len(tokens[split]) for split in ("train", "validation", "test")] == [1848, 264, 528]
    assert tokens["test"].tolist() == whole[-528:].tolist()


def built_on(dataset, settings):
    user = UserObjects(data={"train": dataset}, model=linear())
    with ExitStack() as cleanup:
        return replace(builder(), user=user).build_new(Recipe().changed(settings), cleanup).data


def test_a_dataset_is_split_as_its_arrays_would_be():
    dataset = Rows()
    x, y = next(iter(DataLoader(dataset, len(dataset))))
    for settings in (SHARE, {"data.folds": 3, "data.fold": 2, "data.split_seed": 5, **SHARE}):
        chosen = {name: set(split.chosen.tolist()) for name, split in built_on(dataset, settings).datasets.items()}
        assert chosen == numbers(prepared(npz(x=x, y=y), settings))
    sampled = DataLoader(dataset, 8, sampler=WeightedRandomSampler([1.0] * len(dataset), 16))
    with pytest.raises(InputError, match=r"a sampler, so data\.folds cannot apply"):
        built_on(sampled, {"data.folds": 3})


@pytest.mark.parametrize(
    ("arrays", "settings", "message"),
    [
        ({}, {"data.folds": 20}, "12 rows to cut into folds, too few for 20 folds. Set data.folds to 12 or fewer"),
        ({}, {"data.folds": 12, "data.split": "ordered"}, "to 11 or fewer"),
        ({"person": np.arange(12) % 4}, {"data.folds": 5, "data.group": "person"}, "4 groups to cut into folds"),
        ({}, {"data.fold": 2}, "there are no folds"),
        ({}, {"data.folds": 3, "data.fold": 4}, "there are 3 folds"),
        ({}, {"data.test_fraction": 0.9}, "no rows to train on"),
        ({"x_test": X[:3], "y_test": Y[:3]}, SHARE, "test rows of its own"),
        ({"x": np.ones((12, 2))}, {"data.folds": 2, "data.repeats": "drop"}, "Every row of fold 1 is dropped"),
    ],
)
def test_shares_and_folds_that_cannot_be_are_refused(arrays, settings, message):
    with pytest.raises(InputError, match=message):
        prepared(npz(**{"x": X[:12], "y": Y[:12]} | arrays), settings)


def test_a_text_has_no_folds_and_no_split_seed():
    assert "no effect" in finding(prepared(prose(), {"data.split_seed": 1}).description, "split seed").text
    with pytest.raises(InputError, match="no rows to cut into folds"):
        prepared(prose(), {"data.folds": 3})


def test_too_few_rows_of_a_class_or_too_few_groups_to_validate_get_a_warning():
    rare = prepared(npz(x=X, y=np.repeat([0, 1, 2], [50, 50, 3])), {"data.folds": 5})
    assert "Class 2 has fewer rows than there are folds" in finding(rare.description, "rare class").text
    two = prepared(npz(x=X, y=Y, site=GROUPS % 2), {"data.folds": 2, "data.group": "site"})
    assert "last weights are scored" in finding(two.description, "no validation").text
