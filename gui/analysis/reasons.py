"""The Reasons page of Results: what the model's answers rest on."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QComboBox, QLineEdit, QPushButton

from trainreel.engine.analysis.reasons.choosing import EXTREMES, extreme_rows, why_no_reasons, why_too_many
from trainreel.engine.analysis.reasons.records import Reasons, SaliencyMap
from trainreel.engine.data.prepare.input_form import InputForm, input_form
from trainreel.engine.tasks.responses import Responses, responses_of
from trainreel.gui.analysis.fetcher import AnalysisRequest
from trainreel.gui.analysis.importance import ImportancePane
from trainreel.gui.analysis.pages import ResultsPage, Shown
from trainreel.gui.analysis.saliency import SaliencyPane
from trainreel.gui.analysis.view import View
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import FLUSH, STRETCH, Part, column, label, named, set_choices
from trainreel.gui.worker.job import JobContext

if TYPE_CHECKING:
    from trainreel.engine.analysis.results import Results

_COLUMNS, _PICKED, _ACTUAL = "columns", "picked", "actual"
_WORK_OUT = "Work out reasons"
_NOT_ASKED = f"Press {_WORK_OUT}. It takes from a moment to a minute, so during a run it is done only when you ask."
_TRAINING_WAITS = " Training waits meanwhile, and goes on unchanged."
_NOT_PICKED = "Type a sample's row number, or a file's path within the data folder, and press Enter."
_MOST_LETTERS = 28


class ReasonsPage(ResultsPage):
    """Importance with response curves, or saliency maps."""

    title = "Reasons"

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.view = ReasonsView(session)
        column(self.view, on=self, margins=FLUSH)

    def display(self, shown: Shown) -> None:
        self.view.follow(shown)

    def forget(self) -> None:
        super().forget()
        self.view.follow(None)


@dataclass(frozen=True)
class _Question:
    """What the controls ask about some results."""

    subject: str
    """The columns, an extreme, or the picked sample."""
    sample: str
    """The picked sample's id, as it was typed."""


class ReasonsView(View):
    """Works out the reasons for the results that it follows: by itself for a stored run, and on request during one."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._shown: Shown | None = None
        self._is_of_live_run = False
        self._sample = ""
        self._asked: tuple[_Question, AnalysisRequest] | None = None
        self.subject, self.response = named(QComboBox(), "What to explain"), named(QComboBox(), "Which answer")
        self.sample = named(QLineEdit(placeholderText="Row number or file path"), "Sample")
        self.sample.setMaximumWidth(220)
        self.work_out, self._step = QPushButton(_WORK_OUT), label(faint=True)
        self.columns, self.maps = ImportancePane(), SaliencyPane()
        controls: list[Part] = [self.subject, self.sample, self.response, STRETCH, self._step, self.work_out]
        self.lay_out(controls, column(self.columns, self.maps, margins=FLUSH), FLUSH)
        self.subject.activated.connect(self._choose_subject)
        self.sample.returnPressed.connect(self._ask)
        self.work_out.clicked.connect(self._ask)
        self.response.activated.connect(self._redisplay)

    def follow(self, shown: Shown | None) -> None:
        """Take the results that Results now has. A live run's come again and again, and change nothing here."""
        before, self._shown = self._shown, shown
        if shown is None:
            self._asked = None
        elif before is None or before.results is not shown.results:
            self._is_of_live_run = shown.run.is_live
        self.fetcher.refresh()
        if shown is not None and before is not None and before.target != shown.target:
            self._redisplay()

    def request(self) -> AnalysisRequest | str:
        if (shown := self._shown) is None:
            return ""
        form, found = _form(shown), shown.results
        refusal = why_no_reasons(found.answers, form)
        self._offer_choices(form, None if refusal else responses_of(found.answers))
        is_training = self.session.experiment.live is not None
        must_be_asked = is_training or self._is_of_live_run
        self.work_out.setVisible(must_be_asked and not refusal)
        self._step.setText(f"From step {self.answer.step:,}" if self.answer and must_be_asked else "")
        question = self._question()
        if refusal:
            return refusal
        if question.subject == _COLUMNS and (too_many := why_too_many(form)):
            return too_many
        if question.subject == _PICKED and not question.sample:
            return _NOT_PICKED
        if not must_be_asked:
            self._asked = question, _request(shown, question, id(found))
        if self._asked is not None and self._asked[0] == question:
            return self._asked[1]
        waits = is_training and self.session.controller.capabilities.shows_present_weights
        return _NOT_ASKED + _TRAINING_WAITS * waits

    def display(self, answer: Reasons) -> None:
        chosen = self.response.currentData()
        if not answer.responses.are_probabilities:
            chosen = min(self._shown.target if self._shown else 0, len(answer.responses.names) - 1)
        self.columns.setVisible(answer.importance is not None)
        self.maps.setVisible(bool(answer.maps))
        if answer.maps:
            self.maps.show_reasons(answer, [_mapped_response(each, chosen) for each in answer.maps])
        else:
            self.columns.show_reasons(answer, chosen if isinstance(chosen, int) else None)

    def _offer_choices(self, form: InputForm, responses: Responses | None) -> None:
        subjects = {}
        if responses is not None and form.extent:
            best = "surest" if responses.are_probabilities else "best"
            subjects = {"worst": "Maps of the worst", "surest": f"Maps of the {best}", _PICKED: "Map of one sample"}
        if responses is not None and form.columns:
            subjects[_COLUMNS] = "Importance of " + ("columns" if form.is_flat else "channels")
        set_choices(self.subject, subjects if form.extent else {})
        subject = self._question().subject
        self.sample.setVisible(subject == _PICKED)
        set_choices(self.response, _response_choices(responses, form, subject) if responses else {})

    def _question(self) -> _Question:
        subject = self.subject.currentData() or _COLUMNS
        return _Question(subject, self._sample if subject == _PICKED else "")

    def _choose_subject(self) -> None:
        self._ask()
        if self.sample.isVisible():
            self.sample.setFocus()

    def _ask(self) -> None:
        self._sample = self.sample.text().strip()
        if self._shown is not None:
            question = self._question()
            self._asked = question, _request(self._shown, question, object())  # each press is a new question
        self.fetcher.refresh()

    def _redisplay(self) -> None:
        if self.answer is not None:
            self.display(self.answer)


def _form(shown: Shown) -> InputForm:
    return input_form(shown.run.record.header.data.preprocessing)


def _response_choices(responses: Responses, form: InputForm, subject: str) -> dict[int | str, str]:
    """Return the classes or labels to choose from. The first choice differs from map to map, or curve to curve."""
    if not responses.are_probabilities:  # Results has a choice of target
        return {}
    if subject == _COLUMNS and responses.are_rivals and not form.is_flat:  # only curves differ by class
        return {}
    names: dict[int | str, str] = dict(enumerate(map(_shortened, responses.names)))
    if subject != _COLUMNS and responses.are_rivals:
        return {"": "For the predicted class", _ACTUAL: "For the actual class"}
    if subject != _COLUMNS:
        return {"": "For the likeliest label", **names}
    if responses.positive is not None:
        return {responses.positive: names[responses.positive]} | names
    return {"": "The class that moves most" if responses.are_rivals else "All labels", **names}


def _shortened(name: str) -> str:
    half = _MOST_LETTERS // 2
    return name if len(name) <= _MOST_LETTERS else f"{name[:half]}…{name[-half:]}"


def _mapped_response(saliency: SaliencyMap, chosen: int | str | None) -> int:
    if isinstance(chosen, int) and not saliency.is_of_one_answer:
        return chosen
    return saliency.actual if chosen == _ACTUAL else saliency.answered


def _request(shown: Shown, question: _Question, occasion: object) -> AnalysisRequest:
    return AnalysisRequest(
        shown.run, partial(_work_out, shown, _form(shown), shown.run.is_live, question), (question, occasion)
    )


def _work_out(shown: Shown, form: InputForm, is_live: bool, question: _Question, context: JobContext) -> Reasons:
    inspector = context.inspector()
    from trainreel.engine.analysis.reasons.explaining import explain

    found: Results = shown.results
    if is_live and not found.pooled:  # its weights have moved on, and samples may have been excluded
        found = inspector.results(found.split, shown.which or "last")
    mapped = [row for extreme in EXTREMES if extreme == question.subject for row in extreme_rows(found, form, extreme)]
    if question.subject == _PICKED:
        mapped = [inspector.row_named(found, question.sample)]
    return explain(inspector, found, shown.which, columns=not mapped, mapped=mapped)
