"""Small pieces of a user's own code, for the tests of training it."""

import torch
from torch import nn
from torch.utils.data import Dataset


def rows(count=60, seed=0):
    x = torch.randn(count, 4, generator=torch.Generator().manual_seed(seed))
    return x, x[:, :3].argmax(1)


def linear():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return nn.Linear(4, 3)


def cross_entropy_step(model, batch):
    x, y = batch
    return nn.functional.cross_entropy(model(x), y)


class Rows(Dataset):
    """Gives what `sample` makes of each of `rows()`."""

    def __init__(self, sample=lambda x, y: (x, y), count=60):
        self.x, self.y = rows(count)
        self.sample = sample

    def __len__(self):
        return len(self.x)

    def __getitem__(self, index):
        return self.sample(self.x[index], int(self.y[index]))


def texts(run):
    return " ".join(note["text"] for note in run["notes"])
