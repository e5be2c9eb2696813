import numpy as np
import pytest
import torch
from samples import BUSY, EDITS, notes_on_training, npz, untimed_metrics

from trainreel.engine import branch, export_weights, resume, train, verify
from trainreel.engine.runs import assembly
from trainreel.engine.training.updaters import fused_step

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs a CUDA device")

RECIPE = BUSY | {"training.device": "cuda", "stop.max_steps": 40, "optimizer.epsilon": 1e-3}
GRAPHED = RECIPE | {"training.compile": True}


def images():
    return npz(x=np.random.RandomState(0).rand(60, 3, 16, 16).astype(np.float32), y=np.arange(60) % 2)


@pytest.mark.parametrize("data", [npz, images])
def test_a_graph_follows_live_edits_as_eager_steps_do(data):
    train(data(), "a.reel", RECIPE | {"training.compile": False}, edits=EDITS)
    run = train(data(), "a.reel", GRAPHED, edits=EDITS)
    assert (run["plan"]["compiled"], run["plan"]["exact"], notes_on_training(run)) == (True, True, [])
    eager, graphed = (untimed_metrics("a.reel", run=number)["loss"] for number in (1, 2))
    np.testing.assert_allclose(graphed[:20], eager[:20], rtol=1e-2)


@pytest.mark.parametrize(
    "more", [{}, {"training.compile": False}, {"training.precision": "bfloat16"}, {"data.memory_mb": 0.05}]
)
def test_resume_branch_and_verify_are_exact(more):
    whole = train(images(), "a.reel", GRAPHED | more, edits=EDITS)
    assert branch("a.reel", 9, {"stop.max_steps": 17}, keep_edits=True)["steps"] == 17
    assert resume("a.reel", {"stop.max_steps": 40})["weights_sha256"] == whole["weights_sha256"]
    assert verify("a.reel")["verified"]
    assert export_weights("a.reel", "w.safetensors", weights="last")["weights_sha256"] == whole["weights_sha256"]


def test_prefetching_from_the_host_gives_the_same_weights(monkeypatch):
    resident = train(images(), "a.reel", GRAPHED)
    monkeypatch.setattr(assembly, "_RESIDENT_SHARE", 0)
    assert train(images(), "a.reel", GRAPHED)["weights_sha256"] == resident["weights_sha256"]


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_no_step_waits_for_the_device(monkeypatch):
    function = fused_step.FusedStep.function

    def strictly(*arguments):
        torch.cuda.set_sync_debug_mode("error")
        try:
            function(*arguments)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(fused_step.FusedStep, "function", strictly)
    assert train(npz(), "a.reel", GRAPHED)["plan"]["compiled"]


def test_a_model_that_cannot_be_captured_falls_back():
    class Branchy(torch.nn.Linear):
        def forward(self, x):
            return super().forward(x if x.sum() > 0 else -x)

    settings = {"training.device": "cuda", "training.compile": True, "stop.max_steps": 5}
    run = train((torch.randn(40, 4), torch.arange(40) % 3), "a.reel", settings, model=Branchy(4, 3))
    assert (run["steps"], run["plan"]["compiled"], len(notes_on_training(run))) == (5, False, 1)
