"""The step that is compiled on a CPU and captured on a GPU. Most tests run it as it is, since compiling is slow."""

import signal
import threading
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import numpy as np
import psutil
import pytest
import torch
from samples import BUSY, EDITS, SMALL, blobs, notes_on_training, npz, prose, untimed_metrics
from torch import nn

from trainreel.engine import InputError, branch, read_summary, resume, train, verify
from trainreel.engine.data.loaders.memory import InMemoryLoader
from trainreel.engine.data.loaders.prefetch import PrefetchingLoader
from trainreel.engine.data.loaders.sampler import BatchSampler, Position
from trainreel.engine.devices.kind import CPU, Copier
from trainreel.engine.training.updaters import base as updater
from trainreel.engine.training.updaters import compiling, cpp_loop, fused

COMPILED = {"training.compile": True}
STEERED = [*EDITS, (12, "optimizer.clip_norm", 0.3), (14, "optimizer.weight_decay", 0.1), (19, "optimizer.rho", 0.8)]


@pytest.fixture
def uncompiled(monkeypatch):
    """The fused step stands in for its own compiled form. Gives a list that grows with each step."""
    calls = []

    def backend(step, on_wait):
        advance = step.advance
        return lambda count: calls.extend([advance(count)] * count)

    monkeypatch.setattr(compiling, "cpp_loop", backend)
    monkeypatch.setattr(fused, "why_not_compilable", lambda device: "")
    return calls


def assert_close(path, one, other):
    first, second = untimed_metrics(path, run=one), untimed_metrics(path, run=other)
    assert list(first) == list(second)
    for name in first:
        np.testing.assert_allclose(first[name], second[name], rtol=2e-3, atol=1e-5, err_msg=name)


def images():
    random = np.random.RandomState(0)
    return npz(x=random.rand(46, 3, 8, 8).astype(np.float32), y=np.arange(46) % 2)


@pytest.mark.parametrize(
    ("data", "settings"),
    [
        *((npz, {"optimizer.kind": kind}) for kind in ("adadelta", "sgd", "momentum", "adam", "adamw")),
        (npz, {"training.last_batch": "wrap", "model.dropout": 0.3, "model.freeze": "0.*"}),
        (npz, {"training.batch_size": 53, "model.batch_norm": True}),
        (npz, {"training.batch_size": 64, "training.class_weights": "balanced"}),
        (npz, {"data.memory_mb": 0.001, "training.last_batch": "drop"}),
        (lambda: npz(x=blobs()[0], y=blobs()[0][:, :2] * 3), {}),
        (images, {"data.augment": ["flip", "crop"], "model.batch_norm": True}),
    ],
)
def test_the_fused_step_trains_as_the_eager_one_does(uncompiled, data, settings):
    edits = [(5, "optimizer.learning_rate", 0.02), (8, "optimizer.clip_norm", 0.2), (11, "optimizer.weight_decay", 0.1)]
    for compiled in (False, True):
        run = train(
            data(), "a.reel", SMALL | settings | {"stop.max_steps": 20, "training.compile": compiled}, edits=edits
        )
        assert (run["plan"]["compiled"], notes_on_training(run)) == (compiled, [])
    assert len(uncompiled) > 15 or settings.get("training.batch_size") == 53  # whose lone row joins each batch
    assert_close("a.reel", 1, 2)


def test_a_compiled_run_takes_edits_and_resumes_branches_and_verifies_exactly(monkeypatch):
    if reason := compiling.why_not_compilable(torch.device("cpu")):
        pytest.skip(reason)
    recipe = BUSY | COMPILED | {"model.hidden": [70, 5], "stop.max_steps": 30, "optimizer.epsilon": 1e-3}
    recipe["training.class_weights"] = "balanced"  # a tensor that the step closes over
    edits = [*STEERED, (11, "samples.exclude", range(1, 30, 3)), (20, "samples.relabel", {2: 2, 5: 2, 8: 2})]
    whole = train(npz(), "a.reel", recipe, edits=edits)
    assert whole["plan"]["compiled"]
    train(npz(), "a.reel", recipe | {"training.compile": False}, edits=edits)
    assert_close("a.reel", 1, 2)
    monkeypatch.setattr(updater, "BLOCK_SECONDS", 0)
    monkeypatch.delattr(cpp_loop, "_compiled")  # a replay has no need of it
    assert branch("a.reel", 9, {"stop.max_steps": 17}, keep_edits=True, run=1)["steps"] == 17
    assert resume("a.reel", {"stop.max_steps": 30})["weights_sha256"] == whole["weights_sha256"]
    monkeypatch.setenv("CXX", "no-such-compiler")
    run = resume("a.reel", {"stop.max_steps": 35})
    assert (run["plan"]["compiled"], run["plan"]["step"]) == (False, 30)
    assert any("compilation was on and is off" in note["text"] for note in run["notes"])


def test_two_dropouts_compile_at_sizes_for_which_inductor_would_read_a_mask_too_early():
    if reason := compiling.why_not_compilable(torch.device("cpu")):
        pytest.skip(reason)
    settings = {"model.hidden": [16, 16], "model.dropout": 0.2, "model.batch_norm": True, "optimizer.kind": "adam"}
    data = npz(**dict(zip("xy", blobs(600, 10, 784), strict=True)))
    run = train(data, "a.reel", settings | COMPILED | {"stop.max_steps": 2})
    assert (run["plan"]["compiled"], notes_on_training(run)) == (True, [])


def test_a_stop_ends_the_compiler_at_once_and_leaves_nothing_that_spoils_the_next_try():
    if reason := compiling.why_not_compilable(torch.device("cpu")):
        pytest.skip(reason)
    scale = 1 + uuid4().int % 10**6 / 10**7  # so that Inductor's cache, which outlasts the tests, does not hold it
    own = {"model": nn.Linear(4, 3), "loss": lambda output, target: scale * nn.functional.cross_entropy(output, target)}
    settings = COMPILED | {"stop.max_steps": 3}
    compilers, finished = [], threading.Event()

    def press_ctrl_c_once_compiling():
        while not compilers and not finished.wait(0.02):
            with suppress(psutil.Error):
                children = psutil.Process().children(recursive=True)
                compilers.extend(child for child in children if any(".main.cpp" in word for word in child.cmdline()))
        if compilers:
            signal.raise_signal(signal.SIGINT)

    (watcher := threading.Thread(target=press_ctrl_c_once_compiling)).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            train(blobs(), "a.reel", settings, **own)
    finally:
        finished.set()
        watcher.join()
    assert not compilers[0].is_running()
    assert not Path("a.reel").exists()
    assert train(blobs(), "a.reel", settings, **own)["plan"]["compiled"]


def test_a_branch_compiles_each_of_its_stages(uncompiled):
    train(npz(), "a.reel", SMALL | COMPILED | {"stop.max_steps": 20})
    uncompiled.clear()
    run = branch("a.reel", 6, {"optimizer.kind": "adam", "training.batch_size": 6})
    assert (run["plan"]["compiled"], len(uncompiled)) == (True, 2 + 20)  # a check of each, and then every step
    assert verify("a.reel")["verified"]


class Branchy(nn.Linear):
    def forward(self, x):
        return super().forward(x if x.sum() > 0 else -x)


class Counting(nn.Linear):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return super().forward(x) * (1 + 1 / self.calls)


class Rebinding(nn.Linear):
    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.register_buffer("seen", torch.zeros(()))

    def forward(self, x):
        self.seen = self.seen + 1
        return super().forward(x)


@pytest.mark.parametrize(
    ("model", "words"),
    [(Branchy, "it failed with"), (Counting, "something else each time"), (Rebinding, "its buffer seen")],
)
def test_a_model_that_will_not_trace_says_so_once_and_trains_eagerly(model, words, monkeypatch):
    monkeypatch.setattr(fused, "why_not_compilable", lambda device: "")
    run = train(blobs(), "a.reel", COMPILED | {"stop.max_steps": 4}, model=model(4, 3))
    [note] = notes_on_training(resume("a.reel", {"stop.max_steps": 6}, data=blobs(), model=model(4, 3)))
    assert (run["plan"]["compiled"], run["steps"]) == (False, 4)
    assert words in note["text"]


@pytest.mark.parametrize(
    ("data", "settings", "words"),
    [
        (npz, BUSY, "no C++ compiler"),
        (npz, {"optimizer.kind": "quasi_newton"}, "Quasi-Newton has no compiled step"),
        (prose, {"model.hidden": [4], "training.batch_size": 4}, "a language model has no compiled step"),
    ],
)
def test_what_cannot_be_compiled_trains_to_the_eager_weights(data, settings, words, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    eager, asked = (train(data(), "a.reel", settings | {"stop.max_steps": 3} | more) for more in ({}, COMPILED))
    assert asked["weights_sha256"] == eager["weights_sha256"]
    assert words in asked["notes"][0]["text"]


@pytest.mark.parametrize(
    ("fault", "words"), [("wrong rows", "where an eager step gave"), ("no update", "moved the weights")]
)
def test_a_step_that_fails_its_check_falls_back_and_leaves_no_trace(uncompiled, monkeypatch, fault, words):
    def faulty(step, on_wait):
        call, inputs, sign = step.advance, step.fixed[0], -1 if fault == "wrong rows" else 1

        def replay(count):
            before = step.state[0].clone()
            inputs.mul_(sign)
            call(count)
            inputs.mul_(sign)
            step.state[0].copy_(before)

        return replay

    monkeypatch.setattr(compiling, "cpp_loop", faulty)
    eager, asked = (train(npz(), "a.reel", BUSY | {"stop.max_steps": 9} | more) for more in ({}, COMPILED))
    assert (asked["plan"]["compiled"], asked["weights_sha256"]) == (False, eager["weights_sha256"])
    assert words in asked["notes"][0]["text"]


@pytest.mark.parametrize(
    ("limits", "compiled"),
    [
        ({"stop.max_steps": 10_000}, False),
        ({"stop.max_steps": 200_000}, True),
        ({"stop.max_steps": 200_000, "stop.max_seconds": 30}, False),
        ({"stop.max_steps": 200_000, "training.max_steps_per_second": 500}, False),
        ({"stop.max_seconds": 300}, True),
        ({"stop.max_epochs": "off"}, False),
    ],
)
def test_auto_compiles_only_a_run_that_is_planned_to_be_long(uncompiled, limits, compiled):
    assert train(npz(), "a.reel", limits, edits=[(1, "stop.max_steps", 2)])["plan"]["compiled"] == compiled


def test_bfloat16_trains_near_float32_and_resumes_exactly():
    recipe = SMALL | {"stop.max_steps": 20}
    plain, low = (train(npz(), "a.reel", recipe | {"training.precision": kind}) for kind in ("float32", "bfloat16"))
    assert low["weights_sha256"] != plain["weights_sha256"]
    assert low["train"]["loss"] == pytest.approx(plain["train"]["loss"], rel=0.05)
    assert branch("a.reel", 9)["weights_sha256"] == low["weights_sha256"]
    with pytest.raises(InputError, match="needs more digits"):
        train(npz(), "a.reel", {"training.precision": "bfloat16", "optimizer.kind": "quasi_newton"})


def test_running_out_of_memory_names_a_batch_size_that_fits():
    class Greedy(nn.Linear):
        def forward(self, x):
            if self.training and len(x) > 10:
                raise torch.OutOfMemoryError("CUDA out of memory")
            return super().forward(x)

    with pytest.raises(torch.OutOfMemoryError):
        train(blobs(), "a.reel", {"training.batch_size": 32}, model=Greedy(4, 3))
    assert "A batch of 8 fits" in read_summary("a.reel")["message"]
    assert branch("a.reel", 0, {"training.batch_size": 8}, data=blobs(), model=Greedy(4, 3))["epochs"] == 20


def test_an_operation_with_no_deterministic_kernel_is_noted_once_and_marks_the_run():
    class Putting(nn.Linear):
        def forward(self, x):
            return super().forward(x.clone().put_(torch.tensor([0]), torch.ones(1)))

    run = train(blobs(), "a.reel", {"stop.max_steps": 3}, model=Putting(4, 3))
    [note] = notes_on_training(run)
    assert (run["plan"]["exact"], note["text"].split()[0]) == (False, "put_")
    assert not torch.are_deterministic_algorithms_enabled()


def test_prefetching_gives_the_same_batches_whatever_comes_next():
    def loader():
        return InMemoryLoader({"train": (torch.arange(23.0), torch.arange(23))}, seed=0)

    plain, ahead, position = loader(), PrefetchingLoader(loader(), Copier(CPU)), Position()
    for size in (5, 5, 5, 7, 7, 7, 2, 2):
        spans, position = BatchSampler(23, size, "wrap").next_batch(position, shuffle=True)
        ahead.wait_for(spans)
        for span in spans:
            assert ahead.get_batch(span).tensors[1].tolist() == plain.get_batch(span).tensors[1].tolist()
