"""A small training loop of a user's, and ways to steer it at an exact step."""

import time
from pathlib import Path

import torch
from torch import nn

from trainreel.engine.experiment.following import Follower, Request
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.training.serialization import weights_sha256

REEL = Reel(Path("run.reel"))


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.2), nn.Linear(8, 2))


def learn(model, optimizer):
    """Take one step on a random batch, and return its loss."""
    inputs = torch.randn(16, 4)
    loss = nn.functional.cross_entropy(model(inputs), (inputs[:, 0] > 0).long())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss


def digest(model):
    return weights_sha256(model.state_dict())


def wait_until(holds, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := holds()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.01)
    return found


def edit(key, value):
    return Request(command="edit", setting=key, value=value)


def hand(run, *requests):
    """Give requests straight to a loop, as its writer would. Its next `step` obeys them."""
    for request in requests:
        run._control.requests.put(Request(command=request) if isinstance(request, str) else request)


def send(*requests, reel=REEL):
    """Leave requests in the file, as another process does, and wait until the loop's writer has taken them."""
    follower = Follower(reel, reel.training())
    for request in requests:
        follower.send(Request(command=request) if isinstance(request, str) else request)
    wait_until(lambda: not follower.waiting())
