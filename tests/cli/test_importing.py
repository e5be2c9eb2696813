"""`trainreel import` and `trainreel.import_logs`."""

import csv
import json
import time
from pathlib import Path

import numpy as np
import pytest
from old_logs import append, imported, losses, scalars

import trainreel
from trainreel.cli.main import main


def test_tags_steps_and_values_come_back_as_they_were_logged(capsys):
    append("logs/run", [scalars(10, {"train/loss": 0.5}), scalars(1, {"=eval/loss": 0.25})])
    assert main(["import", "logs", "--out", "a.reel"]) == 0
    assert "only step 10. The plots show train/loss as the loss." in capsys.readouterr().out
    assert main(["import", "logs", "--out", "a.reel", "--json"]) == 0
    again = json.loads(capsys.readouterr().out)
    assert again == trainreel.import_logs("logs", "a.reel")
    assert again == {"runs": trainreel.read_runs("a.reel"), "changed": [], "warnings": []}
    metrics = trainreel.read_metrics("a.reel")
    np.testing.assert_array_equal([metrics["step"], metrics["train/loss"]], [[10, 1], [0.5, np.nan]])
    assert main(["show", "a.reel", "--metrics"]) == 0
    rows = list(csv.DictReader(capsys.readouterr().out.splitlines()))
    assert [(float(row["step"]), row["'=eval/loss"]) for row in rows] == [(10, ""), (1, "0.25")]


@pytest.mark.parametrize(
    ("logs", "out", "message"),
    [
        ("nowhere", "a.reel", "There is no folder nowhere"),
        ("empty", "a.reel", "holds no event files and no metrics.csv"),
        ("notes.txt", "a.reel", "neither an event file nor a CSV log"),
        ("bad.tfevents", "a.reel", "the record at byte 0 fails its checksum"),
        ("logs", "a.csv", "ends in .reel"),
        ("logs", "notes.reel", "not a Trainreel experiment"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(capsys, logs, out, message):
    append("logs", losses([1]))
    Path("empty").mkdir()
    for name in ("notes.txt", "notes.reel", "bad.tfevents"):
        Path(name).write_text("Something else altogether.\n" * 9)
    before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    assert main(["import", logs, "--out", out]) == 2
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir() if path.is_file()} == before


@pytest.mark.parametrize("in_python", [False, True])
def test_following_takes_new_events_files_and_folders_until_ctrl_c(monkeypatch, capsys, in_python):
    def interrupt():
        raise KeyboardInterrupt

    Path("logs").mkdir()
    pauses = iter(
        [
            lambda: append("logs/a", losses([1])),
            lambda: Path("logs").rename("away"),
            lambda: Path("away").rename("logs"),
            lambda: append("logs/a", losses([2])),
            lambda: append("logs/a", losses([3]), 2),
            lambda: append("logs/b", losses([1])),
            interrupt,
        ]
    )
    monkeypatch.setattr(time, "sleep", lambda seconds: next(pauses)())
    if in_python:
        summary = trainreel.import_logs("logs", "a.reel", follow=True)
    else:
        assert main(["import", "logs", "--out", "a.reel", "--follow", "--json"]) == 0
        out, err = capsys.readouterr()
        summary = json.loads(out)
        assert err.splitlines() == ["Following logs. Press Ctrl+C to stop.", "Run 1, a", "Run 2, b"]
    assert [(run["name"], run["steps"]) for run in summary["runs"]] == [("a", 3), ("b", 1)]
    assert summary["changed"] == [1, 2]


def test_an_imported_run_is_exported_for_tensorboard_with_its_own_tags_and_steps():
    Path("in.csv").write_text("step,val_loss\n500,0.5\n-3,0.25\n")
    Path("out").mkdir()
    trainreel.import_logs("in.csv", "a.reel")
    assert main(["export", "a.reel", "out"]) == 0
    trainreel.import_logs("out", "a.reel")
    assert imported(2) == imported(1) == {"val_loss": [(500, "0.5"), (-3, "0.25")]}
