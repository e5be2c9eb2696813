"""The form's sections, and which settings each of them holds."""

from PySide6.QtWidgets import QWidget

from trainreel.engine.settings.catalog import SETTINGS
from trainreel.gui.forms.field import Field
from trainreel.gui.widgets.controls import FLUSH, column, label, row, tool_button
from trainreel.gui.widgets.elided_label import ElidedLabel
from trainreel.gui.widgets.preferences import preferences

TITLES = {
    "data": "Data",
    "model": "Model",
    "training": "Training",
    "knobs": "Your knobs",
    "schedules": "Schedules",
    "optimizer": "Optimizer",
    "stop": "Stopping",
    "steering": "Steering",
}
"""In the order of the work. The last is pinned below the others, which scroll."""
ROW_GAP = 2
KNOBS_IN_VIEW = 3

_MOVED = {
    "training.preset": "model",
    "stop.max_epochs": "training",
    "optimizer.kind": "training",
    "optimizer.learning_rate": "steering",
    "optimizer.rho": "steering",
    "optimizer.epsilon": "steering",
    "optimizer.momentum": "steering",
    "training.shuffle": "steering",
    "training.display_period": "steering",
}
"""The settings that stand first in another section than their key names."""
_SUBHEADINGS = {
    "data.validation_path": "Files",
    "data.inputs": "Columns",
    "data.time": "Time series",
    "data.folds": "Splitting",
    "data.missing": "Reading a table",
    "data.scale": "Scaling, images and signals",
    "data.tokens": "Text",
    "data.memory_mb": "Large data",
    "model.members": "Built-in networks",
    "model.source": "Your own or a pretrained model",
    "training.validation_period": "Validation and snapshots",
    "training.last_batch": "Batches, labels and the seed",
    "training.device": "Hardware",
}
"""Each stands above the folded setting that it is listed under."""


def section_of(key: str) -> str:
    return _MOVED.get(key) or key.partition(".")[0]


def parts_of(name: str, fields: dict[str, Field]) -> tuple[list[QWidget], list[QWidget]]:
    """Return what a section always shows, and what it folds away."""
    keys = [key for key in dict.fromkeys([*_MOVED, *fields]) if section_of(key) == name]
    folded: list[QWidget] = []
    for key in (key for key in keys if not SETTINGS[key].common):
        if key in _SUBHEADINGS:
            folded.append(subheading := label(_SUBHEADINGS[key], faint=True, bold=True))
            subheading.setContentsMargins(0, 6, 0, 0)
        folded.append(fields[key])
    return [fields[key] for key in keys if SETTINGS[key].common], folded


class Section(QWidget):
    """One heading of the form, with its common fields and a button that unfolds the others."""

    def __init__(self, name: str, common: list[QWidget], folded: list[QWidget]) -> None:
        super().__init__()
        self.summary = ElidedLabel(faint=True)
        self.more = tool_button("", f"More {TITLES[name].lower()} settings")
        self.more.setCheckable(True)
        self.more.setHidden(not folded)
        self.more.setFixedHeight(self.fontMetrics().height() + 5)
        self._name = name
        self._folded = QWidget()
        heading = row(label(TITLES[name], bold=True), (self.summary, 1), self.more, spacing=8)
        self._folded_column = column(*folded, on=self._folded, margins=FLUSH, spacing=ROW_GAP)
        column(heading, *common, self._folded, on=self, margins=FLUSH, spacing=ROW_GAP)
        self.more.setChecked(preferences().value(f"unfolded/{name}", False, bool) is True)
        self.more.toggled.connect(self._fold)
        self._fold(self.more.isChecked())

    def unfold_for(self, field: Field) -> None:
        if self._folded.isAncestorOf(field):
            self.more.setChecked(True)

    def _fold(self, unfolded: bool) -> None:
        self._folded.setVisible(unfolded)
        self.more.setText("Less ▴" if unfolded else "More ▾")
        preferences().setValue(f"unfolded/{self._name}", unfolded)


class KnobSection(Section):
    """The knobs of the user's code. It is hidden while there are none, and folds all but the first few away."""

    def __init__(self) -> None:
        self._first = QWidget()
        super().__init__("knobs", [self._first], [])
        self.fields: list[Field] = []
        self._first_column = column(on=self._first, margins=FLUSH, spacing=ROW_GAP)
        self.hide()

    def replace_fields(self, fields: list[Field]) -> None:
        for field in self.fields:
            if field not in fields:
                field.hide()
                field.deleteLater()  # it may be the one that is signalling
        self.fields = fields
        for index, field in enumerate(fields):
            (self._first_column if index < KNOBS_IN_VIEW else self._folded_column).addWidget(field)
        self.more.setVisible(len(fields) > KNOBS_IN_VIEW)
        self.setVisible(bool(fields))
