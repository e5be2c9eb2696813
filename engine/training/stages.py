"""The batch order and the optimizer that go with a run's settings. A branch can change either midway."""

from dataclasses import dataclass

from torch import nn

from trainreel.engine.data.order import BatchOrder
from trainreel.engine.data.report import Preprocessing
from trainreel.engine.settings.plan import Plan
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.training.full_batch import LevenbergMarquardt, QuasiNewton
from trainreel.engine.training.optimizers import Optimizer, RuleOptimizer
from trainreel.engine.training.parameters import FlatParameters
from trainreel.engine.training.rules import RULES


@dataclass(frozen=True)
class Stages:
    model: nn.Module
    flat: FlatParameters
    data: Preprocessing
    rows: int
    plan: Plan
    has_batch_norm: bool

    def order(self, recipe: Recipe) -> BatchOrder:
        is_text, full_batch, size = self.data.task == "language", recipe.method.full_batch, recipe.training.batch_size
        rows = recipe.data.window if is_text else self.rows if full_batch else size
        rows = self.plan.batch_size if rows == "auto" else rows
        last_batch = recipe.training.last_batch
        return BatchOrder(self.rows, rows, last_batch, self.has_batch_norm, is_text or full_batch, full_batch)

    def optimizer(self, kind: str) -> Optimizer:
        if kind == "quasi_newton":
            return QuasiNewton(self.flat)
        if kind == "levenberg_marquardt":
            return LevenbergMarquardt(self.flat, self.model, self.rows, self.data.outputs)
        return RuleOptimizer(self.flat, RULES[kind])
