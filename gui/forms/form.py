"""The settings panel: common settings in view, and the rest folded away."""

from itertools import pairwise

from PySide6.QtCore import QEvent, Qt
from PySide6.QtWidgets import QApplication, QFileDialog, QFrame, QWidget

from trainreel.engine.data.wording import data_in_brief
from trainreel.engine.monitoring.recovery import RATE
from trainreel.engine.runs.asked import FOLD_KEYS
from trainreel.engine.settings.catalog import SETTINGS
from trainreel.engine.settings.fixes import FIX_KEYS
from trainreel.engine.settings.knobs import is_knob, knob_setting
from trainreel.gui.forms.field import Field
from trainreel.gui.forms.fixes import FixesSection
from trainreel.gui.forms.schedules import ScheduleList
from trainreel.gui.state.draft import PRESET
from trainreel.gui.state.live import Phase
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import FLUSH, STRETCH, column, label, row, scrolling, tool_button
from trainreel.gui.widgets.preferences import preferences
from trainreel.gui.widgets.throttle import Throttle

_TITLES = {
    "data": "Data",
    "model": "Model",
    "optimizer": "Optimizer",
    "knobs": "Your knobs",
    "training": "Training",
    "stop": "Stop after",
    "schedules": "Schedules",
}
_KNOBS_IN_VIEW = 3
"""More would push the training settings out of a window that is 720 pixels high."""
_HINT = "Point at a setting to see what it does."


class Section(QWidget):
    """One heading of the form, with its common fields and a button that unfolds the others."""

    def __init__(self, name: str, common: list[QWidget], folded: list[QWidget]) -> None:
        super().__init__()
        self.summary = label(faint=True)
        self.summary.setMinimumWidth(1)
        self.more = tool_button("", f"More {name} settings")
        self.more.setCheckable(True)
        self.more.setHidden(not folded)
        self._name = name
        self._folded = QWidget()
        heading = row(label(_TITLES[name], bold=True), (self.summary, 1), self.more, spacing=8)
        self._folded_column = column(*folded, on=self._folded, margins=FLUSH, spacing=3)
        self._column = column(*common, self._folded, on=self, margins=FLUSH, spacing=3)
        self._column.insertLayout(0, heading)  # last, so that the fields come before More in the Tab order
        self.more.setChecked(preferences().value(f"unfolded/{name}", False, bool) is True)
        self.more.toggled.connect(self._fold)
        self._fold(self.more.isChecked())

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
        self._first_column = column(on=self._first, margins=FLUSH, spacing=3)
        self.hide()

    def replace_fields(self, fields: list[Field]) -> None:
        for field in self.fields:
            if field not in fields:
                field.hide()
                field.deleteLater()  # it may be the one that is signalling
        self.fields = fields
        for index, field in enumerate(fields):
            (self._first_column if index < _KNOBS_IN_VIEW else self._folded_column).addWidget(field)
        self.more.setVisible(len(fields) > _KNOBS_IN_VIEW)
        self.setVisible(bool(fields))


class OriginRow(QWidget):
    """Says so when the form shows a watched or imported run, with a button that brings the draft back."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.text = label(bold=True)
        self.text.setMinimumWidth(1)
        tip = "Show the settings for a run that Trainreel trains itself"
        self.leave = tool_button("Set up a new run", tip=tip, flat=False)
        row((self.text, 1), self.leave, on=self, margins=(10, 4, 8, 0))
        self.leave.clicked.connect(self._show_draft)
        session.stateChanged.connect(self._refresh)
        self.hide()

    def _refresh(self) -> None:
        external = self._session.experiment.external
        self.setVisible(external is not None)
        if external is not None:
            self.text.setText(f"Run {external.run.id}, {external.header.kind}")
            self.leave.setVisible(self._session.phase is Phase.IDLE and not self._session.experiment.remote)

    def _show_draft(self) -> None:
        self._session.experiment.show_draft()


class SettingsForm(QWidget):
    """A field for each declared setting, over a text that explains the one under the pointer."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.fields = {key: Field(setting, session) for key, setting in SETTINGS.items() if key not in FIX_KEYS}
        self.elsewhere: list[Field] = []
        """Fields that other panels have for some of the settings."""
        self.schedules = ScheduleList(session)
        self.knobs, self.fixes = KnobSection(), FixesSection(session)
        self.sections = {name: self.knobs if name == "knobs" else self._section(name) for name in _TITLES}
        self._explained: Field | None = None
        self.help = label(_HINT, faint=True, wrap=True)
        self.help.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.help.setFixedHeight(self.fontMetrics().lineSpacing() * 5 + 8)
        self.help.setContentsMargins(10, 6, 8, 0)
        page = QWidget()
        parts: list[QWidget] = list(self.sections.values())
        parts.insert(parts.index(self.sections["stop"]), self.fixes)
        column(*parts, STRETCH, on=page, margins=(10, 4, 8, 4), spacing=8)
        self._scroll = scrolling(page)
        self._scroll.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        rule = QFrame(frameShape=QFrame.Shape.HLine)
        rule.setForegroundRole(self.palette().ColorRole.Mid)
        self.origin = OriginRow(session)
        column(self.origin, self._scroll, rule, self.help, on=self, margins=FLUSH, spacing=0)
        self.setMinimumWidth(self.fontMetrics().averageCharWidth() * 48)
        for field in self.fields.values():
            field.pointedAt.connect(self._explain)
        session.stateChanged.connect(self._refresh)
        session.replaced.connect(self._drop_unfinished)
        Throttle(self, self._follow_schedules, 500, session.controller.advanced)
        if isinstance(application := QApplication.instance(), QApplication):
            application.focusChanged.connect(self._focus_moved)
        self._refresh()

    def commit(self) -> bool:
        """Take what is being typed, before a button acts on the form. If it is wrong, show it and return False."""
        if self._session.phase is not Phase.IDLE:
            return True
        for key, field in list(self.fields.items()):
            field.editor.commit()
            if field.error:
                self.reveal(key)
                return False
        for field in self.elsewhere:
            field.editor.commit()
        return not any(field.error and field.isVisible() for field in self.elsewhere)

    def reveal(self, key: str) -> None:
        field = self.fields[key]
        if not field.setting.common or field in self.knobs.fields[_KNOBS_IN_VIEW:]:
            self.sections[key.partition(".")[0]].more.setChecked(True)
        field.editor.setFocus()
        QApplication.sendPostedEvents(None, QEvent.Type.LayoutRequest)
        self._scroll.ensureWidgetVisible(field)

    def _section(self, name: str) -> Section:
        if name == "schedules":  # last, since their plots would push the main controls out of view
            return Section(name, [self.schedules], [])
        fields = [field for key, field in self.fields.items() if key.startswith(f"{name}.") and key != PRESET]
        common: list[QWidget] = [field for field in fields if field.setting.common]
        folded: list[QWidget] = [field for field in fields if not field.setting.common]
        return Section(name, [self.fields[PRESET], *common] if name == "model" else common, folded)

    def _list_knobs(self) -> None:
        """Keep a field for each knob that the form's settings have, in the Tab order where it is shown."""
        keys = list(filter(is_knob, self._session.experiment.settings_in_form.settings))
        if set(keys) == {field.setting.key for field in self.knobs.fields}:
            return
        old = {field.setting.key: self.fields.pop(field.setting.key) for field in self.knobs.fields}
        if self._explained in old.values():
            self._explained = None
            self.help.setText(_HINT)
        for key in keys:
            self.fields[key] = old.get(key) or Field(knob_setting(key), self._session)
            if key not in old:
                self.fields[key].pointedAt.connect(self._explain)
        self.knobs.replace_fields([self.fields[key] for key in keys])
        editors = [self.fields[key].editor for key in keys]
        for before, after in pairwise([self.sections["optimizer"].more, *editors, self.knobs.more]):
            self.setTabOrder(before, after)

    def _refresh(self) -> None:
        self._list_knobs()
        for field in list(self.fields.values()):
            field.refresh()
        for key in FOLD_KEYS:  # a sweep sets them, so they show only if a recipe has brought them
            self.fields[key].setVisible(self._session.draft.recipe.data.folds != "off")
        if self._explained is not None:
            self._explain(self._explained)
        for name, summary in self._summaries().items():
            self.sections[name].summary.setText(summary)

    def _summaries(self) -> dict[str, str]:
        """Return the few words beside each heading that has any."""
        if external := self._session.experiment.external:
            theirs = external.header.model
            return dict.fromkeys(_TITLES, "") | {"model": f"{theirs.parameters:,} parameters" if theirs else ""}
        preview = self._session.previewer.preview
        recipe = self._session.draft.recipe
        edits = len(recipe.edits)
        data = "reading…" if self._session.previewer.reading else ""
        if preview.data is not None:
            data = data_in_brief(preview.data)
        model = f"{preview.model.parameters:,} parameters" if preview.model else ""
        if name := self._session.experiment.handed_model:
            model = f"your {name}, from Python"
        if recipe.data.folds != "off":
            data = f"one fold of {recipe.data.folds}: {data}"
        has_schedule = any(schedule.setting == RATE for schedule in self._session.draft.shown.schedules)
        return {
            "data": data,
            "model": model,
            "optimizer": "with a schedule, below" if has_schedule else "",
            "training": f"scripted edits: {edits:,}" if edits else "",
        }

    def _drop_unfinished(self) -> None:
        """Drop half-typed values and open file pickers, which were meant for the last experiment."""
        for field in self.fields.values():
            field.editor.settle()
        for picker in self.findChildren(QFileDialog):
            picker.reject()

    def _follow_schedules(self) -> None:
        scheduled = {RATE, *(schedule.setting for schedule in self._session.draft.shown.schedules)}
        for key in scheduled & self.fields.keys():  # the user's own scheduler moves the rate
            self.fields[key].refresh_remark()

    def _focus_moved(self, old: QWidget | None, new: QWidget | None) -> None:
        for field in self.fields.values():
            if new is not None and field.isAncestorOf(new):
                self._explain(field)

    def _explain(self, field: Field) -> None:
        self._explained = field
        self.help.setText(field.explanation)
