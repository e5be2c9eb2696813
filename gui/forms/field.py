"""One row of the form: a setting's label, its editor, and what is to be said about it."""

from typing import Any

from PySide6.QtCore import QEvent, Signal
from PySide6.QtWidgets import QGridLayout, QWidget

from trainreel.engine.errors import InputError
from trainreel.engine.settings.values import Setting, spell
from trainreel.gui.forms.editors import TextEditor, editor_for
from trainreel.gui.forms.relevance import why_idle
from trainreel.gui.state.controller import Phase
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import label, tooltip
from trainreel.gui.widgets.theme import theme

_LABEL_CHARACTERS = 16


class Field(QWidget):
    pointedAt = Signal(object)

    def __init__(self, setting: Setting, session: Session) -> None:
        super().__init__()
        self.setting = setting
        self.editor = editor_for(setting)
        self.remark = label(wrap=True)
        """Under the editor: an error, or why the value has not reached the run yet."""
        self.error = ""
        self._session = session
        self._reason = ""
        self._name = label(setting.label)
        self._name.setFixedWidth(self.fontMetrics().averageCharWidth() * _LABEL_CHARACTERS + 8)
        self._name.setBuddy(self.editor)
        for control in self.editor.findChildren(QWidget):
            control.setAccessibleName(control.accessibleName() or setting.label)
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(2)
        grid.addWidget(self._name, 0, 0)
        grid.addWidget(self.editor, 0, 1)
        grid.addWidget(self.remark, 1, 0, 1, 2)
        self.editor.committed.connect(self._commit)
        self.editor.typingChanged.connect(self._typed)

    @property
    def explanation(self) -> str:
        reason = f"{self._reason}. " if self._reason else ""
        return f"{reason}{self.setting.help}\n{self.setting.key}"

    def refresh(self) -> None:
        session, key = self._session, self.setting.key
        recipe, running = session.draft.shown, session.runner.phase is not Phase.IDLE
        idle = why_idle(key, recipe, session.previewer.preview)
        locked = "Fixed during a run: stop it to change this" if running and not self.setting.live else ""
        locked = locked if session.runner.takes_edits else "Fixed during a trial or a replay"
        # A value that does not apply stays in reach while it is set, or it could never be taken out.
        absent = idle if key.startswith("optimizer.") or recipe[key] == self.setting.field.default else ""
        self._reason = idle or locked
        for part in (self._name, self.editor):
            part.setEnabled(not (absent or locked))
        if isinstance(self.editor, TextEditor):
            self.editor.guarded = running
        if not self.editor.isEnabled() and self.editor.typing:
            self.editor.settle()
        self.editor.display(recipe[key], absent)
        self.setToolTip(tooltip(self.explanation))
        self.refresh_remark()

    def refresh_remark(self) -> None:
        session, key = self._session, self.setting.key
        text, colour = self.error, theme().error if self.error else theme().validation
        if not text and self.editor.typing and session.runner.phase is not Phase.IDLE:
            text = "● Pending: Enter applies it, and Esc undoes it."
        elif not text and any(change.setting == key for change in session.runner.pending):
            text = "● Pending: it applies before the next step."
        elif not text and (now := self._scheduled_value()) is not None:
            text, colour = f"Its schedule has it at {spell(float(f'{now:.3g}'))} now.", theme().faint
        if self.remark.styleSheet() != (style := f"color: {colour}") and text:
            self.remark.setStyleSheet(style)
        self.remark.setText(text)
        self.remark.setVisible(bool(text))

    def enterEvent(self, event: QEvent) -> None:
        self.pointedAt.emit(self)

    def _scheduled_value(self) -> float | None:
        live = self._session.runner.live
        if (
            live is None
            or not len(live.steps)
            or all(one.setting != self.setting.key for one in live.settings.schedules)
        ):
            return None
        return float(live.steps.metrics[self.setting.key.partition(".")[2]].values[-1])

    def _commit(self, value: Any) -> None:
        try:
            self._session.runner.change(self.setting.key, value)
        except InputError as error:
            self.error = str(error)
            self.refresh_remark()
        else:
            self.editor.settle()
            self._typed()

    def _typed(self) -> None:
        self.error = ""
        self.refresh_remark()
