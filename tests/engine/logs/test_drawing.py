"""Where a log's values are drawn, which gives its score, and what its summary says about that."""

from pathlib import Path

import pytest
from old_logs import append, epochs, imported, losses, restart, scalars

from trainreel.engine import import_logs
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring.overview import runs_table
from trainreel.engine.monitoring.timeline import Timeline

REEL = Reel(Path("a.reel"))


def timeline_of(folder="logs"):
    import_logs(folder, REEL.path)
    run = REEL.run_ids()[-1]
    return Timeline(REEL.run(run), REEL.history(run))


def validated_at(timeline):
    return [int(timeline.step_text(taken.step)) for taken in timeline.measurements]


def test_validation_against_epochs_is_drawn_at_the_step_reached_and_stored_as_it_was():
    for epoch in range(3):
        append("logs", epochs([epoch]))
        timeline = timeline_of()
        assert validated_at(timeline) == [9, 19, 29][: epoch + 1]
        assert "Loss/val seems to count something other than steps" in timeline.run.outcome.message
    assert timeline.step_text(timeline.best_step) == "29"
    assert [step for step, _ in imported()["Loss/val"]] == [0, 1, 2]
    assert "passes" not in timeline.run.outcome.message


@pytest.mark.parametrize(
    ("events", "steps"),
    [
        ([*losses(range(11)), *losses([10], "val_loss"), *losses(range(11, 21)), *losses([20], "val_loss")], [10, 20]),
        ([*losses(range(14)), *losses([10], "val_loss"), *losses(range(14, 24)), *losses([20], "val_loss")], [10, 20]),
        ([*losses(range(99)), *losses([10, 20], "val_loss")], [10, 20]),
        ([*losses([0], "val_loss"), *losses(range(50))] * 3, [0, 0, 0]),
        ([*losses([-9, -8]), *losses([-8], "val_loss")], [-8]),
    ],
    ids=["in turn", "late", "from an evaluator's file", "before each pass", "negative"],
)
def test_tags_that_share_one_counter_stay_at_their_own_steps(events, steps):
    append("logs", events)
    timeline = timeline_of()
    assert (validated_at(timeline), "other than steps" in timeline.run.outcome.message) == (steps, False)


@pytest.mark.parametrize("is_followed", [False, True])
def test_no_score_comes_from_a_stretch_that_a_restart_dropped(is_followed):
    append("logs", epochs(range(5)))
    if is_followed:
        timeline_of()
    append("logs", [restart(25)], 2)
    timeline = timeline_of()
    assert (validated_at(timeline), timeline.run.outcome.scores) == ([9, 19], {"validation": {"loss": 0.5}})
    append("logs", epochs([2, 3], 2.0)[5:], 2)
    timeline = timeline_of()
    assert (validated_at(timeline), timeline.best_values()) == ([9, 19, 29, 39], {"loss": 0.25})
    assert "neither drawn nor scored" in timeline.run.outcome.message
    assert len(imported()["Loss/val"]) == 7


def test_the_summary_says_where_steps_repeat_and_which_pass_has_the_score():
    append("logs", [*epochs(range(4)), *epochs([2, 3], 2.0)])
    message = timeline_of().run.outcome.message
    assert "repeat from step 20, so it has 2 passes. The best validation is from pass 1." in message


@pytest.mark.parametrize(
    ("folder", "tag", "role"),
    [
        ("Loss_val", "Loss", "validation loss"),
        ("Loss_train", "Loss", "loss"),
        ("validation", "epoch_loss", "validation loss"),
        ("val", "loss", "validation loss"),
        ("val", "train/loss", "loss"),
        ("no_val", "loss", "loss"),
        ("val", "LR-ADAM", "learning rate"),
    ],
)
def test_a_folders_name_can_make_a_tag_the_validation(folder, tag, role):
    append(folder, losses(range(2), tag))
    timeline = timeline_of(folder)
    assert [found.title for found in timeline.tags] == [role]
    assert timeline.run.outcome.scores == ({"validation": {"loss": 0.5}} if role == "validation loss" else {})


def test_keras_validation_stays_in_line_with_its_training_log():
    for epoch in range(3):
        append("validation", losses([50 * (epoch + 1)], "evaluation_loss_vs_iterations"))
        append("validation", losses([epoch], "epoch_loss"))
    assert validated_at(timeline_of("validation")) == [0, 1, 2]


def test_a_log_of_one_row_is_described_in_plain_words():
    append("logs", [scalars(0, {"val_acc": 93})])
    run = timeline_of().run
    reason = "val_acc goes above 1, as if in per cent, so it keeps a plot of its own and gives no score."
    assert run.outcome.message == f"Its log has only step 0. {reason}"
    assert (runs_table([run])["State"], runs_table([run])["Steps"]) == (["imported"], ["1 row"])


def test_logs_with_one_name_are_told_apart_by_the_folders_above():
    append("tb/logs/version_0", losses([0]))
    Path("csv/logs/version_0").mkdir(parents=True)
    Path("csv/logs/version_0/metrics.csv").write_text("step,loss\n0,1\n")
    assert [timeline_of(root).run.label.name for root in ("tb", "csv")] == ["logs/version_0", "csv/logs/version_0"]
