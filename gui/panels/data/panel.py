"""The frame of the Data stage: the split, the target and the task, over the pages and the findings."""

from functools import partial
from typing import Any

from PySide6.QtCore import QEvent, Qt, QTimer
from PySide6.QtWidgets import QSplitter, QTreeWidgetItem, QWidget

from trainreel.engine.data.exploring.examples import example_form
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.wording import data_headline
from trainreel.engine.runs.offer import OfferedDownload, backbone_offer
from trainreel.engine.settings.labels import in_labels
from trainreel.engine.settings.sections import WINDOW_KEYS
from trainreel.engine.settings.tasks import TASKS
from trainreel.gui.panels.data.choices import Picker
from trainreel.gui.panels.data.columns import INPUT, TARGET, ColumnsPage
from trainreel.gui.panels.data.distribution import DistributionPage
from trainreel.gui.panels.data.examples import ExamplesPage
from trainreel.gui.panels.data.findings import FindingList
from trainreel.gui.panels.data.rows import RowsPage, TextPage
from trainreel.gui.panels.data.series import SeriesPage
from trainreel.gui.state.external import ExternalSettings
from trainreel.gui.state.live import Phase
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import FLUSH, column, label, row
from trainreel.gui.widgets.stages import Pages
from trainreel.gui.worker.previews import Preview

_FINDINGS_HEIGHT = 140
_NOT_CHECKED = Finding(
    kind="streamed",
    text="This data has not been checked yet. A scan before the first run does that, and finds its scaling.",
    is_warning=False,
)


class DataPanel(QWidget):
    """Hands each new preview to the pages, and offers those that suit the data. Everything changes in place."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._shown = 0
        """The `serial` of the preview on display, or 0 while the next one is read."""
        self._path: str | None = None
        self.headline = label(bold=True, wrap=True)
        self.notice = label(faint=True, wrap=True, scale=1.15)
        self.notice.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.notice.setContentsMargins(60, 0, 60, 0)
        self._target, self._task = Picker("data.target"), Picker("data.task")
        self.target, self.task = self._target.box, self._task.box
        self.guessed = label(faint=True)
        self.guessed.setFixedWidth(self.fontMetrics().horizontalAdvance("Both are guesses") + 8)
        self._choices = QWidget()
        row((self._target, 3), (self._task, 2), self.guessed, on=self._choices, margins=FLUSH, spacing=12)
        self.series_page, self.columns_page = SeriesPage(session), ColumnsPage(session)
        self.images, self.signals = ExamplesPage(session, "images"), ExamplesPage(session, "signals")
        self.text, self.distribution, self.rows = TextPage(session), DistributionPage(session), RowsPage(session)
        self._readers = [self.images, self.signals, self.text, self.columns_page, self.distribution, self.rows]
        titles = ["Summary", "Series", "Images", "Signals", "Text", "Columns", "Distribution", "Rows"]
        self.pages = Pages(dict(zip(titles, [self.notice, self.series_page, *self._readers], strict=True)), self)
        self.pages.offer([self.notice])
        self.series, self.columns = self.series_page.view, self.columns_page.table
        self.fields = list(self.series_page.fields.values())
        self.findings = FindingList()
        splitter = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        splitter.addWidget(self.pages)
        splitter.addWidget(self.findings)
        splitter.setSizes([2 * _FINDINGS_HEIGHT, _FINDINGS_HEIGHT])
        column(self.headline, self._choices, (splitter, 1), on=self, margins=(8, 6, 8, 4), spacing=6)
        self.target.textActivated.connect(self._choose_target)
        self.task.textActivated.connect(self._choose_task)
        self.columns.chosen.connect(self._change)
        self.columns.itemActivated.connect(self._show_distribution)
        self.findings.remedyChosen.connect(self._apply_remedy)
        session.replaced.connect(self._clear)
        session.stateChanged.connect(self._refresh)

    def showEvent(self, event: QEvent) -> None:
        self._session.previewer.look_closer()
        self._refresh()

    def _clear(self) -> None:
        self._shown, self._path = 0, None
        self.series.show_series(None, {})
        self.findings.show_findings("", [])
        for page in self._readers:
            page.clear()
            page.let_go()
        self._show_only("Reading the data…")

    def _show_only(self, notice: str) -> None:
        self.headline.clear()
        self.notice.setText(notice)
        self.pages.offer([self.notice])
        self._choices.hide()
        self.findings.hide()

    def _refresh(self) -> None:
        session = self._session
        previewer, path = session.previewer, session.draft.recipe.data.path
        if path != self._path:
            self._clear()
            self._path = path
        if session.experiment.external is not None:
            self._shown = 0
            self._show_only(_why_external_has_no_data(session.experiment.external))
        elif previewer.reading:  # the last preview stays on display, so that nothing jumps under the pointer
            self._shown = 0
            for page in self._readers:
                page.let_go()
        elif self.isVisible():
            self._show(previewer.preview)
        is_editable = session.phase is Phase.IDLE and not session.experiment.remote
        for control in (self.target, self.task, self.series_page.time, self.series_page.group):
            control.setEnabled(is_editable)
        self.columns.set_editable(is_editable)
        self.findings.set_editable(is_editable and not previewer.reading)

    def _show(self, preview: Preview) -> None:
        self.headline.setText(self._headline(preview))
        lines = 2 if self._has_windows(preview) else 1  # a series has a long one, and a short one if it has a problem
        self.headline.setMinimumHeight(lines * self.headline.fontMetrics().lineSpacing())
        self.notice.setText(self._notice(preview))
        findings = self._findings(preview)
        self.findings.show_findings("" if preview.question or not preview.contents else preview.problem, findings)
        self.findings.setVisible(bool(preview.data or preview.contents or findings))
        if preview.serial == self._shown:
            return
        self._shown = preview.serial
        self._show_choices(preview)
        self.series_page.take(preview)
        for page in self._readers:
            page.take(preview)
        self._offer_pages(preview)
        if preview.data is not None and preview.prepared is None:  # a run has been selected
            QTimer.singleShot(0, self, self._look_closer)

    def _look_closer(self) -> None:
        if self.isVisible():
            self._session.previewer.look_closer()

    def _offer_pages(self, preview: Preview) -> None:
        """Offer the pages that suit the data. One that is new and comes first opens, unless the user is ticking."""
        form = example_form(preview.prepared.description.preprocessing) if preview.prepared else None
        has_classes = bool(preview.data and preview.data.rows_by_class())
        suits: dict[QWidget, object] = {
            self.series_page: self._has_windows(preview),
            self.images: form == "images",
            self.signals: form == "signals",
            self.text: preview.is_text,
            self.columns_page: preview.contents,
            self.distribution: preview.contents or preview.is_text or has_classes,
            self.rows: preview.contents,
        }
        pages = [page for page, does in suits.items() if does] or [self.notice]
        if pages[0] not in self.pages.offered and not self.columns.hasFocus():
            self.pages.setCurrentWidget(pages[0])
        self.pages.offer(pages)

    def _findings(self, preview: Preview) -> list[Finding]:
        """Return any offer of a backbone, and the data's findings that the settings have not dealt with."""
        if preview.data is None:
            return [preview.question] if preview.question else [_NOT_CHECKED] if preview.outline else []
        shown = self._session.draft.shown
        findings = [each for each in preview.data.findings if not each.is_warning or each.is_open(shown)]
        return [offer, *findings] if (offer := self._backbone_offer(preview)) else findings

    def _backbone_offer(self, preview: Preview) -> Finding | None:
        is_built_in = preview.model is not None and not self._session.experiment.file.handed
        offer = backbone_offer(preview.data, self._session.draft.recipe) if preview.data and is_built_in else None
        return offer and offer.model_copy(update={"is_offer": True})

    def _has_windows(self, preview: Preview) -> bool:
        """Say whether the data is cut into windows, or would be but for a problem that their settings may mend."""
        if preview.data is not None:
            return preview.data.preprocessing.windows is not None
        return bool(preview.contents) and self._session.draft.recipe.data.asks_for_windows

    def _headline(self, preview: Preview) -> str:
        if preview.data is not None:
            return data_headline(preview.data, preview.streamed)
        if preview.outline:
            return f"Streamed, and split before the first run: {preview.outline}"
        if preview.question:
            return "The data cannot be used until you choose."
        if preview.problem and self._has_windows(preview):
            return "The series cannot be cut into these windows."
        if preview.problem:
            return "Choose the target and the inputs." if preview.contents else "The data could not be read."
        return ""

    def _notice(self, preview: Preview) -> str:
        """Return why there are no rows to look at, for when no other page is offered."""
        session = self._session
        if preview.problem:
            return in_labels(preview.problem)
        if session.experiment.remote:
            return session.experiment.remote.why_not()
        if session.draft.is_from_code("data.path"):
            then = "" if preview.data else " Press New run, and its size will show here."
            return f"The data comes from your code, so it has no rows to show here.{then}"
        if preview.data is not None:
            return "The run's data has not been read. It shows here if its file is in place, and no run is training."
        return "Choose data under Source, or start a run to take it from your model file's datasets()."

    def _show_choices(self, preview: Preview) -> None:
        data, settings = preview.data, self._session.draft.recipe.data
        names = [entry.name for entry in preview.contents]
        self._target.show_options(names, preview.roles(self._session.draft.recipe)[1])
        tasks = ["auto", *(name for name, traits in TASKS.items() if traits.answers_rows)]
        self._task.show_options(tasks, [data.preprocessing.task if data else settings.task])
        guessed = {each.setting for each in (data.findings if data else ()) if each.is_warning}
        texts = {(True, True): "Both are guesses", (True, False): "Target guessed", (False, True): "Task guessed"}
        self.guessed.setText(texts.get(("data.target" in guessed, "data.task" in guessed), ""))
        self._choices.setVisible(bool(names))

    def _show_distribution(self, item: QTreeWidgetItem, section: int) -> None:
        if section not in (INPUT, TARGET):
            self.distribution.choose(self.columns.names[self.columns.indexOfTopLevelItem(item)])
            self.pages.open(self.distribution)
            self.distribution.column.setFocus()

    def _apply_remedy(self, finding: Finding, changes: dict[str, Any]) -> None:
        """A download is asked about now rather than at the next run, which may start in a process that cannot ask."""
        if finding == self._backbone_offer(self._session.previewer.preview):
            self._session.messenger.ask_consent(OfferedDownload(), partial(self._session.draft.set, changes))
        else:
            self._change(changes)

    def _choose_target(self, name: str) -> None:
        settings = self._session.draft.recipe.data
        inputs = [other for other in settings.inputs or () if other != name]
        task = {} if settings.asks_for_windows else {"data.task": "auto"}
        # The ticks follow at once, since the next one may be made before the data has been read again.
        ticked = [other for other in self.columns.names if other != name and self.columns.is_ticked(other, INPUT)]
        self.columns.show_roles(ticked, [name])
        self._change({"data.target": [name], "data.inputs": inputs or None, **task})

    def _choose_task(self, task: str) -> None:
        """Auto goes back to what the data would be unasked, and only a task that looks ahead keeps the horizon."""
        dropped = WINDOW_KEYS if task == "auto" else () if TASKS[task].needs_windows else ("data.horizon",)
        self._change({"data.task": task, **dict.fromkeys(dropped)})

    def _change(self, changes: dict[str, Any]) -> None:
        self._session.draft.set(changes)
        if not self._session.previewer.reading:  # the settings are as they were, so the controls must be too
            self._shown = 0
            self._refresh()


def _why_external_has_no_data(external: ExternalSettings) -> str:
    number, source = external.run.id, external.header.source
    if external.header.kind == "watched":
        return f"Trainreel only watches run {number}, so its data stays in your script.\n\n{source}"
    return f"Run {number} was imported from a log, which says nothing of its data.\n\n{source}"
