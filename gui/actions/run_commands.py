"""What the commands about runs do. Each is handed its experiment or its run when it is pressed, and keeps it."""

from functools import partial

from PySide6.QtWidgets import QWidget

from trainreel.gui.dialogs.go_on import GoOnDialog
from trainreel.gui.dialogs.roll_back import RollBackDialog
from trainreel.gui.dialogs.runs import BranchDialog, LabelDialog, TrialDialog
from trainreel.gui.dialogs.search import SearchDialog
from trainreel.gui.dialogs.sweeps import CrossValidationDialog, RepeatDialog
from trainreel.gui.state.controller import RunController
from trainreel.gui.state.experiment import Experiment, OpenRun
from trainreel.gui.widgets.asking import ask_to_destroy


class RunCommands:
    """Opens the dialogs about a run, which hand their answers to the controller."""

    def __init__(self, controller: RunController, window: QWidget) -> None:
        self._controller = controller
        self._window = window

    def proceed(self, run: OpenRun, *, single_step: bool = False) -> None:
        """Go on with the run in progress or, if there is none, with this one."""
        if self._controller.link is not None:
            self._controller.send("step" if single_step else "proceed")
        elif GoOnDialog.is_needed(run):
            GoOnDialog(self._controller, run, self._window, single_step=single_step).open()
        else:
            self._controller.resume(run, single_step=single_step)

    def stop(self, experiment: Experiment) -> None:
        """Stop the run in progress or, unless that is a replay on the side, the sweep."""
        controller = self._controller
        has_sweep = controller.sweeps.own or experiment.sweeps.running
        if has_sweep and not (controller.link and controller.capabilities.shares_file):
            controller.sweeps.stop(experiment)
        else:
            controller.stop()

    def rewind(self, run: OpenRun) -> None:
        step = run.experiment.picked_step
        if run.external:
            RollBackDialog(run, step, self._window).open()
        else:
            BranchDialog(self._controller, run, step, self._window).open()

    def rewind_before_picked_step(self, run: OpenRun) -> None:
        if run.experiment.picked_step:
            BranchDialog(self._controller, run, run.experiment.picked_step - 1, self._window).open()

    def try_edit(self, run: OpenRun) -> None:
        TrialDialog(self._controller, run, self._window).open()

    def repeat(self, experiment: Experiment) -> None:
        RepeatDialog(self._controller, experiment, self._window).open()

    def cross_validate(self, experiment: Experiment) -> None:
        CrossValidationDialog(self._controller, experiment, self._window).open()

    def search(self, experiment: Experiment) -> None:
        SearchDialog(self._controller, experiment, self._window).open()

    def relabel(self, run: OpenRun) -> None:
        LabelDialog(run, self._window).open()

    def delete(self, run: OpenRun) -> None:
        """Delete the run or, if it only stands for the selected sweep, all of that."""
        experiment = run.experiment
        sweep = run.sweep if experiment.sweeps.selected else None
        numbers = experiment.sweeps.members(sweep.name) if sweep else [run.id]
        origins = [other.record.metadata.origin for other in experiment.runs.values()]
        branches = " Its branches stay whole." if any(origin and origin.run in numbers for origin in origins) else ""
        what = f"the whole sweep ({sweep.title}), with all its runs'" if sweep else f"{run.record.title}, with its"
        text = f"Delete {what} curves and weights? This cannot be undone.{branches}"
        delete = partial(self._delete_sweep, experiment, sweep.name) if sweep else partial(experiment.delete, [run])
        ask_to_destroy(self._window, "Delete", text, delete)

    def _delete_sweep(self, experiment: Experiment, name: str) -> None:
        def delete() -> None:
            experiment.delete(experiment.runs_of(name))

        sweeps = self._controller.sweeps
        sweeps.stop_then(delete) if sweeps.own and sweeps.own.name == name else delete()

    def restore_defaults(self, experiment: Experiment) -> None:
        experiment.draft.restore_defaults()

    def restore_settings(self, run: OpenRun) -> None:
        run.experiment.form.show_first_settings_of(run)
