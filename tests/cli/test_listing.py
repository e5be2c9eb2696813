"""Naming runs, and listing and showing runs of every kind."""

import csv
import json
import re
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from samples import SMALL, flags, npz

from trainreel import InputError, branch, read_runs, read_summary, resume, train, verify
from trainreel.cli.main import main
from trainreel.engine.experiment import store
from trainreel.engine.experiment.lock import holding
from trainreel.engine.experiment.metrics import MetricBlock, Series
from trainreel.engine.experiment.recorder import Recorder
from trainreel.engine.experiment.records import ExternalHeader, Measurement, Outcome, now

SHORT = SMALL | {"stop.max_steps": 4}


@pytest.fixture
def printed(capsys):
    def call(*arguments, status=0):
        assert main([str(argument) for argument in arguments]) == status
        return capsys.readouterr()[bool(status)]

    return call


@pytest.fixture
def every_kind():
    """A trained run, its branch, an imported run, and a watched run that is live and has neither epochs nor a loss."""
    path = Path("a.reel")
    train(npz(), path, SHORT, name="模型\x1b[2J\nfirst")
    branch(path, 2, name="second")
    steps = MetricBlock(1, np.full(3, np.nan), np.zeros(3), {"train/kl": Series(np.array([3.0, 2, 1]), np.ones(3))})
    with holding(path):
        for kind in ("imported", "watched"):
            with closing(Recorder(path, ExternalHeader(kind=kind, source="elsewhere", started=now()))) as recorder:
                recorder.add(steps)
                recorder.add(Measurement(step=3, epoch=0, seconds=0, source="validation", values={"kl": 1.5}))
                if kind == "imported":
                    recorder.end(Outcome(stop_reason="finished"))
                else:
                    recorder.flush()
                    yield


def test_commands_name_the_runs_that_they_add(printed):
    printed("train", npz(), "--out", "a.reel", *flags(SHORT), "--name", "first try")
    printed("branch", "a.reel", "--step", 2, "--name", "again")
    printed("branch", "a.reel", "--step", 2)
    assert [run["name"] for run in read_runs("a.reel")] == ["first try", "again", ""]


@pytest.mark.parametrize("name", [3, None, "\udcff"], ids=["number", "none", "not unicode"])
def test_a_name_that_cannot_be_stored_is_refused_before_training(name):
    with pytest.raises(InputError, match="name"):
        train(npz(), "a.reel", SHORT, name=name)
    assert not Path("a.reel").exists()


def test_runs_of_every_kind_are_listed(every_kind, printed):
    summaries = [read_summary("a.reel", run=run) for run in (1, 2, 3, 4)]
    assert read_runs("a.reel") == summaries
    assert [summary["kind"] for summary in summaries] == ["trained", "trained", "imported", "watched"]
    assert json.loads(printed("runs", "a.reel", "--json")) == json.loads(json.dumps({"runs": summaries}))
    lines = printed("runs", "a.reel").splitlines()
    heading, first, second, imported, watched = (re.split(r"\s{2,}", line.strip())[:-1] for line in lines)
    assert heading == ["Run", "Name", "Kind", "State", "Steps", "Epochs", "Validation", "Branch of"]
    assert first[:4] == ["1", r"模型\u001b[2J first", "max_steps", "4"]
    assert second[-2:] == [f"accuracy {summaries[1]['validation']['accuracy']:.2%}", "1 at 2"]
    assert imported == ["3", "imported", "imported", "3 rows", "kl 1.5 (latest)"]
    assert watched[:3] == ["4", "watched", "training"]
    assert lines[1].index("max_steps") + len("模型") == lines[0].index("State")


def test_an_experiment_with_no_runs_has_an_empty_list(printed):
    store.create(Path("a.reel"))
    assert (read_runs("a.reel"), printed("runs", "a.reel")) == ([], "a.reel has no runs yet.\n")


def test_external_runs_are_shown_and_say_why_they_cannot_be_trained(every_kind, printed):
    for run, kind in ((3, "imported"), (4, "watched")):
        text = printed("show", "a.reel", "--run", run)
        assert re.search(rf"{kind.capitalize()} +elsewhere", text)
        assert not re.search("nan|None", text)
        rows = csv.DictReader(printed("show", "a.reel", "--run", run, "--metrics").splitlines())
        assert [float(row["train/kl"]) for row in rows] == [3, 2, 1]
        for action, attempt in (("resume", resume), ("verify", verify), ("branch", lambda *a, **k: branch(*a, 1, **k))):
            with pytest.raises(InputError, match=f"cannot {action} run {run}, which it only {kind}"):
                attempt("a.reel", run=run)
        assert f"which it only {kind}" in printed("export", "a.reel", "report.html", "--run", run, status=2)
