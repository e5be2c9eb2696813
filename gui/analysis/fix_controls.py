"""Under the Samples page's gallery: the buttons that fix the selected samples, and a line on the run's fixes."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QApplication, QToolButton, QWidget

from trainreel.engine.arrays import Values
from trainreel.engine.errors import InputError
from trainreel.engine.monitoring.fixes import why_not_relabelled
from trainreel.engine.settings.fixes import Fixes, Label
from trainreel.engine.tasks.forecast_answers import ForecastFit
from trainreel.gui.analysis.fix_list import history_buttons
from trainreel.gui.analysis.large_gallery import LargeGallery
from trainreel.gui.analysis.pages import Shown
from trainreel.gui.dialogs.fixes import RelabelDialog
from trainreel.gui.state.experiment import OpenRun
from trainreel.gui.state.fixing import changes_text, fix_text, fixes_text, why_not_fixed
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import FLUSH, label, row, tool_button, tooltip
from trainreel.gui.widgets.long_table import Mark
from trainreel.gui.widgets.theme import theme
from trainreel.gui.worker.fixes import Fix

_NO_IDS = "These samples have no ids, since they come from a stream or from ready-made batches."


class _Selected(NamedTuple):
    """What fixing needs to know of a selected sample."""

    actual: str
    predicted: Label
    fix: Fix
    """As it stood when it was listed, which gave it its `actual`."""


class FixButtons(QWidget):
    """Excludes, relabels or restores a gallery's selected samples, and marks those that are fixed."""

    def __init__(self, session: Session, gallery: LargeGallery) -> None:
        super().__init__()
        self._session = session
        self._gallery = gallery
        self._shown: Shown | None = None
        self._rows: Values = np.zeros(0, np.int64)
        self._fixes_when_listed = Fixes()
        gallery.menu.addSeparator()
        self.exclude = gallery.add_command("E&xclude", self._exclude, "Del", "X")
        self.relabel = gallery.add_command("&Relabel…", self._ask_for_label, "R")
        self.as_predicted = gallery.add_command("Relabel as &predicted", self._relabel_as_predicted, "P")
        self.restore = gallery.add_command("Res&tore", self._restore, "T")
        self._tips = {
            self.exclude: "Leave the selected samples out. Your files stay as they are.",
            self.relabel: "Give the selected samples another label. Your files stay as they are.",
            self.as_predicted: "Give each selected sample the model's answer as its label",
            self.restore: "Have the selected samples as the data has them",
        }
        self.relabel.setIconText("Relabel…")
        self.of = {action: _button_for(action) for action in (gallery.select_all, *self._tips)}
        """The button of each command."""
        self.count = label(faint=True)
        self.count.setMinimumWidth(1)
        self.undo, self.redo = history_buttons(session.history)
        row(*self.of.values(), 4, (self.count, 1), self.undo, self.redo, on=self, margins=FLUSH, spacing=4)
        gallery.selectionChanged.connect(self._enable)
        session.fixing.changed.connect(self.mark_fixed)
        self._enable()

    def serve(self, shown: Shown | None, rows: Values) -> None:
        """Take the results that the gallery lists, and the row of each of its samples."""
        if shown is not None and (self._shown is None or shown.results is not self._shown.results):
            self._fixes_when_listed = shown.run.fixes
        self._shown, self._rows = shown, rows

    def mark_fixed(self) -> None:
        if self._shown is None:
            return
        run, marks = self._shown.run, {}
        wanted = run.wanted_fixes
        for number, sample in enumerate(self._gallery.samples):
            fix = Fix.of(sample.id or "", wanted)
            if fix != Fix() or (sample.id in run.waiting and not run.is_live):
                marks[number] = Mark(fix_text(fix), fades=fix.is_excluded)
        self._gallery.set_marks(marks)
        self._enable()

    def _enable(self) -> None:
        gallery, run = self._gallery, self._shown.run if self._shown else None
        selected = [gallery.samples[number] for number in gallery.selected]
        reason = "" if run is None else why_not_fixed(run) or (_NO_IDS if any(not one.id for one in selected) else "")
        no_labels = reason or (why_not_relabelled(run.record) if run else "")
        wanted = run.wanted_fixes if run and selected else Fixes()
        fixes = [Fix.of(sample.id or "", wanted) for sample in selected]
        for action, applies, why_not in (
            (self.exclude, any(not fix.is_excluded for fix in fixes), reason),
            (self.relabel, bool(selected), no_labels),
            (self.as_predicted, any(sample.predicted != sample.actual for sample in selected), no_labels),
            (self.restore, any(fix != Fix() for fix in fixes), reason),
        ):
            action.setEnabled(run is not None and applies and not why_not)
            action.setToolTip(tooltip(why_not or self._tips[action]))
        self.count.setText(f"{len(selected):,} selected" if selected else "")

    def _selected(self) -> dict[str, _Selected]:
        assert self._shown is not None, "the commands are greyed while nothing is listed"
        fit, found = self._shown.results.answers.fit, {}
        fit = None if isinstance(fit, ForecastFit) else fit  # it may not hold these rows, and none can be relabelled
        for number in self._gallery.selected:
            sample = self._gallery.samples[number]
            assert sample.id is not None, "the commands are greyed for such a sample"
            answer = float(f"{fit.predicted[self._rows[number], 0]:.6g}") if fit else sample.predicted
            found[sample.id] = _Selected(sample.actual, answer, Fix.of(sample.id, self._fixes_when_listed))
        return found

    def _exclude(self) -> None:
        if self._shown is not None:
            wanted = self._shown.run.wanted_fixes
            self._fix(self._shown.run, {id_: Fix(True, wanted.labels.get(id_)) for id_ in self._selected()}, "exclude")

    def _restore(self) -> None:
        if self._shown is not None:
            self._fix(self._shown.run, dict.fromkeys(self._selected(), Fix()), "restore")

    def _relabel_as_predicted(self) -> None:
        if self._shown is not None:
            changes = {id_: _labelled(one, one.predicted) for id_, one in self._selected().items()}
            self._fix(self._shown.run, changes, "relabel")

    def _ask_for_label(self) -> None:
        def relabel(run: OpenRun, new: Label) -> None:
            self._session.fixing.fix(run, {id_: _labelled(one, new) for id_, one in selected.items()}, "relabel")

        if self._shown is not None:
            run, selected = self._shown.run, self._selected()
            suggested, parent = next(iter(selected.values())).predicted, QApplication.activeModalWidget() or self
            RelabelDialog(run, len(selected), suggested, partial(relabel, run), parent).open()

    def _fix(self, run: OpenRun, changes: Mapping[str, Fix], verb: str) -> None:
        try:
            self._session.fixing.fix(run, changes, verb)
        except InputError as error:
            self._session.messenger.report_error(error)


class FixSummary(QWidget):
    """Says which fixes the selected run has, and offers the ways on for those that wait. With none it is hidden."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.text = label(wrap=True)
        self.proceed = tool_button("Continue with them", flat=False)
        self.try_them = tool_button("Try them…", tip="Train on with and without them, and compare", flat=False)
        self.list = tool_button("List…", "List the fixes", flat=False)
        row((self.text, 1), self.proceed, self.try_them, self.list, on=self, margins=FLUSH, spacing=4)
        self.list.clicked.connect(self._show_list)
        for signal in (session.fixing.changed, session.controller.phaseChanged):
            signal.connect(self._refresh)
        self.hide()

    def _refresh(self) -> None:
        run = self._session.selected
        self.setVisible(run is not None and bool(run.waiting or run.fixes))
        if run is None:
            return
        parts = [f"In force: {fixes_text(fixes)}."] if (fixes := run.fixes) else []
        if run.waiting:
            parts.append(f"● {'Pending' if run.is_live else 'Waiting'}: {changes_text(run.waiting)}.")
        self.text.setText(" ".join(parts))
        self.text.setStyleSheet(f"color: {theme().validation}" if run.waiting else "")
        for button in (self.proceed, self.try_them):
            button.setVisible(bool(run.waiting) and self._session.controller.link is None)

    def _show_list(self) -> None:
        self._session.fixing.listWanted.emit(self._session.selected)


def _labelled(sample: _Selected, new: Label) -> Fix:
    """Return the fix that gives a sample this label. Giving it the one that it has is no change."""
    return Fix(label=sample.fix.label if new == sample.actual else new)


def _button_for(action: QAction) -> QToolButton:
    button = QToolButton()
    button.setDefaultAction(action)
    return button
