"""The Find a rate page: a range test on a copy, and a suggestion to apply."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtWidgets import QComboBox, QPushButton

from trainreel.engine.errors import InputError
from trainreel.engine.monitoring.recovery import RATE
from trainreel.engine.settings.recipe import Recipe
from trainreel.gui.analysis.fetcher import AnalysisRequest
from trainreel.gui.analysis.view import View
from trainreel.gui.plots.chart import Chart
from trainreel.gui.state.messages import Message
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import FLUSH, STRETCH, column, label, named, row, set_choices
from trainreel.gui.widgets.theme import theme
from trainreel.gui.worker.job import JobContext

if TYPE_CHECKING:
    from trainreel.engine.analysis.rates import RangeTest

_NOT_ASKED = (
    "Press Find a rate. A copy of the model trains for a moment with a rising rate, until its loss blows up. "
    "No run is touched."
)
_NO_SUGGESTION = "The loss did not respond to the rate. Check the data, and that not too much is frozen."
_ADVICE = "That is a tenth of the last rate before the loss climbs. Late in a run, lower may do better."


class RateView(View):
    """Plots the loss against a rising learning rate, when the user asks for it."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._asked: AnalysisRequest | None = None
        self.start, self.find_rate = named(QComboBox(), "Where the test starts"), QPushButton("Find a rate")
        self.chart, self.verdict, self.apply = Chart("Loss against the learning rate"), label(wrap=True), QPushButton()
        content = column((self.chart, 1), row((self.verdict, 1), self.apply), margins=FLUSH)
        self.lay_out([self.start, self.find_rate, STRETCH], content)
        self.find_rate.clicked.connect(self._ask)
        self.apply.clicked.connect(self._apply)

    def clear(self) -> None:
        super().clear()
        self._asked = None

    def request(self) -> AnalysisRequest | str:
        run, external = self.session.selected, self.session.experiment.external
        self.find_rate.setEnabled(external is None)
        if external is not None:
            set_choices(self.start, {})
            return external.run.why_not("run_model")
        fresh = {"form": "From the form's first weights"}
        onward = {"run": f"From where run {run.id} is now"} if run and not run.record.why_not("run_model") else {}
        set_choices(self.start, onward | fresh if self.session.experiment.live else fresh | onward)
        return self._asked or _NOT_ASKED

    def display(self, answer: "RangeTest") -> None:
        colours = theme()
        rates, losses = answer.rates, answer.losses
        first = losses[0] if len(losses) else 1
        heights = np.minimum(losses, first + max(first - losses.min(initial=first), 0.3 * abs(first)))
        title = f"Loss as the rate rises: {answer.method}, from step {answer.step:,}"
        self.chart.begin(title, "learning rate", np.append(rates, answer.present), heights, log=(True, False))
        self.chart.line(rates, losses, colours.runs[0], 2)
        if answer.present:
            self.chart.guide(answer.present, f"was {answer.present:.3g}", colours.faint, upright=True, row=2)
        self.apply.setVisible(answer.suggestion is not None)
        if answer.suggestion is None:
            self.verdict.setText(_NO_SUGGESTION)
            return
        self.chart.guide(answer.suggestion, f"suggested {answer.suggestion:g}", colours.validation, upright=True)
        self.verdict.setText(_ADVICE)
        self.apply.setText(f"Use {answer.suggestion:g}")

    def _ask(self) -> None:
        session = self.session
        press = object()  # each press is a new question
        if self.start.currentData() == "run" and session.selected is not None:
            self._asked = AnalysisRequest(session.selected, lambda context: context.inspector().range_test(), press)
        else:
            recipe = session.draft.recipe.model_copy(update={"edits": (), "schedules": ()})
            self._asked = AnalysisRequest(session.experiment, partial(_range_test_of_recipe, recipe), press)
        self.fetcher.refresh()

    def _apply(self) -> None:
        session, answer = self.session, self.answer
        method = session.draft.shown.method.title
        try:
            if method != answer.method:
                raise InputError(f"This rate was found for {answer.method}, and the form has {method}. Find one again.")
            session.controller.change(session.experiment, RATE, answer.suggestion)
        except InputError as error:
            session.messenger.report_error(error)
        else:
            then = "" if session.experiment.live else " Press New run, or Continue."
            session.messenger.post(Message(f"The learning rate is now {answer.suggestion:g}.{then}"))


def _range_test_of_recipe(recipe: Recipe, context: JobContext) -> "RangeTest":
    builder = context.builder()
    from trainreel.engine.analysis.inspector import range_test_of_recipe

    return range_test_of_recipe(builder, recipe)
