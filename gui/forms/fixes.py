"""The form's section on fixed samples: how many there are, a way to their list, and whether a new run takes them."""

from PySide6.QtWidgets import QCheckBox, QWidget

from trainreel.engine.settings.fixes import Fixes
from trainreel.gui.state.fixing import fixes_text
from trainreel.gui.state.live import Phase
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import FLUSH, column, label, named, row, tool_button
from trainreel.gui.widgets.elided_label import ElidedLabel

_TIP = "This holds for New run, Cross-validate, Search and Repeat. A run that is continued keeps its own fixes."


class FixesSection(QWidget):
    """The section for `samples.exclude` and `samples.relabel`. It is hidden while there are no fixes."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.summary = ElidedLabel(faint=True)
        self.list = tool_button("List…", "List the fixes")
        self.take_over = named(QCheckBox("A new run takes them over"), "A new run takes the fixes over", _TIP)
        self.take_over.setMinimumWidth(1)
        heading = row(label("Fixes", bold=True), (self.summary, 1), self.list, spacing=8)
        column(heading, self.take_over, on=self, margins=FLUSH, spacing=1)
        self.take_over.clicked.connect(self._choose)
        self.list.clicked.connect(self._ask_for_list)
        for signal in (session.stateChanged, session.fixing.changed):
            signal.connect(self._refresh)
        self.hide()

    def _of_run(self) -> Fixes:
        return self._session.selected.wanted_fixes if self._session.selected else Fixes()

    def _refresh(self) -> None:
        session, experiment = self._session, self._session.experiment
        run, own, of_run = session.selected, session.draft.recipe.fixes, self._of_run()
        self.setVisible(experiment.external is None and bool(own or of_run or (run and run.waiting)))
        self.take_over.setEnabled(session.phase is not Phase.LEAVING and not experiment.remote and bool(own or of_run))
        self.take_over.setChecked(bool(own))
        self.summary.setText(fixes_text(own or of_run))

    def _choose(self, takes_over: bool) -> None:
        self._session.draft.set((self._of_run() if takes_over else Fixes()).as_settings())

    def _ask_for_list(self) -> None:
        own = self._session.draft.recipe.fixes
        self._session.fixing.listWanted.emit(None if own and own != self._of_run() else self._session.selected)
