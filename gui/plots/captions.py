"""The words that go with the curves: the legend, and the values under the pointer."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QSizeF, Qt
from PySide6.QtGui import QColor

from trainreel.engine.errors import listing
from trainreel.engine.experiment.records import Measurement
from trainreel.engine.monitoring.comparison import pooled_over
from trainreel.engine.monitoring.tags import Role
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.monitoring.wording import duration_text, edit_text, metric_text, metric_title
from trainreel.gui.plots.crowd import Cast
from trainreel.gui.plots.lines import Lines, Spread
from trainreel.gui.plots.positions import Positions
from trainreel.gui.widgets.theme import theme

_NAMED_RUNS = 4
_GAP = "&nbsp;&nbsp;&nbsp; "


class Legend(pg.LabelItem):  # type: ignore[misc]
    """A line of colours and signs under the plots. It is in the scene, so that saved plots have it too."""

    def updateMin(self) -> None:
        """Take the text's height, but never widen the plots."""
        self.setMinimumWidth(1)
        self.updateGeometry()

    def resizeEvent(self, event: object) -> None:
        """Break a text that is too long into lines."""
        height = self.itemRect().height()
        self.item.setTextWidth(-1)
        if 1 < self.rect().width() < self.itemRect().width():
            self.item.setTextWidth(self.rect().width())
        super().resizeEvent(event)
        if self.itemRect().height() != height:
            self.updateGeometry()

    def sizeHint(self, which: Qt.SizeHint, constraint: QSizeF) -> QSizeF:
        return QSizeF(1e6 if which == Qt.SizeHint.MaximumSize else 1, self.itemRect().height())

    def describe(self, runs: list[Positions], cast: Cast) -> None:
        """Name the runs and the signs. Any run that the x axis has no place for is named first."""
        text = _entries(cast)
        if unplaced := [positions.timeline.run.id for positions in runs if not positions.is_known]:
            lacking = "epochs" if runs[0].axis == "Epochs" else "times"
            text = f"<b>No {lacking} in run{'s' * (len(unplaced) > 1)} {listing(unplaced, most=4)}</b>{_GAP}{text}"
        self.setText(text, color=theme().text)


def _entries(cast: Cast) -> str:
    """Return the legend as rich text, with nothing of the user's in it."""
    timelines, pools, crowd, best = cast.in_full, cast.pools, len(cast.crowd), cast.best
    names = {timeline.run.id: f"run&nbsp;{timeline.run.id}" for timeline in timelines}
    for pool in pools:
        names = {run: name for run, name in names.items() if run not in [member.run.id for member in pool[1:]]}
        names[pool[0].run.id] = f"mean&nbsp;of&nbsp;{len(pool)}&nbsp;{pooled_over(pool)}"
    if best in names:
        names[best] = f"{names.pop(best)},&nbsp;the&nbsp;best"
    colours = theme()
    alone = len(names) == 1 and not crowd
    trained = cast.colour_of(timelines[0].run.id).name() if alone else colours.faint
    measured = colours.validation_beside(QColor(trained)).name() if alone else trained
    runs = [] if alone and not pools else list(names)[-_NAMED_RUNS:]
    band = "lowest&nbsp;to&nbsp;highest" if pools and alone else "every&nbsp;step"
    entries = [
        *([(colours.faint, "■", f"{len(names) - len(runs)}&nbsp;more")] if len(names) > _NAMED_RUNS else []),
        *((cast.colour_of(run).name(), "■", names[run]) for run in runs),
        *([(colours.tint(colours.faint, 0.5).name(), "──", f"{crowd:,}&nbsp;behind")] if crowd else []),
        (trained, "━━", "training"),
        (colours.tint(trained, 0.4).name(), "█", band),
        (measured, "–●–" if alone else "╍╍", "validation"),
        (measured, "★", "best"),
        (colours.faint, "┆", "edit"),
        (colours.error, "✕", "NaN"),
    ]
    entries = entries[:-2] if len(names) > _NAMED_RUNS or crowd else entries  # there is no room for the plainest signs
    parts = [f"<span style='color:{colour}'>{sign}</span>&nbsp;{meaning}" for colour, sign, meaning in entries]
    return _GAP.join(parts)


def spread_readout(spread: Spread, x: float) -> str:
    """Return the mean and the range of pooled runs at the pointer."""
    metric = spread.members[0].metric
    parts = []
    for split, band in (("Training", spread.trained), ("Validation", spread.measured)):
        if len(band.x):
            mean, low, high = (metric_text(metric, curve[np.abs(band.x - x).argmin()]) for curve in band[1:])
            parts.append(f"{split} {metric_title(metric, within=True)} {mean}, from {low} to {high}")
    pool = [member.timeline for member in spread.members]
    return "\n".join([f"Mean of {len(pool)} {pooled_over(pool)}", *parts]) if parts else ""


def readout(lines: Lines, x: float, reach: float) -> str:
    """Return one run's values at the pointer. `reach` is the width of a pixel on the x axis."""
    timeline, metric, positions = lines.timeline, lines.metric, lines.positions
    index = lines.index_near(x, reach)
    if index is None:
        return ""

    def nearest(measurements: list[Measurement]) -> Measurement | None:
        having = (taken for taken in measurements if metric in taken.values)
        # Where steps repeat, the one that was recorded nearer is of the same pass.
        return min(
            having, key=lambda taken: (abs(positions.of(taken.step) - place), abs(taken.step - index - 1)), default=None
        )

    def tag(role: Role) -> str:
        logged = timeline.tags.get(role, metric)
        return "" if logged == metric else f" ({logged})"

    series, place = timeline.steps.metrics.get(metric), positions.of(index + 1)
    parts = [_moment(timeline, index)]
    if series is not None and series.weights[index]:
        parts.append(f"{metric_title(metric)}{tag(Role(metric))} {metric_text(metric, series.values[index])}")
        if (mean := lines.mean_at(index)) is not None:
            parts[-1] += f", mean of the nearby steps {metric_text(metric, mean)}"
    if near := nearest(timeline.measurements):
        best = ", the best" if near.step == timeline.best_step else ""
        title = f"{near.source.capitalize()} {metric_title(metric, within=True)}{tag(Role(metric, True))}"
        value = metric_text(metric, near.values[metric])
        parts.append(f"{title} {value} at step {timeline.step_text(near.step)}{best}")
    if near := nearest(timeline.load):
        value = metric_text(metric, near.values[metric])
        parts.append(f"{metric_title(metric)} {value} at step {timeline.step_text(near.step)}")
    close = [edit for edit in timeline.edits if abs(positions.of(edit.step) - x) <= 8 * reach]
    parts += [f"Edit at step {timeline.step_text(edit.step)}: {edit_text(edit)}" for edit in close[-4:]]
    if any(edit.step in timeline.validation_changes for edit in close):
        parts.append("The validation rows changed here, so the choice of the best weights began again")
    return "\n".join(parts)


def _moment(timeline: Timeline, index: int) -> str:
    """Return the run and the step, with its epoch and its time if those were recorded."""
    epoch, seconds = timeline.steps.epoch[index], timeline.steps.seconds[index]
    parts = [f"Run {timeline.run.id}", f"step {timeline.step_text(index + 1)}"]
    parts += [f"epoch {epoch:.2f}"] if np.isfinite(epoch) else []
    parts += [f"time {duration_text(seconds)}"] if 0 <= seconds < np.inf else []
    return ", ".join(parts)
