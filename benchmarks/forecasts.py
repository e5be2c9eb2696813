"""The tuned preset's forecasts: python benchmarks/forecasts.py FOLDER [ett | ahead | walks] [--seeds 3] [--classic]

The folder holds ETTh1.csv, pollution.csv and daily-min-temperatures.csv.

`ett` times one `trainreel train` command for each seed, by the usual test: 8,640 rows to train, 2,880 to validate and
2,880 to test, with 336 rows in and 96 out. The MSE is worked out again in NumPy, from the answers of the ONNX file.
`ahead` forecasts the last fifth of the other two files one step ahead, with the suggested history. The last value
and ridge regression are worked out in NumPy on the same rows. `walks` does the same for random walks.
"""

import argparse
import csv
import logging
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from processes import TRAINREEL, measure

import trainreel
from trainreel.engine.data.prepare.opening import open_data
from trainreel.engine.progress import ignore_progress
from trainreel.engine.settings.recipe import Recipe

TRAINED, TESTED, HISTORY, HORIZON = 8640, 2880, 336, 96
TEST_SHARE, VALIDATION_SHARE = 0.2, 0.1
PENALTIES = 10.0 ** np.arange(-1, 6)
WALK_ROWS, WALKS = (300, 3000), 10


class Case(NamedTuple):
    """A file to forecast one step ahead, and its values with a row for each time. The first column is the target."""

    path: Path
    settings: dict[str, Any]
    values: np.ndarray


class Errors(NamedTuple):
    """The test RMSE of the network and of the two baselines."""

    history: int
    network: float
    last_value: float
    ridge: float


def read_columns(path: Path) -> dict[str, np.ndarray]:
    with path.open(encoding="utf-8", newline="") as file:
        names, *rows = filter(None, csv.reader(file))
    return dict(zip(names, np.array(rows).T, strict=True))


def ett(folder: Path, work: Path, preset: str, seeds: int) -> None:
    lines = (folder / "ETTh1.csv").read_text(encoding="utf-8").splitlines(keepends=True)
    (work / "ett.csv").write_text("".join(lines[: 1 + TRAINED + 2 * TESTED]), encoding="utf-8")
    columns = read_columns(work / "ett.csv")
    del columns["date"]
    settings = {"task": "forecast", "target": list(columns), "history": HISTORY, "horizon": HORIZON}
    settings |= {"test_fraction": 0.2, "validation_fraction": 0.2}
    command = [*TRAINREEL, "train", "ett.csv", "--set", f"training.preset={preset}"]
    command += [part for name, value in settings.items() for part in ("--set", f"data.{name}={value}")]
    for seed in range(seeds):
        reel = work / f"ett-{preset}-{seed}.reel"
        usage = measure([*command, "--out", reel.name, "--set", f"training.seed={seed}"], work, most_seconds=3600)
        if usage.status:
            sys.exit(usage.output)
        summary = trainreel.read_summary(reel)
        scores = ", ".join(f"{split} MSE {summary[split]['loss']:.4f}" for split in ("validation", "test"))
        print(
            f"ETTh1, {preset}, seed {seed}: {scores}; {usage.seconds:.0f} s, {usage.processor_seconds:.0f} of them busy"
        )
    trainreel.export_weights(reel, work / f"{preset}.onnx")
    check_in_numpy(work / f"{preset}.onnx", np.array(list(columns.values()), float).T)


def check_in_numpy(model: Path, values: np.ndarray) -> None:
    import onnxruntime

    rows = sliding_window_view(values[-TESTED - HISTORY :], HISTORY + HORIZON, axis=0).transpose(0, 2, 1)
    past, actual, spread = rows[:, :HISTORY], rows[:, HISTORY:], values[:TRAINED].std(0)
    session = onnxruntime.InferenceSession(model)
    [answers] = session.run(["output"], {"input": past.astype(np.float32)})
    own, last = (np.mean(((each - actual) / spread) ** 2) for each in (answers.reshape(actual.shape), past[:, -1:]))
    print(f"In NumPy, on {len(rows):,} windows: {own:.4f} for the last seed, and {last:.4f} for the last value")


def real_cases(folder: Path) -> Iterator[Case]:
    columns = read_columns(path := folder / "pollution.csv")
    names = ["pm2.5", "DEWP", "TEMP", "PRES", "Iws", "Is", "Ir"]
    numbers = [np.where(columns[name] == "NA", "nan", columns[name]).astype(float) for name in names]
    winds = [columns["cbwd"] == wind for wind in np.unique(columns["cbwd"])]
    yield Case(path, {"data.target": "pm2.5"}, np.column_stack([*numbers, *winds]))

    columns = read_columns(path := folder / "daily-min-temperatures.csv")
    days = columns["Date"].astype("datetime64[D]").astype(int)
    values = np.full((days[-1] - days[0] + 1, 1), np.nan)
    values[days - days[0], 0] = columns["Temp"].astype(float)
    yield Case(path, {}, values)


def one_step_ahead(case: Case, work: Path, preset: str, seed: int) -> Errors:
    settings = {"training.preset": preset, "training.seed": seed, "training.threads": 1}
    settings |= {"data.task": "forecast", "data.test_fraction": TEST_SHARE, **case.settings}
    with TemporaryDirectory(dir=work) as folder:
        run = trainreel.train(case.path, Path(folder, "run.reel"), settings)
    data = open_data(Recipe().changed({"data.path": str(case.path), **settings})).prepare(ignore_progress)
    history, windows = data.description.preprocessing.input_shape[-1], data.description.rows["test"]
    return Errors(history, run["test"]["rmse"], *baselines(case.values, history, windows))


def baselines(values: np.ndarray, history: int, windows: int) -> tuple[float, float]:
    """Return the test RMSE of the last value and of ridge regression, whose penalty the validation rows choose."""
    first_test = len(values) - round(TEST_SHARE * len(values))
    first_validation = first_test - round(VALIDATION_SHARE * len(values))
    mean, spread = np.nanmean(values[:first_validation], 0), np.nanstd(values[:first_validation], 0)
    scaled = (values - mean) / spread
    places = np.where(np.isnan(scaled), 0, np.arange(len(values))[:, None])
    carried = np.nan_to_num(np.take_along_axis(scaled, np.maximum.accumulate(places), 0))
    rows = history + np.flatnonzero(~np.isnan(scaled[history:, 0]))
    past = sliding_window_view(carried, history, axis=0)[rows - history].reshape(len(rows), -1)
    inputs, actual = np.column_stack([past, np.ones(len(rows))]), scaled[rows, 0]
    train, test = rows < first_validation, rows >= first_test
    if test.sum() != windows:
        sys.exit(f"The run has {windows:,} test windows, but NumPy has {test.sum():,}.")

    def rmse(answers: np.ndarray, chosen: np.ndarray) -> float:
        return float(np.sqrt(np.mean((answers - actual)[chosen] ** 2)) * spread[0])

    gram, products = inputs[train].T @ inputs[train], inputs[train].T @ actual[train]
    fits = [inputs @ np.linalg.solve(gram + penalty * np.eye(len(gram)), products) for penalty in PENALTIES]
    return rmse(carried[rows - 1, 0], test), rmse(min(fits, key=lambda fit: rmse(fit, ~train & ~test)), test)


def ahead(folder: Path, work: Path, preset: str, seeds: int) -> None:
    for case in real_cases(folder):
        errors = [one_step_ahead(case, work, preset, seed) for seed in range(seeds)]
        own, (history, _, last, ridge) = ", ".join(f"{each.network:.4g}" for each in errors), errors[0]
        print(f"{case.path.name}, {preset}, history {history}: RMSE {own}; last value {last:.4g}, ridge {ridge:.4g}")


def walks(work: Path, preset: str) -> None:
    for rows in WALK_ROWS:
        ratios = []
        for seed in range(WALKS):
            values = np.random.default_rng(seed).normal(size=(rows, 1)).cumsum(0)
            np.savetxt(work / "walk.csv", values, header="value", comments="")
            errors = one_step_ahead(Case(work / "walk.csv", {}, values), work, preset, seed)
            ratios.append(errors.network / errors.last_value)
        figures = f"{fmean(ratios):.3f} times the last value's RMSE, from {min(ratios):.3f} to {max(ratios):.3f}"
        print(f"{WALKS} random walks of {rows:,} rows, {preset}: {figures}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("part", nargs="?", choices=["ett", "ahead", "walks"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--classic", action="store_true", help="measure the classic preset too")
    options = parser.parse_args()
    logging.getLogger("trainreel").setLevel(logging.ERROR)
    with TemporaryDirectory() as work:
        for preset in ("tuned", "classic") if options.classic else ("tuned",):
            if options.part in (None, "ett"):
                ett(options.folder, Path(work), preset, options.seeds)
            if options.part in (None, "ahead"):
                ahead(options.folder, Path(work), preset, options.seeds)
            if options.part in (None, "walks"):
                walks(Path(work), preset)


if __name__ == "__main__":
    main()
