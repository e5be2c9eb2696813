"""The Plots menu of the Curves page, which holds the user's choice of plots."""

import re
from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QMenu, QWidget

from trainreel.engine.monitoring.plotted import load_plots, metric_plots
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.monitoring.wording import metric_title
from trainreel.gui.widgets.controls import button_text

_MOST_ENTRIES = 16
"""A list of metrics that is longer is split among submenus."""
_SUBMENU_ENTRIES = 20
_WIDEST_TITLE = 420


class PlotMenu(QMenu):
    """Offers each metric of the shown runs, and the machine's load."""

    choiceChanged = Signal()

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self._chosen: dict[str, bool] = {}

    def plotted(self, shown: Sequence[Timeline]) -> list[str]:
        """Return the names of the plots that are open for these runs, in order."""
        defaults = metric_plots(shown) | dict.fromkeys(load_plots(shown), False)
        return [name for name, default in defaults.items() if self._chosen.get(name, default)]

    def list_plots(self, shown: Sequence[Timeline]) -> None:
        """Fill the menu afresh. Of very many metrics, only those that are or were plotted stay at its top level."""
        for submenu in self.findChildren(QMenu):
            submenu.deleteLater()
        self.clear()
        metrics, plotted = metric_plots(shown), self.plotted(shown)
        near = [name for name in metrics if len(metrics) <= _MOST_ENTRIES or metrics[name] or name in self._chosen]
        self._offer_plots(self, near, plotted)
        others = sorted(metrics.keys() - near, key=_natural_order)
        for start in range(0, len(others), _SUBMENU_ENTRIES):
            names = others[start : start + _SUBMENU_ENTRIES]
            more = f" and {len(names) - 1} more" if len(names) > 1 else ""
            self._offer_plots(self.addMenu(self._title(names[0]) + more), names, plotted)
        self.addSeparator()
        machine, readings = self.addMenu("Machine"), load_plots(shown)
        self._offer_plots(machine, readings, plotted)
        if not readings:
            machine.addAction("No load has been recorded for the shown runs").setEnabled(False)
        self.addSeparator()

    def offer(self, title: str, checked: bool, toggled: Callable[[bool], None], submenu: QMenu | None = None) -> None:
        """Add an entry that can be ticked."""
        action = (submenu or self).addAction(title)
        action.setCheckable(True)
        action.setChecked(checked)
        action.toggled.connect(toggled)

    def _offer_plots(self, menu: QMenu, names: Sequence[str], plotted: Sequence[str]) -> None:
        for name in names:
            self.offer(self._title(name), name in plotted, partial(self._choose, name), menu)

    def _title(self, name: str) -> str:
        font, one_line = self.fontMetrics(), " ".join(metric_title(name).split())
        return button_text(font.elidedText(one_line, Qt.TextElideMode.ElideMiddle, _WIDEST_TITLE))

    def _choose(self, name: str, is_plotted: bool) -> None:
        self._chosen[name] = is_plotted
        self.choiceChanged.emit()


def _natural_order(name: str) -> list[str]:
    """Sort `layer_2` before `layer_10`."""
    return [part.zfill(20) if part.isdigit() else part.casefold() for part in re.split(r"(\d+)", name)]
