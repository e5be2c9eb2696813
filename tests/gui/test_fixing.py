import csv
from pathlib import Path

import numpy as np
import pytest
from cross_validated import cross_validate
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QApplication
from samples import SMALL, blobs, image_folders, npz

from trainreel.engine import read_summary, train, verify
from trainreel.engine.experiment.events import PAUSED
from trainreel.engine.settings.fixes import Fixes
from trainreel.gui.widgets.theme import theme

LEFT, Key, Held = Qt.MouseButton.LeftButton, Qt.Key, Qt.KeyboardModifier
SHORT = SMALL | {"stop.max_epochs": 2, "training.compile": False}


def open_samples(app, split="train"):
    view, page = app.window.results, app.window.results.samples
    app.window.stages.open(view)
    app.until(lambda: view.is_showing_content and view.answered_run is app.session.selected)
    view.pages.open(page)
    view.split.setCurrentIndex(view.split.findData(split))
    view.split.activated.emit(0)
    app.until(lambda: view.is_showing_content and view.answer.split == split and not page.is_reading)
    return page


def select(app, page, first, last=None):
    """Click, and Shift-click. Return the ids of the selected samples."""
    view = page.gallery.view
    for row, held in ((first, Held.NoModifier), (last or first, Held.ShiftModifier)):
        app.qtbot.mouseClick(view.viewport(), LEFT, held, view.visualRect(view.model().index(row, 0)).center())
    view.setFocus()
    return {page.gallery.samples[number].id for number in page.gallery.selected}


def key(app, key, held=Held.NoModifier):
    app.qtbot.keyClick(app.window.results.samples.gallery.view, key, held)


def with_three_excluded(app, data=None, settings=SHORT):
    train(data or npz(), "a.reel", settings)
    app.drop("a.reel")
    page = open_samples(app)
    ids = select(app, page, 0, 2)
    key(app, Key.Key_Delete)
    return page, ids


def test_a_picked_cell_leads_to_its_samples_and_more_are_read_on_request(app):
    x, y = blobs(600)
    train(npz(x=x, y=y), "a.reel", SMALL | {"stop.max_steps": 5})
    app.drop("a.reel")
    page, view = open_samples(app), app.window.results
    assert (len(page.gallery.samples), page.caption.text()) == (200, "The 200 of 540 with the highest loss.")
    app.click(page.more)
    app.until(lambda: not page.is_reading)
    assert [sample.loss for sample in page.gallery.samples] == sorted(view.answer.losses, reverse=True)[:400]
    assert all(sample.actual == str(y[int(sample.id) - 1]) for sample in page.gallery.samples)
    view.pages.open(view.scores)
    view.scores.matrix.picked.emit(1, 2)
    app.click(view.scores.to_samples)
    app.until(lambda: not page.is_reading)
    assert [(one.actual, one.predicted) for one in page.gallery.samples] == [("1", "2")] * view.scores.matrix.counts[
        1, 2
    ]
    assert (page.actual.currentText(), page.answer.currentText()) == ("1", "Taken for 2")
    app.qtbot.keyClick(page.answer, Key.Key_Home)
    app.qtbot.keyClick(page.answer, Key.Key_Down)
    app.until(lambda: not page.is_reading)
    assert len(page.gallery.samples) == view.scores.matrix.counts[1, [0, 2]].sum() > 0


def test_fixes_of_a_live_run_are_edits_at_once_and_the_list_holds_still(app):
    app.start_paced(npz(), SMALL)
    page, run = open_samples(app), app.session.selected
    listed, excluded = list(page.gallery.samples), select(app, page, 0, 2)
    key(app, Key.Key_X)
    [relabelled] = select(app, page, 4)
    key(app, Key.Key_R)
    app.fill(app.dialog().line, "seven")
    app.click(app.dialog().go)
    assert app.dialog().warning.text().startswith("There is no class seven.")
    app.fill(app.dialog().line, other := str((int(listed[4].actual) + 1) % 3))
    app.until(lambda: QApplication.activePopupWidget() is None)  # it would take the next click
    app.click(app.dialog().go)
    app.until(lambda: not run.waiting and page.refresh.isEnabled())
    app.until(lambda: app.window.results.weights.currentText() == "Earlier weights")
    assert run.fixes == Fixes(excluded, {relabelled: other})
    assert (page.gallery.samples, page.gallery.selected) == (listed, [4])
    assert [mark.text for mark in page.gallery.view.cells.marks.values()] == ["excluded"] * 3 + [
        f"relabelled as {other}"
    ]
    app.press("pause")
    app.until(lambda: app.session.activity == PAUSED)
    app.window.activateWindow()
    app.until(app.window.isActiveWindow)
    key(app, Key.Key_Z, Held.ControlModifier)
    app.until(lambda: run.fixes == Fixes(excluded))
    app.click(page.refresh)
    app.until(lambda: page.gallery.samples and not page.is_reading)
    assert len(page.gallery.samples) == len(listed) - 3
    assert app.window.results.weights.currentText() == "Present weights"
    assert excluded.isdisjoint(sample.id for sample in page.gallery.samples)
    app.press("proceed")
    app.run_on()
    app.press("stop")
    app.settle()
    assert verify(app.path)["verified"]


def test_a_refused_fix_says_why_and_changes_nothing(app):
    app.start_paced(npz(), SMALL)
    page, run = open_samples(app), app.session.selected
    app.click(page.buttons.of[page.gallery.select_all])
    app.click(page.buttons.of[page.buttons.exclude])
    app.until(lambda: not run.waiting)
    assert app.window.banner.message.is_error
    assert "“Excluded”" in app.message
    assert not any([run.fixes, run.timeline.edits, page.gallery.view.cells.marks, app.session.draft.recipe.fixes])
    assert "Exclude" not in app.session.history.undoText()


def test_fixes_wait_in_the_file_until_the_run_is_continued_past_its_limit(launch):
    app = launch()
    page, ids = with_three_excluded(app, image_folders(), SHORT | {"model.kind": "mlp"})
    assert page.summary.text.text() == "● Waiting: 3 excluded."
    assert page.gallery.file_of(page.gallery.samples[0]).is_file()
    app.window.close()
    app.until(app.window.isHidden)
    assert read_summary("a.reel")["edits"] == []
    app = launch()
    app.drop("a.reel")
    page, steps = open_samples(app), app.steps
    assert {page.gallery.samples[number].id for number in page.gallery.cards.marks} == ids
    app.click(page.summary.proceed)
    app.fill(app.dialog().more, 3)
    app.click(app.dialog().go)
    app.settle()
    edits = {edit["setting"]: (edit["step"], edit["value"]) for edit in read_summary("a.reel")["edits"]}
    assert edits == {"stop.max_epochs": (steps, 5), "samples.exclude": (steps, sorted(ids))}
    assert not app.session.selected.waiting


def test_waiting_fixes_are_tried_against_a_control_and_taken_into_a_rewind(app):
    page, ids = with_three_excluded(app)
    first = app.session.selected
    app.click(page.summary.try_them)
    assert app.dialog().setting.currentText() == "The waiting fixes: 3 excluded"
    app.fill(app.dialog().steps, 5)
    app.click(app.dialog().go)
    app.settle()
    assert "minus its control" in app.message
    app.click_run(1)
    app.press("rewind")
    assert app.dialog().fixes.isChecked()
    app.fill(app.dialog().step, 4)
    app.click(app.dialog().go)
    app.settle()
    runs = app.session.experiment.runs
    assert [run.fixes.excluded for run in runs.values()] == [set(), set(), ids, ids]
    assert (set(first.waiting), runs[4].timeline.edits[0].step) == (ids, 4)


def test_a_new_run_takes_fixes_over_as_the_form_says_and_never_silently_to_other_data(app):
    _, ids = with_three_excluded(app)
    section = app.window.form.fixes

    def start():
        app.press("start")
        app.settle()
        return app.session.selected.fixes.excluded

    assert (section.summary.text(), section.take_over.isChecked()) == ("3 excluded", True)
    for name in ("learning_rate", "momentum", "shuffle", "display_period"):
        [field] = [field for each, field in app.window.form.fields.items() if each.endswith(f".{name}")]
        assert field.visibleRegion().boundingRect() == field.rect()
    assert start() == ids
    app.qtbot.keyClick(section.take_over, Key.Key_Space)
    assert start() == set()
    app.click_run(2)
    app.type("data.path", npz("other.npz", x=blobs(seed=1)[0], y=blobs()[1]))
    assert "were made for other data" in app.message
    assert not section.take_over.isChecked()
    app.click(app.window.banner.offer)
    app.session.draft.set({"training.max_steps_per_second": 20, "stop.max_epochs": "off"})
    app.press("start")
    app.until(lambda: "on data that was not the same" in app.message)


def test_a_number_is_relabelled_and_the_list_restores_and_saves(app):
    x = blobs()[0]
    Path("sizes.csv").write_text("a,b,size\n" + "".join(f"{a},{b},{10 * a + b}\n" for a, b, *_ in x))
    page, ids = with_three_excluded(app, "sizes.csv")
    [line] = select(app, page, 5)
    key(app, Key.Key_R)
    app.fill(app.dialog().line, "1,5")
    app.click(app.dialog().go)
    assert "no commas" in app.dialog().warning.text()
    app.fill(app.dialog().line, " 1.5 ")
    app.click(app.dialog().go)
    app.click(app.window.form.fixes.list)
    listing, run = app.dialog(), app.session.selected
    rows = {cells[0].text: row for row, cells in enumerate(listing.table.cells.rows)}
    assert set(rows) == {*ids, line}
    listing.table.setCurrentIndex(listing.table.model().index(rows[restored := ids.pop()], 0))
    app.until(lambda: listing.about.text().startswith("A training sample, which the data labels"))
    assert float(listing.close_up.values.rows[0].text(1)) == pytest.approx(x[int(restored) - 2, 0], abs=1e-4)
    app.click(listing.restore)
    assert restored not in run.waiting
    app.click(listing.restore_all)
    assert not run.waiting
    app.click(listing.undo)
    assert run.wanted_fixes == Fixes(ids, {line: 1.5})
    app.click(listing.save)
    app.answer("fixes.csv")
    app.settle()
    with Path("fixes.csv").open(encoding="utf-8-sig") as file:
        assert {row["id"] for row in csv.DictReader(file)} == {*ids, line}
    QApplication.activeModalWidget().reject()


def test_changed_validation_rows_are_marked_and_changed_test_rows_declared(app):
    app.start_paced(npz(), SMALL | {"data.test_fraction": 0.2, "data.validation_fraction": 0.2})
    app.until(lambda: app.live.best_step)
    for split in ("validation", "test"):
        select(app, open_samples(app, split), 0, 1)
        key(app, Key.Key_Delete)
        app.until(lambda: not app.session.selected.waiting)
        app.run_on()
    [step] = app.live.validation_changes
    assert step == app.live.edits[0].step
    assert app.live.best_step is None or app.live.best_step >= step
    app.window.stages.open(app.window.curves)
    app.press("stop")
    app.settle()
    marked = np.abs(app.pixels("accuracy") - QColor(theme().validation).getRgb()[:3]).max(axis=2) < 12
    where = app.window.curves.board.plots["accuracy"].canvas.frame.pixel_x(step)
    assert np.flatnonzero(marked.mean(axis=0) > 0.6).mean() == pytest.approx(where, abs=2)
    declared = "with 2 test rows excluded"
    app.window.runs.show_test.setChecked(True)
    assert declared in app.window.runs.result.text()
    app.window.stages.open(app.window.compare)
    app.until(lambda: " 2 test rows excluded " in map(app.window.compare.table.rows[1].text, range(12)))
    open_samples(app, "test")
    app.window.results.pages.open(scores := app.window.results.scores)
    app.until(lambda: declared in scores.trust.text())


def test_fixes_among_the_rows_of_all_folds_are_there_for_the_next_cross_validation(app):
    cross_validate()
    app.drop("a.reel")
    view, experiment = app.window.results, app.session.experiment
    app.window.stages.open(view)
    app.until(lambda: view.is_showing_content and view.answer.pooled)
    view.pages.open(view.samples)
    ids, sweep = select(app, view.samples, 0, 2), experiment.sweeps.selected
    key(app, Key.Key_X)
    experiment.select(experiment.runs[1])
    assert not experiment.draft.recipe.fixes
    experiment.select_sweep(sweep)
    assert experiment.draft.recipe.fixes.excluded == ids


def test_the_page_says_when_wrong_labels_may_have_been_learnt_and_leads_to_the_validation_rows(app):
    x, y = blobs()
    train(npz(x=x + 20 * np.eye(3, 4)[y], y=y), "a.reel", SHORT | {"stop.max_epochs": 15})
    app.drop("a.reel")
    page = open_samples(app)
    assert "learnt these rows by heart" in page.hint.text()
    app.click(page.other_rows)
    app.until(lambda: page.hint.text().startswith("Wrong labels do their harm among the training rows"))
    assert app.window.results.answer.split == "validation"
