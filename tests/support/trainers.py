"""What the tests of the trainers' callbacks share: data, and commands that arrive at an exact step."""

import numpy as np
import torch
from loops import hand

import trainreel

RATE = "optimizer.learning_rate"


def samples(count=24):
    inputs = torch.randn(count, 4, generator=torch.Generator().manual_seed(count))
    return [{"inputs": row, "labels": (row[0] > 0).long()} for row in inputs]


def command(callback, *requests):
    """Give requests to a callback's run, which obeys them as it records its next step."""
    hand(callback._run._run, *requests)


def recorded(name, run=None):
    """Return a column of run.reel by the run's own count of steps, without its empty cells."""
    column = trainreel.read_metrics("run.reel", run=run)[name]
    return {int(row) + 1: float(column[row]) for row in np.flatnonzero(~np.isnan(column))}
