"""The runs in `own_code.reel`: users' objects that the first release took otherwise than a new run does.

It made that file, from a folder of its own, with the release that wrote format 1 on the path:

    PYTHONPATH=OLD/packaging/typing python REPOSITORY/tests/formats/1/own_code.py
"""

import shutil
from pathlib import Path

import torch
from torch import nn

from trainreel.engine import train

SETTINGS = {"training.batch_size": 8, "stop.max_steps": 10, "optimizer.kind": "sgd", "optimizer.learning_rate": 0.3}
X = torch.arange(160.0).sin().view(40, 4)
Y = X[:, :3].argmax(1)
NET = """\
import torch

knobs = {"scale": 2}


class Net(torch.nn.Linear):
    def __init__(self):
        super().__init__(4, 3)


def datasets():
    x = torch.arange(160.0).sin().view(40, 4)
    return x, x[:, :3].argmax(1)


def training_step(model, batch):
    return model(batch[0]).square().mean()


def configure_optimizers(model):
    return torch.optim.Adam(model.parameters())
"""


class Noisy(torch.utils.data.Dataset):
    def __len__(self):
        return len(X)

    def __getitem__(self, index):
        return X[index] + torch.randint(3, (4,)), Y[index]


class Tempered(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(()))

    def forward(self, output, target):
        return nn.functional.cross_entropy(output * self.scale, target)


def images():
    return X.view(10, 1, 4, 4).repeat(4, 1, 1, 1)


CASES = {
    "a Dataset read once": lambda: {"data": Noisy(), "model": nn.Linear(4, 3)},
    "a loss's parameter": lambda: {"data": (X, Y), "model": nn.Linear(4, 3), "loss": Tempered()},
    "a layer in eval mode": lambda: {"data": (X, Y), "model": nn.Sequential(nn.BatchNorm1d(4).eval(), nn.Linear(4, 3))},
    "a second softmax": lambda: {"data": (X, Y), "model": nn.Sequential(nn.Linear(4, 3), nn.Softmax(1))},
    "a mask that stays": lambda: {"data": (images(), images()), "model": nn.Conv2d(1, 1, 1)},
    "a file with later names": dict,
}


def objects(case):
    torch.manual_seed(0)
    return CASES[case]()


if __name__ == "__main__":
    Path("net.py").write_text(NET)
    for case in CASES:
        given = objects(case)
        more = {"data.augment": ["flip"]} if "mask" in case else {}
        train(given.pop("data", "net.py"), "own_code.reel", SETTINGS | more, **given)
    shutil.copy("own_code.reel", Path(__file__).parent)
