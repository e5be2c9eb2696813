"""A task that Trainreel does not have, written as a newcomer would add one: the upper quartile of a number."""

import torch

from trainreel.engine.tasks.regression import Regression

LEVEL = 0.75


class UpperQuartile(Regression):
    def loss(self, output, target, *, each=False):
        errors = target - output.reshape(target.shape)
        losses = torch.maximum(LEVEL * errors, (LEVEL - 1) * errors).mean(1)
        return losses if each else losses.mean()

    def measure(self, output, target, metrics, context):
        metrics.record("coverage", (target <= output.reshape(target.shape)).float().mean(), len(target))
