"""A labelled box that picks a column or a task."""

from collections.abc import Sequence

from PySide6.QtWidgets import QWidget

from trainreel.engine.errors import listing
from trainreel.engine.settings.catalog import SETTINGS
from trainreel.gui.forms.editors import SteadyComboBox
from trainreel.gui.widgets.controls import FLUSH, label, named, row


class Picker(QWidget):
    """A setting's label and a list of its values. It changes in place, so that it keeps the keyboard's focus."""

    def __init__(self, key: str, label_width: int = 0) -> None:
        super().__init__()
        setting = SETTINGS[key]
        self.box, self.title = named(SteadyComboBox(), setting.label, setting.help), label(setting.label)
        self.title.setBuddy(self.box)
        self.title.setMinimumWidth(label_width)
        self._options: list[str] = []
        row(self.title, (self.box, 1), on=self, margins=FLUSH, spacing=6)

    def show_options(self, options: Sequence[str], chosen: Sequence[str]) -> None:
        """Offer these values. If several are `chosen`, they are named in place of one."""
        if list(options) != self._options:
            self._options = list(options)
            self.box.clear()
            self.box.addItems(self._options)
        self.box.setPlaceholderText(listing(chosen, most=4) or "Choose…")
        self.box.setCurrentIndex(self._options.index(chosen[0]) if len(chosen) == 1 and chosen[0] in options else -1)
