"""Looking at the data in the Data stage."""

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication
from samples import table

from trainreel.gui.panels.data.columns import RANGE


def found(app):
    return app.session.previewer.preview.data.preprocessing


def test_a_wide_table_is_summarised_as_it_scrolls_and_changes_in_place(app):
    values = np.random.RandomState(0).randint(0, 1000, (120, 30)) / 10
    app.drop(table(**{f"c{n}": each for n, each in enumerate(values)}))
    panel = app.window.data
    columns, item = panel.columns, panel.columns.topLevelItem(100)
    app.until(lambda: "c0" in columns.summaries)
    assert "c100" not in columns.summaries
    columns.setCurrentItem(item)
    app.until(lambda: item.text(RANGE))
    assert item.text(RANGE) == f"{values[100].min():g} to {values[100].max():g}"

    def looks():
        place = columns.mapTo(app.window, columns.rect().topLeft())
        return place, columns.size(), columns.verticalScrollBar().value(), columns.currentItem()

    before = looks()
    for control, key in ((columns, Qt.Key.Key_Space), (panel.target, Qt.Key.Key_Home)):
        control.setFocus()
        app.qtbot.keyClick(control, key)
        app.settle()
        assert (QApplication.focusWidget(), looks()) == (control, before)
    assert (found(app).target, "c100" in found(app).inputs) == (("c0",), False)

    app.go_to(panel.distribution)
    app.until(lambda: f"mean {values[0].mean():g}" in panel.distribution.caption.text())
    app.go_to(panel.rows)
    app.until(lambda: panel.rows.cells.rowCount() == 30)
    assert panel.rows.cells.index(2, 100).data() == f"{values[100, 2]:g}"
