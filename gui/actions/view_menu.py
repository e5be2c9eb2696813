"""The View menu: the stages of the work, the panels and the themes."""

from functools import partial

from PySide6.QtGui import QActionGroup
from PySide6.QtWidgets import QMenuBar

from trainreel.gui.actions.menu import Menu
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.arrangement import Arrangement
from trainreel.gui.widgets.stages import Stages
from trainreel.gui.widgets.theme import CHOICES, choose_theme, chosen_theme


class ViewMenu(Menu):
    """Chooses what the window shows. None of its commands changes the experiment."""

    def __init__(self, session: Session, stages: Stages, arrangement: Arrangement, bar: QMenuBar) -> None:
        super().__init__("&View", bar)
        self._session = session
        for index in range(stages.tabs.count()):
            self.add(f"&{stages.tabs.tabText(index)}", partial(stages.tabs.setCurrentIndex, index), f"Ctrl+{index + 1}")
        self.add("&Next page", partial(stages.turn, 1), "Ctrl+PgDown")
        self.add("&Previous page", partial(stages.turn, -1), "Ctrl+PgUp")
        self.addSeparator()
        self.addActions(list(arrangement.toggles.values()))
        self.restore_panels = self.add("Rest&ore the panels", arrangement.restore)
        self._need_an_experiment = self.actions()
        self.addSeparator()
        menu, group = Menu("T&heme", self), QActionGroup(self)
        for choice in CHOICES:
            command = group.addAction(menu.add(f"&{choice}", partial(choose_theme, choice)))
            command.setCheckable(True)
            command.setChecked(choice == chosen_theme())
        session.stateChanged.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        for command in self._need_an_experiment:
            command.setEnabled(not self._session.experiment.is_empty)
