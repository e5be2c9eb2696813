"""A list in groups, each under a bold heading."""

from collections.abc import Iterable, Sequence

from PySide6.QtWidgets import QTreeWidget, QTreeWidgetItem

from trainreel.gui.widgets.controls import named


class GroupedList(QTreeWidget):
    """Its groups are always unfolded."""

    def __init__(self, name: str, columns: int = 1) -> None:
        super().__init__(columnCount=columns)
        named(self, name)
        self.setHeaderHidden(True)
        self.setRootIsDecorated(False)
        self.setItemsExpandable(False)
        self.setIndentation(12)

    def add_group(self, heading: str, rows: Iterable[Sequence[str]]) -> list[QTreeWidgetItem]:
        """Add a heading with rows of texts below it, and return the rows' items."""
        group, font = QTreeWidgetItem(self, [heading]), self.font()
        font.setBold(True)
        group.setFont(0, font)
        items = [QTreeWidgetItem(group, list(texts)) for texts in rows]
        group.setExpanded(True)
        return items
