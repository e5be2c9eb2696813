import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from samples import ROOT, SMALL, blobs, npz
from torch import nn

import trainreel.engine
from trainreel.engine import Extension, InputError, read_metrics, read_summary, resume, train

SHORT = {"training.batch_size": 8, "stop.max_steps": 12}


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Dropout(0.2), nn.Linear(6, 3))


class Halver(Extension):
    period, stage = 4, "change"

    def __init__(self, fail_at=None):
        self.count, self.fail_at, self.finished = 0, fail_at, 0

    def run(self, moment):
        self.count += 1
        moment.edit("optimizer.learning_rate", moment.setting("optimizer.learning_rate") / 2)
        moment.record("halvings", self.count)
        if moment.step == self.fail_at:
            raise OSError("the extension broke")

    def state(self):
        return {"count": self.count, "kept": (np.arange(3), torch.ones(2))}

    def restore(self, state):
        self.count = state["count"]
        assert state["kept"][0].tolist() == [0, 1, 2]

    def finish(self):
        self.finished += 1


def test_the_public_api_is_the_listed_names_and_loads_no_torch():
    assert trainreel.engine.__all__ == [
        "Extension",
        "InputError",
        "branch",
        "calibrate",
        "evaluate",
        "export_fixes",
        "export_weights",
        "import_logs",
        "predict",
        "read_fixes",
        "read_metrics",
        "read_runs",
        "read_summary",
        "read_sweep",
        "resume",
        "sweep",
        "train",
        "verify",
    ]
    check = "import sys, trainreel.engine; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_the_manuals_examples_run():
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(encoding="utf-8"), re.DOTALL)
    exec("\n".join(examples), {})
    assert read_summary("own.reel")["epochs"] == 30


def test_an_own_model_is_left_with_the_scored_weights_and_works_on_the_raw_tensors():
    (x, y), (xv, yv), model = blobs(), blobs(30, seed=1), network()
    run = train((x * 10 + 3, y), "a.reel", SHORT, validation=(xv * 10 + 3, yv), model=model)
    loss = nn.functional.cross_entropy(model.cpu().eval()(torch.tensor(xv * 10 + 3)), torch.tensor(yv))
    assert loss.item() == pytest.approx(run["validation"]["loss"], rel=1e-5)
    save_file(model.state_dict(), "unshared.safetensors")


def test_a_run_on_objects_resumes_when_it_is_handed_them_again():
    whole = train(blobs(), "whole.reel", SHORT, model=network())
    train(blobs(), "a.reel", SHORT | {"stop.max_steps": 5}, model=network())
    with pytest.raises(InputError, match=r"trained with \(data and model\)"):
        resume("a.reel", {"stop.max_steps": 12})
    with pytest.raises(InputError, match="data has changed"):
        resume("a.reel", {"stop.max_steps": 12}, data=blobs(seed=1), model=network())
    with pytest.raises(InputError, match="Give the same model"):
        resume("a.reel", {"stop.max_steps": 12}, data=blobs(), model=nn.Linear(4, 3))
    assert (
        resume("a.reel", {"stop.max_steps": 12}, data=blobs(), model=network())["weights_sha256"]
        == whole["weights_sha256"]
    )


def test_training_leaves_the_callers_torch_as_it_was():
    before = torch.get_rng_state(), torch.get_num_threads()
    train(blobs(), "a.reel", SHORT | {"training.threads": before[1] + 1})
    assert torch.equal(torch.get_rng_state(), before[0])
    assert torch.get_num_threads() == before[1]
    assert np.float32(1e-38) / np.float32(100) > 0


def test_callbacks_get_every_step_each_epoch_and_each_best():
    batches, epochs, bests = [], [], []
    run = train(blobs(), "a.reel", SHORT, post_batch=batches.append, post_epoch=epochs.append, post_best=bests.append)
    stored = read_metrics("a.reel")
    assert np.concatenate([batch["step"] for batch in batches]).tolist() == list(range(1, 13))
    assert np.concatenate([batch["loss"] for batch in batches]).tolist() == stored["loss"].tolist()
    assert [(epoch["epoch"], epoch["step"]) for epoch in epochs] == [(1, 7)]
    assert epochs[0]["loss"] == pytest.approx(np.average(stored["loss"][:7], weights=[8] * 6 + [6]))
    assert bests[-1] == {"step": run["best_step"], "metric": "loss", "value": run["validation"]["loss"]}


def test_metrics_are_weighted_by_rows():
    """10 of 11 right at batch size 10 is 90.9%, not 50%."""
    model, epochs = nn.Linear(2, 2, bias=False), []
    model.weight.data = torch.eye(2)
    x, y = torch.eye(2)[[0] * 11], torch.tensor([0] * 10 + [1])
    settings = {
        "training.batch_size": 10,
        "training.shuffle": False,
        "optimizer.learning_rate": 0,
        "stop.max_epochs": 1,
    }
    train((x, y), "a.reel", settings | {"data.validation_fraction": 0}, model=model, post_epoch=epochs.append)
    assert epochs[0]["accuracy"] == pytest.approx(10 / 11)


def test_a_named_metric_reaches_the_file_with_its_own_weight():
    def zeros(output, target):
        return {"share of zeros": (target == 0).float().mean(), "zeros' size": (1.0, (target == 0).sum())}

    run = train(blobs(), "a.reel", SHORT, metrics=zeros, test_metrics=lambda output, target: {"rows": len(target)})
    stored = read_metrics("a.reel")
    assert run["train"]["share of zeros"] == pytest.approx(1 / 3)
    assert run["train"]["zeros' size"] == 1
    assert len(stored["share of zeros"]) == 12
    assert "rows" not in stored
    assert stored["validation_rows"][6] == 6


def test_an_extensions_edits_and_state_survive_a_failure():
    whole = train(npz(), "whole.reel", SHORT | SMALL, extensions=[Halver()])
    with pytest.raises(OSError, match="the extension broke"):
        train(npz(), "a.reel", SHORT | SMALL | {"training.snapshot_period": 6}, extensions=[broken := Halver(8)])
    failed = read_summary("a.reel")
    assert (failed["stop_reason"], failed["saved_step"], broken.finished) == ("failed", 7, 1)  # its best step
    assert "the extension broke" in failed["message"]
    run = resume("a.reel", extensions=[Halver()])
    assert (run["weights_sha256"], run["edits"]) == (whole["weights_sha256"], whole["edits"])
    assert read_metrics("a.reel")["extension_halvings"][3::4].tolist() == [1, 2, 3]
    assert read_metrics("a.reel")["learning_rate"][::4].tolist() == [1, 0.5, 0.25]


def test_extensions_run_in_the_order_of_their_stages_and_can_stop_the_run():
    trace = []

    def extension(stage):
        def run(self, moment):
            trace.append((stage, bool(moment.validation)))
            moment.stop()

        return type("Traced", (Extension,), {"stage": stage, "period": 3, "run": run})()

    run = train(blobs(), "a.reel", SHORT, extensions=[extension(stage) for stage in ("report", "change", "measure")])
    assert trace == [("measure", True), ("change", True), ("report", True)]
    assert (run["stop_reason"], run["steps"]) == ("stopped", 3)


def test_a_single_output_is_not_broadcast_against_the_target():
    x, _ = blobs()
    model = nn.Linear(4, 1)
    run = train(
        (x, x[:, 0]),
        "a.reel",
        {"optimizer.kind": "sgd", "optimizer.learning_rate": 0.2, "stop.max_steps": 99},
        model=model,
    )
    assert run["train"]["rmse"] < 0.01


def test_lazy_layers_and_whole_number_inputs_work():
    tokens = torch.arange(40).view(20, 2) % 7
    model = nn.Sequential(nn.Embedding(7, 3), nn.Flatten(), nn.LazyLinear(7))
    run = train((tokens, tokens[:, 0]), "a.reel", {"stop.max_epochs": 300, "stop.restore_best": False}, model=model)
    assert run["train"]["accuracy"] == 1


def test_auto_batch_size_takes_the_most_rows_that_fit():
    assert train(npz(), "a.reel", {"training.batch_size": "auto", "stop.max_steps": 1})["plan"]["batch_size"] == 54
    tight = {"training.batch_size": "auto", "data.memory_mb": 0.001, "stop.max_steps": 1}
    assert train(npz(), "a.reel", tight)["plan"]["batch_size"] == 8


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        ({"model": nn.Sequential(nn.ReLU(), nn.Linear(5, 3))}, r"layer 1, Linear\(in_features=5.*given 3×4"),
        ({"model": nn.Linear(4, 2)}, "gives the shape 3×2.*needs 3×3"),
        ({"model": nn.Linear(4, 3).requires_grad_(False)}, "trainable parameter"),
        ({"model": nn.Linear}, "instance of nn.Module"),
        ({"metrics": lambda output, target: {"loss": 1}}, "cannot be called 'loss'"),
        ({"metrics": lambda output, target: {"each": target}}, "Return its mean"),
        ({"extensions": [type("Timed", (Extension,), {"stage": "change", "period": "1 s"})()]}, "counts only in"),
    ],
)
def test_objects_that_do_not_fit_are_refused_before_training(objects, words):
    with pytest.raises(InputError, match=words):
        train(blobs(), "a.reel", **objects)
