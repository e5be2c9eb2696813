"""What the pages of Results share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from trainreel.gui.state.experiment import OpenRun

if TYPE_CHECKING:
    from trainreel.engine.analysis.examining import Which
    from trainreel.engine.analysis.results import Results

POOLED = "pooled"
"""Stands for the rows of all folds together, among the names of splits."""


@dataclass(frozen=True)
class Shown:
    """The results that Results has, with whose they are and what its controls say."""

    run: OpenRun
    results: "Results"
    which: "Which | None"
    """None for the rows of all folds, each of which has its own weights."""
    target: int
    """The chosen one of several numeric targets."""


class ResultsPage(QWidget):
    """One page of Results. To add one, subclass this and list it in `ResultsView`."""

    title: ClassVar[str]
    rowsWanted = Signal(str)
    """The user wants the results of this split, or of `POOLED`."""

    def __init__(self) -> None:
        super().__init__()
        self.shown: Shown | None = None
        """What is on display. It is renewed only while this page is the chosen one."""

    def holds_still(self, *, is_outdated: bool) -> bool:
        """Say whether the page wants no newer results for now. It is told whether there would be any."""
        return False

    def suits(self, shown: Shown) -> bool:
        """Say whether the page has anything to show of these results. If not, it is not offered."""
        return True

    def display(self, shown: Shown) -> None:
        raise NotImplementedError

    def forget(self) -> None:
        """Let go of the last results, and of what was picked in them: others have been asked for."""
        self.shown = None
