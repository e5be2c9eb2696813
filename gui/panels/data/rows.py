"""The Rows page: the data as it was read, a page at a time. For a text, it shows how that begins."""

from functools import partial
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtWidgets import QHeaderView, QTableView

from trainreel.engine.data.exploring.pages import PAGE_ROWS, RowPage, row_page
from trainreel.engine.data.exploring.summaries import text_excerpt
from trainreel.engine.data.prepare.prepared import PreparedData
from trainreel.engine.data.source import Source
from trainreel.engine.errors import listing
from trainreel.gui.panels.data.page import DataPage, Wish
from trainreel.gui.state.session import Session
from trainreel.gui.widgets.controls import FLUSH, column, fixed_width_view, named, row, tool_button, tooltip
from trainreel.gui.widgets.theme import theme
from trainreel.gui.worker.job import JobContext
from trainreel.gui.worker.previews import Preview

_Index = QModelIndex | QPersistentModelIndex
_Role = Qt.ItemDataRole
_ROOT = QModelIndex()
_FITTED_COLUMNS, _FITTED_ROWS, _WIDEST_COLUMN = 40, 20, 220


class RowsPage(DataPage):
    """A table of one page of rows, with buttons for the other pages."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.table, self.cells = named(QTableView(), "Rows"), _Cells(self)
        self.table.setModel(self.cells)
        self.table.setTabKeyNavigation(False)
        self.table.setCornerButtonEnabled(False)
        self.table.setWordWrap(False)
        self.table.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.table.horizontalHeader().setResizeContentsPrecision(_FITTED_ROWS)
        self.table.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.table.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        self._first = 0
        self.turners = {
            title: tool_button(title, f"{title} page", flat=False) for title in ("First", "Previous", "Next", "Last")
        }
        for title, button in self.turners.items():
            button.clicked.connect(partial(self._turn, title))
        column(
            (self.table, 1),
            row((self.caption, 1), *self.turners.values(), spacing=2),
            on=self,
            margins=FLUSH,
            spacing=3,
        )

    def clear(self) -> None:
        self._first = 0
        self.cells.reset(None)
        self.caption.setText("Reading…")

    def wish(self, preview: Preview) -> Wish | None:
        beside = next(iter(preview.roles(self.session.draft.recipe)[0]), None)
        return (partial(_page, preview.source, self._first, beside), self._first) if preview.source else None

    def display(self, answer: RowPage) -> None:
        before, self._first = self.cells.page, answer.first
        across = self.table.horizontalScrollBar().value()
        self.cells.reset(answer)
        if before is None or before.heads != answer.heads:
            for section in range(min(len(answer.heads), _FITTED_COLUMNS)):
                self.table.resizeColumnToContents(section)
                self.table.setColumnWidth(section, min(self.table.columnWidth(section) + 8, _WIDEST_COLUMN))
        elif before.first != answer.first:
            self.table.scrollToTop()
            self.table.horizontalScrollBar().setValue(across)
        shown = f"Rows {answer.first + 1:,} to {answer.first + len(answer.numbers):,} of {answer.rows:,}"
        left_out = f", without {listing(answer.left_out, most=3)}" if answer.left_out else ""
        self.caption.setText(f"{shown}{', numbered by line' if answer.has_lines else ''}{left_out}")
        self.table.verticalHeader().setVisible(bool(answer.heads))
        if not answer.heads:
            self.caption.setText("Each row of these arrays is too large to show in a table.")
        for button in self.turners.values():
            button.setVisible(bool(answer.heads) and answer.rows > PAGE_ROWS)

    def _turn(self, title: str, *_: object) -> None:
        last = max(self.cells.page.rows - 1, 0) // PAGE_ROWS * PAGE_ROWS if self.cells.page else 0
        first = {"First": 0, "Previous": self._first - PAGE_ROWS, "Next": self._first + PAGE_ROWS, "Last": last}[title]
        self._first = min(max(first, 0), last)
        self.fetch()


def _page(source: Source, first: int, beside: str | None, context: JobContext) -> RowPage:
    return row_page(source, first, beside)


class _Cells(QAbstractTableModel):
    """The cells of a `RowPage`. A missing one is shaded."""

    page: RowPage | None = None

    def reset(self, page: RowPage | None) -> None:
        """Take another page. With the same columns and as many rows, the selection and the scrolling stay."""
        if page and self.page and (page.heads, len(page.numbers)) == (self.page.heads, len(self.page.numbers)):
            self.page = page
            self.dataChanged.emit(self.index(0, 0), self.index(self.rowCount() - 1, self.columnCount() - 1))
            self.headerDataChanged.emit(Qt.Orientation.Vertical, 0, self.rowCount() - 1)
        else:
            self.beginResetModel()
            self.page = page
            self.endResetModel()

    def rowCount(self, parent: _Index = _ROOT) -> int:
        return len(self.page.numbers) if self.page and not parent.isValid() else 0

    def columnCount(self, parent: _Index = _ROOT) -> int:
        return len(self.page.heads) if self.page else 0

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole) -> Any:
        if role != _Role.DisplayRole or self.page is None:
            return None
        titles = self.page.heads if orientation == Qt.Orientation.Horizontal else self.page.numbers
        return str(titles[section]) if section < len(titles) else None

    def data(self, index: _Index, role: int = _Role.DisplayRole) -> Any:
        if self.page is None:
            return None
        if role == _Role.TextAlignmentRole and self.page.columns[index.column()].dtype.kind in "fiu":
            return Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
        if role not in (_Role.DisplayRole, _Role.ToolTipRole, _Role.BackgroundRole):
            return None
        text = self.page.text(index.row(), index.column())
        if role == _Role.BackgroundRole:
            return None if text else theme().tint(theme().validation, 0.2)
        return (text or "–") if role == _Role.DisplayRole else tooltip(text or "Missing")


class TextPage(DataPage):
    """The beginning of a text."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.text = named(fixed_width_view(), "The beginning of the text")
        column((self.text, 1), self.caption, on=self, margins=FLUSH, spacing=3)

    def clear(self) -> None:
        self.text.clear()
        self.caption.setText("Reading…")

    def wish(self, preview: Preview) -> Wish | None:
        return (partial(_excerpt, preview.prepared), None) if preview.prepared and preview.is_text else None

    def display(self, answer: str) -> None:
        if answer != self.text.toPlainText():
            self.text.setPlainText(answer)
        self.caption.setText("The beginning of the training text, as the model reads it.")


def _excerpt(data: PreparedData, context: JobContext) -> str:
    return text_excerpt(data)
