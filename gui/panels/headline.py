"""The selected run's main scores, in large type above the curves."""

from PySide6.QtCore import QRect, QSize, Qt
from PySide6.QtGui import QFont, QFontMetrics, QPainter, QPaintEvent, QPalette
from PySide6.QtWidgets import QWidget

from trainreel.engine.monitoring.comparison import scores_of
from trainreel.engine.monitoring.headline import HeadlineRule
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.monitoring.wording import metric_text, metric_title
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import tooltip
from trainreel.gui.widgets.throttle import Throttle

_GAP = 16
_VALUE_SCALE = 1.35


class HeadlineScores(QWidget):
    """A row of numbers, each under its name. Those that have no room are left to the tooltip.

    It paints itself, since labels would have the window laid out again for each new number.
    """

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.figures: dict[str, str] = {}
        """Each number's text, by its name."""
        self.setAccessibleName("Main scores")
        news = session.runsChanged, session.controller.advanced, session.controller.marked
        Throttle(self, self._refresh, 500, *news).request()

    def sizeHint(self) -> QSize:
        return QSize(1, self.fontMetrics().height() + QFontMetrics(self._value_font()).height())

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()

    def paintEvent(self, event: QPaintEvent) -> None:
        small, large = self.fontMetrics(), QFontMetrics(self._value_font())
        left = 0
        with QPainter(self) as painter:
            for name, value in self.figures.items():
                width = max(small.horizontalAdvance(name), large.horizontalAdvance(value)) + 1
                if left and left + width > self.width():
                    break
                painter.setFont(self.font())
                painter.setPen(self.palette().color(QPalette.ColorRole.PlaceholderText))
                shown = small.elidedText(name, Qt.TextElideMode.ElideMiddle, self.width())
                painter.drawText(QRect(left, 0, width, small.height()), Qt.AlignmentFlag.AlignLeft, shown)
                painter.setFont(self._value_font())
                painter.setPen(self.palette().color(QPalette.ColorRole.WindowText))
                painter.drawText(QRect(left, small.height(), width, large.height()), Qt.AlignmentFlag.AlignLeft, value)
                left += width + _GAP

    def _value_font(self) -> QFont:
        font = QFont(self.font())
        font.setBold(True)
        font.setPointSizeF(font.pointSizeF() * _VALUE_SCALE)
        return font

    def _refresh(self) -> None:
        run = self._session.selected
        figures = _figures(run.timeline) if run else {}
        if figures != self.figures:
            self.figures = figures
            text = "\n".join([f"Run {run.id}" if run else "", *(f"{name}: {value}" for name, value in figures.items())])
            self.setToolTip(tooltip(text))
            self.setAccessibleDescription(text)
            self.update()


def _figures(timeline: Timeline) -> dict[str, str]:
    """Return the run's headline on the validation rows, its step and its loss, and then recent training values.

    A headline from the best step has the latest value beside it, so that a run which has gone bad does not look well.
    """
    rule, outcome = HeadlineRule.of(timeline.run.metadata), timeline.run.outcome
    validation = scores_of(timeline, "validation")
    figures = _named("Validation", rule, validation)
    is_scored = timeline.run.metadata.kind == "trained" and "validation" in outcome.scores
    step = outcome.scored_step if is_scored else timeline.best_step
    if validation and step is not None:
        (name, value), *others = figures.items()
        if step == timeline.best_step:
            latest = _latest_validation(timeline, rule.metric(validation) or next(iter(validation)))
            figures = {f"{name} at the best step": value, **latest, "Best step": timeline.step_text(step)}
        else:
            figures = {name: value, "Last step": timeline.step_text(step)}
        figures |= others
    return figures | _named("Recent training", rule, _latest_training_values(timeline, rule))


def _latest_validation(timeline: Timeline, metric: str) -> dict[str, str]:
    for taken in reversed(timeline.measurements):
        if taken.source == "validation" and metric in taken.values:
            return {"At the latest": metric_text(metric, taken.values[metric])}
    return {}


def _named(split: str, rule: HeadlineRule, scores: dict[str, float]) -> dict[str, str]:
    names = [rule.metric(scores) or next(iter(scores), ""), "loss"]
    return {
        f"{split} {metric_title(name, within=True)}": metric_text(name, scores[name])
        for name in names
        if name in scores
    }


def _latest_training_values(timeline: Timeline, rule: HeadlineRule) -> dict[str, float]:
    """Return the headline and the loss, averaged over the last display period that has them."""
    metrics, values = timeline.steps.metrics, {}
    for name in {rule.metric(metrics), "loss"} & metrics.keys():
        series = timeline.rows.series(name)
        if len(recorded := series.values[series.weights > 0]):
            values[name] = float(recorded[-1])
    return values
