"""The Results stage: it fetches a run's results on some rows, and each of its pages shows one side of them."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, NamedTuple

from PySide6.QtWidgets import QComboBox

from trainreel.engine.data.description import SplitName
from trainreel.engine.data.timing import counted
from trainreel.engine.experiment.calibration import Calibration
from trainreel.engine.monitoring.folds import folds_of, is_final_model
from trainreel.gui.analysis.decisions import DecisionsPage
from trainreel.gui.analysis.fetcher import AnalysisRequest
from trainreel.gui.analysis.in_time import InTimePage
from trainreel.gui.analysis.pages import POOLED, ResultsPage, Shown
from trainreel.gui.analysis.picking import Pick
from trainreel.gui.analysis.reasons import ReasonsPage
from trainreel.gui.analysis.samples import SamplesPage
from trainreel.gui.analysis.scores import ScoresPage
from trainreel.gui.analysis.view import View
from trainreel.gui.state.experiment import OpenRun
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import FLUSH, Part, column, named, set_choices
from trainreel.gui.widgets.fitting_label import FittingLabel
from trainreel.gui.widgets.stages import Pages

if TYPE_CHECKING:
    from trainreel.engine.analysis.results import Results

_NO_RUN = "Press New run. Its mistakes will show here as it trains: which they are, and the samples behind them."
_NO_ROWS = "A language model has no rows to judge one by one. Read what it writes under Curves, in Generated text."


class _Moment(NamedTuple):
    """When some results of a run held."""

    which: str
    step: int
    fixes: Hashable

    def has_other_weights(self, earlier: Hashable, *, keeps_up: bool) -> bool:
        """Say whether an earlier moment's weights cannot go by the name of these.

        A page that `keeps_up` with a live run always lags a little, and that does not count.
        """
        assert isinstance(earlier, _Moment)
        return earlier.which != self.which or (earlier.step != self.step and not keeps_up)


class ResultsView(View):
    """The choice of rows and weights, over the page that is chosen."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.split, self.weights, self.target = (named(QComboBox(), name) for name in ("Rows", "Weights", "Target"))
        self._step = FittingLabel()
        self._weight_titles: dict[str, str] = {}
        self.scores = ScoresPage(session)
        self.in_time = InTimePage(session)
        self.decisions = DecisionsPage(session.history)
        self.reasons = ReasonsPage(session)
        self.samples = SamplesPage(session)
        self._all: list[ResultsPage] = [self.scores, self.in_time, self.decisions, self.samples, self.reasons]
        self.pages = Pages({page.title: page for page in self._all}, frame=self)
        self.pages.offer([page for page in self._all if page is not self.in_time])
        for page in self._all:
            page.rowsWanted.connect(self._show_rows)
        controls: list[Part] = [self.split, self.weights, self.target, (self._step, 1)]
        self.lay_out(controls, column(self.pages, margins=FLUSH))
        self.target.hide()
        for box in (self.split, self.weights):
            box.activated.connect(self.fetcher.refresh)
        for changed in (self.target.activated, self.pages.opened):
            changed.connect(self._redisplay)
        self.pages.opened.connect(self.fetcher.refresh)  # the last page may have held the results still
        session.fixing.changed.connect(self.fetcher.refresh)
        self.scores.samplesWanted.connect(self._show_samples)
        self.samples.refreshWanted.connect(self.fetcher.ask_again)
        self.fetcher.started.connect(self._forget)
        self.decisions.calibrated.connect(self._take_calibration)

    @property
    def page(self) -> ResultsPage:
        return self._all[self.pages.currentIndex()]

    def request(self) -> AnalysisRequest | str:
        run = self.session.selected
        folds = folds_of(run.record, [each.record for each in run.experiment.runs.values()]) if run else []
        self._offer_choices(run if run and run.traits.judges_rows else None, has_folds=bool(folds))
        if run is None:
            return _NO_RUN
        if not run.traits.judges_rows:
            return run.record.why_not("run_model") or _NO_ROWS
        split, which = self.split.currentData(), self.weights.currentData()
        if split == POOLED:
            numbers = tuple(fold.id for fold in folds)
            steps = tuple(fold.outcome.scored_step for fold in folds)
            return AnalysisRequest(
                run, lambda context: _ready(context.inspector().pooled_results(numbers)), split, steps
            )
        # By index, so that the picture stays up when the present weights become the best or the last.
        options = split, self.weights.currentIndex()
        wanted = _Moment(which, self.session.controller.moment_of(run), run.timeline.settings.samples)
        moment: Hashable = wanted
        if (answered := self.fetcher.answered) and self.answer is not None:
            is_held = self.page.holds_still(is_outdated=moment != answered.moment)
            if (answered.about, answered.options) == (run, options):
                if wanted.has_other_weights(answered.moment, keeps_up=run.is_live and not is_held):
                    self.weights.setItemText(self.weights.currentIndex(), "Earlier weights")
                moment = answered.moment if is_held else moment
        return AnalysisRequest(run, lambda context: _ready(context.inspector().results(split, which)), options, moment)

    def display(self, answer: "Results") -> None:
        fit, run = answer.answers.fit, self.answered_run
        if run is None:
            return
        set_choices(self.target, dict(enumerate(fit.targets)) if fit and len(fit.targets) > 1 else {})
        when = f"from {len(answer.pooled.runs)} runs" if answer.pooled else f"at step {answer.step:,}"
        self._step.show_parts(counted(len(answer.losses), "window" if answer.windows else "row"), when)
        shown = Shown(run, answer, self.weights.currentData(), self.target.currentData() or 0)
        self.pages.offer([page for page in self._all if page.suits(shown)])
        self.page.shown = shown
        self.page.display(shown)

    def clear(self) -> None:
        super().clear()
        self.split.clear()  # or the next experiment could open on its test rows
        self._forget()

    def _offer_choices(self, run: OpenRun | None, *, has_folds: bool) -> None:
        set_choices(self.split, row_choices(run, has_folds=has_folds) if run else {})
        for place, title in enumerate(self._weight_titles.values()):  # one may be called the earlier weights
            self.weights.setItemText(place, title)
        self._weight_titles = _weight_choices(run) if run and self.split.currentData() != POOLED else {}
        set_choices(self.weights, self._weight_titles)
        if run is None:
            self._step.show_parts()

    def _take_calibration(self, run: OpenRun, calibration: Calibration) -> None:
        """Have the results on display follow a calibration that has just been stored, without running the model."""
        answer = self.answer
        if answer is not None and run is self.answered_run and (not answer.pooled or is_final_model(run.record)):
            self.answer = answer.with_calibration(calibration)
            self._redisplay()

    def _show_rows(self, split: str) -> None:
        self.split.setCurrentIndex(max(self.split.findData(split), 0))
        self.fetcher.refresh()

    def _show_samples(self, pick: Pick) -> None:
        if self.scores.shown is not None:
            self.samples.pick(pick, self.scores.shown)
            self.pages.open(self.samples)
            self.samples.gallery.setFocus()

    def _forget(self) -> None:
        for page in self._all:
            page.forget()

    def _redisplay(self) -> None:
        if self.answer is not None:
            self.display(self.answer)


def _ready(found: "Results") -> "Results":
    """Work out the curves while still on the engine thread, since their first use loads scikit-learn."""
    _ = found.curves
    return found


def row_choices(run: OpenRun, *, has_folds: bool) -> dict[str, str]:
    """Return the rows that can be shown. A cross-validation's runs open on rows that chose nothing."""
    settings = run.record.header.recipe.data
    is_fold = settings.folds != "off"
    test = f"Fold {settings.fold}" if is_fold else "Test rows"
    titles: dict[SplitName, str] = {"validation": "Validation rows", "train": "Training rows", "test": test}
    choices = {str(split): title for split, title in titles.items() if run.rows.get(split)}
    pooled = {POOLED: "All folds"} if has_folds else {}
    if is_final_model(run.record):
        return pooled | choices
    return {"test": test} | pooled | choices if is_fold and run.record.outcome.stop_reason else choices | pooled


def _weight_choices(run: OpenRun) -> dict[str, str]:
    """Return the weights that can be shown, with those that the run was scored by first."""
    if run.is_live:
        return {"last": "Present weights"}
    last, best = {"last": "Last weights"}, {"best": "Best weights"}
    if run.timeline.best_step is None:
        return last
    return best | last if run.timeline.settings.stop.restore_best else last | best
