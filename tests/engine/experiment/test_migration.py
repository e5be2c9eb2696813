"""Format 1 files are read without a change, and migrated by their first write, all or nothing."""

import os
import shutil
import sqlite3
import stat
import subprocess
import sys
import zlib
from contextlib import chdir, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from filelock import FileLock
from samples import ROOT, alter

from trainreel.engine import InputError, branch, export_weights, read_summary, resume, train, verify
from trainreel.engine.experiment.following import Follower, Request
from trainreel.engine.experiment.metrics import Artifact
from trainreel.engine.experiment.records import Group, Label
from trainreel.engine.experiment.reel import Reel

KINDS = ROOT / "tests" / "formats" / "1" / "kinds"
REEL = Reel(Path("a.reel"))
LONGER = {"stop.max_steps": 16}
UNCHANGED_TABLES = ("runs", "drafts", "outcomes", "edits", "measurements", "notes", "metrics", "snapshots")
needs_posix = pytest.mark.skipif(os.name != "posix", reason="it needs POSIX signals, limits or permissions")


def stored(name):
    """Copy a format 1 experiment to a.reel, and return its bytes."""
    shutil.copytree(KINDS / "data", "data")
    shutil.copy(KINDS / f"{name}.reel", REEL.path)
    return REEL.path.read_bytes()


def query(statement, path=REEL.path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(statement).fetchall()


def version(path=REEL.path):
    return query("PRAGMA user_version", path)[0][0]


def migrate():
    """Make a write that changes nothing else."""
    REEL.relabel(99, Label())
    assert version() == 2


def result(call, *arguments):
    try:
        return call(*arguments)
    except InputError as error:
        return str(error)


def contents(reel=REEL):
    """Return all that can be read of a file, with the message in place of whatever is refused."""
    found = [result(reel.groups), result(reel.draft), result(reel.abandoned)]
    for number in reel.run_ids():
        found += [result(reel.run, number), result(lambda run: reel.history(run).steps.to_bytes(), number)]
        found += [result(reel.snapshot, number, step) for step in reel.snapshot_steps(number)]
    return found


@pytest.mark.parametrize("name", sorted(path.stem for path in KINDS.glob("*.reel")))
def test_it_reads_the_same_before_and_after_and_only_its_headers_are_rewritten(name):
    content = stored(name)
    before, rows = contents(), [query(f"SELECT * FROM {table}") for table in UNCHANGED_TABLES]
    assert Follower(REEL, 1).news() == []
    assert REEL.path.read_bytes() == content
    migrate()
    assert contents() == before
    assert [query(f"SELECT * FROM {table}") for table in UNCHANGED_TABLES] == rows


def test_a_repeat_becomes_a_group_and_labels_and_the_draft_stay():
    stored("seeds")
    migrate()
    runs = [REEL.run(number) for number in REEL.run_ids()]
    assert REEL.groups() == {"three seeds": Group(kind="seeds")}
    assert [(run.header.group, run.header.place) for run in runs] == [("three seeds", {"seed": n}) for n in (3, 4, 5)]
    assert ([run.label.hidden for run in runs], REEL.draft()["optimizer.rho"]) == ([False, False, True], 0.7)


def test_extensions_are_named_without_a_phrase():
    stored("extensions")
    migrate()
    assert (REEL.run().header.given, REEL.run().header.extensions) == ((), ("Cooling", "Drift", "Cooling"))
    assert not any(b"the extension" in body for (body,) in query("SELECT body FROM headers"))


@pytest.mark.parametrize(
    "write",
    [
        lambda: train("data/blobs.npz", "a.reel", LONGER),
        lambda: resume("a.reel", LONGER),
        lambda: branch("a.reel", 12),
        lambda: REEL.delete(2),
        lambda: REEL.relabel(1, Label(name="first")),
        lambda: REEL.keep_draft(REEL.run().header.recipe),
        lambda: REEL.keep_artifact(1, "calibration", Artifact({})),
    ],
    ids=["train", "resume", "branch", "delete", "relabel", "draft", "artifact"],
)
def test_any_first_write_migrates_it_and_leaves_a_single_file(write):
    stored("seeds")
    write()
    assert (version(), sorted(path.name for path in Path().iterdir())) == (2, ["a.reel", "data"])


def test_a_refused_command_a_save_as_and_an_unchanged_draft_leave_it_as_it_was():
    content = stored("seeds")
    for attempt in (
        lambda: train("data/blobs.npz", "a.reel", {"optimizer.rho": 7}),
        lambda: train("missing.csv", "a.reel"),
        lambda: resume("a.reel"),
        lambda: branch("a.reel", 99),
        lambda: REEL.delete(9),
        lambda: REEL.keep_artifact(9, "calibration", Artifact({})),
    ):
        with pytest.raises(InputError):
            attempt()
    REEL.keep_draft(REEL.draft())
    REEL.save_as(Path("b.reel"))
    assert REEL.path.read_bytes() == content
    assert (version("b.reel"), contents(Reel(Path("b.reel")))[2:]) == (2, contents()[2:])


@contextmanager
def read_only():
    """Take away the right to write here. Root ignores permissions, so it acts as another user meanwhile."""
    is_root = os.geteuid() == 0
    if is_root and not all(folder.stat().st_mode & stat.S_IXOTH for folder in Path.cwd().parents):
        pytest.skip("root ignores permissions, and no other user may enter the temporary folder")
    REEL.path.chmod(0o444)
    Path().chmod(0o555)
    if is_root:
        os.seteuid(65534)
    try:
        yield
    finally:
        if is_root:
            os.seteuid(0)
        Path().chmod(0o755)


@needs_posix
def test_a_read_only_file_in_a_read_only_folder_is_read():
    with TemporaryDirectory() as folder, chdir(folder):  # pytest's own folders are closed to other users
        content = stored("seeds")
        before = contents()
        with read_only():
            assert contents() == before
            with pytest.raises(InputError, match="Cannot"):
                REEL.relabel(1, Label(name="first"))
        assert REEL.path.read_bytes() == content


@needs_posix
@pytest.mark.parametrize("how", ["kill", "full"])
def test_a_kill_or_a_full_disk_at_any_point_leaves_it_wholly_in_one_format(how):
    content = stored("seeds")
    subprocess.run([sys.executable, ROOT / "tests/support/dying_migration.py", how, "a.reel"], check=True, timeout=240)
    REEL.relabel(1, Label(name="renamed"))
    migrated, versions, half_written = query("SELECT * FROM headers, labels"), [], 0
    for path in Path().glob("attempt-*/a.reel"):
        was_changed = path.read_bytes() != content
        name = read_summary(path, run=1)["name"]
        versions.append(version(path))
        if versions[-1] == 1:
            assert (name, path.read_bytes()) == ("the keeper", content)
            half_written += was_changed
            Reel(path).relabel(1, Label(name="renamed"))
        assert (version(path), query("SELECT * FROM headers, labels", path)) == (2, migrated)
        assert (query("PRAGMA integrity_check", path), Reel(path).groups()) == ([("ok",)], REEL.groups())
    assert versions.count(1) > 20
    assert 2 in versions
    assert half_written > 5


def test_a_resume_on_a_full_disk_leaves_it_as_it_was(disk):
    content = stored("seeds")
    disk.full.add("a.reel")
    with pytest.raises(InputError, match="disk is full"):
        resume("a.reel", LONGER)
    assert REEL.path.read_bytes() == content


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE headers SET body = CAST(replace(body, '\"seed\":4', '\"seed\":8') AS BLOB)",
        "UPDATE headers SET checksum = checksum + 1 WHERE run = 2",
        f"UPDATE headers SET body = CAST('[]' AS BLOB), checksum = {zlib.crc32(b'headers 2 0 0 []')} WHERE run = 2",
        "UPDATE outcomes SET body = CAST(replace(body, '14', '13') AS BLOB) WHERE run = 2",
        "UPDATE labels SET body = zeroblob(9) WHERE run = 2",
        "UPDATE metrics SET body = zeroblob(9) WHERE run = 2",
        "UPDATE snapshots SET body = zeroblob(9) WHERE run = 2 AND step = 14",
        "DELETE FROM measurements WHERE run = 2 AND step = 0",
    ],
)
def test_damage_is_the_same_damage_after_migration(statement):
    stored("seeds")
    alter("a.reel", statement)
    before = contents()
    assert sum(isinstance(found, str) and "is damaged" in found for found in before) in (1, 2)
    migrate()
    assert contents() == before
    assert not verify("a.reel", run=2)["verified"]
    assert export_weights("a.reel", "w.safetensors", run=3)["step"] == 14


def test_a_damaged_snapshot_is_passed_over_by_the_resume_that_migrates():
    stored("table")
    alter("a.reel", "UPDATE snapshots SET body = zeroblob(9) WHERE step = 14")
    run = resume("a.reel", LONGER)
    assert (run["steps"], version()) == (16, 2)
    assert any("step 14 is damaged" in note["text"] for note in run["notes"])


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE TABLE groups (anything)",
        "CREATE VIEW extra AS SELECT 1",
        "CREATE TRIGGER extra AFTER INSERT ON labels BEGIN DELETE FROM snapshots; END",
        "PRAGMA user_version = 2",
    ],
)
def test_a_file_with_other_tables_is_neither_read_nor_migrated(statement):
    stored("table")
    alter("a.reel", statement)
    content = REEL.path.read_bytes()
    for attempt in (REEL.run, migrate):
        with pytest.raises(InputError, match="not those of an experiment"):
            attempt()
    assert REEL.path.read_bytes() == content


def test_under_a_trainer_of_the_first_release_it_is_followed_relabelled_and_steered_but_not_migrated():
    stored("killed")
    assert (REEL.abandoned(), REEL.training()) == (1, None)
    with FileLock("a.reel.lock"):  # all that shows of such a trainer
        follower = Follower(REEL, 1)
        assert (follower.is_training, REEL.training(), REEL.run().outcome.stop_reason) == (True, 1, None)
        REEL.relabel(1, Label(name="first"))
        follower.send(Request(command="pause"))
        assert follower.waiting() == [Request(command="pause")]
        for attempt in (lambda: REEL.keep_artifact(1, "calibration", Artifact({})), lambda: REEL.delete(1)):
            with pytest.raises(InputError, match="being trained elsewhere"):
                attempt()
        REEL.save_as(Path("b.reel"))
        assert (version(), read_summary("a.reel")["name"]) == (1, "first")
        assert (version("b.reel"), read_summary("b.reel")["stop_reason"]) == (2, "interrupted")
    assert not follower.is_training
