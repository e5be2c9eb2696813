"""What the colours and signs in the plots mean."""

import pyqtgraph as pg
from PySide6.QtCore import QSizeF, Qt
from PySide6.QtGui import QColor

from trainreel.engine.monitoring.timeline import Timeline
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
    entries = [
        *([(colours.faint, "■", f"{len(names) - len(runs)}&nbsp;more")] if len(names) > _NAMED_RUNS else []),
        *((colours.run_colour(run).name(), "■", names[run]) for run in runs),
        (trained, "━━", "training"),
        (
            colours.tint(trained, 0.4).name(),
            "█",
            "lowest&nbsp;to&nbsp;highest" if pools and alone else "every&nbsp;step",
        ),
        (measured, "–●–" if alone else "╍╍", "validation"),
        (measured, "★", "best"),
        (colours.faint, "┆", "edit"),
        (colours.error, "✕", "NaN"),
    ]
    entries = entries[:-2] if len(names) > _NAMED_RUNS else entries  # there is no room for the plainest signs
    parts = [f"<span style='color:{colour}'>{sign}</span>&nbsp;{meaning}" for colour, sign, meaning in entries]
    return "&nbsp;&nbsp;&nbsp; ".join(parts)
