"""The one history that Undo and Redo go through: changes of settings, edits of a live run, fixes and decisions."""

from dataclasses import dataclass

from PySide6.QtCore import QObject
from PySide6.QtGui import QUndoCommand, QUndoStack

from trainreel.engine.errors import InputError
from trainreel.engine.settings.fixes import FIX_KEYS
from trainreel.gui.state.controller import RunController
from trainreel.gui.state.differences import Difference
from trainreel.gui.state.experiment import CLOSED, Experiment
from trainreel.gui.state.live import LiveEdit
from trainreel.gui.state.messages import Message


class Step(QUndoCommand):
    """Something that the user has done. It is pushed once it has been done, and a subclass writes `apply`."""

    def __init__(self, title: str, history: "History") -> None:
        super().__init__(title)
        self._history = history
        self._is_done = True

    def apply(self, *, forward: bool) -> None:
        """Do it again or take it back. If that cannot be done now, raise `InputError` and change nothing."""
        raise NotImplementedError

    def redo(self) -> None:
        self._go(forward=True)

    def undo(self) -> None:
        self._go(forward=False)

    def _go(self, *, forward: bool) -> None:
        if forward == self._is_done:
            return
        if not self.isObsolete():  # it may change a page that is out of sight, and any later message replaces this
            self._history.announce(f"“{self.text()}” was {'redone' if forward else 'undone'}.")
        try:
            self.apply(forward=forward)
        except InputError as error:
            self._history.refuse(self, f"“{self.text()}” was not {'redone' if forward else 'undone'}. {error}")
        else:
            self._is_done = forward


class History(QUndoStack):
    """The steps that the user has taken in the open experiment. One that is refused keeps its place."""

    def __init__(self, controller: RunController, parent: QObject) -> None:
        super().__init__(parent)
        self._controller = controller
        self._experiment: Experiment | None = None
        self._index_to_keep: int | None = None
        self.indexChanged.connect(self._return_to_refused_step)
        controller.editSent.connect(self._add_change)

    def adopt(self, experiment: Experiment) -> None:
        """Begin afresh, for another experiment."""
        if self._experiment is not None:
            self._experiment.draft.stepTaken.disconnect(self._add_change)
        self.clear()
        self._experiment = experiment
        experiment.draft.stepTaken.connect(self._add_change)

    def announce(self, text: str) -> None:
        assert self._experiment is not None, "steps belong to an experiment"
        self._experiment.messenger.post(Message(text))

    def refuse(self, step: Step, text: str) -> None:
        """Tell the user why a step was not taken. Unless it is obsolete, it is the next to be tried again."""
        assert self._experiment is not None, "steps belong to an experiment"
        self._index_to_keep = None if step.isObsolete() else self.index()
        self._experiment.messenger.post(Message(text, is_error=True))

    def _return_to_refused_step(self) -> None:
        """Move back, since Qt moves past a step whatever has come of it."""
        index, self._index_to_keep = self._index_to_keep, None
        if index is not None:
            self.setIndex(index)

    def _add_change(self, title: str, difference: Difference, edit: LiveEdit | None = None) -> None:
        assert self._experiment is not None, "steps belong to an experiment"
        self.push(_SettingsStep(title, self, _Change(self._controller, self._experiment, difference, edit)))


@dataclass(frozen=True)
class _Change:
    """What a step did to the form and, if it was made during a run, to that run."""

    controller: RunController
    experiment: Experiment
    difference: Difference
    edit: LiveEdit | None


class _SettingsStep(Step):
    """A change of settings. During a run, only that run's own edits are taken back, each by a new edit."""

    def __init__(self, title: str, history: History, change: _Change) -> None:
        super().__init__(title, history)
        self._change = change

    def apply(self, *, forward: bool) -> None:
        change = self._change
        experiment, link, edit = change.experiment, change.controller.link, change.edit
        if experiment.is_closed:
            raise InputError(CLOSED)
        if link is not None and edit is not None and edit.is_for(link):
            value = edit.after if forward else edit.before
            link.edit(edit.key, value)
            experiment.form.show_values({edit.key: value})
        elif edit is not None and (experiment.remote or edit.is_external):
            self.setObsolete(True)
            raise InputError("It was an edit of a run that the window no longer steers.")
        elif link is not None and not change.difference.keys <= set(FIX_KEYS):  # which only a new run would take
            raise InputError("It is not an edit of the run in progress, so it has to wait until that has stopped.")
        else:
            experiment.draft.take(change.difference if forward else change.difference.reversed())
