"""The settings panel: the settings that steer a run are pinned in view, below all others in the order of the work."""

from collections.abc import Iterator
from itertools import pairwise

from PySide6.QtCore import QEvent, Qt
from PySide6.QtWidgets import QApplication, QFileDialog, QFrame, QLayout, QScrollArea, QWidget

from trainreel.engine.data.timing import counted
from trainreel.engine.data.wording import data_in_brief
from trainreel.engine.monitoring.recovery import RATE
from trainreel.engine.runs.asked import FOLD_KEYS
from trainreel.engine.settings.catalog import SETTINGS
from trainreel.engine.settings.fixes import FIX_KEYS
from trainreel.engine.settings.knobs import is_knob, knob_setting
from trainreel.gui.forms.field import Field
from trainreel.gui.forms.fixes import FixesSection
from trainreel.gui.forms.note import Note
from trainreel.gui.forms.schedules import ScheduleList
from trainreel.gui.forms.sections import TITLES, KnobSection, Section, parts_of, section_of
from trainreel.gui.state.live import Phase
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import FLUSH, STRETCH, column, label, row, scrolling, tool_button
from trainreel.gui.widgets.throttle import Throttle

_LEFT_TO_SCRIPT = ("data", "model", "schedules")
"""The sections that a watched or imported run has nothing in."""


class OriginRow(QWidget):
    """Says so when the form shows a watched or imported run, with a button that brings the draft back."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.text = label(bold=True)
        self.text.setMinimumWidth(1)
        tip = "Show the settings for a run that Trainreel trains itself"
        self.leave = tool_button("Set up a new run", tip=tip, flat=False)
        row((self.text, 1), self.leave, on=self, margins=(10, 4, 8, 0)).addStrut(self.leave.sizeHint().height())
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
        self._session.experiment.form.show_draft()


class SettingsForm(QWidget):
    """A field for each declared setting, over a note that explains the one under the pointer."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.fields = {key: Field(setting, session) for key, setting in SETTINGS.items() if key not in FIX_KEYS}
        self.elsewhere: list[Field] = []
        """Fields that other panels have for some of the settings."""
        self.origin, self.note = OriginRow(session), Note()
        self.schedules, self.knobs, self.fixes = ScheduleList(session), KnobSection(), FixesSection(session)
        self.sections = {name: self._section(name) for name in TITLES}
        self._explained: Field | None = None
        self._scroll = self._scrolling_part()
        rule = QFrame(frameShape=QFrame.Shape.HLine)
        rule.setForegroundRole(self.palette().ColorRole.Mid)
        column(self.origin, (self._scroll, 1), rule, self._pinned_part(), on=self, margins=FLUSH, spacing=0)
        self.setMinimumWidth(self.fontMetrics().averageCharWidth() * 44)
        for field in self.fields.values():
            self._listen_to(field)
        session.stateChanged.connect(self._refresh)
        session.replaced.connect(self._drop_unfinished)
        self.schedules.rebuilt.connect(self._set_tab_order)
        Throttle(self, self._follow_schedules, 500, session.controller.advanced)
        if isinstance(application := QApplication.instance(), QApplication):
            application.focusChanged.connect(self._focus_moved)
        self._set_tab_order()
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
        """Bring a setting's field into view, and give it the focus."""
        field = self.fields[key]
        self.sections[section_of(key)].unfold_for(field)
        field.editor.setFocus()
        QApplication.sendPostedEvents(None, QEvent.Type.LayoutRequest)
        if self._scroll.isAncestorOf(field):
            self._scroll.ensureWidgetVisible(field, 0, 0)

    def _section(self, name: str) -> Section:
        if name == "schedules":
            return Section(name, [self.schedules], [])
        return self.knobs if name == "knobs" else Section(name, *parts_of(name, self.fields))

    def _scrolling_part(self) -> QScrollArea:
        page = QWidget()
        parts: list[QWidget] = [section for name, section in self.sections.items() if name != "steering"]
        parts.insert(parts.index(self.sections["schedules"]), self.fixes)
        column(*parts, STRETCH, on=page, margins=(8, 2, 4, 4), spacing=4)
        area = scrolling(page)
        area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        area.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)  # or the fields would change their width
        return area

    def _pinned_part(self) -> QWidget:
        """Return the steering fields and the note. An error under one of them takes its room from the note."""
        pinned, steering = QWidget(), self.sections["steering"]
        right = 4 + self._scroll.verticalScrollBar().sizeHint().width()
        layout = column(steering, (self.note, 1), on=pinned, margins=(8, 2, right, 0), spacing=4)
        pinned.setMinimumHeight(layout.sizeHint().height() + self.note.usual_height)
        return pinned

    def _set_tab_order(self) -> None:
        """Have Tab go down the form, also through the controls that were made after the others."""
        parts = (self.origin, self._scroll.widget(), self.sections["steering"])
        for before, after in pairwise(control for part in parts if part for control in _controls_in(part.layout())):
            self.setTabOrder(before, after)

    def _listen_to(self, field: Field) -> None:
        field.pointedAt.connect(self._explain)
        field.statusChanged.connect(self._show_note)

    def _list_knobs(self) -> None:
        """Keep a field for each knob that the form's settings have."""
        keys = list(filter(is_knob, self._session.experiment.form.shown.settings))
        if set(keys) == {field.setting.key for field in self.knobs.fields}:
            return
        old = {field.setting.key: self.fields.pop(field.setting.key) for field in self.knobs.fields}
        if self._explained in old.values():
            self._explained = None
        for key in keys:
            self.fields[key] = old.get(key) or Field(knob_setting(key), self._session)
            if key not in old:
                self._listen_to(self.fields[key])
        self.knobs.replace_fields([self.fields[key] for key in keys])
        self._set_tab_order()

    def _refresh(self) -> None:
        self._list_knobs()
        for field in list(self.fields.values()):
            field.refresh()
        for key in FOLD_KEYS:  # a sweep sets them, so they show only if a recipe has brought them
            self.fields[key].setVisible(self._session.draft.recipe.data.folds != "off")
        for name in _LEFT_TO_SCRIPT:
            self.sections[name].setVisible(self._session.experiment.external is None)
        summaries = self._summaries()
        for name, section in self.sections.items():
            section.summary.setText(summaries.get(name, ""))
        self._show_note()

    def _summaries(self) -> dict[str, str]:
        """Return the few words beside each heading that has any."""
        if self._session.experiment.external:
            return {}
        preview, draft = self._session.previewer.preview, self._session.draft
        data = "reading…" if self._session.previewer.reading else ""
        if preview.data is not None:
            data = data_in_brief(preview.data)
        if draft.recipe.data.folds != "off":
            data = f"one fold of {draft.recipe.data.folds}: {data}"
        model = f"{preview.model.parameters:,} parameters" if preview.model else ""
        if name := self._session.experiment.handed_model:
            model = f"your {name}, from Python"
        edits = len(draft.recipe.edits)
        has_schedule = any(schedule.setting == RATE for schedule in draft.shown.schedules)
        return {
            "data": data,
            "model": model,
            "training": counted(edits, "scripted edit") if edits else "",
            "steering": "the rate follows a schedule" if has_schedule else "can change during a run",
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
            self.fields[key].refresh_status()

    def _focus_moved(self, old: QWidget | None, new: QWidget | None) -> None:
        for field in self.fields.values():
            if new is not None and field.isAncestorOf(new):
                self._explain(field)

    def _explain(self, field: Field) -> None:
        self._explained = field
        self._show_note()

    def _show_note(self) -> None:
        """Explain the field that was pointed at last. The status is a pending edit's, or that field's, or any."""
        with_status = (field for field in self.fields.values() if field.status)
        told = max(with_status, key=lambda field: (field.is_pending, field is self._explained), default=None)
        explained = self._explained if self._explained and self._explained.isVisibleTo(self) else None
        self.note.show_texts(told.status if told else "", explained.explanation if explained else "")


def _controls_in(layout: QLayout | None) -> Iterator[QWidget]:
    """Yield the editors and buttons that take the focus from Tab, in the order in which they are laid out."""
    for item in map(layout.itemAt, range(layout.count())) if layout else ():
        widget = item.widget() if item else None
        if widget is not None and (widget.focusProxy() or widget.focusPolicy() & Qt.FocusPolicy.TabFocus):
            yield widget
        elif item is not None:
            yield from _controls_in(widget.layout() if widget else item.layout())
