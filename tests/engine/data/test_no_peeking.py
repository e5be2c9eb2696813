"""Seeded properties of series: whatever is done to later rows, nothing that comes before them changes."""

from pathlib import Path

import numpy as np
import pytest
import torch
from samples import prepared, rebuilt_run
from series import hours, write

from trainreel.engine import train
from trainreel.engine.data.loaders.windows import WindowLoader
from trainreel.engine.progress import ignore_progress

ROWS = 260


def made_up(random):
    """Return the columns of a log with missing values, absent rows and maybe two series, and settings for it."""
    sites = random.randint(1, 3)
    hour = np.flatnonzero(random.rand(ROWS) > 0.01).repeat(sites)
    columns = {
        "time": hours(ROWS)[hour],
        "site": np.resize(["a", "b"][:sites], len(hour)),
        "heat": np.where(random.rand(len(hour)) < 0.2, np.nan, random.randn(len(hour))),
        "wind": random.choice(["north", "south"], len(hour)),
        "load": np.where(random.rand(len(hour)) < 0.02, np.nan, np.sin(hour / 2) + random.randn(len(hour)) / 5),
    }
    is_forecast = random.rand() < 0.7
    settings = {
        "data.task": "forecast" if is_forecast else "regression",
        "data.target": ["load"],
        "data.time": ["time"],
        "data.inputs": ["heat", "wind"],
        "data.group": "site" if sites > 1 else None,
        "data.split": "ordered",
        "data.horizon": random.randint(1, 5) if is_forecast else None,
        "data.history": random.randint(1, 12),
        "data.stride": random.randint(1, 3),
        "data.scale": str(random.choice(["auto", "robust", "unit"])),
        "data.validation_fraction": 0.2,
    }
    aside = [{"data.test_fraction": 0.2}, {"data.folds": 2, "data.fold": 2}, {"data.history": None}]
    return columns, settings | aside[random.randint(3)]


def changed_from(columns, time, random):
    """Return the columns with other values, missing ones and a new category in some rows from `time` on."""
    is_later = columns["time"] >= time
    chosen = (columns["time"] == time) | (is_later & (random.rand(len(is_later)) < 0.5))
    wild = np.where(random.rand(2, len(chosen)) < 0.03, np.nan, 1e3 * random.randn(2, len(chosen)))
    new = {"heat": wild[0], "load": wild[1], "wind": "storm"}
    return columns | {name: np.where(chosen, values, columns[name]) for name, values in new.items()}


def target_times(data, name):
    """Return the time of each window's first target row in a split, in seconds."""
    split = data.splits[name]
    arrays = split.concat
    return arrays.series.grid.times[arrays.starts[split.assignment == split.side] + arrays.windows.target_rows.start]


def samples_before(data, time):
    """Return, by split and first place, each window whose rows all come before a time, as the model reads it."""
    loader, found = WindowLoader(data, 0, torch.device("cpu"), ignore_progress), {}
    for name, split in data.splits.items():
        arrays = split.concat
        [batch] = loader.batches(name, 10**6)
        for start, inputs, target in zip(arrays.starts[split.assignment == split.side], *batch.tensors, strict=True):
            if arrays.series.grid.times[start + arrays.windows.length - 1] < time:
                found[name, start] = inputs.tolist(), target.tolist()
    return found


def some_time(columns, random, earliest, hours_on):
    """Return one of the log's times within so many hours from `earliest`, as text and in seconds."""
    seconds = columns["time"].astype("datetime64[s]").astype(float)
    row = random.choice(np.flatnonzero((seconds >= earliest) & (seconds < earliest + 3600 * hours_on)))
    return columns["time"][row], seconds[row]


@pytest.mark.parametrize("seed", range(25))
def test_rows_after_training_change_no_statistic_and_no_earlier_window(seed):
    random = np.random.RandomState(seed)
    columns, settings = made_up(random)
    before = prepared(write(**columns), settings)
    first_held_out = target_times(before, "validation").min()
    text, seconds = some_time(columns, random, first_held_out, hours_on=1 if seed % 2 else 60)
    after = prepared(write("changed.csv", **changed_from(columns, text, random)), settings)
    assert after.description.fingerprint != before.description.fingerprint
    assert after.description.preprocessing == before.description.preprocessing
    earlier = samples_before(before, seconds)
    assert samples_before(after, seconds) == earlier
    assert len(earlier) >= before.description.rows["train"]


@pytest.mark.parametrize("seed", range(10))
def test_no_row_changes_an_earlier_windows_own_values_even_within_training(seed):
    random = np.random.RandomState(seed)
    columns, settings = made_up(random)
    settings |= {"data.scale": "none", "data.history": 6, "data.inputs": ["heat"]}
    columns["heat"][::3] = 1.5  # so that no window takes the training mean, which a training row does change
    before = prepared(write(**columns), settings)
    text, seconds = some_time(columns, random, columns["time"][60].astype("datetime64[s]").astype(float), hours_on=150)
    after = prepared(write("changed.csv", **changed_from(columns, text, random)), settings)
    assert samples_before(after, seconds) == samples_before(before, seconds) != {}


@pytest.mark.parametrize("seed", range(4))
def test_test_rows_change_neither_the_weights_nor_an_earlier_forecast(seed):
    random = np.random.RandomState(seed)
    columns, settings = made_up(random)
    settings |= {"data.task": "forecast", "data.folds": None, "data.fold": None, "data.test_fraction": 0.3}
    settings |= {"training.preset": ["classic", "tuned"][seed % 2], "stop.max_steps": 12}
    data = prepared(write(**columns), settings)
    text, seconds = some_time(columns, random, target_times(data, "test").min() + 12 * 3600, hours_on=20)

    def weights_and_forecasts(name, values):
        summary = train(write(f"{name}.csv", **values), Path(f"{name}.reel"), settings)
        with rebuilt_run(f"{name}.reel") as built, torch.no_grad():
            split, arrays = built.data.splits["test"], built.data.splits["test"].concat
            [batch] = built.trainer.loader.batches("test", 10**6)
            starts = arrays.starts[split.assignment == split.side]
            is_earlier = arrays.series.grid.times[starts + arrays.windows.length - 1] < seconds
            forecasts = built.trainer.model.eval()(batch.tensors[0])[is_earlier]
        return summary["weights_sha256"], summary["validation"], forecasts.flatten().tolist(), summary["test"]

    *kept, score = weights_and_forecasts("a", columns)
    *again, other_score = weights_and_forecasts("b", changed_from(columns, text, random))
    assert again[:2] == kept[:2]
    assert again[2] == pytest.approx(kept[2], abs=1e-5)  # in a batch of another size
    assert kept[2]
    assert other_score != score
