"""Preparing a series: the ordinary scan of its rows, split by time, and then their windows."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SPLITS, DataDescription, Scaling, SplitName
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.ids import ArrayIds
from trainreel.engine.data.names import LEFT_OUT
from trainreel.engine.data.prepare.prepared import PreparedData, Split
from trainreel.engine.data.prepare.roles import Roles
from trainreel.engine.data.prepare.scan import Scan
from trainreel.engine.data.prepare.series.choosing import FORECAST
from trainreel.engine.data.prepare.series.cutting import assign_windows, whole_windows, window_arrays, with_target
from trainreel.engine.data.prepare.series.gridded import Series
from trainreel.engine.data.prepare.series.shortage import no_windows
from trainreel.engine.data.prepare.series.splitting import assign_places, needs_validation_window, with_split_chosen
from trainreel.engine.data.prepare.series.suggesting import find_period, suggest_history
from trainreel.engine.data.prepare.splits import KEPT, UNUSED, count_codes, locate_split
from trainreel.engine.data.prepare.splitting import sets_rows_aside
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.times.grid import TimeGrid, lay_out
from trainreel.engine.data.timing import counted
from trainreel.engine.data.windows import Windows
from trainreel.engine.progress import ProgressCallback

_MOST_STUDIED_ROWS = 100_000
_FEW_WINDOWS = 20


@dataclass(frozen=True)
class OpenedSeries:
    """The tables of a series, put in time order. Their rows have not been scanned yet."""

    roles: Roles
    """With a row for each place of a grid."""
    grids: Mapping[SplitName, TimeGrid]
    settings: Reading

    @property
    def forecasts(self) -> bool:
        return self.settings.task == FORECAST

    def prepare(self, seed: int, on_progress: ProgressCallback) -> PreparedData:
        return _SeriesScan(self, seed, on_progress).prepared()


def open_series(roles: Roles, settings: Reading) -> OpenedSeries:
    """`settings` are those of a `SeriesChoice`."""
    grids: dict[SplitName, TimeGrid] = {}
    settings = settings.model_copy(update={"target": roles.choice.target})
    for home in roles.concats:
        [table] = roles.other_files.get(home, roles.source).shards  # whose categories are not yet one-hot
        grids[home] = lay_out(table, settings, grids["train"].timing if grids else None)
    concats = {home: Series.of(grids[home], table).table for home, table in roles.concats.items()}
    findings = [*roles.findings, *(finding for grid in grids.values() for finding in grid.findings)]
    settings = with_split_chosen(settings, forecasts=settings.task == FORECAST)
    return OpenedSeries(replace(roles, concats=concats, findings=findings), grids, settings)


class _SeriesScan(Scan):
    """A scan whose rows are a grid's places. So the scaling is by column, and counts each training row once."""

    has_lone_rows = False

    def __init__(self, opened: OpenedSeries, seed: int, on_progress: ProgressCallback) -> None:
        super().__init__(opened.roles, opened.settings, on_progress, verbatim=False)
        self._opened, self._seed = opened, seed
        self._validates = "validation" not in opened.grids
        self._codes: dict[SplitName, Values] = {}
        self._sides: dict[SplitName, Values] = {}
        self._starts: dict[SplitName, Values] = {}
        self._of_windows: dict[SplitName, Values] = {}
        self._windows = Windows(history=1, horizon=0)

    def prepared(self) -> PreparedData:
        by_row = self.run(self._seed).description
        preprocessing = by_row.preprocessing.in_windows(self._windows)
        tables = self._roles.knowing(preprocessing.categories).concats
        arrays = {
            home: window_arrays(Series(grid, tables[home]), self._windows, self._starts[home])
            for home, grid in self._opened.grids.items()
            if len(self._starts[home])
        }
        ids = {home: ArrayIds(home, arrays) for home in arrays}
        splits = {}
        for split in filter(by_row.rows.get, SPLITS):
            home, side = locate_split(self._of_windows, split)
            splits[split] = Split(arrays[home], self._of_windows[home], side, preprocessing, ids=ids[home])
        changes = {"preprocessing": preprocessing, "fingerprint": self._fingerprint(by_row)}
        return PreparedData(by_row.model_copy(update=changes), splits, ids=ids)

    def _assign(self, codes: dict[SplitName, Values], seed: int) -> dict[SplitName, Values]:
        """Split the rows, and then cut the windows, so that a series too short for them is refused early."""
        settings, grids = self._settings, self._opened.grids
        self._codes = codes
        self._sides = {home: np.full(len(each), KEPT, np.uint8) for home, each in codes.items()}
        self._sides["train"] = assign_places(grids["train"], codes["train"], settings, seed, validates=self._validates)
        if settings.folds != "off" and "test" in codes:  # it is kept for the final model
            self._sides["test"][:] = UNUSED
        self._windows = self._chosen_windows()
        self._cut()
        return {home: np.where(codes[home] == LEFT_OUT, UNUSED, sides) for home, sides in self._sides.items()}

    def _chosen_windows(self) -> Windows:
        """All folds go by the rows that a run without folds trains on, so that they have the same windows."""
        settings, grid = self._settings, self._opened.grids["train"]
        horizon = (settings.horizon or 1) if self._opened.forecasts else 0
        sides = self._sides["train"]
        if settings.folds != "off":
            whole = settings.model_copy(update={"folds": "off", "fold": 1})
            sides = assign_places(grid, self._codes["train"], whole, self._seed, validates=self._validates)
        trained = np.add.reduceat(sides == KEPT, grid.bounds[:-1], dtype=np.int64)
        first, rows = int(grid.bounds[trained.argmax()]), int(trained.max())
        series, stop = Series(grid, self._train), first + max(min(rows, _MOST_STUDIED_ROWS), 1)
        numeric = len(self._train.inputs) - len(self._roles.choice.categories)
        values = series.target(first, stop) if horizon else series.inputs(first, stop)[:, :numeric]
        history = settings.history or suggest_history(values, grid.timing, horizon, _room(grid, sides, horizon))
        windows = Windows(
            history=history,
            horizon=horizon,
            stride=settings.stride,
            period=find_period(values, grid.timing, history) if horizon else None,
            timing=grid.timing,
            group=settings.group,
            is_split_by_time=settings.split == "ordered",
        )
        if settings.history is None:
            text = f"Suggested a history of {windows.rows_in_words(history)}."
            self._findings.append(Finding(kind="history", text=text, setting="data.history", is_warning=False))
        return windows

    def _cut(self) -> None:
        windows, settings, without_target = self._windows, self._settings, 0
        for home, grid in self._opened.grids.items():
            whole = whole_windows(grid, windows.length, windows.stride)
            self._starts[home] = with_target(whole, windows, self._codes[home] != LEFT_OUT)
            self._of_windows[home] = assign_windows(self._starts[home], windows, self._sides[home])
            without_target += len(whole) - len(self._starts[home])
        is_wanted = {
            "train": True,
            "validation": not self._validates or needs_validation_window(settings),
            "test": sets_rows_aside(settings) or "test" in self._sides,
        }
        for split in filter(is_wanted.get, SPLITS):
            home, side = locate_split(self._sides, split)
            is_too_few_groups = settings.split == "group" and side not in self._sides[home]
            if side not in self._of_windows[home] and not is_too_few_groups:
                rows = Series(self._opened.grids[home], self._concats[home])
                is_shared = home == "train"
                raise no_windows(rows, split, windows, settings, validates=self._validates, is_shared=is_shared)
        if (count := int(np.count_nonzero(self._of_windows["train"] == KEPT))) < _FEW_WINDOWS:
            text = (
                f"Training has only {counted(count, 'window')}, so the model and its scores are much a matter of luck."
            )
            self._findings.append(Finding(kind="few windows", text=text))
        if without_target:
            what = "a missing value to forecast" if windows.horizon else "no target in their last row"
            text = f"Windows with {what} are left out: {without_target:,} in all."
            self._findings.append(Finding(kind="no target", text=text))

    def _known_from(self, assignment: Values) -> Values | None:
        mask: Values = assignment == KEPT
        return mask

    def _count(self, split: SplitName, codes: Mapping[SplitName, Values], assignments: object, classes: int) -> Values:
        home, side = locate_split(self._sides, split)
        of_windows = codes[home][self._windows.target_rows.start :][self._starts[home]]
        return count_codes(of_windows, classes, self._of_windows[home], side)

    def _filled_finding(self, missing: int, scaling: Scaling) -> Finding:
        text = f"Missing inputs are filled with the last known value in their window: {missing:,} in all."
        return Finding(kind="filled", text=text)

    def _fingerprint(self, by_row: DataDescription) -> str:
        """The times are as much the data as the values are."""
        digest = hashlib.sha256(by_row.fingerprint.encode())
        for grid in self._opened.grids.values():
            for values in (grid.times, grid.bounds.astype(np.int64), grid.series.astype(np.int64)):
                digest.update(np.ascontiguousarray(values).data)
        return digest.hexdigest()


def _room(grid: TimeGrid, sides: Values, horizon: int) -> int:
    """Return the longest history with which every side still has a window."""
    within = np.arange(1, len(sides) + 1) - np.repeat(grid.bounds[:-1], np.diff(grid.bounds))
    longest = []
    for side in np.unique(sides[sides != UNUSED]):
        on_side = np.add.reduceat(sides == side, grid.bounds[:-1], dtype=np.int64).max()
        longest.append(within[sides == side].max() - horizon if horizon else on_side)
    return max(int(min(longest, default=1)), 1)
