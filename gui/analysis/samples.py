"""The Samples page of Results: the worst samples, with room to judge them and the means to fix them."""

from pathlib import Path

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QComboBox

from trainreel.engine.analysis.samples import Sample, spaced_out
from trainreel.engine.arrays import Values
from trainreel.engine.errors import listing
from trainreel.engine.settings.fixes import split_prefix
from trainreel.engine.tasks.forecast_answers import ForecastFit
from trainreel.gui.analysis.fetcher import AnalysisFetcher, AnalysisRequest
from trainreel.gui.analysis.fix_controls import FixButtons, FixSummary
from trainreel.gui.analysis.large_gallery import LargeGallery
from trainreel.gui.analysis.pages import ResultsPage, Shown
from trainreel.gui.analysis.picking import Pick
from trainreel.gui.state.messages import problem_text
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import FLUSH, STRETCH, column, label, named, row, set_choices, tool_button

_AT_FIRST = 200
_MOST = 2000
_BETWEEN_BLOCKS = 50
"""The samples that are read in one go while a run trains, which waits meanwhile."""
_ANY, _MISTAKES = -1, -2
_BY_HEART = 0.98
"""The training accuracy from which a model may have learnt the wrong labels too."""
_MEMORISED = (
    "The model may have learnt these rows by heart, wrong labels too, which then do not stand out. "
    "To find those, look at a run of a few epochs, or at All folds of a cross-validation."
)
_ELSEWHERE = "Wrong labels do their harm among the training rows."
_HINTS = {
    "train": "The validation rows judge the model. If they have wrong labels too, fix those as well.",
    "validation": f"{_ELSEWHERE} Fixing validation rows restarts the choice of the best weights.",
    "test": f"{_ELSEWHERE} Fixing test rows is declared beside the test score.",
}
_OF_FORECASTS = (
    "Each has a target's history and, on grey, what happened with the forecast in blue. "
    "The numbers are those of the step that is furthest off."
)


class SamplesPage(ResultsPage):
    """Lists samples by falling loss, and reads only those that it lists. It holds still while they are judged."""

    title = "Samples"
    refreshWanted = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._listed: Shown | None = None
        self._pick = Pick()
        self._picked_among: tuple[str, ...] = ()
        """The classes that `_pick` counts."""
        self._rows: Values = np.zeros(0, np.int64)
        """All that are picked, the worst first."""
        self._overlapping = 0
        """How many more are picked, but left out for a worse window that they overlap."""
        self._wanted = self._most = 0
        self._lists = 0
        """How many lists there have been, so that samples which were read for an earlier one are dropped."""
        self._problem = ""
        self.gallery = LargeGallery("The worst samples")
        self.gallery.file_of = self._file_of
        self.actual, self.answer = named(QComboBox(), "Class"), named(QComboBox(), "Answer")
        self.caption, self.hint = label(wrap=True), label(faint=True, wrap=True)
        self.overlaps = QCheckBox("Overlapping too")
        self.overlaps.setToolTip("Also list the windows that overlap a worse one")
        self.more = tool_button("Show more", flat=False)
        self.refresh = tool_button("Refresh", tip="List the worst samples as the run is now", flat=False)
        self.other_rows = tool_button("", "Show the other rows", flat=False)
        self.buttons, self.summary = FixButtons(session, self.gallery), FixSummary(session)
        picks = self.actual, self.answer, self.overlaps
        choices = row(*picks, STRETCH, self.gallery.size_slider, self.more, self.refresh, spacing=8)
        words = row((column(self.caption, self.hint, spacing=0), 1), self.other_rows)
        column(choices, words, (self.gallery, 1), self.summary, self.buttons, on=self, margins=FLUSH, spacing=4)
        self._reader = AnalysisFetcher(session, self, self._request_samples, self._take_samples)
        self._reader.failed.connect(self._failed)
        for box in (self.actual, self.answer):
            box.setMaximumWidth(self.fontMetrics().averageCharWidth() * 24)
            box.activated.connect(self._pick_chosen)
        self.refresh.hide()
        self.overlaps.hide()
        self.overlaps.clicked.connect(self._list_again)
        self.more.clicked.connect(self._show_more)
        self.refresh.clicked.connect(self.refreshWanted)
        self.other_rows.clicked.connect(self._ask_for_other_rows)

    @property
    def is_reading(self) -> bool:
        return self._listed is not None and not self._problem and len(self.gallery.samples) < self._wanted

    def pick(self, pick: Pick, among: Shown) -> None:
        """List these rows of some results, when the page is next displayed."""
        self._pick, self._picked_among, self._listed = pick, _class_names(among), None

    def holds_still(self, *, is_outdated: bool) -> bool:
        listed, shown = self._listed, self.shown
        if listed is None or shown is None:
            return False
        is_outdated |= listed.results is not shown.results
        self.refresh.setVisible(is_outdated or listed.run.is_live)
        self.refresh.setEnabled(is_outdated)
        return listed.run.is_live or bool(self.gallery.selected)

    def display(self, shown: Shown) -> None:
        if self._listed is None or not (self._listed.results is shown.results or self.gallery.selected):
            self._list(shown)
        self._describe()

    def forget(self) -> None:
        super().forget()
        self._listed = None
        self.refresh.hide()
        self.buttons.serve(None, self._rows)
        self.gallery.show_samples(())

    def _list(self, shown: Shown) -> None:
        results, names = shown.results, _class_names(shown)
        if names != self._picked_among:
            self._pick, self._picked_among = Pick(), names
        picked, lists_all = self._pick.rows_of(results), self.overlaps.isChecked()
        self._listed, self._problem = shown, ""
        self._rows = picked if lists_all else spaced_out(picked, results.windows)
        self._overlapping = len(picked) - len(self._rows)
        self.overlaps.setVisible(results.windows is not None and (lists_all or self._overlapping > 0))
        self._lists += 1
        # Only the pass over the rows sees the model's outputs, and it keeps the pictures of the very worst alone.
        self._most = min(len(self._rows), len(results.worst) if results.worst[0].pictures else _MOST)
        self._wanted = min(_AT_FIRST, self._most)
        self._offer_picks(shown)
        self.buttons.serve(shown, self._rows)
        self.gallery.show_samples(())
        self._take_samples(results.worst if self._pick == Pick() and not (lists_all and results.windows) else ())
        self._reader.refresh()

    def _offer_picks(self, shown: Shown) -> None:
        answers, pick, names = shown.results.answers, self._pick, dict(enumerate(self._picked_among))
        taken_for = {code: f"Taken for {name}" for code, name in names.items()} if answers.confusion else {}
        set_choices(self.actual, {_ANY: "All labels" if answers.labelling else "All classes", **names} if names else {})
        set_choices(self.answer, {_ANY: "Right or wrong", _MISTAKES: "Only mistakes", **taken_for} if names else {})
        answer = _MISTAKES if pick.only_mistakes else pick.predicted
        for box, code in ((self.actual, pick.actual), (self.answer, answer)):
            box.setCurrentIndex(max(box.findData(code), 0))

    def _pick_chosen(self) -> None:
        actual, answer = self.actual.currentData(), self.answer.currentData()
        self._pick = Pick(None if actual < 0 else actual, None if answer < 0 else answer, answer == _MISTAKES)
        self._list_again()

    def _list_again(self) -> None:
        if self.shown is not None:
            self._list(self.shown)

    def _ask_for_other_rows(self) -> None:
        self.rowsWanted.emit("validation" if self._listed and self._listed.results.split == "train" else "train")

    def _show_more(self) -> None:
        self._wanted = min(self._wanted + _AT_FIRST, self._most)
        self._describe()
        self._reader.refresh()

    def _request_samples(self) -> AnalysisRequest | None:
        if self._listed is None or not self.is_reading:
            return None
        run, results, first = self._listed.run, self._listed.results, len(self.gallery.samples)
        rows = self._rows[first : self._wanted][: _BETWEEN_BLOCKS if run.experiment.live else None]
        return AnalysisRequest(run, lambda context: context.inspector().samples(results, rows), (self._lists, first))

    def _take_samples(self, samples: tuple[Sample, ...]) -> None:
        self.gallery.add_samples(samples)
        self.buttons.mark_fixed()
        self._describe()

    def _failed(self, error: Exception) -> None:
        self._problem = problem_text(error)
        self._describe()

    def _describe(self) -> None:
        if self._listed is None:
            return
        results, samples, total = self._listed.results, self.gallery.samples, len(self._rows)
        count = self._wanted if self.is_reading else len(samples)
        text = f"The {count:,} of {total:,} with the highest loss" if count < total else f"All {total:,}, worst first"
        first = results.worst[0]
        if first.pictures:
            text += f", each as {listing(first.pictures)}"
        elif first.actual and not first.columns:
            text += " (actual → predicted)"
        if self.shown is not None and self.shown.results is not results:
            text += f", at step {results.step:,}"
        if self._overlapping:
            text += f", without {self._overlapping:,} that overlap a worse one"
        self.caption.setText(f"{text}.{' Reading…' * self.is_reading}" if total else "No sample fits these choices.")
        is_alone = results.split == "train" and not self._listed.run.rows["validation"]
        hint = "" if results.pooled or is_alone else _HINTS[results.split]
        if isinstance(results.answers.fit, ForecastFit):
            hint = _OF_FORECASTS
        confusion = results.answers.confusion
        if results.split == "train" and confusion is not None and confusion.accuracy >= _BY_HEART:
            hint = f"{_MEMORISED} {hint}".strip()
        self.hint.setText(self._problem or hint)
        self.hint.setVisible(bool(self._problem or hint))
        self.other_rows.setText(f"Show the {'validation' if results.split == 'train' else 'training'} rows")
        self.other_rows.setVisible(not (results.pooled or is_alone))
        self.more.setVisible(self._wanted < self._most and not self._problem)

    def _file_of(self, sample: Sample) -> Path | None:
        """Return a sample's image or else, if it is on this disk, the data that it is a row of."""
        if sample.file is not None or self._listed is None:
            return sample.file
        split, settings = split_prefix(sample.id or "")[0], self._listed.run.timeline.settings
        place = (split != "train" and settings[f"data.{split}_path"]) or settings.data.path
        return Path(place) if place and Path(place).exists() else None


def _class_names(shown: Shown) -> tuple[str, ...]:
    by_row = shown.results.answers.confusion or shown.results.answers.labelling
    return by_row.names if by_row else ()
