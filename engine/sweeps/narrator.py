"""A sweep's progress in words, the same in the terminal and in a notebook."""

import math
import time
from collections.abc import Callable

from pydantic_core import to_jsonable_python

from trainreel.engine.experiment.metrics import MetricBlock
from trainreel.engine.experiment.records import Measurement, Note, Run
from trainreel.engine.monitoring.headline import HeadlineRule
from trainreel.engine.monitoring.sweep_overview import values_text
from trainreel.engine.monitoring.sweeps import Spread, SweepReport, run_state
from trainreel.engine.monitoring.wording import duration_text, edit_text, metric_title
from trainreel.engine.settings.recipe import Edit
from trainreel.engine.settings.sweeps import Place
from trainreel.engine.sweeps.events import Notice, RunAdvanced, RunBegan, RunEnded, SweepEvent

REFRESH_SECONDS = 0.25
QUIET_SECONDS = 30.0
"""After this long with no line, the log says where each live run is."""
_REPORT_PAUSE_FACTOR = 20
"""A report goes through all the runs, so the next is asked for only after this many times as long as it took."""


class Narrator:
    """Turns a sweep's events into lines of a log, and into the share and the text of a progress bar.

    `warn` gets what a user must know even where no log is shown. Set `report` before the first event.
    """

    def __init__(
        self, say: Callable[[str], None], warn: Callable[[str], None], draw: Callable[[float, str], None]
    ) -> None:
        self.report: Callable[[], SweepReport | None] = lambda: None
        self._say = say
        self._warn = warn
        self._draw = draw
        self._latest: SweepReport | None = None
        self._due_at = -math.inf
        self._began_at = self._said_at = self._drawn_at = self._ended_at = time.monotonic()
        self._done_before = 0
        self._positions: dict[int, str] = {}
        """Where each live run is."""
        self._validations: dict[int, str] = {}
        self._rule = HeadlineRule()
        self._warned: set[str] = set()

    def hear(self, event: SweepEvent) -> None:
        match event:
            case Notice(text=text):
                self._warn(text)
            case RunBegan(run=run):
                self._begin(run)
            case RunAdvanced(number=number, item=MetricBlock() as block):
                self._positions[number] = f"step {block.last:,}, epoch {block.epoch[-1]:.1f}"
            case RunAdvanced(number=number, item=Measurement(source="validation", values=values)):
                self._validations[number] = f": validation {self._rule.text(values)}" if values else ""
            case RunAdvanced(number=number, item=Edit() as edit):
                self._line(f"Run {number}, step {edit.step:,}: {edit_text(edit)}")
            case RunAdvanced(item=Note(is_warning=True, text=text)):
                self._note(text)
            case RunEnded(run=run):
                self._end(run)
        self._refresh()

    def _begin(self, run: Run) -> None:
        self._positions[run.id] = f"step {run.outcome.steps:,}"
        self._rule = HeadlineRule.of(run.metadata)
        notes = [note for note in run.notes if note.step == run.outcome.steps]
        if self._latest is None and (report := self.report()):
            self._latest, self._done_before, self._began_at = report, report.runs_ended, time.monotonic()
            sweep, done = report.sweep, f", of which {report.runs_ended:,} are done" if report.runs_ended else ""
            count = f"{'up to ' if sweep.is_search else ''}{sweep.run_count:,} run{'s' * (sweep.run_count != 1)}"
            self._line(f"{report.title}: {count}{done}.")
            for key, variation in sweep.vary.items():
                self._line(f"Varying {key}={variation.text}")
            # The other runs would say much the same, with other numbers.
            for text in [*run.header.data_warnings, *(note.text for note in notes if not note.is_warning)]:
                self._line(f"Note: {text}")
        for note in notes:
            if note.is_warning:
                self._note(note.text)

    def _end(self, run: Run) -> None:
        self._positions.pop(run.id, None)
        self._validations.pop(run.id, None)
        self._ended_at = time.monotonic()
        report, outcome, state = self._latest, run.outcome, run_state(run)
        assert report is not None, "a run begins before it ends"
        given = {key: to_jsonable_python(run.header.recipe[key], exclude_none=True) for key in report.sweep.vary}
        values = values_text({key: value for key, value in given.items() if value is not None})
        title = f"{run.title} ({values})" if values else run.title
        if outcome.went_wrong:
            self._warn(f"{title}: {outcome.message}")
            return
        scores = Spread.of([outcome.scores.get(report.held_out, {})])
        is_scored = state == "done" and not Place.from_header(run.header.place).final
        shown = report.scores_text(scores)
        result = f"{'' if report.sweep.folds else 'validation '}{shown}" if is_scored and shown else state
        self._line(f"{title}: {result} after {outcome.steps:,} steps")

    def _refresh(self) -> None:
        now = time.monotonic()
        if self._latest is None or now - self._drawn_at < REFRESH_SECONDS:
            return
        if self._due_at <= now:
            self._latest = self.report() or self._latest
            self._due_at = now + _REPORT_PAUSE_FACTOR * (time.monotonic() - now)
        if now - self._said_at >= QUIET_SECONDS:
            for number, position in self._positions.items():
                self._line(f"Run {number}, {position}{self._validations.get(number, '')}")
        report, self._drawn_at = self._latest, now
        self._draw(report.runs_ended / report.sweep.run_count, self._status(report, now))

    def _status(self, report: SweepReport, now: float) -> str:
        total, done, metric = report.sweep.run_count, report.runs_ended, report.shown_metrics[0]
        parts = [f"{done:,} of {total:,} runs"]
        if report.best and report.sweep.vary and (score := report.best.scores.text(metric)):
            parts.append(f"best {metric_title(metric, within=True)} {score}")
        if done > self._done_before:
            seconds_a_run = (self._ended_at - self._began_at) / (done - self._done_before)
            left = seconds_a_run * (total - done) - (now - self._ended_at)
            parts += [f"{duration_text(left)} left"] if left > 0 else []
        else:
            parts += [f"run {number} at {position}" for number, position in self._positions.items()][:1]
        return " · ".join(parts)

    def _line(self, text: str) -> None:
        self._said_at = time.monotonic()
        self._say(text)

    def _note(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self._warn(f"Note: {text}")
