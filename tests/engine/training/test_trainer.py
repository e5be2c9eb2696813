"""A trainer put together by hand, with no file: any tree as a batch, any updater, and parameters flat or not."""

import gc
import weakref
from dataclasses import replace
from functools import partial

import pytest
import torch
from samples import SMALL, blobs, npz, prepared, rebuilt_run
from torch import nn

from trainreel import Extension, InputError, branch, resume, train, verify
from trainreel.engine.data.loaders.memory import InMemoryLoader
from trainreel.engine.data.prepare.fixing import Fixer
from trainreel.engine.optim.parameters import FlatParameters, Parameters
from trainreel.engine.optim.rules import RULES
from trainreel.engine.settings.plan import Plan
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.tasks.classification import Classification
from trainreel.engine.tasks.user_functions import UserFunctions
from trainreel.engine.training.commands import CommandQueue
from trainreel.engine.training.extensions.validation import BestWeights
from trainreel.engine.training.snapshot import Snapshot
from trainreel.engine.training.trainer import Trainer
from trainreel.engine.training.updaters import compiling, fused
from trainreel.engine.training.updaters.eager import EagerUpdater


class Halves(Classification):
    """Its batch is a dict, with the inputs in two pieces."""

    def forward(self, model, batch, context):
        return model(torch.cat(batch.tensors["halves"], dim=1)), batch.tensors["label"]


class Ignoring:
    """A listener and a checkpointer that keep nothing."""

    def __getattr__(self, name):
        return lambda *given: None


def trainer_for(settings, *, as_tree=False, parameters=FlatParameters, updater=EagerUpdater, extensions=()):
    x, y = map(torch.from_numpy, blobs())
    recipe = Recipe().changed(SMALL | {"stop.max_steps": 20} | settings).completed("classification")
    data = prepared(npz())
    task = (Halves if as_tree else Classification)(data.description, recipe, UserFunctions(), x.device)
    split = {"halves": list(x.chunk(2, dim=1)), "label": y} if as_tree else (x, y)
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
    loader = InMemoryLoader({"train": split, "validation": split}, seed=0)
    parts = {"model": model, "task": task, "loader": loader, "parameters": parameters(model)}
    parts["fixer"] = Fixer(data)
    parts["plan"] = Plan(device="cpu", processor="", threads=1, batch_size=8, torch="", trainreel="", data="")
    return Trainer(updater(**parts, recipe=recipe), BestWeights("loss", 1), extensions)


def fitted(trainer):
    assert trainer.fit(CommandQueue(), Ignoring(), Ignoring()).reason == "max_steps"
    return nn.utils.parameters_to_vector(trainer.model.parameters())


@pytest.mark.parametrize("updater", [EagerUpdater, partial(fused.FusedUpdater, on_wait=lambda: None)])
def test_a_batch_can_be_any_tree_of_tensors(updater, monkeypatch):
    monkeypatch.setattr(compiling, "cpp_loop", lambda step, on_wait: step.advance)
    monkeypatch.setattr(fused, "why_not_compilable", lambda device: "")
    pair, tree = trainer_for({}, updater=updater), trainer_for({}, updater=updater, as_tree=True)
    assert torch.equal(fitted(pair), fitted(tree))
    assert pair.validation.latest.values == tree.validation.latest.values


@pytest.mark.parametrize("kind", RULES)
def test_parameters_that_are_not_flat_train_as_flat_ones_do(kind):
    settings = {"optimizer.kind": kind, "optimizer.clip_norm": 0.3, "optimizer.weight_decay": 0.01}
    torch.testing.assert_close(fitted(trainer_for(settings, parameters=Parameters)), fitted(trainer_for(settings)))


class Precise(nn.Module):
    """Its last layer is float64, so its parameters cannot share a buffer. One of them gets no gradient."""

    def __init__(self):
        super().__init__()
        self.first, self.last, self.unused = nn.Linear(4, 8), nn.Linear(8, 3).double(), nn.Parameter(torch.ones(1))

    def forward(self, x):
        return self.last(self.first(x).tanh().double())


def test_a_model_of_mixed_types_trains_resumes_and_verifies_without_the_fast_path():
    settings = {"optimizer.kind": "adam", "optimizer.learning_rate": 0.05, "training.compile": True}
    whole = train(blobs(), "a.reel", settings | {"stop.max_steps": 30}, model=Precise())
    assert whole["train"]["accuracy"] > 0.7
    assert "parameters are float32" in whole["notes"][0]["text"]
    branch("a.reel", 9, {"stop.max_steps": 17}, data=blobs(), model=Precise())
    again = resume("a.reel", {"stop.max_steps": 30}, data=blobs(), model=Precise())
    assert again["weights_sha256"] == whole["weights_sha256"]
    assert verify("a.reel", data=blobs(), model=Precise())["verified"]
    with pytest.raises(InputError, match="needs all trainable parameters in float32"):
        train(blobs(), "a.reel", {"optimizer.kind": "quasi_newton"}, model=Precise())


class Counter(Extension):
    period = 1
    count = 0

    def run(self, moment):
        self.count += 1

    def state(self):
        return self.count

    def restore(self, state):
        self.count = state


class Other(Counter):
    period = 2


def test_extensions_find_their_state_by_name_and_one_that_a_snapshot_lacks_starts_afresh():
    first = trainer_for({}, extensions=[Counter(), Other()])
    fitted(first)
    state = Snapshot.from_bytes(first.state_dict().to_bytes())
    state = replace(state, extensions={name: saved for name, saved in state.extensions.items() if name != "validation"})
    extensions = [Other(), Counter(), Counter()]
    second = trainer_for({}, extensions=extensions)
    second.load_state_dict(state, ())
    assert ([extension.count for extension in extensions], second.validation.latest) == ([10, 20, 0], None)


def test_a_finished_run_frees_its_data_and_weights_without_a_collection():
    train(npz(), "a.reel", SMALL | {"stop.max_steps": 3})
    models = []

    class Noting(Extension):
        period = 1

        def run(self, moment):
            models.append(weakref.ref(moment.model))

    gc.disable()
    try:
        with rebuilt_run() as built:
            loader = weakref.ref(built.trainer.loader)
        del built
        train(npz(), "a.reel", SMALL | {"stop.max_steps": 1}, extensions=[Noting()])
        assert (loader(), models[0]()) == (None, None)
    finally:
        gc.enable()
