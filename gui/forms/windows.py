"""The settings that cut a series into windows, as the Data tab shows them beside the series."""

from PySide6.QtWidgets import QGridLayout, QWidget

from trainreel.engine.settings.catalog import SETTINGS
from trainreel.gui.forms.field import Field
from trainreel.gui.state.session import Session

_KEYS = ("data.history", "data.horizon", "data.time", "data.group")


class WindowFields(QWidget):
    """History, Horizon, Time and Group, two to a line. They are the form's own settings, which it has folded away."""

    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(parent)
        self.fields = {key: Field(SETTINGS[key], session, label_characters=14) for key in _KEYS}
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 10, 0)
        grid.setHorizontalSpacing(20)
        for number, field in enumerate(self.fields.values()):
            grid.addWidget(field, *divmod(number, 2))
        session.stateChanged.connect(self._refresh)
        session.replaced.connect(self._drop_unfinished)
        self.hide()

    def _refresh(self) -> None:
        for field in self.fields.values():
            field.refresh()

    def _drop_unfinished(self) -> None:
        for field in self.fields.values():
            field.editor.settle()
