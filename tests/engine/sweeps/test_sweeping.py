import shutil
from pathlib import Path
from statistics import fmean, stdev

import pytest
import torch
from thread_worker import use_thread_worker

import trainreel
from trainreel.engine.errors import Cancelled, InputError
from trainreel.engine.experiment.following import Follower, Request
from trainreel.engine.experiment.metrics import MetricBlock
from trainreel.engine.experiment.recorder import Recorder
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.models.trust import UntrustedCode
from trainreel.engine.monitoring.baselines import baselines_of
from trainreel.engine.monitoring.sweep_notes import caution_text
from trainreel.engine.monitoring.sweep_overview import sweep_json
from trainreel.engine.monitoring.sweeps import read_sweep
from trainreel.engine.runs.user_objects import UserObjects
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.sweeps import Sweep
from trainreel.engine.sweeps.events import Notice, RunAdvanced, RunBegan, RunEnded
from trainreel.engine.sweeps.sweeper import Sweeper

PATH = Path("a.reel")
REEL = Reel(PATH)
RATE = "optimizer.learning_rate"
PACED = {"training.max_steps_per_second": 20}
MODEL = "from torch import nn\ndef net():\n    return nn.Linear(3, 3)\n"


@pytest.fixture(autouse=True)
def links(monkeypatch):
    return use_thread_worker(monkeypatch)


def run_sweep(sweep, on_event=lambda sweeper, event: None, path=PATH, **options):
    sweeper = Sweeper(path, lambda event: on_event(sweeper, event), **options)
    return sweeper.resume() if sweep is None else sweeper.start(sweep)


def hashes(reel=REEL):
    return {run.label.name: run.outcome.weights_sha256 for run in reel.runs()}


def in_run(number, action):
    """Returns a listener that does this once, when the run has taken some steps."""
    done = []

    def on_event(sweeper, event):
        if isinstance(event, RunAdvanced) and isinstance(event.item, MetricBlock) and event.number == number:
            done.append(event)
            if len(done) == 1:
                action(sweeper)

    return on_event


def test_a_grid_ranks_its_candidates_by_validation_and_never_by_test(table):
    report = run_sweep(Sweep.read(table({"data.test_fraction": 0.2}), {RATE: "0.001|1"}, seeds=2))
    runs = {run.id: run for run in REEL.runs()}
    assert [candidate.settings for candidate in report.candidates] == [{RATE: 0.001}, {RATE: 1}]
    for candidate in report.candidates:
        losses = [runs[number].outcome.scores["validation"]["loss"] for number in candidate.runs]
        assert (candidate.scores.mean["loss"], candidate.scores.sd["loss"]) == (fmean(losses), stdev(losses))
    assert report.best.settings == {RATE: 1}
    assert report.test.mean["loss"] == fmean(runs[number].outcome.scores["test"]["loss"] for number in report.best.runs)
    assert {run.header.recipe.data.split_seed for run in runs.values()} == {0}  # so all have the same test rows
    assert "flattered" in caution_text(report)
    assert sweep_json(read_sweep(REEL), REEL) == sweep_json(report, REEL)


def test_a_run_of_a_sweep_is_an_ordinary_run(table):
    run_sweep(Sweep.read(table(), {"model.dropout": "0.1|0.2"}))
    settings = {"model.hidden": [8], "stop.max_epochs": 3, "training.batch_size": 16, "data.validation_fraction": 0.2}
    alone = trainreel.train("rows.csv", "alone.reel", settings | {"model.dropout": 0.2})
    assert hashes()["candidate 2"] == alone["weights_sha256"]
    assert trainreel.read_metrics(PATH, run=2)["loss"].tolist() == trainreel.read_metrics("alone.reel")["loss"].tolist()
    assert trainreel.verify(PATH, run=1)["verified"]
    assert trainreel.branch(PATH, 5, run=2)["weights_sha256"] == alone["weights_sha256"]
    assert (REEL.run().header.group, REEL.run().header.place) == (None, {})
    assert read_sweep(REEL).candidates[1].runs == (2,)


def test_cross_validation_scores_each_row_once_and_then_trains_on_all(table):
    report = run_sweep(Sweep.read(table(), folds=3))
    *folds, final = REEL.runs()
    assert [run.header.data.rows["test"] for run in folds] == [30, 30, 30]
    assert report.best.scores.mean["accuracy"] == fmean(run.outcome.scores["test"]["accuracy"] for run in folds)
    assert (report.final, report.model, final.label.name) == (4, 4, "final model")
    assert final.header.data.rows == {"train": 90, "validation": 0, "test": 0}
    curves = [[each.values["loss"] for each in run.measurements if each.source == "validation"] for run in folds]
    assert final.outcome.epochs == min((1, 2, 3), key=lambda epoch: sum(curve[epoch] for curve in curves))
    assert all(run.outcome.artifacts for run in folds)
    assert report.headline.startswith("Cross-validated accuracy")
    assert not caution_text(report)


def test_a_final_model_ends_within_a_schedule_that_counts_steps_and_each_loss_has_its_baselines(table):
    recipe = table({"stop.restore_best": False, "schedules": [{"kind": "cosine", "every": 1, "end": 9}]})
    report = run_sweep(Sweep.read(recipe, {"training.class_weights": "none|balanced"}, folds=2))
    *folds, final = REEL.runs()
    assert {run.outcome.steps for run in [*folds, final]} == {9}
    assert "ends at step 9, as the folds did" in final.notes[0].text
    assert all("linear" in baselines_of(REEL, candidate.runs, "test") for candidate in report.candidates)


def test_a_stopped_sweep_resumes_to_the_weights_of_an_unbroken_one(table):
    run_sweep(Sweep.read(table(), seeds=3), path=Path("whole.reel"))
    sweep = Sweep.read(table(PACED), seeds=3)
    stopped = run_sweep(sweep, in_run(2, Sweeper.stop))
    assert not stopped.is_finished
    assert [run.outcome.stop_reason for run in REEL.runs()] == ["max_epochs", "stopped"]
    assert run_sweep(sweep).is_finished
    assert hashes() == hashes(Reel(Path("whole.reel")))
    assert REEL.run(2).outcome.resumes == 1


def test_a_sweep_resumes_in_a_moved_folder_and_trains_a_deleted_run_again(table, tmp_path_factory, monkeypatch):
    run_sweep(Sweep.read(table(), seeds=2))
    before = hashes()
    REEL.delete(2)
    assert "deleted" in read_sweep(REEL).problem
    moved = tmp_path_factory.mktemp("moved")
    for name in ("a.reel", "rows.csv"):
        shutil.move(name, moved)
    monkeypatch.chdir(moved)
    assert run_sweep(None).best is not None
    assert hashes() == before


def test_another_process_edits_one_run_and_stops_the_whole_sweep(table):
    def steer(sweeper):
        follower = Follower(REEL, 1)
        follower.send(Request(command="edit", setting=RATE, value=0.5))
        follower.send(Request(command="stop"))

    report = run_sweep(Sweep.read(table(PACED | {"stop.max_epochs": 1000}), seeds=3), in_run(1, steer))
    (run,) = REEL.runs()
    assert (run.outcome.stop_reason, [edit.value for edit in run.edits]) == ("stopped", [0.5])
    assert not report.is_finished
    assert "Run 1 was edited" in report.candidates[0].remark


def test_a_stop_before_the_first_run_writes_nothing(table):
    sweeper = Sweeper(PATH, lambda event: None)
    sweeper.stop()
    with pytest.raises(Cancelled):
        sweeper.start(Sweep.read(table(), seeds=2))
    assert not PATH.exists()


def test_an_error_in_the_listener_stops_the_runs_in_good_order(table):
    def fail(sweeper):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_sweep(Sweep.read(table(PACED | {"stop.max_epochs": 1000}), seeds=2), in_run(1, fail))
    (run,) = REEL.runs()
    assert run.outcome.stop_reason == "stopped"
    assert run.outcome.saved_step == run.outcome.steps > 0


def test_a_search_draws_within_its_ranges_prunes_and_resumes(table):
    sweep = Sweep.read(table(), {RATE: "0.0001..3", "training.batch_size": "8..32"}, trials=10, folds=3)

    def stop_halfway(sweeper, event):
        if isinstance(event, RunEnded) and event.run.id == 8:
            sweeper.stop()

    first = run_sweep(sweep, stop_halfway)
    report = run_sweep(None)
    settings = [candidate.settings for candidate in report.candidates]
    assert settings[:3] == [candidate.settings for candidate in first.candidates[:3]]
    assert len({str(each) for each in settings}) == 10
    assert all(0.0001 <= each[RATE] <= 3 and each["training.batch_size"] in range(8, 33) for each in settings)
    pruned = [candidate for candidate in report.candidates if candidate.state == "pruned"]
    assert pruned
    assert all(len(each.runs) == 2 and each.scores.mean["loss"] > report.best.scores.mean["loss"] for each in pruned)
    assert REEL.run(report.final).header.recipe[RATE] == report.best.settings[RATE]
    assert report.runs_ended == sweep.run_count


def test_a_search_cuts_a_trailing_run_short_and_it_still_verifies(table):
    recipe = table({"stop.max_epochs": 10, "training.batch_size": 72, "training.max_steps_per_second": 30})
    report = run_sweep(Sweep.read(recipe, {RATE: "0.0001..3"}, trials=8))
    pruned = [run for run in REEL.runs() if run.outcome.stop_reason == "pruned"]
    assert pruned
    assert [each.runs for each in report.candidates if each.state == "pruned"] == [(run.id,) for run in pruned]
    assert trainreel.verify(PATH, run=pruned[0].id)["verified"]
    assert report.best.state == "done"


def test_a_search_begins_with_what_the_preset_would_train_and_says_if_nothing_beats_that(table):
    table()
    settings = {"training.preset": "tuned", "model.members": 2, "stop.max_epochs": 1}
    vary = {RATE: "1e-9..0.5", "training.batch_size": "1000|2000"}
    result = trainreel.sweep("rows.csv", PATH, settings, vary=vary, trials=1)
    alone = trainreel.train("rows.csv", "b.reel", settings)
    assert result["best"]["settings"][RATE] == alone["recipe"]["optimizer"]["learning_rate"]
    report = run_sweep(Sweep.read(table({RATE: 2}), {RATE: "1e-9..1"}, trials=2))
    assert report.best.settings == {RATE: 1}
    assert report.headline.endswith("Nothing beat the settings that the search began with.")


def test_a_search_of_few_values_tries_none_twice(table):
    report = run_sweep(Sweep.read(table({"stop.max_epochs": 1}), {"training.batch_size": "30..32"}, trials=6))
    assert sorted(each.settings["training.batch_size"] for each in report.candidates) == [30, 31, 32]


def test_a_candidate_that_is_refused_or_diverges_fails_alone(table):
    notices = []
    sweep = Sweep.read(table({"optimizer.kind": "sgd"}), {"model.kind": "mlp|lenet", RATE: "1e30|0.1"})
    report = run_sweep(sweep, lambda sweeper, event: isinstance(event, Notice) and notices.append(event.text))
    assert [candidate.state for candidate in report.candidates] == ["failed", "done", "failed", "failed"]
    assert "LeNet needs images" in report.candidates[2].remark
    assert "diverged" in report.candidates[0].remark
    assert notices[0].startswith("Candidate 3 could not be trained. LeNet")
    assert read_sweep(REEL).best.number == 2


@pytest.mark.parametrize(
    ("settings", "asked", "message"),
    [
        ({"data.target": "nothing"}, {"folds": 3}, "nothing"),
        ({"data.validation_fraction": 0}, {"vary": {RATE: "1|2"}}, "no validation rows to compare"),
    ],
)
def test_what_no_run_can_do_is_refused_before_the_file_is_made(table, settings, asked, message):
    with pytest.raises(InputError, match=message):
        run_sweep(Sweep.read(table(settings), **asked))
    assert not PATH.exists()


def test_runs_on_changed_data_never_join_a_sweep(table):
    sweep = Sweep.read(table(PACED), seeds=2)
    run_sweep(sweep, in_run(1, Sweeper.stop))
    Path("rows.csv").write_text(Path("rows.csv").read_text() + "\n1,2,3,a")
    with pytest.raises(InputError, match="The data has changed since the sweep began"):
        run_sweep(None)
    assert run_sweep(sweep).candidates[0].runs == (2, 3)
    REEL.delete(3)
    Path("rows.csv").write_text(Path("rows.csv").read_text() + "\n3,2,1,b")
    with pytest.raises(InputError, match="The data has changed since the sweep began"):
        Sweeper(PATH, lambda event: None).resume(REEL.run(2).header.group)
    assert REEL.run_ids() == [1, 2]


def test_code_needs_trust_and_may_be_edited_while_the_sweep_goes_on(table):
    Path("net.py").write_text(MODEL)
    sweep = Sweep.read(table(PACED).changed({"model.source": Path("net.py:net").absolute()}), seeds=2)
    with pytest.raises(UntrustedCode) as refusal:
        run_sweep(sweep)
    assert refusal.value.code.files == {"net.py": MODEL}
    run_sweep(sweep, in_run(1, lambda sweeper: Path("net.py").write_text("def net(:")), trust_code=True)
    assert [run.header.code.files["net.py"] for run in REEL.runs()] == [MODEL, MODEL]


def test_each_run_gets_its_own_copy_of_the_users_objects():
    inputs = torch.randn(40, 3)
    data, model = (inputs, inputs.sum(1, keepdim=True)), torch.nn.Linear(3, 1)
    recipe = Recipe().changed({"stop.max_epochs": 2})
    run_sweep(Sweep.read(recipe, {RATE: "0.5|2"}), objects=UserObjects(data={"train": data}, model=model))
    alone = trainreel.train(data, "alone.reel", {"stop.max_epochs": 2, RATE: 2}, model=model)
    assert hashes()["candidate 2"] == alone["weights_sha256"]


def test_a_run_that_the_users_own_code_ends_has_finished(table):
    class Enough(trainreel.Extension):
        def run(self, moment):
            moment.stop()

    report = run_sweep(Sweep.read(table(), seeds=2), objects=UserObjects(extensions=(Enough(),)))
    assert [(run.outcome.stop_reason, run.outcome.steps) for run in REEL.runs()] == [("finished", 5)] * 2
    assert report.best.scores.count == 2


def test_a_file_that_is_moved_away_is_not_made_anew(table):
    def move(sweeper, event):
        if isinstance(event, RunBegan) and PATH.exists():
            PATH.rename("b.reel")

    with pytest.raises(InputError, match="renamed, moved or deleted"):
        run_sweep(Sweep.read(table(PACED), seeds=2), move)
    assert not PATH.exists()
    assert run_sweep(None, path=Path("b.reel")).best.runs == (1, 2)


def test_a_run_has_the_hash_of_its_last_snapshot_even_if_that_waited_for_the_writer(table, monkeypatch):
    monkeypatch.setattr(Recorder, "is_writing", True)
    run_sweep(Sweep.read(table(), seeds=1))
    assert trainreel.verify(PATH)["verified"]
