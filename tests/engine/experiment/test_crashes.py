import subprocess
import sys
from pathlib import Path

import pytest
from samples import BUSY, ROOT, npz

from trainreel.engine import Extension, InputError, export_weights, read_summary, resume, train
from trainreel.engine.error_log import log_path
from trainreel.engine.experiment import store
from trainreel.engine.experiment.reel import Reel

RECIPE = BUSY | {"stop.max_steps": 40, "training.snapshot_period": 4}


def test_a_few_kills_of_the_soak_lose_nothing():
    done = subprocess.run(
        [sys.executable, ROOT / "benchmarks/soak_training.py", "5"], capture_output=True, text=True, timeout=240
    )
    assert (done.returncode, " 5 kills" in done.stdout) == (0, True), done.stderr


def test_with_nobody_to_ask_a_full_disk_ends_the_run_and_it_resumes_later(disk):
    whole = train(npz(), "whole.reel", RECIPE)

    def fill(facts):
        if facts["step"][-1] >= 10:
            disk.full.add("a.reel")

    with pytest.raises(InputError, match=r"disk is full"):
        train(npz(), "a.reel", RECIPE, post_batch=fill)
    disk.full.clear()
    assert read_summary("a.reel")["saved_step"] < 12
    assert resume("a.reel")["weights_sha256"] == whole["weights_sha256"]


def test_a_failed_save_as_or_export_leaves_the_old_file_whole(monkeypatch):
    train(npz(), "a.reel", RECIPE)
    train(npz(), "old.reel", RECIPE | {"training.seed": 1})
    export_weights("old.reel", "w.safetensors")
    before = {path: path.read_bytes() for path in Path().iterdir()}

    def fail(*arguments):
        with next(path for path in reversed(arguments) if isinstance(path, Path)).open("wb") as file:
            file.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(store, "copy", fail)
    monkeypatch.setattr(Path, "write_bytes", fail)
    for attempt in (
        lambda: Reel(Path("a.reel")).save_as(Path("old.reel")),
        lambda: export_weights("a.reel", "w.safetensors"),
    ):
        with pytest.raises(InputError, match="No space left"):
            attempt()
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_unexpected_error_is_logged_and_the_message_says_where():
    class Broken(Extension):
        def run(self, moment):
            raise ZeroDivisionError("it broke")

    with pytest.raises(ZeroDivisionError):
        train(npz(), "a.reel", RECIPE, extensions=[Broken()])
    assert str(log_path()) in read_summary("a.reel")["message"]
    assert all(words in log_path().read_text() for words in ("torch 2", "in run", "ZeroDivisionError: it broke"))
