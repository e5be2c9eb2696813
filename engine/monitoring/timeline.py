"""A run as a viewer follows it: what was stored, plus what the trainer has reported since."""

from collections import defaultdict

from trainreel.engine.experiment.metrics import MetricBlock, MetricHistory
from trainreel.engine.experiment.records import Measurement, Run
from trainreel.engine.monitoring.display import DisplayRows
from trainreel.engine.monitoring.envelope import Envelope
from trainreel.engine.settings.recipe import Edit


class Timeline:
    """A run's steps, measurements and edits so far, for display. Only one thread may use it."""

    def __init__(self, run: Run, history: MetricHistory) -> None:
        self._history = history
        self._envelopes: dict[str, Envelope] = defaultdict(Envelope)
        self.refresh(run)
        self.rows = DisplayRows(run.header.recipe.training.display_period, self.edits)
        self.rows.update(history.steps)

    @property
    def steps(self) -> MetricBlock:
        return self._history.steps

    def refresh(self, run: Run) -> None:
        """Take over a newer record of the run, whose steps are the same."""
        self.run = run
        self.measurements: list[Measurement] = []
        self.measured: dict[str, str] = {}
        """The source of each name among the measurements."""
        for measurement in run.measurements:
            self.add(measurement)
        self.edits = [edit for edit in run.edits if edit.step <= len(self.steps)]
        """The edits that have applied so far."""
        self.settings = run.settings_at(len(self.steps))
        self.best_step = run.outcome.best_step

    def envelope(self, metric: str) -> Envelope:
        """Return a metric's envelope, which is brought up to date only when it is asked for."""
        self._envelopes[metric].update(self.steps.metrics[metric])
        return self._envelopes[metric]

    def best_values(self) -> dict[str, float]:
        """Return the validation metrics at the best step."""
        at_best = (found for found in reversed(self.measurements) if found.step == self.best_step)
        return next((found.values for found in at_best if found.source == "validation"), {})

    def add(self, item: MetricBlock | Measurement | Edit) -> None:
        if isinstance(item, MetricBlock):
            self._history.add(item)
            self.rows.update(self.steps)
        elif isinstance(item, Measurement):
            self.measurements.append(item)
            self.measured |= dict.fromkeys(item.values, item.source)
        else:
            self.edits.append(item)
            self.settings = self.settings.edited([item])
            self.rows.note(item)
