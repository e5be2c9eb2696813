"""A run as a viewer follows it: what was stored and what has come since, also averaged by display period."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.experiment.metrics import Column, MetricBlock, MetricHistory, Series, SeriesColumn
from trainreel.engine.experiment.records import ExternalHeader, Measurement, Note, Run
from trainreel.engine.monitoring.best import BestSoFar
from trainreel.engine.monitoring.envelope import Envelope
from trainreel.engine.monitoring.fixes import steps_that_changed
from trainreel.engine.monitoring.tags import Role, draw_log, rows_by_tag
from trainreel.engine.monitoring.wording import load_name
from trainreel.engine.settings.recipe import Edit
from trainreel.engine.settings.triggers import Trigger, trigger

_DISPLAY_PERIOD = "training.display_period"
_ROUNDING = 1e-9
_MOST_LOG_ROWS = 10_000
_ROWS_AT_ONCE = 500
"""Averaging takes several arrays as long as the steps, so a long run is averaged in pieces."""


class DisplayRows:
    """A run's steps averaged by display period, kept up to date as it grows. The last row may be partial.

    An edit of the period takes hold from its step, so earlier rows never change.
    """

    def __init__(self, period: Any, edits: Iterable[Edit] = ()) -> None:
        self._periods = [(0, trigger(period))]
        self._ends = Column(np.int64, 0)
        self._metrics: Mapping[str, Series] = {}
        self._means: dict[str, SeriesColumn] = defaultdict(SeriesColumn)
        self._averaged: dict[str, tuple[int, int]] = {}
        """The complete rows, and the steps, that there were when each metric was last asked for."""
        self._seen = 0
        self.complete = 0
        """The number of rows that will not change again."""
        for edit in edits:
            self.note(edit)

    @property
    def ends(self) -> Values:
        """The last step of each row."""
        return self._ends.values

    def series(self, name: str) -> Series:
        """Return a metric's mean in each row. The means are brought up to date only when they are asked for."""
        column = self._means[name]
        settled, seen = self._averaged.get(name, (0, 0))
        if seen != self._seen:
            for first in range(settled, len(self.ends), _ROWS_AT_ONCE):
                begun, ends = int(self.ends[first - 1]) if first else 0, self.ends[first : first + _ROWS_AT_ONCE]
                starts = np.concatenate([[begun], ends[:-1]]) - begun
                column.put(first, self._metrics[name][begun : ends[-1]].means(starts))
            self._averaged[name] = self.complete, self._seen
        return column.series

    def note(self, edit: Edit) -> None:
        """Take an edit, which counts only if it is of the display period."""
        if edit.setting == _DISPLAY_PERIOD:
            self._periods.append((edit.step, trigger(edit.value)))
            self._periods.sort(key=lambda period: period[0])

    def update(self, steps: MetricBlock) -> None:
        """Catch up with `steps`, the whole run so far. Only the partial row and what is new are computed."""
        total = len(steps)
        if total == self._seen:
            return
        stops = [start for start, _ in self._periods[1:]] + [total]
        closed = np.concatenate(
            [
                _firings(period, steps, max(start, self._seen), min(stop, total))
                for (start, period), stop in zip(self._periods, stops, strict=True)
            ]
        )
        self._ends.put(self.complete, closed if len(closed) and closed[-1] == total else np.append(closed, total))
        self.complete += len(closed)
        self._metrics = steps.metrics
        self._seen = total


def _firings(period: Trigger, steps: MetricBlock, start: int, stop: int) -> Values:
    """Return the steps after `start`, up to `stop`, at which the period ends."""
    if stop <= start:
        return np.zeros(0, np.int64)
    if period.unit == "step" and period.every is not None:
        every, first = int(period.every), int(period.first)
        return np.arange(first + max((start - first) // every + 1, 0) * every, stop + 1, every)
    amounts: Values = np.arange(start, stop + 1)
    if period.unit != "step":
        column = steps.epoch if period.unit == "epoch" else steps.seconds
        amounts = np.concatenate([column[start - 1 : start] if start else [0], column[start:stop]]) + _ROUNDING
        amounts[~np.isfinite(amounts)] = 0  # a watched loop may give no epochs
    if period.every is None:
        passed = np.searchsorted(np.array(period.points, np.float64), amounts, side="right")
    else:
        passed = np.maximum((amounts - float(period.first)) // float(period.every) + 1, 0)
    return start + 1 + np.flatnonzero(np.diff(passed))


class Timeline:
    """A run's steps, measurements and edits so far, for display. Only one thread may use it."""

    def __init__(self, run: Run, history: MetricHistory) -> None:
        self._history = history
        self._envelopes: dict[str, Envelope] = defaultdict(Envelope)
        self.steps = history.steps
        self.tags: dict[Role, str] = {}
        """Of an imported run: the tags that are shown as Trainreel's own metrics."""
        self.lone_tags: set[str] = set()
        """Of an imported run: the tags that have only one value, such as a final score, or only a placeholder."""
        self._abandoned: set[str] = set()
        self._is_log = run.metadata.kind == "imported"
        self._period = _log_period(len(self.steps)) if self._is_log else run.metadata.recipe.training.display_period
        self.refresh(run)
        self._start_rows()

    @property
    def recorded(self) -> MetricBlock:
        """The steps as they are stored. For an imported run, that is under the tags' own names."""
        return self._history.steps

    @property
    def has_epochs(self) -> bool:
        return _has_numbers(self.steps.epoch)

    @property
    def has_times(self) -> bool:
        return _has_numbers(self.steps.seconds)

    def step_text(self, step: int) -> str:
        """Return a step's number, which is the run's own if it has recorded one there."""
        own = self.steps.metrics.get("step")
        is_own = own is not None and 0 < step <= len(self.steps) and own.weights[step - 1] > 0
        return f"{own.values[step - 1] if own is not None and is_own else step:,.0f}"

    @property
    def furthest_step(self) -> int:
        """The step that says how far the run has come. A log's steps may have gone back since."""
        return (
            int(self.steps.metrics["step"].values.argmax()) + 1 if self._is_log and len(self.steps) else len(self.steps)
        )

    def refresh(self, run: Run) -> None:
        """Take over a newer record of the run, whose steps are the same."""
        self.run = run
        self.measurements: list[Measurement] = []
        self.measured: dict[str, str] = {}
        """The source of each name among the measurements."""
        self.load: list[Measurement] = []
        """The readings of the machine's load, under their `load_name`s. They are not among the measurements."""
        self.load_names: set[str] = set()
        self.commands: list[Note] = []
        """The pauses, stops and so on that a watched loop has logged."""
        self._notes_on_fixes: list[Note] = []
        self.validation_changes: list[int] = []
        """The steps at which fixes changed the validation rows, so that the choice of the best weights began again."""
        self.best_step = run.outcome.best_step
        is_training = run.metadata.kind == "trained" and run.outcome.stop_reason is None
        self._best = BestSoFar(run.metadata.recipe.stop) if is_training else None
        for item in run.notes + run.measurements:
            self.add(item)
        self.edits = [edit for edit in run.edits if edit.step <= len(self.steps)]
        """The edits that have applied so far."""
        self.settings = run.settings_at(len(self.steps))
        self._drop_outdated_best()
        if self._is_log:
            self._cast_tags()

    def catch_up(self, run: Run, steps: MetricBlock) -> None:
        """Take over a newer record of the run, with the steps that came since. Those that it has are skipped."""
        for edit in run.edits[len(self.edits) :]:
            if edit.step <= steps.last:  # first, since the display period decides how the steps are averaged
                self.add(edit)
        if steps.last > len(self.steps):
            self.add(steps.between(len(self.steps), steps.last))
        self.refresh(run)

    def envelope(self, metric: str) -> Envelope:
        """Return a metric's envelope, which is brought up to date only when it is asked for."""
        self._envelopes[metric].update(self.steps.metrics[metric])
        return self._envelopes[metric]

    def best_values(self) -> dict[str, float]:
        """Return the validation metrics at the best step."""
        at_best = (found for found in reversed(self.measurements) if found.step == self.best_step)
        return next((found.values for found in at_best if found.source == "validation"), {})

    def add(self, item: MetricBlock | Measurement | Edit | Note) -> None:
        """Take the next thing that the run has recorded."""
        if isinstance(item, MetricBlock):
            self._add_steps(item)
        elif isinstance(item, Note):
            self._add_note(item)
        elif isinstance(item, Measurement):
            self._add_measurement(item)
        else:
            self.edits.append(item)
            self.settings = self.settings.edited([item])
            self.rows.note(item)

    def _add_steps(self, block: MetricBlock) -> None:
        self._history.add(block)
        self.steps = self.recorded
        if self._is_log:
            self.refresh(self.run)
        self.rows.update(self.steps)
        self._drop_outdated_best()

    def _add_note(self, note: Note) -> None:
        if note.command:
            self.commands.append(note)
        if note.fixed:
            self._notes_on_fixes.append(note)
            self.validation_changes = steps_that_changed("validation", self._notes_on_fixes)
            if self._best is not None:  # a follower may get the note after the validations that came later
                self._best = BestSoFar(self.run.metadata.recipe.stop)
                self._choose_best(self.measurements)

    def _add_measurement(self, measurement: Measurement) -> None:
        if measurement.source == "machine":
            values = {load_name(name): value for name, value in measurement.values.items()}
            self.load.append(measurement.model_copy(update={"values": values}))
            self.load_names.update(values)
        else:
            self.measurements.append(measurement)
            self.measured |= dict.fromkeys(measurement.values, measurement.source)
            self._choose_best([measurement])

    def _choose_best(self, measurements: Iterable[Measurement]) -> None:
        if self._best is not None:
            for measurement in measurements:
                self._best.offer(measurement, self.validation_changes)
            if self._best.step is not None:
                self.best_step = self._best.step
            self._drop_outdated_best()

    def _drop_outdated_best(self) -> None:
        """Have no best step from a change of the validation rows until the next validation."""
        changes = self.validation_changes
        if self._best is not None and changes and (self.best_step or 0) <= changes[-1] < len(self.steps):
            self.best_step = None

    def _start_rows(self) -> None:
        self.rows = DisplayRows(self._period, self.edits)
        self.rows.update(self.steps)

    def _cast_tags(self) -> None:
        """Show a log's usual tags as our own metrics. As it grows, a name may come to stand for another tag."""
        header, recorded = self.run.metadata, self.recorded
        assert isinstance(header, ExternalHeader)
        drawn = draw_log(recorded, header, rows_by_tag(recorded))
        self.steps = drawn.steps
        for measurement in drawn.validations:
            self.add(measurement)
        self.lone_tags = {tag for tag, series in self.steps.metrics.items() if _is_lone(tag, series)}
        self.best_step = best.step if (best := drawn.best) else None
        if (drawn.casting.tags, set(drawn.placing.abandoned)) != (self.tags, self._abandoned):
            self.tags, self._abandoned = drawn.casting.tags, set(drawn.placing.abandoned)
            self._envelopes.clear()
            self._start_rows()


def _is_lone(tag: str, series: Series) -> bool:
    if tag == "hp_metric":  # Lightning logs -1 under this name whenever it starts to fit or to test
        return int(np.count_nonzero(series.values[series.weights > 0] != -1)) <= 1
    return int(np.count_nonzero(series.weights)) == 1


def _has_numbers(column: Values) -> bool:
    """Say whether any step has a value. The last one is looked at first, since this is asked for every frame."""
    return bool(np.isfinite(column[-1:]).any() or np.isfinite(column).any())


def _log_period(rows: int) -> int:
    """Return the display period of an imported log: 1, or for a long one a power of ten."""
    return int(10 ** math.ceil(math.log10(max(rows / _MOST_LOG_ROWS, 1))))
