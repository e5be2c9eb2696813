"""What the Run menu does with the selected run, other than train it."""

from functools import partial

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QWidget

from trainreel.gui.dialogs.runs import BranchDialog, LabelDialog, RepeatDialog, TrialDialog
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.asking import ask_to_destroy


class RunCommands(QObject):
    def __init__(self, session: Session, window: QWidget) -> None:
        super().__init__(window)
        self._session, self._window = session, window

    def rewind(self) -> None:
        if self._session.selected is not None:
            BranchDialog(self._session, self._session.selected, self._session.picked_step, self._window).open()

    def try_edit(self) -> None:
        if self._session.selected is not None:
            TrialDialog(self._session, self._session.selected, self._window).open()

    def repeat(self) -> None:
        RepeatDialog(self._session, self._window).open()

    def relabel(self) -> None:
        if self._session.selected is not None:
            LabelDialog(self._session, self._session.selected, self._window).open()

    def verify(self) -> None:
        if self._session.selected is not None:
            self._session.runner.verify(self._session.selected.run.id)

    def delete(self) -> None:
        session = self._session
        if session.selected is not None:
            run = session.selected.run
            origins = [timeline.run.header.origin for timeline in session.timelines.values()]
            branches = " Its branches stay whole." if any(one and one.run == run.id for one in origins) else ""
            text = f"Delete {run.title}, with its curves and weights? This cannot be undone.{branches}"
            ask_to_destroy(self._window, "Delete", text, partial(session.delete, run.id))
