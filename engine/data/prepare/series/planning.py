"""Planning the samples of a series: the split of its rows, the size of its windows, and which windows are used."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SPLITS, SplitName
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.names import LEFT_OUT
from trainreel.engine.data.prepare.series.choosing import FORECAST
from trainreel.engine.data.prepare.series.cutting import assign_windows, whole_windows, with_target
from trainreel.engine.data.prepare.series.gridded import Series
from trainreel.engine.data.prepare.series.shortage import no_windows
from trainreel.engine.data.prepare.series.splitting import assign_places, needs_validation_window
from trainreel.engine.data.prepare.series.suggesting import find_period, suggest_history
from trainreel.engine.data.prepare.splits import KEPT, UNUSED, locate_split
from trainreel.engine.data.prepare.splitting import sets_rows_aside
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.times.grid import TimeGrid
from trainreel.engine.data.timing import counted
from trainreel.engine.data.windows import Windows

_MOST_STUDIED_ROWS = 100_000
_FEW_WINDOWS = 20


@dataclass(frozen=True, kw_only=True)
class WindowPlan:
    """The windows of a series' tables, and the split that each is in. Each mapping is by the table's split."""

    windows: Windows
    sides: dict[SplitName, Values]
    """The split assignment of the grid's places, whether or not they have a target."""
    starts: dict[SplitName, Values]
    """The first place of each window that has a target."""
    assignments: dict[SplitName, Values]
    """The split assignment of those windows."""
    findings: list[Finding]


@dataclass(frozen=True)
class WindowPlanner:
    """Splits a series' rows and then cuts its windows. It refuses a series that is too short for them."""

    series: Mapping[SplitName, Series]
    """The training table, and any that was given for another split."""
    codes: Mapping[SplitName, Values]
    """For each place of those, its class number, or 0 if there are no classes, or `LEFT_OUT` if it has no target."""
    settings: Reading
    seed: int
    numeric_inputs: int
    """How many of the inputs are numbers. Those come first."""

    def plan(self) -> WindowPlan:
        sides = {home: np.full(len(codes), KEPT, np.uint8) for home, codes in self.codes.items()}
        sides["train"] = self._training_sides(self.settings)
        if self.settings.folds != "off" and "test" in sides:  # it is kept for the final model
            sides["test"][:] = UNUSED
        windows = self._choose_windows(sides["train"])
        starts, assignments, without_target = {}, {}, 0
        for home, series in self.series.items():
            has_target = self.codes[home] != LEFT_OUT
            whole = whole_windows(series.grid, windows.length, windows.stride)
            starts[home] = with_target(whole, windows, has_target)
            assignments[home] = assign_windows(starts[home], windows, sides[home])
            # The warning about gaps already says that their rows are no targets.
            without_target += len(whole) - len(with_target(whole, windows, has_target | ~series.grid.has_row()))
        self._refuse_empty_splits(windows, sides, assignments)
        trained = int(np.count_nonzero(assignments["train"] == KEPT))
        findings = self._findings(windows, trained, without_target)
        return WindowPlan(windows=windows, sides=sides, starts=starts, assignments=assignments, findings=findings)

    @property
    def _validates(self) -> bool:
        """Whether the validation rows are taken from the training table."""
        return "validation" not in self.series

    def _training_sides(self, settings: Reading) -> Values:
        grid = self.series["train"].grid
        return assign_places(grid, self.codes["train"], settings, self.seed, validates=self._validates)

    def _choose_windows(self, sides: Values) -> Windows:
        """Return the form of the windows, with a history that suits the longest stretch of training rows.

        All folds go by the rows that a run without folds trains on, so that they have the same windows.
        """
        settings, series = self.settings, self.series["train"]
        grid = series.grid
        horizon = (settings.horizon or 1) if settings.task == FORECAST else 0
        if settings.folds != "off":
            sides = self._training_sides(settings.model_copy(update={"folds": "off", "fold": 1}))
        trained = np.add.reduceat(sides == KEPT, grid.bounds[:-1], dtype=np.int64)
        first = int(grid.bounds[trained.argmax()])
        stop = first + max(min(int(trained.max()), _MOST_STUDIED_ROWS), 1)
        values = series.target(first, stop) if horizon else series.inputs(first, stop)[:, : self.numeric_inputs]
        history = settings.history or suggest_history(values, grid.timing, horizon, _room(grid, sides, horizon))
        return Windows(
            history=history,
            horizon=horizon,
            stride=settings.stride,
            period=find_period(values, grid.timing, history) if horizon else None,
            timing=grid.timing,
            group=settings.group,
            is_split_by_time=settings.split == "ordered",
        )

    def _refuse_empty_splits(
        self, windows: Windows, sides: dict[SplitName, Values], assignments: Mapping[SplitName, Values]
    ) -> None:
        settings, validates = self.settings, self._validates
        is_wanted = {
            "train": True,
            "validation": not validates or needs_validation_window(settings),
            "test": sets_rows_aside(settings) or "test" in sides,
        }
        for split in filter(is_wanted.get, SPLITS):
            home, side = locate_split(sides, split)
            is_too_few_groups = settings.split == "group" and side not in sides[home]
            if side not in assignments[home] and not is_too_few_groups:
                is_shared = home == "train"
                raise no_windows(self.series[home], split, windows, settings, validates=validates, is_shared=is_shared)

    def _findings(self, windows: Windows, trained: int, without_target: int) -> list[Finding]:
        """Say what history was suggested, and warn of too few training windows and of those that lack a target."""
        findings = []
        if self.settings.history is None:
            text = f"Suggested a history of {windows.rows_in_words(windows.history)}."
            findings.append(Finding(kind="history", text=text, setting="data.history", is_warning=False))
        if trained < _FEW_WINDOWS:
            count = counted(trained, "window")
            text = f"Training has only {count}, so the model and its scores are largely a matter of luck."
            findings.append(Finding(kind="few windows", text=text))
        if without_target:
            what = "a missing value to forecast" if windows.horizon else "no target in their last row"
            text = f"Windows with {what} are left out: {without_target:,} in all."
            findings.append(Finding(kind="no target", text=text))
        return findings


def _room(grid: TimeGrid, sides: Values, horizon: int) -> int:
    """Return the longest history with which every side still has a window."""
    within = np.arange(1, len(sides) + 1) - np.repeat(grid.bounds[:-1], np.diff(grid.bounds))
    longest = []
    for side in np.unique(sides[sides != UNUSED]):
        on_side = np.add.reduceat(sides == side, grid.bounds[:-1], dtype=np.int64).max()
        longest.append(within[sides == side].max() - horizon if horizon else on_side)
    return max(int(min(longest, default=1)), 1)
