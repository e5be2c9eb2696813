"""The experiment's runs, and the selected one's result."""

from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QIcon, QPainter, QPixmap
from PySide6.QtWidgets import QCheckBox, QListWidget, QListWidgetItem, QVBoxLayout, QWidget

from trainreel.engine.experiment.timeline import Timeline
from trainreel.engine.experiment.wording import metric_text, metric_title
from trainreel.gui.session import Session
from trainreel.gui.theme import theme
from trainreel.gui.throttle import Throttle
from trainreel.gui.widgets import label, named, scrolling

_RUN = Qt.ItemDataRole.UserRole
_HEADLINES = ("accuracy", "rmse", "perplexity", "loss")
_SPLIT_TITLES = {"train": "Training", "validation": "Validation (used for selection)", "test": "Test"}


class RunsPanel(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.list = named(QListWidget(), "Runs")
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.setToolTip("Each run's validation score at its best step. Tick a run to plot it.")
        self.result = label(wrap=True)
        self.result.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.result.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.show_test = QCheckBox("Show test scores")
        self.show_test.setToolTip("Look once you have chosen. Choosing by them would make them too hopeful.")
        column = QVBoxLayout(self)
        column.setContentsMargins(6, 8, 8, 6)
        column.addWidget(label("Runs", bold=True))
        column.addWidget(self.list, 2)
        column.addWidget(scrolling(self.result), 5)
        column.addWidget(self.show_test)
        self.setMinimumWidth(self.fontMetrics().averageCharWidth() * 32)
        self.list.itemChanged.connect(self._ticked)
        self.list.currentItemChanged.connect(self._picked)
        self.show_test.toggled.connect(self._refresh)
        session.runsChanged.connect(self._refresh)
        session.marked.connect(Throttle(self, self._refresh, 500).request)
        self._refresh()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange:
            self._refresh()

    def _refresh(self) -> None:
        session = self._session
        self.list.blockSignals(True)
        while self.list.count() > len(session.timelines):
            self.list.takeItem(self.list.count() - 1)
        for row, (number, timeline) in enumerate(session.timelines.items()):
            item = self.list.item(row) or QListWidgetItem(self.list)
            swatch = QPixmap(12, 12)
            swatch.fill(theme().base)
            with QPainter(swatch) as painter:
                painter.fillRect(1, 1, 10, 10, theme().run_colour(number))
            icon = QIcon(swatch)
            icon.addPixmap(swatch, QIcon.Mode.Selected)
            item.setIcon(icon)
            item.setText(f"Run {number}   {_headline(timeline)}")
            item.setData(_RUN, number)
            item.setCheckState(Qt.CheckState.Unchecked if number in session.hidden else Qt.CheckState.Checked)
            if timeline is session.selected:
                self.list.setCurrentRow(row)
        self.list.blockSignals(False)
        selected = session.selected
        self.result.setText(self._describe(selected) if selected else "No runs yet.")
        self.show_test.setVisible(selected is not None and selected.run.header.data.rows["test"] > 0)

    def _describe(self, timeline: Timeline) -> str:
        header, outcome = timeline.run.header, timeline.run.outcome
        paragraphs = [f"{header.model.name}\n{header.recipe.method.title}, batch {header.plans[-1].batch_size:,}"]
        if timeline is self._session.live or not outcome.scores:
            paragraphs.append(outcome.message or ("" if timeline is self._session.live else "Training elsewhere."))
            if best := timeline.best_values():
                paragraphs.append(_scores(f"Best validation, step {timeline.best_step:,}", best))
            return "\n\n".join(filter(None, paragraphs))
        which = "best" if outcome.scored_step == outcome.best_step else "last"
        paragraphs += [outcome.message, f"Scores of the {which} weights, from step {outcome.scored_step:,}:"]
        for split, scores in outcome.scores.items():
            if split != "test" or self.show_test.isChecked():
                flat = {name: value for name, value in scores.items() if not isinstance(value, dict)}
                for value in scores.values():
                    flat |= {f"RMSE of {name}": own for name, own in value.items()} if isinstance(value, dict) else {}
                paragraphs.append(_scores(_SPLIT_TITLES[split], flat))
        return "\n\n".join(paragraphs)

    def _ticked(self, item: QListWidgetItem) -> None:
        self._session.set_shown(item.data(_RUN), item.checkState() == Qt.CheckState.Checked)

    def _picked(self, item: QListWidgetItem | None) -> None:
        if item is not None:
            self._session.select(item.data(_RUN))


def _scores(title: str, values: dict[str, float]) -> str:
    return "\n".join(
        [title, *(f"   {metric_title(name)} {metric_text(name, value)}" for name, value in values.items())]
    )


def _headline(timeline: Timeline) -> str:
    if timeline.run.outcome.went_wrong:
        return str(timeline.run.outcome.stop_reason)
    best = timeline.best_values()
    name = next((name for name in _HEADLINES if name in best), "")
    return name and f"{'' if name == 'accuracy' else metric_title(name)} {metric_text(name, best[name])}".strip()
