"""Preparing a series: the ordinary scan of its rows, split by time, and then their windows."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import Chunk
from trainreel.engine.data.description import DataDescription, Scaling, SplitName
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.names import LEFT_OUT
from trainreel.engine.data.prepare.prepared import PreparedData, split_as_assigned
from trainreel.engine.data.prepare.roles import Roles
from trainreel.engine.data.prepare.scan import Scan
from trainreel.engine.data.prepare.series.choosing import FORECAST
from trainreel.engine.data.prepare.series.cutting import window_arrays
from trainreel.engine.data.prepare.series.gridded import Series
from trainreel.engine.data.prepare.series.planning import WindowPlan, WindowPlanner
from trainreel.engine.data.prepare.series.splitting import with_split_chosen
from trainreel.engine.data.prepare.splits import KEPT, UNUSED, count_codes, locate_split
from trainreel.engine.data.reading import Reading
from trainreel.engine.data.times.grid import ABSENT, TimeGrid, lay_out
from trainreel.engine.progress import ProgressCallback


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
        return _SeriesScan(self, on_progress).prepared(seed)


def open_series(roles: Roles, settings: Reading) -> OpenedSeries:
    """Put each split's table in time order. `settings` are those of a `SeriesChoice`, with the time filled in."""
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
    _plan: WindowPlan
    """Made when the scan assigns the rows to the splits."""

    def __init__(self, opened: OpenedSeries, on_progress: ProgressCallback) -> None:
        super().__init__(opened.roles, opened.settings, on_progress, verbatim=False)
        self._grids = opened.grids

    def prepared(self, seed: int) -> PreparedData:
        """Scan the rows, and return the data with their windows as its samples."""
        by_row = self.run(seed).description
        windows, starts = self._plan.windows, self._plan.starts
        preprocessing = by_row.preprocessing.in_windows(windows)
        tables = self._roles.knowing(preprocessing.categories).concats
        arrays = {
            home: window_arrays(Series(grid, tables[home]), windows, starts[home])
            for home, grid in self._grids.items()
            if len(starts[home])
        }
        changes = {"preprocessing": preprocessing, "fingerprint": self._fingerprint(by_row)}
        return split_as_assigned(by_row.model_copy(update=changes), arrays, self._plan.assignments)

    def _assign(self, codes: dict[SplitName, Values], seed: int) -> dict[SplitName, Values]:
        """Split the rows, and plan the windows at once, so that a series too short for them is refused early."""
        series = {home: Series(grid, self._concats[home]) for home, grid in self._grids.items()}
        numeric_inputs = len(self._train.inputs) - len(self._roles.choice.categories)
        self._plan = WindowPlanner(series, codes, self._settings, seed, numeric_inputs).plan()
        self._findings += self._plan.findings
        return {home: np.where(codes[home] == LEFT_OUT, UNUSED, sides) for home, sides in self._plan.sides.items()}

    def _known_from(self, assignment: Values) -> Values | None:
        """Return the mask of the training rows, whose categories alone the model knows."""
        mask: Values = assignment == KEPT
        return mask

    def _count(self, split: SplitName, codes: Mapping[SplitName, Values], assignments: object, classes: int) -> Values:
        """Return a split's windows of each class."""
        plan = self._plan
        home, side = locate_split(plan.sides, split)
        of_windows = codes[home][plan.windows.target_rows.start :][plan.starts[home]]
        return count_codes(of_windows, classes, plan.assignments[home], side)

    def _counts_missing(self, home: SplitName, chunk: Chunk, sides: Values) -> Values:
        """Count all the table's rows, since a window reads those with no target too. Gaps have their own warning."""
        places = np.arange(chunk.rows.start, chunk.rows.stop)
        has_row: Values = self._grids[home].rows_at(places) != ABSENT
        return has_row

    def _filled_finding(self, missing: int, scaling: Scaling) -> Finding:
        text = f"Missing inputs are filled with the last known value in their window: {missing:,} in all."
        return Finding(kind="filled", text=text)

    def _fingerprint(self, by_row: DataDescription) -> str:
        """Return a hash of the rows' fingerprint and their times, which are as much the data as the values are."""
        digest = hashlib.sha256(by_row.fingerprint.encode())
        for grid in self._grids.values():
            for values in (grid.times, grid.bounds.astype(np.int64), grid.series.astype(np.int64)):
                digest.update(np.ascontiguousarray(values).data)
        return digest.hexdigest()
