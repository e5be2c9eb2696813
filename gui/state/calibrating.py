"""Undoing and redoing a change of a run's threshold, probabilities or intervals."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from trainreel.engine.errors import InputError
from trainreel.engine.experiment.calibration import Calibration, keep_calibration
from trainreel.engine.experiment.reel import Reel
from trainreel.gui.state.experiment import CLOSED, OpenRun
from trainreel.gui.state.history import History, Step
from trainreel.gui.worker.job import JobContext


class CalibrationChange(NamedTuple):
    """What was stored with a run, and what has taken its place."""

    before: Calibration
    after: Calibration


class CalibrationStep(Step):
    """Stores either calibration again, as it was fitted. `stored` is called once that has been done."""

    def __init__(
        self, history: History, run: OpenRun, change: CalibrationChange, stored: Callable[[OpenRun, Calibration], None]
    ) -> None:
        has_intervals = change.before.request.coverage or change.after.request.coverage
        changed = "prediction intervals" if has_intervals else "decisions"
        super().__init__(f"Change the {changed} of run {run.id}", history)
        self._run = run
        self._change = change
        self._stored = stored

    def apply(self, *, forward: bool) -> None:
        run, experiment = self._run, self._run.experiment
        if experiment.is_closed:
            raise InputError(CLOSED)
        if experiment.runs.get(run.id) is not run:
            self.setObsolete(True)
            raise InputError("That run has been deleted.")
        calibration = self._change.after if forward else self._change.before
        run.submit(partial(_keep, calibration), partial(self._stored, run), experiment.messenger.report_error)


def _keep(calibration: Calibration, context: JobContext) -> Calibration:
    keep_calibration(Reel(context.path), context.job.run, calibration)
    return calibration
