"""Finding one's way in the window: a tab for each stage of the work, and beside the tabs that stage's pages."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QStackedWidget, QTabBar, QWidget

from trainreel.gui.widgets.controls import STRETCH, named, row
from trainreel.gui.widgets.switch import Switch


class Pages(QStackedWidget):
    """Pages with titles, of which one shows. `Stages` has the buttons that choose among them.

    Pages that share controls lie in a `frame`, which holds those controls and this.
    """

    opened = Signal()
    offerChanged = Signal()

    def __init__(self, titled: Mapping[str, QWidget], frame: QWidget | None = None) -> None:
        super().__init__()
        self.titles = {page: title for title, page in titled.items()}
        self.offered = list(self.titles)
        self.frame = frame or self
        for page in self.titles:
            self.addWidget(page)

    def open(self, page: QWidget) -> None:
        self.setCurrentWidget(page)
        self.opened.emit()

    def offer(self, pages: Collection[QWidget]) -> None:
        """Have buttons for these pages alone. If the one that shows is not among them, the first of them shows."""
        offered = [page for page in self.titles if page in pages]
        if offered != self.offered or self.currentWidget() not in offered:
            self.offered = offered
            if self.currentWidget() not in offered:
                self.setCurrentWidget(offered[0])
            self.offerChanged.emit()


class Stages(QWidget):
    """The bar that chooses the page which `body` shows. Each stage remembers the page that it was left on."""

    changed = Signal()

    def __init__(self, stages: Mapping[str, Sequence[Pages]]) -> None:
        super().__init__()
        self.tabs = named(QTabBar(expanding=False, usesScrollButtons=False, drawBase=False), "Stage")
        font = self.tabs.font()
        font.setBold(True)
        self.tabs.setFont(font)
        self.body = QStackedWidget()
        self._stages = [_Stage(title, groups) for title, groups in stages.items()]
        for title, stage in zip(stages, self._stages, strict=True):
            self.tabs.addTab(title)
            self.body.addWidget(stage)
            stage.changed.connect(self.changed)
        switches = [stage.switch for stage in self._stages]
        layout = row(self.tabs, 14, *switches, STRETCH, on=self, margins=(0, 2, 0, 0), spacing=0)
        layout.setAlignment(self.tabs, Qt.AlignmentFlag.AlignBottom)
        self.tabs.currentChanged.connect(self._show_stage)
        self._show_stage()

    @property
    def page(self) -> QWidget:
        """The page that shows."""
        return self._stages[self.tabs.currentIndex()].page

    @property
    def titles(self) -> dict[QWidget, str]:
        """The title of each page that is offered now, in the order of the stages."""
        return {page: group.titles[page] for stage in self._stages for group in stage.groups for page in group.offered}

    @property
    def switch(self) -> Switch:
        """The buttons of the open stage's pages."""
        return self._stages[self.tabs.currentIndex()].switch

    def is_open(self, *places: QWidget) -> bool:
        """Say whether any of these pages, or frames of pages, shows."""
        return any(place is self.page or place.isAncestorOf(self.page) for place in places)

    def open(self, place: QWidget) -> None:
        """Show a page, or a frame with the page that it was left on."""
        [(index, group)] = [
            (index, group)
            for index, stage in enumerate(self._stages)
            for group in stage.groups
            if place is group.frame or place in group.titles
        ]
        if place is not group.frame:
            group.open(place)
        self._stages[index].show_group(group)
        self.tabs.setCurrentIndex(index)

    def turn(self, by: int) -> None:
        """Show the page that lies so many further on, or back. The last is followed by the first."""
        pages = list(self.titles)
        self.open(pages[(pages.index(self.page) + by) % len(pages)])

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(0, self.height() - 1, self.width(), 1, self.palette().mid())

    def _show_stage(self) -> None:
        chosen = self._stages[self.tabs.currentIndex()]
        self.body.setCurrentWidget(chosen)
        for stage in self._stages:
            stage.switch.setVisible(stage is chosen)
        self.changed.emit()


class _Stage(QStackedWidget):
    """The frames of one stage, with one switch for all their pages."""

    changed = Signal()

    def __init__(self, title: str, groups: Sequence[Pages]) -> None:
        super().__init__()
        self.groups = groups
        self._group = groups[0]
        self._pages = [(group, page) for group in groups for page in group.titles]
        self.switch = Switch(f"Pages of {title}", [group.titles[page] for group, page in self._pages], flat=True)
        for group in groups:
            self.addWidget(group.frame)
            group.opened.connect(partial(self.show_group, group))
            group.offerChanged.connect(self._show_choice)
        self.switch.changed.connect(self._open_chosen)
        self._show_choice()

    @property
    def page(self) -> QWidget:
        return list(self._group.titles)[self._group.currentIndex()]

    def show_group(self, group: Pages) -> None:
        self._group = group
        self.setCurrentWidget(group.frame)
        self._show_choice()

    def _open_chosen(self) -> None:
        group, page = self._pages[self.switch.chosen]
        group.open(page)

    def _show_choice(self) -> None:
        self.switch.offer([page in group.offered for group, page in self._pages])
        self.switch.buttons[self._pages.index((self._group, self.page))].setChecked(True)
        self.changed.emit()
