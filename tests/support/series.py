"""Small series that tests make."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from trainreel.engine.data.prepare.opening import open_data
from trainreel.engine.progress import ignore_progress
from trainreel.engine.settings.recipe import Recipe

FORECAST = {"data.task": "forecast", "data.target": ["load"], "data.history": 24, "data.horizon": 3}
LABELLED = {"data.target": ["state"], "data.history": 8, "data.validation_fraction": 0.2}


def hours(rows, start="2024-03-01T00"):
    """Return this many hours as texts such as 2024-03-01 05:00."""
    return np.char.replace(np.datetime_as_string(np.datetime64(start, "m") + 60 * np.arange(rows)), "T", " ")


def write(name="log.csv", **columns):
    """Save columns as CSV. NaN is an empty cell."""
    table = pa.table({title: pa.array(np.asarray(values), from_pandas=True) for title, values in columns.items()})
    pyarrow.csv.write_csv(table, name)
    return Path(name).resolve()


def log_columns(rows=300, seed=0):
    """Return an hourly log in which `load` has a daily wave, and follows `heat` of three hours before."""
    random = np.random.RandomState(seed)
    heat = random.randn(rows + 3)
    load = 50 + 10 * np.sin(2 * np.pi * np.arange(rows) / 24) + 2 * heat[:-3] + 0.3 * random.randn(rows)
    wind = random.choice(["north", "south", "calm"], rows)
    return {"time": hours(rows), "heat": heat[3:].round(4), "wind": wind, "load": load.round(4)}


def log(name="log.csv", rows=300, seed=0):
    return write(name, **log_columns(rows, seed))


def labelled_columns(rows=400, seed=0):
    """Return a log whose `state` changes every 20 rows, and shows in how strongly `x` and `y` shake."""
    random = np.random.RandomState(seed)
    is_running = np.arange(rows) // 20 % 2 == 1
    x, y = (random.randn(2, rows) * np.where(is_running, 3, 0.3)).round(4)
    return {"time": hours(rows), "x": x, "y": y, "state": np.where(is_running, "running", "idle")}


def labelled_log(name="log.csv", rows=400, seed=0):
    return write(name, **labelled_columns(rows, seed))


def prepared(path, settings=None):
    return open_data(Recipe().changed({"data.path": str(path), **(settings or {})})).prepare(ignore_progress)


def shops(name="shops.csv", sizes=(("big", 10_000), ("mid", 500), ("kiosk", 30)), rows=300, seed=0):
    """Save the `load` of series of very different sizes, each with a wave and noise in proportion."""
    random, names = np.random.RandomState(seed), [shop for shop, _ in sizes]
    wave = 1 + 0.2 * np.sin(2 * np.pi * np.arange(rows) / 6)
    load = np.concatenate([size * (wave + 0.05 * random.randn(rows)) for _, size in sizes]).round(3)
    return write(name, time=np.tile(hours(rows), len(sizes)), shop=np.repeat(names, rows), load=load)
