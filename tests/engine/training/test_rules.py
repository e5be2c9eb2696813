"""The update rules against Paddle's recorded runs, and against torch.optim."""

import copy

import numpy as np
import pytest
import torch
from samples import blobs, reference
from torch import nn

from trainreel.engine import read_metrics, resume, train

PADDLE = reference("paddle")
IN_ORDER = {"training.shuffle": False, "data.validation_fraction": 0, "training.device": "cpu"}


def network():
    torch.manual_seed(1)
    return nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 3))


class Branching(nn.Module):
    """Its second head gets a gradient only from short batches, and its first layer is frozen."""

    def __init__(self):
        super().__init__()
        self.first, self.head, self.rare = nn.Linear(4, 4).requires_grad_(False), nn.Linear(4, 3), nn.Linear(4, 3)

    def forward(self, x):
        return self.head(self.first(x)) + (self.rare(x) if len(x) == 6 else 0)


@pytest.mark.parametrize("name", PADDLE["cases"])
def test_paddles_runs_are_reproduced(name):
    case, model = PADDLE["cases"][name], network()
    model.load_state_dict({key: torch.tensor(value) for key, value in PADDLE["initial"].items()})
    settings = {f"optimizer.{key}": value for key, value in case["optimizer"].items()}
    settings |= IN_ORDER | {"training.batch_size": PADDLE["batch_size"], "stop.max_steps": PADDLE["steps"]}
    edits = [
        (int(step), f"optimizer.{key}", value) for step, one in case["edits"].items() for key, value in one.items()
    ]
    train((torch.tensor(PADDLE["x"]), torch.tensor(PADDLE["y"])), "a.reel", settings, edits=edits, model=model)
    np.testing.assert_allclose(read_metrics("a.reel")["loss"], case["losses"], atol=1e-5, rtol=0)
    for key, value in model.state_dict().items():
        np.testing.assert_allclose(value, case["final"][key], atol=1e-5, rtol=0)


@pytest.mark.parametrize("build", [network, Branching])
@pytest.mark.parametrize(("decay", "clip"), [(0, "off"), (0.05, 0.3)])
@pytest.mark.parametrize(
    ("kind", "numbers", "theirs", "arguments"),
    [
        ("sgd", {}, "SGD", {"lr": 0.01}),
        ("momentum", {}, "SGD", {"lr": 0.01, "momentum": 0.9}),
        ("momentum", {"nesterov": True}, "SGD", {"lr": 0.01, "momentum": 0.9, "nesterov": True}),
        ("adadelta", {}, "Adadelta", {"lr": 1, "rho": 0.95}),
        ("rmsprop", {}, "RMSprop", {"lr": 0.001}),
        ("rmsprop", {"momentum": 0.8, "rho": 0.9}, "RMSprop", {"lr": 0.001, "momentum": 0.8, "alpha": 0.9}),
        ("adam", {}, "Adam", {}),
        ("adam", {"momentum": 0, "rho": 0, "epsilon": 0.01}, "Adam", {"betas": (0.0, 0.0), "eps": 0.01}),
        ("adamw", {"learning_rate": 0.01}, "AdamW", {"lr": 0.01}),
    ],
)
def test_rules_match_torch_optim(kind, numbers, theirs, arguments, decay, clip, build):
    x, y = map(torch.from_numpy, blobs(22))
    model = build()
    twin = copy.deepcopy(model)
    numbers = {"kind": kind, "weight_decay": decay, "clip_norm": clip, **numbers}
    settings = {f"optimizer.{key}": value for key, value in numbers.items()} | IN_ORDER | {"training.batch_size": 8}
    train((x, y), "a.reel", settings | {"stop.max_steps": 14}, model=model)
    resume("a.reel", {"stop.max_steps": 30}, data=(x, y), model=model)
    optimizer, norms = getattr(torch.optim, theirs)(twin.parameters(), weight_decay=decay, **arguments), []
    for rows in [slice(0, 8), slice(8, 16), slice(16, 22)] * 10:
        optimizer.zero_grad()
        nn.functional.cross_entropy(twin(x[rows]), y[rows]).backward()
        norms.append(nn.utils.clip_grad_norm_(twin.parameters(), 1e9 if clip == "off" else clip).item())
        optimizer.step()
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), atol=5e-6, rtol=0)
    np.testing.assert_allclose(read_metrics("a.reel")["gradient_norm"], norms, rtol=1e-4)


@pytest.mark.parametrize("kind", ["momentum", "rmsprop"])
def test_velocity_is_kept_up_while_momentum_is_zero(kind):
    """With a constant gradient, the first step with momentum 0.5 is half as long again as the one before."""
    model, weights = nn.Linear(1, 1, bias=False), []
    numbers = {"optimizer.kind": kind, "optimizer.momentum": 0, "optimizer.learning_rate": 0.1, "stop.max_steps": 4}
    numbers |= {"optimizer.rho": 0} if kind == "rmsprop" else {}
    train(
        (torch.ones(2, 1), torch.ones(2, 1)),
        "a.reel",
        numbers | IN_ORDER,
        edits=[(3, "optimizer.momentum", 0.5)],
        model=model,
        loss=lambda output, target: output.mean(),
        post_epoch=lambda _: weights.append(model.weight.item()),
    )
    assert np.diff(weights) == pytest.approx([-0.1, -0.1, -0.15], abs=1e-6)
