"""The tuned preset's test error and processor time on a folder of tables, as ratios to CatBoost's defaults.

pip install catboost
python benchmarks/tables.py FOLDER [--classic] [--only NAME ...]

Each table is a folder with train.csv and test.csv, whose column `target` holds numbers, or classes that are not
numbers. The error is the RMSE or, for classes, the root of the Brier score. Everything runs on one thread, in this
process, and the time is that of reading and training. Without CatBoost, its figures come from FOLDER/peers.json,
as {TABLE: {"catboost": {"error": …, "seconds": …}}}, and were perhaps timed on another machine.
"""

import argparse
import csv
import json
import logging
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from time import process_time
from typing import NamedTuple

import numpy as np

import trainreel

TARGET = "target"
MISSING = ("", "NA", "?")

Columns = dict[str, tuple[str, ...]]


class Result(NamedTuple):
    """How one tool did on one table."""

    error: float
    seconds: float


def read_columns(path: Path) -> Columns:
    with path.open(encoding="utf-8", newline="") as file:
        names, *rows = csv.reader(file)
    return dict(zip(names, zip(*rows, strict=True), strict=True))


def as_numbers(cells: tuple[str, ...]) -> list[float] | None:
    """Return a column's numbers, or None if it holds text."""
    try:
        return [np.nan if cell in MISSING else float(cell) for cell in cells]
    except ValueError:
        return None


def root_brier(probabilities: np.ndarray, classes: list[str], actual: tuple[str, ...]) -> float:
    is_true = np.array(actual)[:, None] == np.array(classes)
    unseen = ~is_true.any(axis=1)  # a class that training lacked had the probability 0
    return float(np.sqrt((((probabilities - is_true) ** 2).sum(axis=1) + unseen).mean()))


def rmse(predicted: np.ndarray, actual: tuple[str, ...]) -> float:
    return float(np.sqrt(np.mean((predicted - np.array(actual, float)) ** 2)))


def with_trainreel(table: Path, preset: str, seed: int) -> Result:
    actual = read_columns(table / "test.csv")[TARGET]
    has_classes = as_numbers(actual) is None
    settings = {
        "training.preset": preset,
        "training.seed": seed,
        "training.threads": 1,
        "training.device": "cpu",
        "data.target": TARGET,
        "data.task": "classification" if has_classes else "regression",
        "data.companions": False,
    }
    with TemporaryDirectory() as folder:
        reel, out = Path(folder, "run.reel"), Path(folder, "answers.csv")
        began = process_time()
        trainreel.train(table / "train.csv", reel, settings)
        seconds = process_time() - began
        trainreel.predict(reel, table / "test.csv", out)
        answers = read_columns(out)
    if not has_classes:
        return Result(rmse(np.array(answers["prediction"], float), actual), seconds)
    classes = [name.removeprefix("probability_") for name in answers if name.startswith("probability_")]
    probabilities = np.array([answers[f"probability_{name}"] for name in classes], float).T
    return Result(root_brier(probabilities, classes, actual), seconds)


def with_catboost(table: Path) -> Result:
    import catboost

    began = process_time()
    train, test = read_columns(table / "train.csv"), read_columns(table / "test.csv")
    known, actual = train.pop(TARGET), test.pop(TARGET)
    texts = [name for name in train if as_numbers(train[name] + test[name]) is None]
    train_rows, test_rows = (
        np.array([columns[name] if name in texts else as_numbers(columns[name]) for name in train], object).T
        for columns in (train, test)
    )
    numbers = as_numbers(known)
    kind = catboost.CatBoostClassifier if numbers is None else catboost.CatBoostRegressor
    model = kind(thread_count=1, verbose=False, allow_writing_files=False)
    model.fit(train_rows, numbers or list(known), cat_features=[list(train).index(name) for name in texts])
    seconds = process_time() - began
    if numbers is None:
        return Result(root_brier(model.predict_proba(test_rows), list(model.classes_), actual), seconds)
    return Result(rmse(model.predict(test_rows), actual), seconds)


def compare(preset: str, peers: dict[Path, Result], seed: int) -> None:
    print(f"\n{preset:16}{'error':>12}{'CatBoost':>12}{'ratio':>8}{'seconds':>10}{'CatBoost':>10}")
    ratios, seconds = [], 0.0
    for table, peer in peers.items():
        own = with_trainreel(table, preset, seed)
        ratios.append(own.error / peer.error)
        seconds += own.seconds
        figures = f"{own.error:12.5g}{peer.error:12.5g}{ratios[-1]:8.3f}{own.seconds:10.1f}{peer.seconds:10.1f}"
        print(f"{table.name:16}{figures}", flush=True)
    print(f"Error: {geometric_mean(ratios):.3f} of CatBoost's as a geometric mean, and at worst {max(ratios):.3f}.")
    print(f"Time: {seconds:.0f} s, or {seconds / sum(peer.seconds for peer in peers.values()):.2f} times CatBoost's.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--classic", action="store_true", help="measure the classic preset too")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="take only these tables")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    tables = [path.parent for path in sorted(options.folder.glob("*/train.csv"))]
    tables = [table for table in tables if options.only is None or table.name in options.only]
    if not tables:
        parser.error(f"{options.folder} has no such folder with a train.csv")
    if find_spec("catboost"):
        print("CatBoost is run here.")
        peers = {table: with_catboost(table) for table in tables}
    else:
        file = options.folder / "peers.json"
        stored = json.loads(file.read_text(encoding="utf-8")) if file.exists() else {}
        if lacking := [table.name for table in tables if table.name not in stored]:
            parser.error(f"CatBoost is not installed, and {file} has no figures for {', '.join(lacking)}")
        print(f"CatBoost's figures are from {file}.")
        peers = {table: Result(**stored[table.name]["catboost"]) for table in tables}
    logging.getLogger("trainreel").setLevel(logging.ERROR)
    for preset in ("tuned", "classic") if options.classic else ("tuned",):
        compare(preset, peers, options.seed)


if __name__ == "__main__":
    main()
