"""A run as a viewer follows it: what was stored, plus what the trainer has reported since."""

from collections import defaultdict

from trainreel.engine.experiment.metrics import MetricBlock, MetricHistory
from trainreel.engine.experiment.records import Measurement, Run
from trainreel.engine.monitoring.display import DisplayRows
from trainreel.engine.monitoring.envelope import Envelope
from trainreel.engine.settings.recipe import Edit


class Timeline:
    """It belongs to one thread."""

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
        """Takes a newer record of the same steps."""
        self.run = run
        self.measurements: list[Measurement] = []
        self.measured: dict[str, str] = {}
        """The source of each name among the measurements."""
        for measurement in run.measurements:
            self.add(measurement)
        self.edits = [edit for edit in run.edits if edit.step <= len(self.steps)]
        """Those that have applied."""
        self.settings = run.settings_at(len(self.steps))
        self.best_step = run.outcome.best_step

    def envelope(self, metric: str) -> Envelope:
        """It is brought up to date only when asked for."""
        self._envelopes[metric].update(self.steps.metrics[metric])
        return self._envelopes[metric]

    def best_values(self) -> dict[str, float]:
        """The validation metrics at the best step."""
        at_best = (one for one in reversed(self.measurements) if one.step == self.best_step)
        return next((one.values for one in at_best if one.source == "validation"), {})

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
