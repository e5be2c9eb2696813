"""A progress bar and the log, on standard error."""

import sys
import time
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from trainreel.cli.streams import unescaped
from trainreel.engine.errors import escaped
from trainreel.engine.experiment.events import TRAINING, Activity, Event, Moved, Stalled, Started
from trainreel.engine.experiment.metrics import MetricBlock, MetricHistory
from trainreel.engine.experiment.records import Measurement, Note, Run
from trainreel.engine.monitoring.status import StatusGauge
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.monitoring.wording import device_text, edit_text, scores_text
from trainreel.engine.settings.recipe import Edit

_REFRESH_SECONDS = 0.25


class Terminal:
    """A run's progress bar and log. It draws only on an event, a few times a second at most, to cost little."""

    def __init__(self) -> None:
        self._console = Console(file=unescaped(sys.stderr), markup=False, highlight=False, emoji=False, soft_wrap=True)
        columns = BarColumn(bar_width=16), TextColumn("{task.description}", markup=False)
        hidden = not self._console.is_terminal
        self._bar = Progress(*columns, console=self._console, transient=True, auto_refresh=False, disable=hidden)
        self._task = self._bar.add_task("Starting", total=1)
        self._drawn_at = time.monotonic()
        self._timeline: Timeline | None = None
        self._gauge: StatusGauge | None = None
        self._blocks: list[MetricBlock] = []
        self._lines: list[tuple[int, str]] = []
        self._rows_printed = 0
        self._noted: set[str] = set()

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._bar.stop()

    def say(self, text: str) -> None:
        """Print above the bar. Any thread may call it."""
        self._console.out(escaped(text), highlight=False)

    def on_progress(self, job: str, share: float) -> None:
        """Show how far a job has come. This is a `ProgressCallback`."""
        self.report(Activity(job, share))

    def report(self, event: Event) -> None:
        """Take an event of the run. Log lines are gathered, and printed when the bar is next drawn."""
        match event:
            case Started():
                self._begin(event)
            case MetricBlock():
                self._blocks.append(event)
            case Measurement() if event.source != "machine":
                self._lines.append((event.step, _measurement_line(event)))
            case Note():
                self._note(event.text)
            case Stalled(problem=str()):
                self.say(f"{event.problem} Waiting a few seconds for it to be put back.")
            case Moved():
                self.say(event.text)
            case Edit() if self._timeline:
                self._timeline.add(event)
                self._lines.append((event.step, _edit_line(event)))
            case Activity() if time.monotonic() - self._drawn_at >= _REFRESH_SECONDS:
                self._print_log(closing=False)
                self._draw_bar(event)

    def finish(self, run: Run) -> None:
        """Print the rest of the log of a run that has ended."""
        if closing := run.outcome.closing:
            self._lines.append((closing.step, _measurement_line(closing)))
        self._print_log(closing=True)

    def _begin(self, started: Started) -> None:
        run, step = started.run, started.run.outcome.steps
        self._timeline = Timeline(run, MetricHistory([started.earlier]))
        self._gauge = StatusGauge(started)
        self._rows_printed = self._timeline.rows.complete
        model, plan = run.header.model, run.header.plans[-1]
        self.say(f"Run {run.id}: {model.name}, {model.parameters:,} parameters, on {device_text(plan)}")
        notes: list[Note] = [note for note in run.notes if note.step == step]
        for warning in [*(() if step else run.header.data_warnings), *(note.text for note in notes)]:
            self._note(warning)
        self._lines = [
            (step, _measurement_line(measurement)) for measurement in self._timeline.measurements if not step
        ]
        self._lines += [(step, _edit_line(edit)) for edit in run.edits if edit.step == step]

    def _note(self, text: str) -> None:
        if text not in self._noted:
            self._noted.add(text)
            self.say(f"Note: {text}")

    def _print_log(self, *, closing: bool) -> None:
        if self._timeline is None:
            return
        if self._blocks:
            self._timeline.add(MetricHistory(self._blocks).steps)
        rows, steps = self._timeline.rows, self._timeline.steps
        last = len(rows.ends) if closing and self._timeline.settings.training.display_period != "off" else rows.complete
        lines = []
        for row in range(self._rows_printed, last):
            means = {
                name: float(rows.series(name).values[row]) for name in steps.metrics if rows.series(name).weights[row]
            }
            step = int(rows.ends[row])
            lines.append((step, f"step {step:,}, epoch {steps.epoch[step - 1]:.2f}: {scores_text(means)}"))
        if lines := sorted(lines + self._lines, key=lambda line: line[0]):
            self.say("\n".join(text for _, text in lines))
        self._blocks.clear()
        self._lines.clear()
        self._rows_printed = last

    def _draw_bar(self, activity: Activity) -> None:
        share, text = activity.share, activity.name
        if activity == TRAINING and self._gauge and self._timeline:
            status = self._gauge.read(self._timeline)
            share = status.share
            text = " · ".join(filter(None, [status.position, status.speed, status.time_left]))
        self._bar.update(self._task, completed=share or 0, description=escaped(text), refresh=True)
        self._drawn_at = time.monotonic()


def _edit_line(edit: Edit) -> str:
    return f"step {edit.step:,}: {edit_text(edit)}"


def _measurement_line(measurement: Measurement) -> str:
    when = f"step {measurement.step:,}, epoch {measurement.epoch:.2f}"
    line = f"{when}: {measurement.source} {scores_text(measurement.values)}"
    shown = "".join(letter if letter.isprintable() or letter == "\n" else " " for letter in measurement.text)
    return "\n".join([line, *(f"  | {text}" for text in shown.splitlines())])
