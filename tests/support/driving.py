"""Using the real window as a person would: keys, clicks and dialogs."""

from pathlib import Path

import numpy as np
from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QImage, QWheelEvent
from PySide6.QtWidgets import QApplication, QDialog, QFileDialog, QLineEdit, QListView

from trainreel.gui.analysis.baselines import BaselineFinder
from trainreel.gui.state.live import Phase

LEFT, PLAIN = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier


class Driver:
    def __init__(self, window, qtbot):
        self.window, self.session, self.qtbot = window, window.session, qtbot

    @property
    def timeline(self):
        """The selected run's."""
        return self.session.selected and self.session.selected.timeline

    @property
    def live(self):
        """The timeline of the run in progress."""
        return self.session.experiment.live and self.session.experiment.live.timeline

    @property
    def path(self):
        return self.session.experiment.file.path

    @property
    def steps(self):
        return len(self.timeline.steps) if self.timeline else 0

    @property
    def message(self):
        return self.window.banner.text.text() if self.window.banner.isVisible() else ""

    def until(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=90_000)

    def settle(self):
        def is_at_rest():
            return not (self.session.engine.busy or BaselineFinder.of(self.session).is_fitting)

        self.until(lambda: self.session.phase in (Phase.EMPTY, Phase.IDLE) and is_at_rest())

    def click(self, widget):
        assert widget.isEnabled()
        self.qtbot.mouseClick(widget, LEFT)

    def press(self, command):
        assert self.try_to_press(command), command

    def try_to_press(self, command):
        """Click a command even if it is greyed, and return whether it was enabled."""
        action = getattr(self.window.commands, command)
        is_enabled = action.isEnabled()
        button = self.window.toolbar.widgetForAction(action)
        self.qtbot.mouseClick(button, LEFT) if button else action.trigger()
        return is_enabled

    def go_to(self, page):
        """Click the page's stage, and then its button."""
        stages = self.window.stages
        index = next(i for i in range(stages.body.count()) if stages.body.widget(i).isAncestorOf(page))
        self.qtbot.mouseClick(stages.tabs, LEFT, pos=stages.tabs.tabRect(index).center())
        title = stages.titles[page]
        self.click(next(button for button in stages.switch.buttons if button.text() == title))
        assert stages.page is page

    def field(self, key):
        self.window.form.reveal(key)
        return self.window.form.fields[key]

    def type(self, key, text, then=Qt.Key.Key_Return):
        line = self.field(key).editor.line
        assert line.isEnabled(), key
        line.selectAll()
        self.qtbot.keyClicks(line, str(text))
        if then:
            self.qtbot.keyClick(line, then)

    def choose(self, key, value):
        box = self.field(key).editor.box
        box.showPopup()
        box.view().setCurrentIndex(box.model().index(box.findData(value), 0))
        self.qtbot.keyClick(box.view(), Qt.Key.Key_Return)

    def tick(self, key):
        self.qtbot.keyClick(self.field(key).editor.box, Qt.Key.Key_Space)

    def tick_column(self, name, role):
        table = self.window.data.columns
        self.go_to(self.window.data.columns_page)
        item = table.topLevelItem(table.names.index(name))
        self.qtbot.wait(20)
        cell = table.visualRect(table.indexFromItem(item, role))
        self.qtbot.mouseClick(table.viewport(), LEFT, pos=QPoint(cell.left() + 9, cell.center().y()))
        self.settle()

    def drop_without_waiting(self, path):
        data = QMimeData()
        data.setUrls([QUrl.fromLocalFile(str(Path(path).resolve()))])
        for event in (QDragEnterEvent, QDropEvent):
            QApplication.sendEvent(self.window, event(QPointF(600, 300), Qt.DropAction.CopyAction, data, LEFT, PLAIN))

    def drop(self, path, settings=None):
        self.drop_without_waiting(path)
        self.settle()
        if settings:
            self.session.draft.set(settings)
            self.settle()

    def train(self, path, settings):
        self.drop(path, settings)
        self.press("start")
        self.settle()

    def start_paced(self, path, settings=None):
        paced = {"training.max_steps_per_second": 100, "stop.max_epochs": "off", "training.batch_size": 8}
        self.drop(path, paced | (settings or {}))
        self.press("start")
        self.run_on()

    def run_on(self, steps=3):
        """Until what was sent has applied, and some steps have followed."""
        self.until(lambda: self.live and not self.session.controller.link.pending)
        target = self.steps + steps
        self.until(lambda: self.steps >= target)

    def answer(self, path):
        """Types a name into the open file dialog."""
        [dialog] = [found for found in self.window.findChildren(QFileDialog) if found.isVisible()]
        line = dialog.findChild(QLineEdit, "fileNameEdit")
        # Unless the line has the focus, Qt would take a file that is still selected, and ask whether to replace it.
        dialog.findChild(QListView, "listView").clearSelection()
        line.setText(str(Path(path).resolve()))
        self.qtbot.keyClick(line, Qt.Key.Key_Return)

    def dialog(self):
        [dialog] = [found for found in self.window.findChildren(QDialog) if found.isVisible()]
        return dialog

    def confirm(self, verb):
        self.click(next(button for button in self.dialog().buttons() if button.text() == verb))

    def fill(self, field, text):
        field.selectAll()
        self.qtbot.keyClicks(field, str(text))

    def click_step(self, step, metric="loss", value=None):
        """On the curves."""
        board = self.window.curves.board
        canvas = board.plots[metric].canvas
        height = canvas.height() / 2 if value is None else float(canvas.frame.pixel_y(value))
        place = board.mapFromScene(canvas.mapToScene(QPointF(float(canvas.frame.pixel_x(step)), height)))
        self.qtbot.mouseClick(board.viewport(), LEFT, pos=place)

    def click_run(self, number):
        tree = self.window.runs.tree
        self.qtbot.mouseClick(tree.viewport(), LEFT, pos=tree.visualItemRect(self.window.runs.items[number]).center())

    def wheel(self, widget, place=None):
        place = place or widget.rect().center()
        turn = QWheelEvent(
            place,
            widget.mapToGlobal(place),
            QPoint(),
            QPoint(0, 120),
            Qt.MouseButton.NoButton,
            PLAIN,
            Qt.ScrollPhase.NoScrollPhase,
            False,
        )
        QApplication.sendEvent(widget, turn)

    def pixels(self, metric):
        """What is on screen in one plot, as (row, column, RGB). Nothing is repainted to get it."""
        self.qtbot.wait(30)
        board = self.window.curves.board
        area = board.mapFromScene(board.plots[metric].canvas.sceneBoundingRect()).boundingRect()
        corner = board.viewport().mapTo(self.window, area.topLeft())
        shot = self.window.screen().grabWindow(self.window.winId(), corner.x(), corner.y(), area.width(), area.height())
        image = shot.toImage().convertToFormat(QImage.Format.Format_RGBX8888)
        return np.array(image.constBits()).reshape(image.height(), image.width(), 4)[..., :3].astype(int)
