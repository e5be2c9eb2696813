"""One row of the form: a setting's label, its editor, and what is to be said about it."""

from typing import Any, NamedTuple

from PySide6.QtCore import QEvent, Signal
from PySide6.QtGui import QPalette
from PySide6.QtWidgets import QWidget

from trainreel.engine.data.unused_settings import why_unused_for
from trainreel.engine.errors import InputError
from trainreel.engine.monitoring.scheduled import scheduled_value
from trainreel.engine.runs.asked import FOLD_KEYS
from trainreel.engine.settings.labels import in_labels
from trainreel.engine.settings.optimizer import OWN
from trainreel.engine.settings.recipe import LOADER_KEYS
from trainreel.engine.settings.values import Setting, spell
from trainreel.gui.forms.editors import ChoiceEditor, TextEditor, editor_for
from trainreel.gui.forms.plain_values import plain_error
from trainreel.gui.state.draft import Draft
from trainreel.gui.state.external import ExternalSettings
from trainreel.gui.state.live import Phase
from trainreel.gui.state.own_code import KIND
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import FLUSH, column, error_label, label, row, tool_button, tooltip
from trainreel.gui.widgets.elided_label import ElidedLabel
from trainreel.gui.worker.previews import Preview

_BUILT_IN_ONLY = {"model.hidden", "model.activation", "model.dropout", "model.batch_norm"}
_ENSEMBLES_ONLY = {"model.members", "model.embedding"}
_BATCHES_ONLY = {"training.shuffle", "training.batch_size", "training.last_batch", "training.accumulate"}
_UNKNOWN = {"data.path": "from your code"} | dict.fromkeys(LOADER_KEYS, "as your DataLoader has it")
_FROM_CODE = "From your code, which each new run reads again"
_FROM_PRESET = "Chosen by the tuned preset"


class _Look(NamedTuple):
    """Whether a field can be edited, and the words that go with that."""

    is_open: bool
    stand_in: str
    """A few words in place of its value, if it has none."""
    reason: str
    """Why it is greyed, or where its value comes from."""


class Field(QWidget):
    """Shows one setting of the open experiment's draft, and sends what the user enters to the controller."""

    pointedAt = Signal(object)
    statusChanged = Signal()

    def __init__(self, setting: Setting, session: Session, *, label_characters: int = 16) -> None:
        super().__init__()
        self.setting = setting
        self.editor = editor_for(setting)
        self.remark = error_label()
        """Under the editor: what is wrong with the value that was typed."""
        self.give_back = tool_button("↺", f"Leave {setting.label} to the preset", "Leave this to the preset again")
        self.status = ""
        """During a run: why the value has not reached it yet, or where a schedule has it. The form shows this."""
        self.is_pending = False
        self._session = session
        self._reason = ""
        self._name, self._dot = ElidedLabel(setting.label), label("●")
        self._name.setBuddy(self.editor)
        self._dot.setForegroundRole(QPalette.ColorRole.Link)
        self.give_back.setFixedSize(self.fontMetrics().height() + 2, self.fontMetrics().height() + 2)
        for control in self.editor.findChildren(QWidget):
            control.setAccessibleName(control.accessibleName() or setting.label)
            control.setAccessibleDescription(self.explanation)
        head = QWidget()  # what comes and goes takes its room from the label, so the editor stays where it is
        head.setFixedWidth(self.fontMetrics().averageCharWidth() * label_characters + 8)
        row((self._name, 1), self._dot, self.give_back, on=head, margins=FLUSH, spacing=0)
        column(row(head, (self.editor, 1), spacing=2), self.remark, on=self, margins=FLUSH, spacing=2)
        for part in (self.remark, self._dot, self.give_back):
            part.hide()
        self.give_back.clicked.connect(self._give_back)
        self.setToolTip(tooltip(self.explanation))
        self.editor.committed.connect(self._commit)
        self.editor.typingChanged.connect(self._typed)

    @property
    def error(self) -> str:
        return self.remark.text()

    @property
    def explanation(self) -> str:
        reason = f"{self._reason}. " if self._reason else ""
        return reason + in_labels(self.setting.help)

    def refresh(self) -> None:
        session, key = self._session, self.setting.key
        external = session.experiment.external
        look = self._look_in_draft() if external is None else self._look_in(external)
        if look.reason != self._reason:
            self._reason = look.reason
            self.setToolTip(tooltip(self.explanation))
        for part in (self._name, self.editor):
            part.setEnabled(look.is_open)
        if isinstance(self.editor, TextEditor):
            self.editor.guarded = session.controller.link is not None
        if not self.editor.isEnabled() and self.editor.typing:
            self.editor.settle()
        if key == KIND and isinstance(self.editor, ChoiceEditor):
            self.editor.offer(OWN, session.draft.offers_own_optimizer)
        self.editor.display(self._value(), look.stand_in)
        self.give_back.setVisible(external is None and key in session.draft.preset.replaced)
        self.give_back.setEnabled(session.phase is Phase.IDLE and look.is_open)
        self.refresh_status()

    def refresh_status(self) -> None:
        waiting = self._why_pending()
        status = waiting or self._scheduled_text()
        if status != self.status:
            self.status, self.is_pending = status, bool(waiting)
            self._dot.setVisible(self.is_pending)
            self.statusChanged.emit()

    def enterEvent(self, event: QEvent) -> None:
        self.pointedAt.emit(self)

    def _value(self) -> Any:
        """Return the value to show. The preset's choices follow an edit only for the next run, not for a live one."""
        experiment, key = self._session.experiment, self.setting.key
        live, recipe = experiment.live, experiment.draft.recipe
        if live and not live.external and recipe.is_left_to_tuned and not (recipe.is_set(key) or key in FOLD_KEYS):
            return live.timeline.settings[key]
        return experiment.form.shown[key]

    def _look_in_draft(self) -> _Look:
        session, key = self._session, self.setting.key
        draft, has_own_model = session.draft, bool(session.experiment.handed_model)
        unused = why_unused(key, draft, session.previewer.preview, has_own_model=has_own_model)
        locked = self._why_locked()
        # A value that does not apply stays in reach while it is set, or it could never be taken out.
        absent = unused if key.startswith("optimizer.") or draft.shown[key] == self.setting.field.default else ""
        unknown = _UNKNOWN.get(key, "as your code has it") if draft.is_unknown(key) else ""
        unknown = unknown and ("by the data, once read" if draft.preset.is_pending(key) else unknown)
        source = _FROM_PRESET if key in draft.preset.chosen else _FROM_CODE if draft.is_from_code(key) else ""
        reason = unused or locked or source
        return _Look(not (absent or locked), absent or unknown, reason)

    def _look_in(self, external: ExternalSettings) -> _Look:
        key = self.setting.key
        reason = external.why_fixed(key, is_followed=self._session.controller.link is not None) or self._why_locked()
        return _Look(not reason, external.stand_in(key), reason)

    def _why_locked(self) -> str:
        controller = self._session.controller
        if self._session.phase is Phase.LEAVING:
            return "Fixed while the experiment closes"
        if not controller.capabilities.takes_edits:
            return "Fixed during a trial or a replay"
        if (remote := self._session.experiment.remote) and not (controller.link and self.setting.live):
            return f"Only a running run's live settings can be changed on {remote.address.host} from here"
        return "Fixed during a run: stop it to change this" if controller.link and not self.setting.live else ""

    def _why_pending(self) -> str:
        link, remote = self._session.controller.link, self._session.experiment.remote
        if link is None or self.error:
            return ""
        if self.editor.typing:
            return "● Enter applies it, and Esc undoes it."
        if not any(change.setting == self.setting.key for change in link.pending):
            return ""
        when = "waits for the link" if remote and remote.trouble else "applies before the next step"
        return f"● The edit {when}."

    def _scheduled_text(self) -> str:
        link, key = self._session.controller.link, self.setting.key
        value = scheduled_value(link.run.timeline, key) if link and link.run else None
        if value is None:
            return ""
        is_ours = any(schedule.setting == key for schedule in self._session.experiment.form.shown.schedules)
        now = spell(float(f"{value:.3g}"))
        return f"{self.setting.label} is scheduled at {now}." if is_ours else f"Your scheduler has the rate at {now}."

    def _commit(self, value: Any) -> None:
        try:
            self._session.controller.change(self._session.experiment, self.setting.key, value)
        except InputError as error:
            self._show_error(plain_error(self.setting, error))
        else:
            self.editor.settle()
            self._typed()

    def _give_back(self) -> None:
        self.editor.setFocus()
        self._commit(None)

    def _typed(self) -> None:
        self._show_error("")

    def _show_error(self, text: str) -> None:
        self.remark.setText(text)
        self.remark.setVisible(bool(text))
        self.refresh_status()


def why_unused(key: str, draft: Draft, preview: Preview, *, has_own_model: bool) -> str:
    """Return a few words, to fit in the field, on why a setting has no effect, or nothing if it has one."""
    recipe = draft.shown
    if recipe.method.is_users and draft.why_unused(key):
        return "Not in your optimizer"
    if draft.why_unused(key) or (recipe.method.full_batch and key in _BATCHES_ONLY):
        return "Not used by this method" if recipe.method.full_batch else f"Not used by {recipe.method.title}"
    if key in _BUILT_IN_ONLY and recipe.model.source is not None:
        return "Only for built-in networks"
    if key == "model.output" and recipe.model.source is None and not has_own_model:
        return "Only for your model"
    if key in _ENSEMBLES_ONLY and recipe.model.kind != "ensemble":
        return "Only for an ensemble"
    if key == "model.position" and recipe.model.kind != "dilated_cnn":
        return "Only for a dilated CNN"
    if key == "model.enlarge" and not recipe.model.is_pretrained:
        return "Only for a timm model"
    if key == "training.label_smoothing" and preview.data and preview.data.preprocessing.traits.target != "classes":
        return "Only for classes"
    if key == "model.hidden" and recipe.model.kind == "lenet":
        return "Fixed in LeNet"
    return why_unused_for(key, preview.data.preprocessing) if preview.data else ""
