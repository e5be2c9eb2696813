"""The window around its pages: messages, panels, the toolbar and the Help menu."""

import pytest
from PySide6.QtCore import QPoint, QRect, Qt
from PySide6.QtWidgets import QMenu, QSplitter
from samples import npz

from trainreel.gui.manual.pages import contents, html_of, search
from trainreel.gui.state.messages import Message
from trainreel.gui.widgets.theme import DARK, choose_theme
from trainreel.manual import FOLDER

QUICK = {"stop.max_steps": 5, "model.hidden": [4]}


def places(window):
    parts = [window.stages, window.curves, window.form, window.runs, window.log]
    parts += map(window.toolbar.widgetForAction, window.toolbar.actions())
    return [QRect(part.mapTo(window, QPoint()), part.size()) for part in parts]


def test_neither_a_run_nor_a_message_moves_anything(app):
    window = app.window
    window.resize(1100, 650)
    window.files.open_example("digits")
    app.run_on()
    before = places(window)
    app.press("stop")
    app.settle()
    for text in ("Short.", "A long message. " * 40):
        app.session.messenger.post(Message(text, offer=("Do it", print)))
        app.qtbot.wait(20)
        assert places(window) == before
        shown = window.banner.text
        assert shown.height() >= shown.heightForWidth(shown.width())
        assert window.banner.geometry().bottomRight() == window.centralWidget().rect().bottomRight()
    assert window.size().toTuple() == (1100, 650)


def test_a_message_names_a_setting_by_its_label_and_brings_its_field_into_view(app):
    app.drop(npz())
    app.window.arrangement.toggles["settings"].trigger()
    app.session.messenger.post(Message("Lower training.batch_size.", is_error=True))
    assert "Batch size" in app.message
    assert "training." not in app.message
    assert app.window.form.fields["training.batch_size"].isVisible()


@pytest.mark.parametrize("width", [1280, 1100, 1020])
def test_the_toolbar_keeps_every_command(app, width):
    app.window.resize(width, 650)
    app.qtbot.wait(20)
    bar = app.window.toolbar
    assert all(bar.widgetForAction(action).isVisible() for action in bar.actions())


def test_panels_stay_as_they_were_left_until_they_are_restored(launch):
    first = launch()
    first.drop(npz())
    usual = first.window.form.width()
    first.window.arrangement.findChild(QSplitter).moveSplitter(usual + 70, 1)
    first.qtbot.keyClick(first.window, Qt.Key.Key_F9, Qt.KeyboardModifier.ShiftModifier)
    assert not first.window.runs.isVisible()
    first.window.store_layout()
    second = launch()
    second.drop(npz())
    assert (second.window.form.width(), second.window.runs.isVisible()) == (usual + 70, False)
    second.window.view_menu.restore_panels.trigger()
    second.qtbot.wait(20)
    assert (second.window.form.width(), second.window.runs.isVisible()) == (usual, True)


def test_the_keyboard_reaches_every_page_and_f1_finds_its_part_of_the_manual(app):
    window = app.window
    app.train(npz(), QUICK)
    app.qtbot.keyClick(window, Qt.Key.Key_1, Qt.KeyboardModifier.ControlModifier)
    first, topics = window.stages.page, {}
    while window.stages.page not in topics:
        topics[window.stages.page] = window.manual_topic()
        app.qtbot.keyClick(window, Qt.Key.Key_PageDown, Qt.KeyboardModifier.ControlModifier)
    assert (window.stages.page, list(topics)) == (first, list(window.stages.titles))
    for page, _, anchor in (topic.partition("#") for topic in topics.values()):
        assert f'id="{anchor}' in html_of(page)
    app.go_to(window.rate)
    app.qtbot.keyClick(window, Qt.Key.Key_F1)
    assert window.help_menu.manual_window.page.source().toString() == "diagnosis.md#find-a-rate"


def test_the_manual_is_searched_and_followed_and_goes_back(app):
    app.click(app.window.welcome.own_code)
    manual = app.window.help_menu.manual_window
    assert "trainreel.watch" in manual.page.toPlainText()
    assert manual.topics.currentItem().text(0) == "Watching your own loop"
    app.qtbot.keyClicks(manual.query, "explain SPIKE")
    app.qtbot.keyClick(manual.query, Qt.Key.Key_Return)
    assert manual.page.source().toString() == "diagnosis.md#explain-a-spike"
    assert manual.page.verticalScrollBar().value() > 0
    assert {mark.cursor.selectedText().lower() for mark in manual.page.extraSelections()} == {"explain", "spike"}
    app.click(manual.back)
    assert manual.page.source().toString() == "watching.md"
    app.window.close()
    app.until(manual.isHidden)


def test_the_manual_lists_all_its_pages_and_finds_only_what_has_every_word():
    assert {page for pages in contents().values() for page in pages} == {
        page.name for page in FOLDER.glob("*.md") if page.name != "index.md"
    }
    assert search("threshold zzzz") == []
    assert any("Roll back" in section.text for section in search("rollback"))


def test_no_two_commands_share_a_shortcut_or_a_letter_and_all_are_listed(app):
    window = app.window
    menus = window.menuBar().findChildren(QMenu)
    for menu in [window.menuBar(), *menus]:
        letters = [action.text().partition("&")[2][:1].lower() for action in menu.actions() if "&" in action.text()]
        assert len(letters) == len(set(letters)), letters
    keys = [action.shortcut().toString() for menu in menus for action in menu.actions() if action.shortcut().count()]
    assert len(keys) == len(set(keys))
    window.help_menu.shortcuts.trigger()
    everything = Qt.MatchFlag.MatchContains | Qt.MatchFlag.MatchRecursive
    listed = {item.text(1): item.text(0) for item in app.dialog().tree.findItems("", everything)}
    assert (len(listed) > len(keys), listed["F1"], listed["F6"]) == (True, "Manual", "Pause")
    app.dialog().reject()


def test_a_shortcut_goes_to_the_learning_rate(app):
    app.drop(npz())
    app.qtbot.keyClick(app.window, Qt.Key.Key_K, Qt.KeyboardModifier.ControlModifier)
    assert app.window.form.fields["optimizer.learning_rate"].editor.line.hasFocus()


def test_the_start_page_follows_the_theme(app):
    place = app.window.welcome.drop_place
    choose_theme("Dark")
    app.qtbot.wait(20)
    assert place.grab().toImage().pixelColor(12, place.height() // 2).name() == DARK.base
