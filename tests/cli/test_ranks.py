"""Several processes on one run. They talk over loopback only."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from safetensors.numpy import load_file
from samples import blobs, command, flags, notes_on_training, npz, steps_so_far, untimed_metrics

from trainreel.engine import InputError, export_weights, read_summary, resume, train
from trainreel.engine.experiment.following import Follower, Request
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.tasks import TASKS
from trainreel.engine.training.updaters.distributed import refuse_what_does_not_distribute

RATE = "optimizer.learning_rate"
# 49 training rows, in batches of 16: the last has one row, so the second rank gets none of it.
RECIPE = {"model.hidden": [16], "training.batch_size": 16, "stop.max_steps": 100, "optimizer.clip_norm": 1}
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


@pytest.fixture
def torchrun():
    if sys.platform == "win32":
        pytest.skip("Windows has no loopback interface by name to keep the ranks on")
    started = []

    def torchrun(*arguments):
        with socket.create_server(("127.0.0.1", 0)) as free:
            meeting = ["--master-addr", "127.0.0.1", "--master-port", str(free.getsockname()[1])]
        line = [
            sys.executable,
            "-m",
            "torch.distributed.run",
            "--nproc-per-node",
            "2",
            *meeting,
            *command(*arguments)[1:],
        ]
        started.append(
            psutil.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=os.environ | LOOPBACK)
        )
        return started[-1]

    yield torchrun
    for process in started:
        if process.poll() is None:
            for member in (*process.children(), process):
                member.kill()
            process.communicate()


def wait_for(process, condition):
    while not condition():
        assert process.poll() is None, process.communicate()[1]
        time.sleep(0.05)


def weights(path):
    export_weights(path, "w.safetensors", weights="last")
    return np.concatenate([tensor.ravel() for _, tensor in sorted(load_file("w.safetensors").items())])


@pytest.mark.parametrize("rows", [55, 66])
def test_two_ranks_match_one_process_with_an_uneven_last_batch_a_live_edit_and_fixes(torchrun, rows):
    x, y = blobs(rows)
    fixes = [(60, "samples.exclude", [*range(1, 9)]), (70, "samples.relabel", dict.fromkeys(range(10, 20), 0))]
    paced = flags(RECIPE | {"training.max_steps_per_second": 20}, fixes)
    process = torchrun("train", npz(x=x, y=y), "--out", "two.reel", "--json", *paced)
    wait_for(process, lambda: steps_so_far("two.reel") > 3)
    follower = Follower(Reel(Path("two.reel")), 1)
    follower.send(Request(command="edit", setting=RATE, value=0.4))
    follower.send(Request(command="edit", setting="training.max_steps_per_second", value="off"))
    out, errors = process.communicate(timeout=120)
    two = json.loads(out)
    assert (process.returncode, two["plan"]["ranks"], two["steps"]) == (0, 2, 100), errors
    [step] = [edit["step"] for edit in two["edits"] if edit["setting"] == RATE]
    assert 3 < step < 100
    train("data.npz", "one.reel", RECIPE, edits=[(step, RATE, 0.4), *fixes])
    assert Reel(Path("one.reel")).run().header.data.rows["train"] % 16 == {55: 1, 66: 11}[rows]
    np.testing.assert_allclose(weights("two.reel"), weights("one.reel"), atol=1e-5)
    for name, values in untimed_metrics("one.reel").items():
        np.testing.assert_allclose(untimed_metrics("two.reel")[name], values, atol=1e-5, err_msg=name)


def test_a_killed_rank_leaves_a_file_that_resumes_on_as_many_ranks_or_on_one(torchrun):
    busy = {
        "model.dropout": 0.2,
        "model.batch_norm": True,
        "training.max_steps_per_second": 40,
        "stop.max_steps": 10**6,
    }
    process = torchrun("train", npz(), "--out", "a.reel", *flags(RECIPE | busy))
    wait_for(process, lambda: steps_so_far("a.reel") > 50)
    next(member for member in process.children() if member.environ()["RANK"] == "1").kill()
    assert "One of the ranks was lost" in process.communicate(timeout=120)[0]
    lost = read_summary("a.reel")
    before = untimed_metrics("a.reel")["loss"]
    again = torchrun("resume", "a.reel", *flags({"stop.max_steps": lost["steps"] + 5}))
    errors = again.communicate(timeout=120)[1]
    assert (again.returncode, notes_on_training(read_summary("a.reel"))) == (0, []), errors
    np.testing.assert_equal(untimed_metrics("a.reel")["loss"][: len(before)], before)
    alone = resume("a.reel", {"stop.max_steps": lost["steps"] + 9})
    assert "the number of ranks was 2 and is 1" in alone["notes"][0]["text"]


@pytest.mark.parametrize(
    ("settings", "task", "words"),
    [
        ({"optimizer.kind": "quasi_newton"}, "regression", "Quasi-Newton"),
        ({}, "language", "language model"),
        ({"training.device": "cuda:1"}, "regression", "cuda:1"),
    ],
)
def test_what_does_not_distribute_is_refused_by_name(settings, task, words):
    with pytest.raises(InputError, match=words):
        refuse_what_does_not_distribute(Recipe().changed(settings), TASKS[task])
