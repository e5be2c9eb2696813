"""One case that is typed in, with the model's answer to it."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QSize, Qt, QTimer
from PySide6.QtWidgets import QComboBox, QGridLayout, QLineEdit, QWidget

from trainreel.engine.data.names import match_column
from trainreel.gui.analysis.fetcher import AnalysisFetcher, AnalysisRequest
from trainreel.gui.state.experiment import OpenRun
from trainreel.gui.state.messages import problem_text
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import STRETCH, column, error_label, label, named, row, scrolling, tool_button
from trainreel.gui.widgets.theme import theme
from trainreel.gui.worker import predicting

if TYPE_CHECKING:
    from trainreel.engine.data.prepare.case_fields import CaseField
    from trainreel.engine.export.sheets import Sheet

_WIDTH, _NARROWEST, _MARGIN = 250, 190, 6
_TYPING_MILLISECONDS = 120
_MOST_LINES = 6
_AREA_STRETCH = 1000
"""The fields take all the room that they can use, and the answer follows them."""


class CasePanel(QWidget):
    """A field for each of a run's inputs, above the answer that they give. A field that is empty is missing."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.setMinimumWidth(_NARROWEST)
        self._session = session
        self._run: OpenRun | None = None
        self._fields: list[CaseField] = []
        self._texts: dict[str, str] = {}
        """What the fields held when typing last paused."""
        self.lines: dict[str, QLineEdit] = {}
        self.answer, self.details = label(bold=True, wrap=True, scale=1.3), label(wrap=True)
        self.flag, self.problem, self.origin = label(wrap=True), error_label(), label(faint=True, wrap=True)
        self.flag.setMargin(3)
        self.flag.setAutoFillBackground(True)
        self.typical = tool_button("Typical values", flat=False)
        self._area = scrolling(QWidget())
        self._area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        heading = row((label("One case", bold=True), 1), self.typical)
        said = self.answer, self.details, self.flag, self.problem, self.origin
        column(
            heading, (self._area, _AREA_STRETCH), *said, STRETCH, on=self, margins=(_MARGIN, 4, _MARGIN, 4), spacing=4
        )
        self._typing = QTimer(self, singleShot=True, interval=_TYPING_MILLISECONDS)
        self._typing.timeout.connect(self._take_texts)
        self.fetcher = AnalysisFetcher(session, self, self._request, self._show_answer)
        self.fetcher.failed.connect(self._show_problem)
        session.calibrationChanged.connect(self.fetcher.refresh)
        self.typical.clicked.connect(self._fill_typical)
        self._say()

    def sizeHint(self) -> QSize:
        return QSize(_WIDTH, 0)

    def set_run(self, run: OpenRun | None, fields: "list[CaseField]") -> None:
        """Ask this run from now on. What was typed stays in the fields that it has too."""
        if run is not self._run:
            self._run = run
            self._say()
        if fields != self._fields:
            typed = {name: line.text() for name, line in self.lines.items()}
            self._fields = fields
            self._lay_out_fields()
            self.fill({field.name: typed.get(field.name, field.typical) for field in fields})

    def fill(self, cells: Mapping[str, str]) -> None:
        """Put in a row's cells, which are matched to the fields by their columns' names."""
        for name, line in self.lines.items():
            line.setText(cells[found] if (found := match_column(name, cells)) else "")
            line.setCursorPosition(0)
        self._take_texts()

    def _fill_typical(self) -> None:
        self.fill({field.name: field.typical for field in self._fields})

    def _lay_out_fields(self) -> None:
        page, grid = QWidget(), QGridLayout()
        grid.setSpacing(4)
        grid.setColumnStretch(0, 1)
        self.lines = {}
        for number, field in enumerate(self._fields):
            editor, line = _editor(field)
            line.setPlaceholderText("missing")
            line.textChanged.connect(self._typing.start)
            self.lines[field.name] = line
            title = label(f"{field.name} ({field.unit})" if field.unit else field.name, wrap=True)
            span = (
                [label("{:.6g} to {:.6g}".format(*field.span), faint=True, scale=0.85, wrap=True)] if field.span else []
            )
            grid.addLayout(column(named(title, field.name, field.name), *span, spacing=0), number, 0)
            grid.addWidget(editor, number, 1)
        column(grid, STRETCH, on=page, margins=(0, 0, 2, 0))
        self._area.setWidget(page)
        self._area.setMaximumHeight(max(page.heightForWidth(_WIDTH - 2 * _MARGIN), 0) + _MARGIN)

    def _take_texts(self) -> None:
        self._typing.stop()
        self._texts = {name: line.text() for name, line in self.lines.items()}
        self.fetcher.refresh()

    def _request(self) -> AnalysisRequest | None:
        if (run := self._run) is None or run is not self._session.selected or not self._texts:
            return None
        work = partial(predicting.case_sheet, self._texts)
        # A run that trains is asked again only when a field changes.
        return AnalysisRequest(run, work, (tuple(self._texts.items()), run.calibrations), run.resting_step)

    def _show_answer(self, sheet: "Sheet") -> None:
        answer, *others = (each for each in sheet.columns if each.role in ("answer", "detail"))
        others.sort(key=lambda each: -each.values[0] if each.role == "detail" else -2)  # the likeliest classes first
        lines = [f"{each.heading}: {each.text(0)}" for each in others if each.heading != "Probability"]
        outside = sheet.predictions.outside[0]
        self._say(
            answer=answer.text(0) if answer.heading == "Prediction" else f"{answer.heading}: {answer.text(0)}",
            details="\n".join(lines[:_MOST_LINES]),
            flag=outside and f"Outside the training range: {outside}.",
            origin=f"{sheet.follows} By the {sheet.weights} weights, from step {sheet.step:,}.".strip(),
        )

    def _show_problem(self, error: Exception) -> None:
        self._say(problem=problem_text(error))

    def _say(self, **texts: str) -> None:
        """Show these texts, by the names of their labels, and no others."""
        palette = self.flag.palette()
        palette.setColor(self.flag.backgroundRole(), theme().tint(theme().validation, 0.35))
        self.flag.setPalette(palette)
        for name in ("answer", "details", "flag", "problem", "origin"):
            getattr(self, name).setText(texts.get(name, ""))
            getattr(self, name).setVisible(bool(texts.get(name)))


def _editor(field: "CaseField") -> tuple[QWidget, QLineEdit]:
    """Return a field's control, and the line in it that holds its text."""
    line = QLineEdit()
    editor: QLineEdit | QComboBox = line
    if field.categories:
        editor = QComboBox(editable=True, insertPolicy=QComboBox.InsertPolicy.NoInsert)
        editor.setLineEdit(line)
        editor.addItems(field.categories)
    editor.setFixedWidth(_WIDTH * 2 // 5)
    return named(editor, field.name), line
