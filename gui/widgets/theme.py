"""Light and dark colours. The curves use Okabe and Ito's set, which colour-blind people can tell apart."""

from dataclasses import dataclass

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QGuiApplication, QIcon, QPainter, QPalette, QPixmap
from PySide6.QtWidgets import QApplication

from trainreel.gui.widgets.preferences import preferences

CHOICES = ("System", "Light", "Dark")


@dataclass(frozen=True, kw_only=True)
class Theme:
    """The colours of one look, as hexadecimal text."""

    window: str
    base: str
    text: str
    faint: str
    line: str
    accent: str
    validation: str
    error: str
    runs: tuple[str, ...]

    def run_colour(self, run: int) -> QColor:
        """Return a run's colour. Every other time round the set, it is a shade further from the background."""
        turn, place = divmod(run - 1, len(self.runs))
        colour = QColor(self.runs[place])
        if turn % 2 == 0:
            return colour
        return colour.lighter(140) if self is DARK else colour.darker(170)

    def class_colour(self, code: int) -> QColor:
        """Return a class's colour. Those of the first three classes are the furthest apart."""
        return self.run_colour({1: 4, 2: 2, 3: 3}.get(code, code + 1))

    def validation_beside(self, training: QColor) -> QColor:
        """Return the validation colour of a run that is shown alone: the usual one, unless the run's is too near."""
        return QColor(self.runs[0] if abs(training.hue() - QColor(self.validation).hue()) < 30 else self.validation)

    def tint(self, colour: QColor | str, strength: float) -> QColor:
        """Return the colour thinned with the background. It stays opaque, which paints much faster."""
        full, base = QColor(colour), QColor(self.base)
        pairs = ((full.red(), base.red()), (full.green(), base.green()), (full.blue(), base.blue()))
        return QColor(*(round(front * strength + back * (1 - strength)) for front, back in pairs))


LIGHT = Theme(
    window="#f2f3f5", base="#ffffff", text="#1c2026", faint="#5f6875", line="#d5d9df",
    accent="#0072b2", validation="#d97b00", error="#c0262d",
    runs=("#0072b2", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#8a7d00", "#444a54"),
)  # fmt: skip
DARK = Theme(
    window="#24272c", base="#191b1f", text="#e4e7eb", faint="#9aa3af", line="#3c414a",
    accent="#3d9bd6", validation="#f0a83a", error="#ff7b72",
    runs=("#56b4e9", "#2fc49a", "#e08fbd", "#f07a3a", "#8f9dff", "#f0e442", "#c4c9d1"),
)  # fmt: skip


def theme() -> Theme:
    return DARK if QGuiApplication.palette().window().color().lightness() < 128 else LIGHT


def swatch(colour: QColor) -> QIcon:
    square = QPixmap(12, 12)
    square.fill(theme().base)
    with QPainter(square) as painter:
        painter.fillRect(1, 1, 10, 10, colour)
    icon = QIcon(square)
    icon.addPixmap(square, QIcon.Mode.Selected)
    return icon


def chosen_theme() -> str:
    return str(preferences().value("theme", CHOICES[0]))


def choose_theme(choice: str) -> None:
    preferences().setValue("theme", choice)
    apply_theme()


def apply_theme() -> None:
    system_is_dark = QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
    colours = DARK if {"Light": False, "Dark": True}.get(chosen_theme(), system_is_dark) else LIGHT
    role = QPalette.ColorRole
    palette = QPalette(QColor(colours.window).lighter(125 if colours is DARK else 103), QColor(colours.window))
    for colour, roles in (
        (colours.base, (role.Base, role.ToolTipBase)),
        (colours.window, (role.AlternateBase,)),
        (colours.text, (role.Text, role.WindowText, role.ButtonText, role.ToolTipText)),
        (colours.faint, (role.PlaceholderText,)),
        (colours.error, (role.BrightText,)),
        (colours.line, (role.Mid,)),
        (colours.accent, (role.Highlight, role.Accent, role.Link)),
        ("#ffffff", (role.HighlightedText,)),
    ):
        for part in roles:
            palette.setColor(part, QColor(colour))
    for part in (role.Text, role.WindowText, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, part, colours.tint(colours.faint, 0.75))
    palette.setColor(QPalette.ColorGroup.Disabled, role.Base, QColor(colours.window))
    palette.setColor(QPalette.ColorGroup.Disabled, role.Highlight, QColor(colours.line))
    QGuiApplication.setPalette(palette)
    # Fusion outlines a check box with the window's colour made darker, which cannot be seen on a dark one.
    outlined = QPalette(palette)
    outlined.setColor(role.Window, QColor(colours.faint if colours is DARK else colours.window))
    for kind in ("QCheckBox", "QRadioButton", "QTreeWidget", "QListWidget"):
        QApplication.setPalette(outlined, kind)  # type: ignore[arg-type]
    QApplication.setPalette(palette, "QHeaderView")  # type: ignore[arg-type]
