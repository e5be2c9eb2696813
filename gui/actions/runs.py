"""What the Run menu does. A command is handed its experiment or its run when it is pressed, and keeps it."""

from functools import partial

from PySide6.QtWidgets import QWidget

from trainreel.gui.dialogs.runs import BranchDialog, LabelDialog, RepeatDialog, TrialDialog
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
        if self._controller.link is None:
            self._controller.resume(run, single_step=single_step)
        else:
            self._controller.send("step" if single_step else "proceed")

    def rewind(self, run: OpenRun) -> None:
        BranchDialog(self._controller, run, run.experiment.picked_step, self._window).open()

    def rewind_before_picked_step(self, run: OpenRun) -> None:
        if run.experiment.picked_step:
            BranchDialog(self._controller, run, run.experiment.picked_step - 1, self._window).open()

    def try_edit(self, run: OpenRun) -> None:
        TrialDialog(self._controller, run, self._window).open()

    def repeat(self, experiment: Experiment) -> None:
        RepeatDialog(self._controller, experiment, self._window).open()

    def relabel(self, run: OpenRun) -> None:
        LabelDialog(run, self._window).open()

    def delete(self, run: OpenRun) -> None:
        origins = [other.record.header.origin for other in run.experiment.runs.values()]
        branches = " Its branches stay whole." if any(origin and origin.run == run.id for origin in origins) else ""
        text = f"Delete {run.record.title}, with its curves and weights? This cannot be undone.{branches}"
        ask_to_destroy(self._window, "Delete", text, partial(run.experiment.delete, run))

    def restore_settings(self, run: OpenRun) -> None:
        run.experiment.draft.load(run.record.header.recipe)
