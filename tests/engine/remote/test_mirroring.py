"""The link and the other side, joined by pipes in this process."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from piped_ssh import RATE, recording, until, watched_header
from samples import ROOT, SMALL, alter, npz

from trainreel.engine import InputError, export_weights, read_summary, resume, train
from trainreel.engine.errors import Cancelled
from trainreel.engine.experiment import tables
from trainreel.engine.experiment.following import Follower, Request
from trainreel.engine.experiment.records import Group, Label, Outcome
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.progress import ignore_progress
from trainreel.engine.remote import serving
from trainreel.engine.remote.fetching import fetch_export, fetch_file
from trainreel.engine.remote.protocol import GREETING

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="an address holds a POSIX path")
REEL = Path("a.reel")


def assert_mirrored(link):
    there, here = Reel(REEL), Reel(link.mirror.path)
    assert here.run_ids() == there.run_ids()
    assert there.groups().items() <= here.groups().items()
    for number in there.run_ids():
        ours, theirs = here.run(number), there.run(number)
        for part in ("outcome", "edits", "measurements", "notes", "label"):
            assert repr(getattr(ours, part)) == repr(getattr(theirs, part))  # NaN differs from itself
        assert here.history(number).steps.to_bytes() == there.history(number).steps.to_bytes()
        assert here.snapshot_steps(number) == there.snapshot_steps(number)


def steps(link, run=1):
    return link.mirror.runs[run].steps if run in link.mirror.runs else None


def test_a_sweeps_record_reaches_the_mirror_whenever_it_changes(ssh, connect):
    with recording(REEL, watched_header()) as (_, add):
        add(1, 3)
    link = connect()
    for is_finished in (False, True):
        group = Group(kind="sweep", definition={"is_finished": is_finished})
        Reel(REEL).keep_group("one", group)
        until(lambda expected={"one": group}: Reel(link.mirror.path).groups() == expected)


@pytest.mark.parametrize("name", ["1/experiment.reel", "1/kinds/killed.reel", "2/experiment.reel"])
def test_a_stored_file_is_mirrored_whole_and_left_as_it_was(ssh, connect, name):
    shutil.copy(ROOT / "tests/formats" / name, REEL)
    assert_mirrored(connect())
    assert REEL.read_bytes() == (ROOT / "tests/formats" / name).read_bytes()


def test_only_what_is_new_is_sent_also_at_the_next_opening(ssh, connect, monkeypatch):
    monkeypatch.setattr(tables, "_PART_BYTES", 100_000)
    with recording(REEL) as (recorder, add):
        add(1, 10_000)
        link = connect()
        first = ssh.received
        assert Reel(link.mirror.path).live_runs() == [1]
        link.close()
        add(10_001, 10)
        link = connect()
        add(10_011, 10)
        recorder.end(Outcome(stop_reason="finished"))
        until(lambda: not Reel(link.mirror.path).live_runs())
    assert ssh.received - first < first / 10
    assert not link.rewritten.is_set()
    assert_mirrored(link)


def test_a_damaged_mirror_is_made_afresh_and_a_second_window_gets_its_own(ssh, connect):
    with recording(REEL) as (_, add):
        add(1, 5)
    link = connect()
    link.close()
    alter(link.mirror.path, "UPDATE metrics SET body = zeroblob(50)")
    first, second = connect(), connect()
    assert first.mirror.path == link.mirror.path != second.mirror.path
    assert_mirrored(first)
    assert_mirrored(second)


def test_resumes_deletions_and_another_file_of_that_name_reach_the_mirror(ssh, connect):
    def after_rewrite(condition):
        until(lambda: link.rewritten.is_set() and condition())
        link.rewritten.clear()
        assert_mirrored(link)

    header = watched_header()
    for _ in range(2):
        with recording(REEL, header) as (_, add):
            add(1, 10)
    link = connect()
    with recording(REEL, header, run=1, step=4) as (_, add):
        add(6, 2)
        after_rewrite(lambda: steps(link) == 7)
    until(lambda: not link.mirror.runs[1].is_live)
    link.rewritten.clear()
    Reel(REEL).delete(2)
    after_rewrite(lambda: 2 not in link.mirror.runs)
    REEL.rename("moved.reel")
    until(lambda: link.trouble)
    assert "On box: There is no experiment file" in link.trouble.text
    with recording(Path("b.reel"), watched_header(started="2030")) as (_, add):
        add(1, 20)
    Path("b.reel").rename(REEL)
    after_rewrite(lambda: steps(link) == 20 and not link.trouble)


def test_commands_are_stored_once_and_in_order_though_the_link_is_down_or_an_answer_is_lost(ssh, connect):
    edits = [Request(command="edit", setting=RATE, value=value) for value in (0.3, 0.2, 0.4)]
    with recording(REEL) as (_, add):
        link = connect()
        here, there = Follower(Reel(link.mirror.path), 1), Follower(Reel(REEL), 1)
        ssh.is_down = True
        until(lambda: link.trouble)
        add(1, 5)
        for request in edits[:2]:
            here.send(request)
        link.relabel(1, Label(name="from afar"))
        assert (link.trouble.is_retried, here.is_training, there.waiting()) == (True, True, [])
        ssh.loses_answer_to, ssh.is_down = b"0.2", False
        until(lambda: link.mirror.runs[1].label.name)
        assert ssh.loses_answer_to is None
        here.send(edits[2])
        link.close()
        assert there.waiting() == edits
    assert Reel(REEL).run().label.name == "from afar"


def test_a_command_for_a_run_that_has_been_resumed_since_is_not_delivered(ssh, connect):
    header = watched_header()
    with recording(REEL, header):
        link = connect()
        ssh.is_down = True
        until(lambda: link.trouble)
        Follower(Reel(link.mirror.path), 1).send(Request(command="stop"))
    with recording(REEL, header, run=1):
        ssh.is_down = False
        until(lambda: not link.trouble)
        link.close()
        assert Follower(Reel(REEL), 1).waiting() == []


def test_a_file_that_cannot_be_written_is_still_followed_and_says_so(ssh, connect, disk):
    with recording(REEL) as (_, add):
        link = connect()
        disk.full.add(REEL.name)
        link.relabel(1, Label(notes="long" * 5000))
        assert "box did not take your change" in link.refusals.get(timeout=60)
        disk.full.clear()
        add(1, 3)
        until(lambda: steps(link) == 3)


def test_the_file_and_its_exports_are_fetched_whole_or_not_at_all(ssh, connect, monkeypatch):
    def cancel(activity, share):
        if share:
            raise Cancelled

    monkeypatch.setattr(serving, "_PIECE_BYTES", 30_000)
    train(npz(), REEL, SMALL | {"stop.max_steps": 4})
    link, copy = connect(), Path("copy.reel")
    copy.write_text("mine")
    with pytest.raises(Cancelled):
        fetch_file(link, copy, cancel)
    assert copy.read_text() == "mine"
    fetch_file(link, copy, ignore_progress)
    assert read_summary(copy) == read_summary(REEL)
    assert resume(copy, {"stop.max_steps": 6})["steps"] == 6

    export_weights(REEL, "direct.pt", weights="last")
    fetched = fetch_export(link, 1, Path("it's mine.pt"), "last", ignore_progress)
    assert Path("it's mine.pt").read_bytes() == Path("direct.pt").read_bytes()
    assert Path("it's mine.pt.json").read_bytes() == Path("direct.pt.json").read_bytes()
    assert fetched.verdict.startswith("Made and checked on box. Wrote the last weights of run 1, from step 4")
    assert """torch.load("it's mine.pt",""" in fetched.usage
    with pytest.raises(InputError, match=r"On box: a\.reel has no run 9"):
        fetch_export(link, 9, Path("none.safetensors"), "last", ignore_progress)
    assert not [*Path().glob("none*"), *Path().glob(".trainreel*")]


def test_the_other_side_starts_without_the_heavy_libraries():
    code = "import sys; from trainreel.cli.main import main; main(['serve']); print(*sys.modules)"
    served = subprocess.run([sys.executable, "-c", code], input=b"", capture_output=True, check=True)
    loaded = set(served.stderr.decode().split())  # where all that is printed goes, once it serves
    assert (served.stdout, "sqlite3" in loaded) == (GREETING, True)
    assert not {"torch", "PySide6", "numpy", "pydantic"} & loaded
