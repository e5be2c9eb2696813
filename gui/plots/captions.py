"""The words that go with the curves: the legend, and the values under the pointer."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QSizeF, Qt
from PySide6.QtGui import QColor

from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.monitoring.wording import duration_text, edit_text, is_setting, metric_text, metric_title
from trainreel.gui.plots.lines import Lines, Spread
from trainreel.gui.widgets.theme import theme

_NAMED_RUNS = 4


class Legend(pg.LabelItem):  # type: ignore[misc]
    """A line of colours and signs under the plots. It is in the scene, so that saved plots have it too."""

    def updateMin(self) -> None:
        """Take the text's height, but never widen the plots."""
        self.setMinimumWidth(1)
        self.updateGeometry()

    def sizeHint(self, which: Qt.SizeHint, constraint: QSizeF) -> QSizeF:
        return QSizeF(1e6 if which == Qt.SizeHint.MaximumSize else 1, self.itemRect().height())

    def describe(self, timelines: list[Timeline], pools: list[list[Timeline]]) -> None:
        self.setText(_entries(timelines, pools), color=theme().text)


def _entries(timelines: list[Timeline], pools: list[list[Timeline]]) -> str:
    """Return the legend as rich text, with nothing of the user's in it."""
    names = {timeline.run.id: f"run&nbsp;{timeline.run.id}" for timeline in timelines}
    for pool in pools:
        names = {run: name for run, name in names.items() if run not in [member.run.id for member in pool[1:]]}
        names[pool[0].run.id] = f"mean&nbsp;of&nbsp;{len(pool)}&nbsp;seeds"
    colours = theme()
    alone = len(names) == 1
    trained = colours.run_colour(timelines[0].run.id).name() if alone else colours.faint
    measured = colours.validation_beside(QColor(trained)).name() if alone else trained
    runs = [] if alone and not pools else list(names)[-_NAMED_RUNS:]
    band = "lowest&nbsp;to&nbsp;highest" if pools and alone else "every&nbsp;step"
    entries = [
        *([(colours.faint, "■", f"{len(names) - len(runs)}&nbsp;more")] if len(names) > _NAMED_RUNS else []),
        *((colours.run_colour(run).name(), "■", names[run]) for run in runs),
        (trained, "━━", "training"),
        (colours.tint(trained, 0.4).name(), "█", band),
        (measured, "–●–" if alone else "╍╍", "validation"),
        (measured, "★", "best"),
        (colours.faint, "┆", "edit"),
        (colours.error, "✕", "NaN"),
    ]
    entries = entries[:-2] if len(names) > _NAMED_RUNS else entries  # there is no room for the plainest signs
    parts = [f"<span style='color:{colour}'>{sign}</span>&nbsp;{meaning}" for colour, sign, meaning in entries]
    return "&nbsp;&nbsp;&nbsp; ".join(parts)


def index_near(lines: Lines, x: float, reach: float) -> int | None:
    """Return the index of the step that stands out most within `reach` of `x`, which is about a pixel."""
    positions, count = lines.positions, len(lines.timeline.steps)
    if not count or x > positions.of(count) + 8 * reach:
        return None
    start, stop = positions.within(x - reach, x + reach)
    series = lines.timeline.steps.metrics.get(lines.metric)
    if stop - start > 1 and series is not None and (recorded := np.flatnonzero(series.weights[start:stop])).size:
        values = np.nan_to_num(series.values[start:stop][recorded], nan=1e300, posinf=1e300, neginf=-1e300)
        return int(start + recorded[np.abs(values - np.sort(values)[(len(values) - 1) // 2]).argmax()])
    return min(range(max(start - 1, 0), min(stop + 1, count)), key=lambda i: abs(positions.of(i + 1) - x))


def spread_readout(spread: Spread, x: float) -> str:
    metric = spread.members[0].metric
    parts = []
    for title, band in ((metric_title(metric), spread.trained), ("Validation", spread.measured)):
        if len(band.x):
            mean, low, high = (metric_text(metric, curve[np.abs(band.x - x).argmin()]) for curve in band[1:])
            parts.append(f"{title} {mean}, from {low} to {high}")
    return "\n".join([f"Mean of {len(spread.members)} seeds", *parts]) if parts else ""


def readout(lines: Lines, x: float, reach: float) -> str:
    timeline, metric = lines.timeline, lines.metric
    index = index_near(lines, x, reach)
    if index is None:
        return ""
    series = timeline.steps.metrics.get(metric)
    step = index + 1
    elapsed = duration_text(timeline.steps.seconds[index])
    parts = [f"Run {timeline.run.id}, step {step:,}, epoch {timeline.steps.epoch[index]:.2f}, {elapsed}"]
    if series is not None and series.weights[index]:
        parts.append(f"{metric_title(metric)} {metric_text(metric, series.values[index])}")
        if not is_setting(metric):
            mean = timeline.rows.series(metric).values[np.searchsorted(timeline.rows.ends, step)]
            parts[-1] += f", period mean {metric_text(metric, mean)}"
    if measured := [taken for taken in timeline.measurements if metric in taken.values]:
        near = min(measured, key=lambda taken: abs(taken.step - step))
        best = ", the best" if near.step == timeline.best_step else ""
        value = metric_text(metric, near.values[metric])
        parts.append(f"{near.source.capitalize()} {value} at step {near.step:,}{best}")
    if readings := [taken for taken in timeline.load if metric in taken.values]:
        near = min(readings, key=lambda taken: abs(taken.step - step))
        parts.append(f"{metric_title(metric)} {metric_text(metric, near.values[metric])} at step {near.step:,}")
    close = [edit for edit in timeline.edits if abs(lines.positions.of(edit.step) - x) <= 8 * reach]
    return "\n".join(parts + [f"Edit at step {edit.step:,}: {edit_text(edit)}" for edit in close[-4:]])
