"""What a file holds besides single trained runs: external runs, several live runs, groups, artifacts and commands."""

import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pytest
from samples import SMALL, alter, npz

from trainreel.engine import InputError, branch, export_weights, read_metrics, read_summary, resume, train, verify
from trainreel.engine.experiment import store
from trainreel.engine.experiment.following import Cursor, Follower, Request, read_news
from trainreel.engine.experiment.lock import holding
from trainreel.engine.experiment.metrics import Artifact, MetricBlock, Series
from trainreel.engine.experiment.recorder import Recorder
from trainreel.engine.experiment.records import ExternalHeader, Group, Label, Measurement, Note, Origin, Outcome
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.experiment.tables import Transaction
from trainreel.engine.settings.recipe import Edit

SHORT = SMALL | {"stop.max_steps": 6}
REEL = Reel(Path("a.reel"))
FINISHED = Outcome(stop_reason="finished")
IMPORTED = ExternalHeader(kind="imported", source="logs", started="2026-01-01T00:00:00+00:00")
WATCHED = ExternalHeader(
    kind="watched",
    source="loop.py",
    started=IMPORTED.started,
    abilities=("steer", "export_weights"),
    settings={"knobs.beta": 1.0},
)


@pytest.fixture
def start():
    """Gives a function that starts recording a run. The file's lock is held from the first until the test ends."""
    with ExitStack() as cleanup:
        recorders = []

        def begin(header=WATCHED, run=0, **options):
            if not recorders:
                cleanup.enter_context(holding(REEL.path))
            recorder = cleanup.enter_context(closing(Recorder(REEL.path, header, run, **options)))
            recorders.append(recorder)
            recorder.create()
            recorder.flush()
            return recorder

        yield begin


def block(first, **columns):
    count = len(columns["loss"])
    metrics = {name: Series(np.array(values, float), np.ones(count, np.float32)) for name, values in columns.items()}
    return MetricBlock(first, np.full(count, np.nan), np.zeros(count), metrics)


def load(step):
    return Measurement(step=step, epoch=0, seconds=0, source="machine", values={"processor": step / 10})


def commit(recorder, *items):
    for item in items:
        recorder.add(item)
    recorder.flush()


def import_log(header=IMPORTED):
    with holding(REEL.path), closing(Recorder(REEL.path, header)) as recorder:
        recorder.create()
        recorder.add(block(1, step=[0, 500, 400, 10**12], loss=[4, 3, 2, 1]))
        recorder.end(FINISHED)


def test_an_imported_log_keeps_its_own_sparse_steps_and_has_a_summary():
    trained = train(npz(), "a.reel", SHORT)
    import_log()
    summary = read_summary("a.reel")
    assert summary.keys() == trained.keys()
    assert [summary[key] for key in ("run", "stop_reason", "epochs", "recipe", "plan")] == [2, "finished", *[None] * 3]
    assert read_metrics("a.reel")["step"].tolist() == [0, 500, 400, 10**12]
    assert REEL.snapshot_steps(2) == []


def test_external_runs_are_relabelled_saved_as_and_deleted_beside_trained_ones():
    import_log()
    import_log(WATCHED.model_copy(update={"origin": Origin(run=1, step=2)}))
    train(npz(), "a.reel", SHORT)
    REEL.relabel(1, Label(name="last year"))
    REEL.relocate("data.path", str(npz()), npz("moved.npz"))
    REEL.save_as(Path("b.reel"))
    assert [read_summary("b.reel", run=run) for run in (1, 2, 3)] == [REEL.run(run).as_json() for run in (1, 2, 3)]
    assert (read_summary("b.reel", run=1)["name"], read_summary("b.reel", run=2)["parent"]) == ("last year", 1)
    REEL.delete(1)
    assert (REEL.run_ids(), read_summary("a.reel", run=2)["parent"]) == ([2, 3], None)


@pytest.mark.parametrize(
    "attempt",
    [resume, verify, lambda path: branch(path, 2), lambda path: export_weights(path, "w.safetensors")],
    ids=["resume", "verify", "branch", "export"],
)
def test_what_needs_a_recipe_is_refused_with_the_reason(attempt):
    import_log()
    content = REEL.path.read_bytes()
    with pytest.raises(InputError, match=r"(?i)run 1.* imported"):
        attempt("a.reel")
    assert REEL.path.read_bytes() == content


def test_runs_say_what_they_can_do():
    train(npz(), "a.reel", SHORT)
    train(npz(), "a.reel", SHORT | {"optimizer.kind": "sgd", "optimizer.learning_rate": 1e30})
    import_log(WATCHED)
    import_log()
    abilities = ("resume", "branch", "verify", "export_weights", "steer")
    refused = [[name for name in abilities if REEL.run(run).why_not(name)] for run in REEL.run_ids()]
    assert refused == [[], ["resume"], ["resume", "branch", "verify"], list(abilities)]
    assert [REEL.run(run).live_settings for run in (3, 4)] == [["knobs.beta"], []]
    assert {"optimizer.rho", "model.hidden"} & set(REEL.run(1).live_settings) == {"optimizer.rho"}
    assert REEL.run(3).why_not("verify").startswith("Trainreel cannot verify run 3, which it only watched. The data")
    with pytest.raises(InputError, match=r"optimizer\.rho cannot change"):
        Follower(REEL, 3).send(Request(command="edit", setting="optimizer.rho", value=0.5))
    with pytest.raises(InputError, match="cannot steer run 4"):
        Follower(REEL, 4).send(Request(command="pause"))


def test_a_watched_run_may_have_snapshots(start):
    recorder = start()
    recorder.add(block(1, loss=[2, 1]))
    recorder.snapshot(Outcome(steps=2, saved_step=2), b"state")
    recorder.wait()
    assert (REEL.snapshot(1, 2), read_summary("a.reel")["saved_step"]) == (b"state", 2)


def test_several_runs_are_live_at_once_and_only_one_whose_writer_is_gone_is_interrupted(start):
    first, second, third = start(), start(), start()
    for step in range(1, 21):
        for recorder in (first, second, third):
            recorder.add(block(step, loss=[step * recorder.run]))
            recorder.commit()
    second.close()
    third.end(FINISHED)
    assert REEL.live_runs() == [1]
    start()
    assert (REEL.live_runs(), REEL.training(), REEL.abandoned()) == ([1, 4], 4, None)
    assert [REEL.run(run).outcome.stop_reason for run in (1, 2, 3, 4)] == [None, "interrupted", "finished", None]
    assert REEL.run(2).outcome.message == "The run was interrupted."
    assert read_metrics("a.reel", run=2)["loss"].tolist() == list(range(2, 41, 2))


def test_a_live_run_cannot_be_deleted_or_recorded_twice(start):
    start()
    for attempt in (lambda: REEL.delete(1), lambda: start(run=1)):
        with pytest.raises(InputError, match="being trained"):
            attempt()
    assert REEL.live_runs() == [1]


def test_an_abandoned_run_is_offered_until_another_starts_and_its_lock_file_goes():
    with holding(REEL.path), closing(Recorder(REEL.path, WATCHED)) as recorder:
        recorder.create()
        recorder.flush()
    Path("a.reel.1.lock").touch()  # as a kill leaves it
    assert (REEL.abandoned(), REEL.training()) == (1, None)
    import_log()
    assert (REEL.abandoned(), REEL.run(1).outcome.stop_reason) == (None, "interrupted")
    assert list(Path().iterdir()) == [REEL.path]


def test_a_run_that_moves_to_a_copy_is_live_only_there(start):
    recorder = start()
    recorder.move_to(Path("b.reel"))
    assert (REEL.live_runs(), Reel(Path("b.reel")).live_runs()) == ([], [1])


def test_starting_a_run_reads_no_run_that_has_ended(start, monkeypatch):
    for _ in range(3):
        import_log()
    get, read = Transaction.get, set()

    def noting(self, table, run, *keys, **options):
        read.add(run)
        return get(self, table, run, *keys, **options)

    monkeypatch.setattr(Transaction, "get", noting)
    start()
    assert read == {4}


def test_a_first_commit_that_failed_can_be_tried_again_after_another_run_has_started(start, disk):
    start()
    with closing(Recorder(REEL.path, IMPORTED)) as recorder:
        recorder.add(block(1, loss=np.arange(5000)))
        disk.full.add("a.reel")
        with pytest.raises(store.CannotWrite):
            recorder.flush()
        disk.full.clear()
        start()
        recorder.retry()
        assert (recorder.run, REEL.live_runs(), REEL.run(3).outcome.steps) == (3, [1, 2, 3], 5000)


def test_a_command_waits_until_its_own_run_takes_it(start):
    taken = []
    recorder = start(on_request=taken.append)
    follower, request = Follower(REEL, 1), Request(command="edit", setting="knobs.beta", value=2.0)
    follower.send(request)
    other = start(on_request=taken.append)
    assert (follower.waiting(), Follower(REEL, other.run).waiting()) == ([request], [])
    deadline = time.monotonic() + 60
    while not taken and time.monotonic() < deadline:
        recorder.keep_in_touch(paused=False)
        time.sleep(0.01)
    assert (taken, follower.waiting()) == ([request], [])


def test_a_reader_gets_only_what_is_new_by_a_cursor_that_it_keeps_as_json(start):
    def news():
        nonlocal kept
        with REEL.reading() as transaction:
            items, outcome, cursor = read_news(transaction, 1, Cursor.model_validate_json(kept))
        kept = cursor.model_dump_json()
        return [(item.first, item.last) if isinstance(item, MetricBlock) else item for item in items], outcome.steps

    recorder, kept = start(), "{}"
    scripted, note = Edit(step=4, setting="knobs.beta", value=3), Note(step=2, text="So far so good.")
    commit(recorder, scripted, block(1, loss=[3, 2]), load(2), note)
    assert news() == ([(1, 2), load(2), note], 2)
    assert news() == ([], 2)
    commit(recorder, block(3, loss=[2, 1]), load(1), load(4))  # the machine's load may come late
    assert news() == ([scripted, (3, 4), load(1), load(4)], 4)
    recorder.close()
    start(run=1)
    with pytest.raises(InputError, match="has been resumed"):
        news()


def test_edits_hold_lists_and_tables_of_sample_ids(start):
    edits = (
        Edit(step=0, setting="samples.exclude", value=[*range(1, 5000), "cats/é.png"]),
        Edit(step=0, setting="samples.relabel", value={"17": "dog", "cats/3.png": "dog", "4": 2.5}),
    )
    recorder = start()
    follower = Follower(REEL, 1)
    commit(recorder, *edits)
    assert REEL.run().edits == tuple(follower.news()) == edits
    assert read_summary("a.reel")["edits"][1]["value"] == edits[1].value


def test_artifacts_are_stored_by_name_and_outlast_a_resume_and_a_save_as():
    before = train(npz(), "a.reel", SHORT)
    outputs = np.arange(6, dtype=np.float32).reshape(2, 3).T
    REEL.keep_artifact(1, "calibration", Artifact({"threshold": 0.5}))
    REEL.keep_artifact(1, "calibration", Artifact({"threshold": 0.25, "bound": np.inf}))
    REEL.keep_artifact(1, "out of fold", Artifact({"ids": ["a.png", "b.png", "c.png"]}, {"outputs": outputs}))
    assert read_summary("a.reel") == before
    resume("a.reel", {"stop.max_steps": 8})
    REEL.save_as(Path("b.reel"))
    copy = Reel(Path("b.reel"))
    assert copy.run().outcome.artifacts == ("calibration", "out of fold")
    assert copy.artifact(1, "calibration") == Artifact({"threshold": 0.25, "bound": np.inf})
    np.testing.assert_array_equal(copy.artifact(1, "out of fold").arrays["outputs"], outputs, strict=True)
    assert copy.artifact(1, "baselines") is None
    with pytest.raises(InputError, match="no run 2"):
        REEL.keep_artifact(2, "calibration", Artifact({}))


def test_an_artifact_stored_with_a_live_run_outlasts_its_commits(start):
    recorder = start()
    REEL.keep_artifact(1, "baselines", Artifact({"mean": 1.5}))
    recorder.end(FINISHED)
    assert REEL.artifact(1, "baselines").values == {"mean": 1.5}


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE artifacts SET body = zeroblob(9)",
        "UPDATE artifacts SET name = 'other'",
        "DELETE FROM artifacts",
    ],
)
def test_a_changed_or_lost_artifact_is_noticed(statement):
    import_log()
    REEL.keep_artifact(1, "calibration", Artifact({"threshold": 0.25}))
    alter("a.reel", statement)
    with pytest.raises(InputError, match="damaged"):
        REEL.artifact(1, "calibration")


def test_a_group_has_its_definition_and_its_members_places_and_goes_with_its_last_member():
    store.create(REEL.path)
    sweep = Group(kind="sweep", definition={"vary": {"model.hidden": [[8], [16]]}, "folds": 2})
    REEL.keep_group("widths", sweep)
    for fold in (0, 1):
        import_log(WATCHED.model_copy(update={"group": "widths", "place": {"candidate": 1, "fold": fold}}))
    assert REEL.run(2).metadata.place == {"candidate": 1, "fold": 1}
    REEL.delete(1)
    assert REEL.groups() == {"widths": sweep}
    REEL.delete(2)
    assert REEL.groups() == {}
