"""A siamese pair: two inputs go through one tower, under a contrastive loss whose margin is learnt."""

import numpy as np
import torch
from torch import nn
from torch.utils.data import Dataset


class Pairs(Dataset):
    def __init__(self):
        self.labels = np.arange(96) % 3
        self.points = torch.randn(96, 6) + 2 * torch.eye(6)[self.labels]

    def __len__(self):
        return len(self.points)

    def __getitem__(self, index):
        other = np.random.randint(len(self))
        return (self.points[index], self.points[other]), float(self.labels[index] == self.labels[other])


class Siamese(nn.Module):
    def __init__(self):
        super().__init__()
        self.tower = nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Dropout(0.1), nn.Linear(16, 4))

    def forward(self, left, right):
        return self.tower(left), self.tower(right)


class Contrastive(nn.Module):
    def __init__(self):
        super().__init__()
        self.margin = nn.Parameter(torch.ones(()))

    def forward(self, left, right, same):
        closeness = self.margin - (left - right).square().sum(1)
        return nn.functional.binary_cross_entropy_with_logits(closeness, same.float())


loss = Contrastive()


def datasets():
    return Pairs()


def training_step(model, batch):
    (left, right), same = batch
    return loss(*model(left, right), same)
