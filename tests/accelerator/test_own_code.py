"""A user's own step, Dataset and optimizer, on the accelerator."""

from dataclasses import dataclass

import pytest
import torch
from own_code import Rows, cross_entropy_step, linear
from torch import nn
from torch.nn.utils.rnn import pack_sequence

from trainreel import resume, train, verify

SHORT = {"stop.max_steps": 6, "training.batch_size": 8}


@dataclass(frozen=True)
class Extras:
    weights: torch.Tensor
    name: str


def test_every_tensor_of_a_batch_is_moved_but_for_what_must_stay(device):
    seen = []

    def collate(samples):
        x = torch.stack([x for x, _ in samples])
        return {"x": x, "packed": pack_sequence(list(x)), "more": [Extras(torch.ones(2), "a")]}

    def step(model, batch):
        seen.append(batch)
        return model(batch["x"]).sum()

    train(Rows(), "a.reel", SHORT, model=linear(), training_step=step, collate_fn=collate)
    x, packed, [extras] = seen[-1].values()
    assert {x.device.type, packed.data.device.type, extras.weights.device.type} == {device.type}
    assert packed.batch_sizes.is_cpu


class Tempered(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(()))

    def forward(self, output, target):
        return nn.functional.cross_entropy(output * self.scale, target)


def configure(model):
    optimizer = torch.optim.AdamW(model.parameters(), 0.05)
    return optimizer, {"scheduler": torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9), "interval": "step"}


@pytest.mark.parametrize(
    "own",
    [lambda: {"training_step": cross_entropy_step, "configure_optimizers": configure}, lambda: {"loss": Tempered()}],
    ids=["step and optimizer", "loss with a parameter"],
)
def test_it_accumulates_averages_resumes_and_comes_back(own, device):
    def objects():
        split_metrics = {"split_metrics": lambda output, target: {"rows": len(output.numpy())}}
        return {"model": nn.Sequential(nn.Dropout(0.1), linear()), **split_metrics, **own()}

    data = Rows(lambda x, y: (x + torch.randn(4), y))
    settings = SHORT | {"training.accumulate": 2, "training.ema": 0.5, "optimizer.clip_norm": 0.5}
    whole = train(data, "whole.reel", settings, **objects())
    assert (whole["plan"]["device"], whole["validation"]["rows"]) == (str(device), 6)
    train(data, "a.reel", settings | {"stop.max_steps": 2}, **objects())
    assert resume("a.reel", {"stop.max_steps": 6}, data=data, **(given := objects()))["train"] == whole["train"]
    assert verify("a.reel", data=data, **given)["verified"]
    assert given["model"][1].weight.is_cpu
