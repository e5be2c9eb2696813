"""Asking before code that came with a file is run."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QWidget

from trainreel.engine.models import trust
from trainreel.engine.models.trust import Untrusted
from trainreel.gui.widgets.controls import column, fixed_width_view, label, named

_WARNING = (
    "This model is Python code that you have not chosen or trusted before. Like any program, it can read, change and "
    "send your files. Run it only if you trust where it came from."
)


class ConsentDialog(QDialog):
    """Shows the code that would run, and calls `agreed` if the user trusts it."""

    def __init__(self, refusal: Untrusted, agreed: Callable[[], None], parent: QWidget) -> None:
        super().__init__(parent)
        self._refusal = refusal
        self._agreed = agreed
        self.setWindowTitle("Run this code?")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(720, 480)
        self.source = named(fixed_width_view(), "The code")
        self.source.setPlainText("\n\n".join(f"# ── {name} ──\n{text}" for name, text in refusal.code.files.items()))
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.agree = buttons.addButton("Trust and run", QDialogButtonBox.ButtonRole.ActionRole)
        self.agree.setAutoDefault(False)
        buttons.button(QDialogButtonBox.StandardButton.Cancel).setDefault(True)
        column(label(_WARNING, wrap=True), self.source, buttons, on=self)
        self.agree.clicked.connect(self._agree)
        buttons.rejected.connect(self.reject)

    def _agree(self) -> None:
        trust.agree(self._refusal.code, self._refusal.source)
        self.accept()
        self._agreed()
