"""The maps of the Reasons page: a few samples with what drove their answers, and the picked one large."""

from html import escape

import numpy as np
from PySide6.QtCore import QPointF, QRectF, QSize, Qt
from PySide6.QtGui import QIcon, QPainter, QPaintEvent, QPixmap
from PySide6.QtWidgets import QLabel, QListWidgetItem, QSizePolicy, QWidget

from trainreel.engine.analysis.reasons.heat import colour_key, heat_colours, over, over_picture
from trainreel.engine.analysis.reasons.records import MAP_LIMIT, Reasons, SaliencyMap
from trainreel.engine.analysis.traces import input_share, lanes
from trainreel.engine.arrays import Values
from trainreel.gui.analysis.gallery import picture_grid
from trainreel.gui.analysis.thumbnails import draw_traces
from trainreel.gui.plots.chart import Chart, as_image, rgb
from trainreel.gui.plots.time_chart import role_colour
from trainreel.gui.widgets.controls import FLUSH, column, label, named, row, tooltip
from trainreel.gui.widgets.theme import theme

_THUMBNAIL = QSize(84, 68)
_GAP = 8


class SaliencyPane(QWidget):
    """Thumbnails of the maps, beside the picked one over its picture or along its trace."""

    def __init__(self) -> None:
        super().__init__()
        self._shown: tuple[Reasons, list[int]] | None = None
        self.samples = named(picture_grid(_THUMBNAIL, lines=3, gap=8), "Samples with their maps")
        self.samples.setVerticalScrollMode(self.samples.ScrollMode.ScrollPerPixel)
        self.samples.setFixedWidth(3 * self.samples.gridSize().width() + 24)
        self.caption, self.account = label(bold=True, wrap=True), label(wrap=True)
        self.pictures, self.chart = _Pictures(), Chart("The map along the signal")
        self.key = QLabel(textFormat=Qt.TextFormat.RichText, wordWrap=True)
        words = self.key, self.account, label(MAP_LIMIT, faint=True, wrap=True)
        large = column(self.caption, (self.pictures, 1), (self.chart, 1), *words, spacing=2)
        row(self.samples, (large, 1), on=self, margins=FLUSH, spacing=10)
        self.samples.currentRowChanged.connect(self._show_picked)

    def show_reasons(self, reasons: Reasons, numbers: list[int]) -> None:
        """Show each map for the class, label or target of its number."""
        is_same = self._shown is not None and self._shown[0] is reasons
        picked = self.samples.currentRow() if is_same else 0
        self.samples.clear()
        self._shown = reasons, numbers
        for saliency, number in zip(reasons.maps, numbers, strict=True):
            sample, picture = saliency.sample, _thumbnail(saliency, number)
            lines = (sample.actual, f"→ {sample.predicted}", sample.name)
            icon = QIcon(picture)
            icon.addPixmap(picture, QIcon.Mode.Selected)
            item = QListWidgetItem(icon, "\n".join(map(self._elided, lines)), self.samples)
            item.setSizeHint(self.samples.gridSize())
            item.setToolTip(tooltip(f"{saliency.caption}\n{sample.place}"))
        self.samples.setVisible(len(reasons.maps) > 1)
        self.samples.setCurrentRow(picked)

    def _show_picked(self, picked: int) -> None:
        if self._shown is None or picked < 0:
            return
        reasons, numbers = self._shown
        saliency, number, responses = reasons.maps[picked], numbers[picked], reasons.responses
        pixels, traces = saliency.sample.pixels, saliency.sample.trace
        self.caption.setText(saliency.caption)
        self.account.setText(saliency.account(responses, number))
        meanings = colour_key(responses, number).items()
        self.key.setText(
            " &ensp; ".join(f"<span style='color:{hue}'>■</span> {escape(text)}" for hue, text in meanings)
        )
        self.pictures.setVisible(pixels is not None)
        self.chart.setVisible(traces is not None)
        if pixels is not None:
            self.pictures.show_pictures(pixels, over_picture(saliency, number))
        elif traces is not None:
            self._draw_signal(saliency, number)

    def _draw_signal(self, saliency: SaliencyMap, number: int) -> None:
        """One channel gets an axis of its values, and several get their names in its place."""
        sample, chart, colours = saliency.sample, self.chart, theme()
        all_lanes, length = lanes(sample), saliency.extent[0] / input_share(sample)
        is_alone = len(all_lanes) == 1
        y = all_lanes[0].span if is_alone else np.array([0.0, 1.0])
        title = all_lanes[0].name if is_alone else ""
        chart.begin(title, "point", np.array([0.5, length + 0.5]), y, padding=0, whole_x=True, y_ticks=is_alone)
        chart.picture(_ground(saliency, number))
        for lane in all_lanes:
            if not is_alone:
                chart.name_side(1 - lane.top + 0.5 / len(all_lanes), self._elided(lane.name))
            for line in lane.lines:
                pen = (role_colour("model"), 2) if line.role == "predicted" else (colours.text, 1)
                chart.line(0.5 + length * line.x, y[0] + np.ptp(y) * line.y, *pen)
        if (sequel := sample.sequel) and sequel.step:
            chart.guide(sequel.history + sequel.step, f"step {sequel.step:,}", colours.faint, upright=True)
            chart.key("actual", colours.text)
            chart.key("predicted", role_colour("model"))

    def _elided(self, line: str) -> str:
        return self.fontMetrics().elidedText(line, Qt.TextElideMode.ElideMiddle, _THUMBNAIL.width())


class _Pictures(QWidget):
    """A picture and its map side by side, as large as fits."""

    def __init__(self) -> None:
        super().__init__()
        named(self, "The sample, and its map")
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.shown: tuple[Values, ...] = ()

    def show_pictures(self, *pictures: Values) -> None:
        self.shown = pictures
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            for place, pixels in enumerate(self.shown):
                image = as_image(pixels)
                size = image.size().scaled(
                    (self.width() - _GAP) // 2, self.height(), Qt.AspectRatioMode.KeepAspectRatio
                )
                corner = QPointF(place * (size.width() + _GAP), (self.height() - size.height()) / 2)
                painter.drawImage(QRectF(corner, size), image)


def _ground(saliency: SaliencyMap, number: int) -> Values:
    """Return a signal's map as one row of colours, to go behind its trace."""
    return over(rgb([theme().base]), heat_colours(saliency, number))


def _thumbnail(saliency: SaliencyMap, number: int) -> QPixmap:
    if saliency.sample.trace is None:
        image = as_image(over_picture(saliency, number))
        return QPixmap.fromImage(image.scaled(_THUMBNAIL, Qt.AspectRatioMode.KeepAspectRatio))
    picture = QPixmap.fromImage(as_image(_ground(saliency, number)).scaled(_THUMBNAIL))
    draw_traces(picture, saliency.sample, theme().text)
    return picture
