"""Sweeps as users of the command and of Python have them. The engine's own tests are in tests/engine/sweeps."""

import json
import logging
import re
import shlex
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from samples import SMALL, alter, blobs, flags, npz, plants, table
from thread_worker import use_thread_worker

import trainreel
from trainreel.cli.main import main
from trainreel.engine import summaries
from trainreel.engine.experiment import recorder
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring import sweep_overview
from trainreel.engine.sweeps import narrator
from trainreel.engine.sweeps.agenda import Agenda
from trainreel.engine.sweeps.events import RunBegan

RATE = "optimizer.learning_rate"
SHORT = SMALL | {"stop.max_steps": 8}
NEW = ["sweep", "data.npz", "--out", "a.reel"]


@pytest.fixture(autouse=True)
def _data_and_a_worker(monkeypatch):
    use_thread_worker(monkeypatch)
    npz()


@pytest.fixture
def command(capsys):
    def call(*arguments, status=0):
        returned, printed = main([str(argument) for argument in arguments]), capsys.readouterr()
        assert returned == status, printed.err
        return printed

    return call


@pytest.fixture
def during_first_run(monkeypatch):
    """Has an action done once the first run has begun. The sweep goes no further than that run until then."""

    def arrange(action):
        hear, ended, is_done = narrator.Narrator.hear, Agenda.ended, threading.Event()

        def hearing(self, event):
            hear(self, event)
            if isinstance(event, RunBegan) and not is_done.is_set():
                action()
                is_done.set()

        monkeypatch.setattr(narrator.Narrator, "hear", hearing)
        monkeypatch.setattr(Agenda, "ended", lambda *arguments: is_done.wait(180) and ended(*arguments))

    return arrange


def interrupt():
    signal.raise_signal(signal.SIGINT)


def cells(text):
    return [re.split(r"\s{2,}", line.strip()) for line in text.splitlines()]


def test_a_grid_is_ranked_and_its_best_run_is_the_one_that_other_commands_take(command, monkeypatch):
    settings = flags(SHORT | {"data.test_fraction": 0.2})
    printed = command(*NEW, *settings, "--vary", f"{RATE}=0.001|5|0.01", "--vary", "model.hidden=[8, 4]")
    assert f"Varying {RATE}=0.001|5|0.01" in printed.err
    assert f"Run 3, candidate 3 ({RATE}=0.01, model.hidden=[8, 4]): validation accuracy" in printed.err
    result = trainreel.read_sweep("a.reel")
    assert (result["best"]["candidate"], result["model"], result["final"]) == (2, 2, None)
    heading, first, *_ = cells(printed.out)[2:]
    assert heading == ["Candidate", RATE, "model.hidden", "Accuracy", "Loss", "Runs"]
    assert first[:4] == ["2", "5", "[8, 4]", f"{result['best']['mean']['accuracy']:.2%}"]
    assert "is flattered" in printed.out
    assert "validation rows, luck may decide the ranking" in printed.out
    assert re.search(
        "^Test .*\nBaseline +majority: test accuracy .*\nBaseline +linear: test", printed.out, re.MULTILINE
    )
    assert f"linear: accuracy {result['baselines']['linear']['mean']['accuracy']:.2%}\n" in printed.out
    assert f"accuracy {result['test']['accuracy']:.2%}, loss" in printed.out
    assert command("show", "a.reel").out == printed.out

    best = trainreel.read_summary("a.reel", run=2)
    assert json.loads(command("show", "a.reel", "--json").out) == trainreel.read_summary("a.reel") == best
    for arguments in (
        ["export", "a.reel", "w.pt"],
        ["predict", "a.reel", "data.npz", "--out", "p.csv"],
        ["verify", "a.reel"],
    ):
        used = command(*arguments, "--json")
        assert json.loads(used.out)["run"] == 2
        assert "Using run 2, from candidate 2, the sweep's best." in used.err
    best_flags = shlex.split(re.search("^Settings +(.*)", printed.out, re.MULTILINE)[1])
    again = json.loads(command("train", "data.npz", "--out", "a.reel", *settings, *best_flags, "--json").out)
    assert (again["weights_sha256"], again["sweep"], again["place"]) == (best["weights_sha256"], None, None)

    assert json.loads(command("export", "a.reel", "w.pt", "--json").out)["run"] == 4
    assert json.loads(command("show", "a.reel", "--sweep", "--json").out) == result
    assert "belongs to no sweep" in command("show", "a.reel", "--sweep", "--run", 4, status=2).err
    monkeypatch.setattr(sweep_overview, "MOST_ROWS", 1)
    assert "Other candidates: 2 done." in command("show", "a.reel", "--sweep", "--run", 1).out


def test_folds_after_a_search_are_said_to_be_flattered_even_once_the_search_is_deleted(command):
    command(*NEW, *flags(SHORT), "--vary", f"{RATE}=0.5|1")
    folds = [*NEW, *flags(SHORT | {RATE: 0.5, "data.test_fraction": 0.2}), "--folds", 2]
    printed = command(*folds).out
    assert "The folds cover " in printed
    assert "nothing was chosen by" not in printed
    for number in (1, 2):
        Reel(Path("a.reel")).delete(number)
    command("export", "a.reel", "report.html")
    for text in (printed, trainreel.read_sweep("a.reel")["caution"], Path("report.html").read_text()):
        assert "A search on these rows chose the settings" in text
        assert "An earlier search did not set these test rows aside" in text


def test_a_leak_is_said_beside_the_score_that_it_flatters(command):
    x, y = blobs(60)
    path = table(patient=[f"p{row // 3}" for row in range(60)], a=x[:, 0], b=x[:, 1], kind=[f"k{each}" for each in y])
    printed = command("sweep", path, "--out", "a.reel", *flags(SHORT), "--folds", 2).out
    command("export", "a.reel", "report.html")
    report = Path("report.html").read_text()
    for text in (printed, command("show", "a.reel", "--run", 1).out, trainreel.read_sweep("a.reel")["caution"], report):
        assert "patient has 20 values in 60 rows" in text
    assert "never saw it" not in report


def test_with_balanced_classes_the_baselines_are_balanced_too_and_the_advice_is_not_repeated(command):
    x = np.random.default_rng(0).normal(size=(300, 2)).round(3)
    path = table(a=x[:, 0], b=x[:, 1], kind=np.where(x.sum(1) > 2, "rare", "usual"))
    balanced = {"training.class_weights": "balanced", "stop.monitor": "balanced_accuracy"}
    printed = command("sweep", path, "--out", "a.reel", *flags(SHORT | balanced), "--folds", 2)
    assert "majority: balanced accuracy 50.00%" in printed.out
    assert "commonest answer" not in printed.out
    assert "skewed" not in printed.err
    linear = trainreel.read_sweep("a.reel")["baselines"]["linear"]["mean"]
    assert linear["balanced_accuracy"] > linear["accuracy"] > 0.9  # unweighted, it would miss the rare rows instead


def test_varied_seeds_share_their_test_rows_and_the_winners_flags_repeat_it(command):
    settings = flags(SHORT | {"data.test_fraction": 0.2})
    printed = command(*NEW, *settings, "--vary", "training.seed=1|2").out
    assert "not scored on the same rows" not in printed
    best_flags = shlex.split(re.search("^Settings +(.*)", printed, re.MULTILINE)[1])
    again = json.loads(command("train", "data.npz", "--out", "b.reel", *settings, *best_flags, "--json").out)
    assert again["weights_sha256"] == trainreel.read_summary("a.reel")["weights_sha256"]


def test_an_edit_that_would_undo_what_is_varied_is_refused(command):
    assert "an edit at step 0" in command(*NEW, "--vary", f"{RATE}=0.1|1", "--at", f"0:{RATE}=0.5", status=2).err


def test_cross_validation_gives_folds_baselines_and_a_final_model(command):
    printed = command("sweep", plants(), "--out", "a.reel", *flags(SHORT), "--folds", 2, "--json")
    result = json.loads(printed.out)
    assert result.keys() == summaries.SweepSummary.__required_keys__
    assert result["best"].keys() == summaries.CandidateSummary.__required_keys__
    assert (result["groups"], result["best"]["runs"], result["model"]) == ([result["best"]], [1, 2], 3)
    runs = trainreel.read_runs("a.reel")
    assert {run["sweep"] for run in runs} == {result["sweep"]}
    assert [(run["place"]["fold"], run["place"]["final"]) for run in runs] == [(1, False), (2, False), (None, True)]
    shown = command("show", "a.reel").out
    mean, sd = (result["best"][key]["accuracy"] for key in ("mean", "sd"))
    assert f"Cross-validated accuracy {mean:.2%} ± {sd:.2%}" in shown
    assert f"linear: accuracy {result['baselines']['linear']['mean']['accuracy']:.2%} ±" in shown
    on_fold = f"accuracy {runs[1]['test']['accuracy']:.2%}"
    assert re.search(f"^Fold 2 .*{on_fold}.*held out", command("show", "a.reel", "--run", 2).out, re.MULTILINE)
    assert cells(command("runs", "a.reel").out)[2][-2] == on_fold


def test_a_damaged_newest_run_is_still_a_verdict_of_verify(command):
    trainreel.train("data.npz", "a.reel", SHORT)
    alter("a.reel", "UPDATE headers SET body = zeroblob(9)")
    assert "Not verified" in command("verify", "a.reel", status=1).err


def test_a_search_says_which_offered_ranges_it_takes(command):
    assert f"Varying {RATE}=0.1..10" in command(*NEW, *flags(SHORT), "--trials", 1).err


@pytest.mark.parametrize("again", [["sweep", "a.reel"], ["resume", "a.reel"], None], ids=["sweep", "resume", "same"])
def test_ctrl_c_stops_a_sweep_and_says_how_to_go_on(command, during_first_run, again):
    first = [*NEW, *flags(SHORT), "--seeds", 2]
    during_first_run(interrupt)
    stopped = command(*first, status=130)
    assert re.search("It was stopped, with [01] of 2 runs done", stopped.out)
    assert "To go on: trainreel sweep a.reel" in stopped.err
    assert "no finished run yet" in command("export", "a.reel", "w.pt", status=2).err
    if again:
        Path("data.npz").rename("moved.npz")
        assert "Set data.path" in command(*again, status=2).err
        assert "cannot change within a sweep" in command(*again, "--set", "stop.max_steps=9", status=2).err
    result = json.loads(command(*([*again, "--set", "data.path=moved.npz"] if again else first), "--json").out)
    assert (result["finished"], result["best"]["runs"]) == (True, [1, 2])


@pytest.mark.parametrize("steps", [10**6, 8], ids=["a long run", "runs that end before they look for commands"])
def test_steer_stops_a_whole_sweep_and_python_returns(during_first_run, capsys, monkeypatch, steps):
    if steps == 8:
        monkeypatch.setattr(recorder, "_LOOK_SECONDS", 1e9)
    statuses = []
    steering = threading.Thread(target=lambda: statuses.append(main(["steer", "a.reel", "--stop"])))
    during_first_run(steering.start)
    settings = SMALL | {"stop.max_steps": steps, "training.max_steps_per_second": 100}  # or auto would compile it
    result = trainreel.sweep("data.npz", "a.reel", settings, seeds=100)
    steering.join()
    assert (statuses, result["finished"]) == ([0], False)
    assert re.fullmatch(r"The sweep has stopped, with \d+ of 100 runs done.\n", capsys.readouterr().out)
    with pytest.raises(trainreel.InputError, match="unfinished sweep"):
        trainreel.resume("a.reel")


def test_a_pipe_hears_of_runs_that_take_long(command, monkeypatch):
    for name in ("QUIET_SECONDS", "REFRESH_SECONDS"):
        monkeypatch.setattr(narrator, name, 0)
    assert re.search(
        r"Run 1, step \d+, epoch [\d.]+: validation accuracy", command(*NEW, *flags(SHORT), "--seeds", 1).err
    )


def test_only_a_sweep_with_no_result_fails(command):
    sgd = flags(SHORT | {"optimizer.kind": "sgd"})
    assert "Candidate 1: Run 1" in command(*NEW, *sgd, "--vary", f"{RATE}=1e30|0.1").out
    failed = command(*NEW, *sgd, "--vary", f"{RATE}=1e30", "--json", status=1)
    assert json.loads(failed.out)["best"] is None
    assert "There is no score" in failed.err
    assert "There is no score" in command("export", "a.reel", "w.pt", status=2).err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["sweep", "data.npz", "--folds", 3], "Give --out"),
        (["sweep", "a.reel", "--folds", 3, "--out", "b.reel"], "Leave --out and --folds out"),
        (["sweep", "a.reel"], "no experiment file"),
        (NEW, "something to go over"),
        ([*NEW, "--seeds", 2, "--run", 1], "--run chooses"),
        ([*NEW, "--seeds", 2, "--jobs", 0], "jobs"),
        ([*NEW, "--vary", f"{RATE}=1", "--vary", f"{RATE}=2"], "varied twice"),
        ([*NEW, "--seeds", 2, "--preset", "tuned", "--set", "training.preset=classic"], "only one"),
        (["train", "data.npz", "--out", "a.reel", "--preset", "tunde"], "tuned"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_file(command, arguments, words):
    assert words in command(*arguments, status=2).err
    assert not list(Path().glob("*.reel*"))


def test_train_takes_a_preset_and_says_which_score_to_report(command):
    train = ["train", "data.npz", "--out", "a.reel", *flags(SHORT)]
    assert "For a score to report" in command(*train, "--preset", "tuned").err
    assert trainreel.read_summary("a.reel")["recipe"]["training"]["preset"] == "tuned"
    printed = command(*train, "--set", "data.test_fraction=0.2")
    assert re.search(r"^Validation .*used for selection.*\nTest .*chose nothing", printed.out, re.MULTILINE)
    assert "For a score to report" not in printed.err


def test_python_sweeps_tensors_and_a_model_and_goes_on_after_ctrl_c(during_first_run, caplog):
    model, settings = torch.nn.Linear(4, 3), {"stop.max_steps": 8}
    before = model.weight.clone()

    def call():
        return trainreel.sweep(blobs(), "a.reel", settings, vary={RATE: [5, 0.001]}, model=model)

    during_first_run(interrupt)
    with pytest.raises(KeyboardInterrupt):
        call()
    result = call()
    assert result == trainreel.read_sweep("a.reel", run=2) == json.loads(json.dumps(result))
    assert ([group["runs"] for group in result["groups"]], result["best"]["settings"]) == ([[1], [2]], {RATE: 5})
    assert torch.equal(model.weight, before)
    with caplog.at_level(logging.WARNING, "trainreel"):
        assert trainreel.export_weights("a.reel", "w.pt")["run"] == 1
    assert "Using run 1" in caplog.text


def test_a_script_needs_no_main_guard_and_neither_it_nor_the_command_loads_torch():
    Path("script.py").write_text(
        "import sys, trainreel\nfrom trainreel.cli.main import main\n"
        f"print(trainreel.sweep('data.npz', 'a.reel', {SHORT}, seeds=2, jobs=1)['best']['runs'])\n"
        "print(main(['sweep', 'a.reel']), 'torch' in sys.modules)\n"
    )
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=180)
    lines = done.stdout.splitlines()
    assert lines[:2] + lines[-1:] == ["[1, 2]", "2 seeds, in a.reel. It has finished.", "0 False"], done.stderr
