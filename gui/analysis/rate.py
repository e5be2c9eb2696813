"""The Find a rate tab: a range test on a copy, and a suggestion to apply."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtWidgets import QComboBox, QHBoxLayout, QPushButton, QVBoxLayout

from trainreel.engine.errors import InputError
from trainreel.engine.monitoring.recovery import RATE
from trainreel.gui.analysis.fetcher import AnalysisRequest
from trainreel.gui.analysis.view import View
from trainreel.gui.plots.chart import Chart
from trainreel.gui.state.messages import Message
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import label, named, set_choices
from trainreel.gui.widgets.theme import theme
from trainreel.gui.worker import analysis as work

if TYPE_CHECKING:
    from trainreel.engine.analysis.rates import RangeTest

_FRESH = 0


class RateView(View):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._asked: AnalysisRequest | None = None
        self.start, self.find_rate = named(QComboBox(), "Where the test starts"), QPushButton("Find a rate")
        self.chart, self.verdict, self.apply = Chart("Loss against the learning rate"), label(wrap=True), QPushButton()
        self.controls.addWidget(self.start)
        self.controls.addWidget(self.find_rate)
        self.controls.addStretch()
        row = QHBoxLayout()
        row.addWidget(self.verdict, 1)
        row.addWidget(self.apply)
        column = QVBoxLayout(self.content)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(self.chart, 1)
        column.addLayout(row)
        self.find_rate.clicked.connect(self._ask)
        self.apply.clicked.connect(self._apply)
        session.replaced.connect(self._forget)

    def wish(self) -> AnalysisRequest | str:
        timeline, fresh = self.session.selected, {_FRESH: "From the form's first weights"}
        own = {timeline.run.id: f"From where run {timeline.run.id} is now"} if timeline else {}
        set_choices(self.start, own | fresh if self.session.runner.live else fresh | own)
        return self._asked or (
            "Press Find a rate. A copy of the model trains for a moment with a rising rate, until its loss blows up. "
            "No run is touched."
        )

    def display(self, answer: "RangeTest") -> None:
        colours, rates, losses = theme(), answer.rates, answer.losses
        first = losses[0] if len(losses) else 1
        heights = np.minimum(losses, first + max(first - losses.min(initial=first), 0.3 * abs(first)))
        title = f"Loss as the rate rises: {answer.method}, from step {answer.step:,}"
        self.chart.begin(title, "learning rate", np.append(rates, answer.present), heights, log=(True, False))
        self.chart.line(rates, losses, colours.runs[0], 2)
        if answer.present:
            self.chart.guide(answer.present, f"was {answer.present:.3g}", colours.faint, upright=True, row=2)
        self.apply.setVisible(answer.suggestion is not None)
        if answer.suggestion is None:
            self.verdict.setText(
                "The loss did not respond to the rate. Check the data, and that not too much is frozen."
            )
            return
        self.chart.guide(answer.suggestion, f"suggested {answer.suggestion:g}", colours.validation, upright=True)
        self.verdict.setText(
            "That is a tenth of the last rate before the loss climbs. Late in a run, lower may do better."
        )
        self.apply.setText(f"Use {answer.suggestion:g}")

    def _ask(self) -> None:
        start = self.start.currentData() or self.session.draft.recipe.model_copy(update={"edits": (), "schedules": ()})
        self._asked = AnalysisRequest(object(), partial(work.rates, start))
        self.fetcher.refresh()

    def _forget(self) -> None:
        self._asked = None

    def _apply(self) -> None:
        session, answer = self.session, self.answer
        try:
            if (method := session.draft.shown.method.title) != answer.method:
                raise InputError(f"This rate was found for {answer.method}, and the form has {method}. Find one again.")
            session.runner.change(RATE, answer.suggestion)
        except InputError as error:
            session.report_error(error)
        else:
            then = "" if session.runner.live else " Press New run, or Continue."
            session.messagePosted.emit(Message(f"The learning rate is now {answer.suggestion:g}.{then}"))
