"""The manual's window: its contents, a search, and the page."""

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QLineEdit, QPushButton, QSplitter, QTreeWidgetItem, QWidget

from trainreel.gui.manual.browser import PageBrowser
from trainreel.gui.manual.pages import contents, search
from trainreel.gui.widgets.controls import FLUSH, column, named, row, tooltip
from trainreel.gui.widgets.grouped_list import GroupedList

_LINK = Qt.ItemDataRole.UserRole
_MOST_FOUND = 40


class ManualWindow(QWidget):
    """A window beside the main one. While there is a search, what it finds takes the place of the contents."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, Qt.WindowType.Window)
        self.setWindowTitle("Trainreel manual")
        self.query = named(QLineEdit(placeholderText="Search the manual", clearButtonEnabled=True), "Search the manual")
        self.back = QPushButton("Back")
        self.back.setEnabled(False)
        self.topics = GroupedList("Contents")
        self.page = PageBrowser()
        side = QWidget()
        column(row((self.query, 1), self.back), self.topics, on=side, margins=FLUSH)
        splitter = QSplitter(childrenCollapsible=False)
        splitter.addWidget(side)
        splitter.addWidget(self.page)
        splitter.setStretchFactor(1, 1)
        splitter.setSizes([250, 780])
        row(splitter, on=self, margins=(6, 6, 6, 6))
        self.resize(parent.size().boundedTo(parent.screen().availableSize()) * 0.9)
        self.query.textChanged.connect(self._list_topics)
        self.query.textChanged.connect(lambda text: self.page.mark(text.split()))
        self.query.returnPressed.connect(self._open_first)
        self.topics.currentItemChanged.connect(self._open_topic)
        self.back.clicked.connect(self.page.backward)
        self.page.backwardAvailable.connect(self.back.setEnabled)
        self.page.sourceChanged.connect(self._mark_page)
        QShortcut(QKeySequence.StandardKey.Find, self, self.query.setFocus)
        QShortcut(QKeySequence.StandardKey.Back, self, self.page.backward)
        QShortcut(QKeySequence.StandardKey.Cancel, self, self.close)
        self._list_topics()

    def open(self, link: str) -> None:
        """Come to the front with a page, such as `window.md#saving`."""
        self.query.clear()
        self.show()
        self.page.setSource(QUrl(link))
        self.page.setFocus()
        self.raise_()
        self.activateWindow()

    def _list_topics(self) -> None:
        groups = self._found() if self.query.text().strip() else contents()
        self.topics.clear()
        for heading, titles in groups.items():
            items = self.topics.add_group(heading, ([title] for title in titles.values()))
            for item, (link, title) in zip(items, titles.items(), strict=True):
                item.setData(0, _LINK, link)
                item.setToolTip(0, tooltip(title))
        self._mark_page(self.page.source())

    def _found(self) -> dict[str, dict[str, str]]:
        """Return the titles of the sections that the search finds, by their links, page by page."""
        pages: dict[str, dict[str, str]] = {}
        for section in search(self.query.text())[:_MOST_FOUND]:
            pages.setdefault(section.page_title, {})[section.link] = section.title
        return pages or {"Nothing was found.": {}}

    def _open_topic(self, item: QTreeWidgetItem | None) -> None:
        if item is not None and (link := item.data(0, _LINK)):
            self.page.setSource(QUrl(link))
            self.page.mark(self.query.text().split())

    def _open_first(self) -> None:
        if (group := self.topics.topLevelItem(0)) and (first := group.child(0)):
            self.topics.setCurrentItem(first)

    def _mark_page(self, source: QUrl) -> None:
        """Select the page that shows, without opening it again."""
        items = self.topics.findItems("", Qt.MatchFlag.MatchContains | Qt.MatchFlag.MatchRecursive)
        for item in items:
            if item.data(0, _LINK) in (source.toString(), source.path()):
                self.topics.blockSignals(True)
                self.topics.setCurrentItem(item)
                self.topics.blockSignals(False)
