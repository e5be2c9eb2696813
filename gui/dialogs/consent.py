"""Asking before code that came with a file is run, or a model that it names is downloaded."""

from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QWidget

from trainreel.engine.models import trust
from trainreel.engine.models.trust import Untrusted, UntrustedCode, UntrustedDownload
from trainreel.engine.runs.offer import OfferedDownload
from trainreel.gui.widgets.controls import column, fixed_width_view, label, named

_WARNING = (
    "This model is Python code that you have not chosen or trusted before. Like any program, it can read, change and "
    "send your files. Run it only if you trust where it came from."
)
_SIZES = "Such a download can be anything from a few megabytes to several gigabytes."


class ConsentDialog(QDialog):
    """Shows the code that would run or the model that would be downloaded, and calls `agreed` if the user agrees."""

    def __init__(self, refusal: Untrusted, agreed: Callable[[], None], parent: QWidget) -> None:
        super().__init__(parent)
        self._refusal = refusal
        self._agreed = agreed
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        if isinstance(refusal, UntrustedCode):
            title, action = "Run this code?", "Trust and run"
            self.resize(720, 480)
            self.source = named(fixed_width_view(), "The code")
            files = refusal.code.files
            self.source.setPlainText("\n\n".join(f"# ── {name} ──\n{text}" for name, text in files.items()))
            parts: list[QWidget] = [label(_WARNING, wrap=True), self.source]
        elif isinstance(refusal, OfferedDownload):
            title, action = "Download this model?", "Allow the download"
            self.setMinimumWidth(420)
            parts = [label(refusal.account, wrap=True)]
        else:
            assert isinstance(refusal, UntrustedDownload)
            title, action = "Download this model?", "Download and run"
            self.setMinimumWidth(420)
            parts = [label(f"{refusal.account} {_SIZES}", wrap=True)]
        self.setWindowTitle(title)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.agree = buttons.addButton(action, QDialogButtonBox.ButtonRole.ActionRole)
        self.agree.setAutoDefault(False)
        buttons.button(QDialogButtonBox.StandardButton.Cancel).setDefault(True)
        column(*parts, buttons, on=self)
        self.agree.clicked.connect(self._agree)
        buttons.rejected.connect(self.reject)

    def _agree(self) -> None:
        trust.agree(self._refusal)
        self.accept()
        self._agreed()
