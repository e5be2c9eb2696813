"""The list below the Data stage's pages: guesses, warnings and offers, each with the buttons that deal with it."""

import textwrap
from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QEvent, Signal
from PySide6.QtWidgets import QApplication, QFrame, QPushButton, QScrollArea, QWidget

from trainreel.engine.data.findings import Finding
from trainreel.engine.data.timing import counted
from trainreel.engine.settings.labels import in_labels
from trainreel.gui.widgets.controls import STRETCH, button_text, column, label, named, row, tooltip
from trainreel.gui.widgets.elided_label import ElidedLabel
from trainreel.gui.widgets.theme import theme

_LONGEST_BUTTON = 32


class FindingList(QWidget):
    """A count of the findings, over a list of them that scrolls, so that no number of them moves the pages."""

    remedyChosen = Signal(object, object)
    """The `Finding`, and the changes of settings."""

    def __init__(self) -> None:
        super().__init__()
        self.remedies: dict[str, QPushButton] = {}
        self.count = ElidedLabel(bold=True)
        self._area = named(QScrollArea(widgetResizable=True), "What the checks found")
        self._area.setFrameShape(QFrame.Shape.NoFrame)
        self._area.setMinimumHeight(40)
        self._buttons: list[QPushButton] = []
        self._shown: tuple[str, list[Finding]] | None = None
        self._is_editable = True
        column(self.count, (self._area, 1), on=self, margins=(0, 2, 0, 0), spacing=3)

    def show_findings(self, problem: str, findings: Sequence[Finding]) -> None:
        """Show any problem, and then the findings: those with buttons first, and mere facts last."""
        shown = problem, sorted(findings, key=lambda each: (_is_fact(each), not each.remedies))
        if shown != self._shown:
            self._shown = shown
            self._build()

    def set_editable(self, is_editable: bool) -> None:
        self._is_editable = is_editable
        if not is_editable and QApplication.focusWidget() in self._buttons:
            self._area.setFocus()  # or it would pass to whichever control comes next
        for button in self._buttons:
            button.setEnabled(is_editable)

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange and self._shown is not None:
            self._build()

    def _build(self) -> None:
        assert self._shown is not None
        problem, findings = self._shown
        scrolled_to = self._area.verticalScrollBar().value()
        if QApplication.focusWidget() in self._buttons:
            self._area.setFocus()
        self.remedies, self._buttons = {}, []
        cards = [self._card(Finding(kind="problem", text=problem), theme().error)] if problem else []
        for finding in findings:
            colour = theme().accent if finding.is_offer else theme().validation if finding.is_warning else theme().line
            cards.append(self._card(finding, colour))
        page, old = QWidget(), self._area.takeWidget()
        column(*cards, STRETCH, on=page, margins=(0, 0, 2, 0), spacing=3)
        self._area.setWidget(page)
        self._area.verticalScrollBar().setValue(scrolled_to)
        for earlier, later in zip([self._area, *self._buttons], self._buttons, strict=False):
            QWidget.setTabOrder(earlier, later)
        if old is not None:  # a button on it may be the one that is signalling
            old.setParent(self)
            old.hide()
            old.deleteLater()
        self.count.setText(_count_text(problem, findings))
        self.set_editable(self._is_editable)

    def _card(self, finding: Finding, colour: str) -> QFrame:
        card = QFrame()
        card.setObjectName("finding")
        background = theme().tint(colour, 0.12).name()
        card.setStyleSheet(f"#finding {{ background: {background}; border-left: 3px solid {colour} }}")
        is_fact = _is_fact(finding)
        text = label(in_labels(finding.account if is_fact else finding.in_window()), wrap=True)
        buttons = []
        for remedy in () if is_fact else finding.remedies:
            button = QPushButton(button_text(textwrap.shorten(remedy.label, _LONGEST_BUTTON, placeholder="…")))
            button.setToolTip(tooltip(remedy.label) if len(remedy.label) > _LONGEST_BUTTON else "")
            button.clicked.connect(partial(self._choose, finding, remedy.changes))
            self.remedies[remedy.label] = button
            buttons.append(button)
        self._buttons += buttons
        row((text, 1), column(*buttons, spacing=2), on=card, margins=(10, 3, 4, 3))
        return card

    def _choose(self, finding: Finding, changes: object, *_: object) -> None:
        self.remedyChosen.emit(finding, changes)


def _is_fact(finding: Finding) -> bool:
    return not (finding.is_warning or finding.is_offer)


def _count_text(problem: str, findings: Sequence[Finding]) -> str:
    offers = sum(each.is_offer for each in findings)
    warnings = sum(each.is_warning and not each.is_offer for each in findings)
    counts = {
        "problem": int(bool(problem)),
        "warning": warnings,
        "offer": offers,
        "note": len(findings) - offers - warnings,
    }
    found = ", ".join(counted(count, noun) for noun, count in counts.items() if count)
    return f"Checks: {found or 'nothing to warn of'}"
