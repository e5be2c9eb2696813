"""The view of one page of the manual."""

from PySide6.QtCore import QEvent, Qt, QUrl
from PySide6.QtGui import QImage, QTextCursor, QTextDocument
from PySide6.QtWidgets import QTextBrowser, QTextEdit

from trainreel.gui.manual.pages import html_of
from trainreel.gui.widgets.controls import named
from trainreel.gui.widgets.theme import theme
from trainreel.manual import FOLDER

_HTML = QTextDocument.ResourceType.HtmlResource
_PICTURE_WIDTH = 720
_SHORTEST_MARKED = 3


class PageBrowser(QTextBrowser):
    """Shows a page in the theme's colours, and follows its links. Those to the web open in the system's browser."""

    def __init__(self) -> None:
        super().__init__(openExternalLinks=True)
        named(self, "Page of the manual")
        self.setTextInteractionFlags(
            Qt.TextInteractionFlag.TextSelectableByMouse | Qt.TextInteractionFlag.LinksAccessibleByMouse
        )  # with links on the keyboard, Tab would have to pass every one of them
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.document().setDocumentMargin(18)
        self._apply_theme()

    def mark(self, words: list[str]) -> None:
        """Highlight these words wherever the page has them, and no others."""
        marks, colour = [], theme().tint(theme().validation, 0.4)
        for word in (word for word in words if len(word) >= _SHORTEST_MARKED):
            found = QTextCursor()
            while not (found := self.document().find(word, found)).isNull():
                mark = QTextEdit.ExtraSelection()
                mark.cursor = found
                mark.format.setBackground(colour)
                mark.format.setForeground(self.palette().text())
                marks.append(mark)
        self.setExtraSelections(marks)

    def doSetSource(self, name: QUrl | str, /, type: QTextDocument.ResourceType = _HTML) -> None:
        super().doSetSource(name, _HTML)  # Qt's own reader of Markdown gives the headings no anchors

    def loadResource(self, type: int, name: QUrl | str, /) -> object:
        path = QUrl(name).path()
        if type == _HTML.value:
            return html_of(path)
        ratio = self.devicePixelRatioF()
        picture = QImage(str(FOLDER / path))
        picture = picture.scaledToWidth(round(_PICTURE_WIDTH * ratio), Qt.TransformationMode.SmoothTransformation)
        picture.setDevicePixelRatio(ratio)
        return picture

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.PaletteChange and not self.source().isEmpty():
            self._apply_theme()
            self.reload()

    def _apply_theme(self) -> None:
        colours = theme()
        self.document().setDefaultStyleSheet(
            f"""
            li {{ margin-bottom: 4px }}
            h2, h3 {{ margin-top: 22px }}
            a {{ color: {colours.accent} }}
            img {{ max-width: 100% }}
            pre {{ background-color: {colours.window}; white-space: pre-wrap }}
            table {{ border-collapse: collapse; margin-top: 6px; margin-bottom: 6px }}
            th, td {{ border: 1px solid {colours.line}; padding: 4px 8px }}
            th {{ background-color: {colours.window}; text-align: left }}
            """
        )
