from pathlib import Path

import numpy as np
import pytest
from PySide6.QtCore import QObject, Qt, QUrl, Slot
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QApplication

from trainreel.engine.analysis.samples import Sample
from trainreel.gui.analysis.enlarged import Enlarged
from trainreel.gui.analysis.large_gallery import LargeGallery
from trainreel.gui.widgets.long_table import Mark

LEFT, Key, Held = Qt.MouseButton.LeftButton, Qt.Key, Qt.KeyboardModifier
LOOKS = {
    "image": lambda number: {"pixels": np.full((8, 8, 3), 20 * number, np.uint8)},
    "signal": lambda number: {"trace": np.sin(np.arange(50)[None] * number)},
    "row": lambda number: {"columns": (("size", str(100 - 11 * number)), ("<b>note</b>", "x"))},
}


def made_up(look, numbers=range(10)):
    return [Sample(f"{n}.png", f"cats/{n}.png", 10.0 - n, "cat", "dog", **LOOKS[look](n)) for n in numbers]


@pytest.fixture
def gallery(qtbot):
    gallery = LargeGallery("Samples")
    qtbot.addWidget(gallery)
    gallery.resize(700, 500)
    gallery.show()
    gallery.activateWindow()
    qtbot.waitUntil(gallery.isActiveWindow)
    return gallery


def click(qtbot, gallery, row, held=Held.NoModifier):
    view = gallery.view
    qtbot.mouseClick(view.viewport(), LEFT, held, view.visualRect(view.model().index(row, 0)).center())


@pytest.mark.parametrize("look", LOOKS)
def test_samples_are_selected_by_mouse_and_keys_and_stay_so_when_more_come(qtbot, gallery, look):
    gallery.show_samples(made_up(look))
    click(qtbot, gallery, 1)
    click(qtbot, gallery, 6, Held.ShiftModifier)
    click(qtbot, gallery, 3, Held.ControlModifier)
    gallery.add_samples(made_up(look, [10, 11]))
    assert gallery.selected == [1, 2, 4, 5, 6]
    qtbot.keyClick(gallery.view, Key.Key_C, Held.ControlModifier)
    assert QApplication.clipboard().text().split() == [f"cats/{number}.png" for number in gallery.selected]
    qtbot.keyClick(gallery.view, Key.Key_A, Held.ControlModifier)
    assert gallery.selected == list(range(12))


@pytest.mark.parametrize("look", LOOKS)
def test_enter_enlarges_a_sample_and_next_moves_on(qtbot, gallery, look):
    gallery.show_samples(made_up(look))
    gallery.set_marks({3: Mark("excluded", fades=True)})
    click(qtbot, gallery, 2)
    qtbot.keyClick(gallery.view, Key.Key_Return)
    dialog = gallery.findChild(Enlarged)
    qtbot.mouseClick(dialog.next, LEFT)
    assert (dialog.place.text(), dialog.caption.text()) == ("cats/3.png", "cat → dog, loss 7, excluded")
    assert gallery.selected == [3]
    if look == "image":
        assert dialog.close_up.grab().toImage().pixelColor(dialog.close_up.rect().center()).red() == 60
    with qtbot.waitSignal(dialog.destroyed):
        dialog.reject()
    assert gallery.copy.isEnabled()


def test_sorting_rows_keeps_the_selected_samples(qtbot, gallery):
    gallery.show_samples(made_up("row"))
    click(qtbot, gallery, 1)
    gallery.rows.sortByColumn(4, Qt.SortOrder.AscendingOrder)
    assert (gallery.rows.cells.order, gallery.selected) == (list(range(9, -1, -1)), [1])


def test_a_long_caption_gets_room_and_the_slider_sizes_the_pictures(gallery):
    [short] = made_up("image", [1])
    gallery.show_samples([short, Sample("a_very_long_name_" * 6, "", 1.0, pixels=short.pixels)])
    before, long = (gallery.cards.item(number).sizeHint() for number in (0, 1))
    assert long.width() == before.width()
    assert long.height() > before.height() + 2 * gallery.fontMetrics().height()
    gallery.size_slider.setValue(gallery.size_slider.maximum())
    assert gallery.cards.item(0).sizeHint().width() > 2 * before.width()


def test_show_in_folder_opens_the_folder_of_the_file(qtbot, gallery):
    class FileManager(QObject):
        @Slot(QUrl)
        def show(self, url):
            self.folder = Path(url.toLocalFile())

    QDesktopServices.setUrlHandler("file", manager := FileManager(), "show")
    gallery.file_of = lambda sample: Path(sample.place).resolve()
    gallery.show_samples(made_up("image"))
    click(qtbot, gallery, 2)
    gallery.reveal.trigger()
    QDesktopServices.unsetUrlHandler("file")
    assert manager.folder == Path("cats").resolve()
