import os
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from samples import SMALL, alter, blobs, npz, untimed_metrics

from trainreel.engine import InputError, branch, export_weights, read_summary, resume, train
from trainreel.engine.experiment import store, tables
from trainreel.engine.experiment.recorder import surplus
from trainreel.engine.experiment.reel import Reel, write_header

SHORT = SMALL | {"stop.max_steps": 12, "training.snapshot_period": 5}
FLIPS = int(os.environ.get("TRAINREEL_TEST_FLIPS", 100))
LONGER = {"stop.max_steps": 20}


def test_runs_are_added_to_one_file_and_the_newest_is_the_default():
    first, second = train(npz(), "a.reel", SHORT), train(npz(), "a.reel", SHORT | {"training.seed": 1})
    assert (read_summary("a.reel", run=1), read_summary("a.reel")) == (first, second)
    assert resume("a.reel", LONGER, run=1)["run"] == 1
    assert read_summary("a.reel") == second
    with pytest.raises(InputError, match=r"no run 3\. Choose 1 or 2"):
        read_summary("a.reel", run=3)


def test_an_experiment_moved_with_its_data_resumes():
    Path("here").mkdir()
    train(npz("here/d.npz"), "here/a.reel", SHORT)
    shutil.move("here", "there")
    assert resume("there/a.reel", LONGER)["steps"] == 20


def test_without_its_data_a_run_opens_and_exports_and_asks_where_the_data_is():
    train(npz(), "a.reel", SHORT)
    Path("data.npz").rename("moved.npz")
    assert export_weights("a.reel", "w.pt", weights="last")["step"] == len(untimed_metrics("a.reel")["loss"]) == 12
    with pytest.raises(InputError, match=r"no longer at .*data\.npz. Set data.path"):
        resume("a.reel", LONGER)
    assert resume("a.reel", {"stop.max_steps": 15, "data.path": "moved.npz"})["steps"] == 15
    assert resume("a.reel", LONGER)["steps"] == 20


def test_changed_data_is_noticed_and_the_run_is_left_as_it_was():
    before, (x, y) = train(npz(), "a.reel", SHORT), blobs()
    x[17, 2] += 0.001
    npz(x=x, y=y)
    with pytest.raises(InputError, match="data has changed"):
        resume("a.reel", LONGER)
    assert read_summary("a.reel") == before


def test_a_plan_that_cannot_be_had_is_changed_and_logged(monkeypatch):
    train(npz(), "a.reel", SHORT | {"training.threads": 2})
    monkeypatch.setattr("os.cpu_count", lambda: 1)
    run = resume("a.reel", LONGER)
    assert (run["plan"]["threads"], run["plan"]["step"]) == (1, 12)
    assert "threads was 2 and is 1" in run["notes"][0]["text"]


def test_a_run_from_a_server_goes_on_without_its_gpu():
    train(npz(), "a.reel", SHORT)
    header = Reel(Path("a.reel")).run().header
    plan = header.plans[0].model_copy(update={"device": "cuda:99", "processor": "A GPU", "compiled": True, "ranks": 8})
    there = {"plans": (plan,), "recipe": header.recipe.changed({"training.device": "cuda:99"})}
    with store.transaction(Path("a.reel"), write=True) as transaction:
        write_header(transaction, 1, header.model_copy(update=there), Path("a.reel"))
    run = resume("a.reel", LONGER)
    assert (run["steps"], run["plan"]["compiled"], run["plan"]["ranks"]) == (20, False, 1)
    assert "the device was cuda:99" in run["notes"][0]["text"]


def test_a_damaged_snapshot_gives_way_to_the_one_before_it():
    whole = train(npz(), "whole.reel", SHORT | LONGER)
    train(npz(), "a.reel", SHORT)
    alter("a.reel", "UPDATE snapshots SET body = zeroblob(99) WHERE step = 12")
    with pytest.raises(InputError, match="damaged"):
        export_weights("a.reel", "w.pt", weights="last")
    run = resume("a.reel", LONGER)
    assert run["weights_sha256"] == whole["weights_sha256"]
    assert "step 12 is damaged" in run["notes"][0]["text"]


def test_large_values_are_stored_in_parts(monkeypatch):
    whole = train(npz(), "whole.reel", SHORT | LONGER)
    monkeypatch.setattr(tables, "_PART_BYTES", 500)
    train(npz(), "a.reel", SHORT)
    assert resume("a.reel", LONGER)["weights_sha256"] == whole["weights_sha256"]
    np.testing.assert_equal(untimed_metrics("a.reel"), untimed_metrics("whole.reel"))


def test_snapshots_are_thinned_evenly_to_the_budget():
    assert sorted(surplus(dict.fromkeys(range(9), 1), 6, set())) == [1, 3, 5]
    spoilt = [(9, "optimizer.learning_rate", 500)]
    for period, kept in ((1, [0, 7, 19, 20]), (6, [0, 7, 18, 20])):
        tight = {"training.snapshot_period": period, "training.snapshot_budget_mb": 1e-6}
        run = train(npz(), "a.reel", SMALL | LONGER | tight, edits=spoilt)
        assert (run["best_step"], Reel(Path("a.reel")).snapshot_steps(run["run"])) == (7, kept)


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("PRAGMA user_version = 99", "newer Trainreel, in format 99"),
        ("DELETE FROM measurements WHERE step = 7", "not those that were written"),
        ("DELETE FROM runs", "list of runs"),
        ("PRAGMA application_id = 7", "not a Trainreel experiment"),
        ("CREATE VIEW extra AS SELECT 1", "not those of an experiment"),
        ("UPDATE outcomes SET body = CAST(replace(body, '12', '13') AS BLOB)", "checksum"),
    ],
)
def test_a_file_that_is_not_ours_to_read_is_refused_and_left_alone(statement, words):
    train(npz(), "a.reel", SHORT)
    alter("a.reel", statement)
    content = Path("a.reel").read_bytes()
    for attempt in (
        lambda: read_summary("a.reel"),
        lambda: resume("a.reel", LONGER),
        lambda: train(npz(), "a.reel", SHORT),
    ):
        with pytest.raises(InputError, match=words):
            attempt()
    assert Path("a.reel").read_bytes() == content


def test_a_cut_or_corrupted_file_gives_the_right_answer_or_a_message():
    train(npz(), "a.reel", SHORT, edits=[(3, "optimizer.rho", 0.5), (14, "optimizer.rho", 0.7)])
    branch("a.reel", 7, {"optimizer.rho": 0.6}, keep_edits=True)
    content, chance, refusals = Path("a.reel").read_bytes(), random.Random(0), 0

    def contents(content):
        Path("b.reel").write_bytes(content)
        read = read_summary("b.reel"), untimed_metrics("b.reel"), export_weights("b.reel", "w.safetensors")
        return read, resume("b.reel", {"stop.max_steps": 16})["weights_sha256"], untimed_metrics("b.reel")

    expected = contents(content)
    # Half of the flips hit the ends of pages, where SQLite keeps its own pointers, keys and indexes.
    used = [place for place, byte in enumerate(content) if byte]
    ends = [place for place in used if not 24 <= place % 4096 < 4040]
    for trial in range(FLIPS):
        damaged = bytearray(content[: chance.randrange(len(content))] if trial < 20 else content)
        if trial >= 20:
            damaged[chance.choice(ends if trial % 2 else used)] ^= 1 << chance.randrange(8)
        try:
            np.testing.assert_equal(contents(damaged), expected)
        except InputError:
            refusals += 1
    assert 20 < refusals < FLIPS
