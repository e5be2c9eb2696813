"""The batch order, the optimizer and the whole step that go with a run's settings. A branch can change them midway."""

from dataclasses import dataclass, field

from torch import nn

from trainreel.engine.data.description import Preprocessing
from trainreel.engine.data.loaders.memory import BatchLoader
from trainreel.engine.data.loaders.sampler import BatchSampler
from trainreel.engine.errors import NotCompiled
from trainreel.engine.optim.full_batch import LevenbergMarquardt, QuasiNewton
from trainreel.engine.optim.optimizers import Optimizer, RuleOptimizer
from trainreel.engine.optim.parameters import FlatParameters
from trainreel.engine.optim.rules import RULES
from trainreel.engine.settings.plan import Plan
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.tasks.base import Objective
from trainreel.engine.training.updaters.compiling import compile_step, why_not_compilable
from trainreel.engine.training.updaters.fused_step import FusedStep


@dataclass(frozen=True)
class Stages:
    model: nn.Module
    flat: FlatParameters
    objective: Objective
    loader: BatchLoader
    data: Preprocessing
    plan: Plan
    has_batch_norm: bool
    whole_steps: dict[tuple[str, int], FusedStep] = field(default_factory=dict)
    """By the optimizer's kind and the batch size. It is empty unless the run is compiled."""
    _rules: dict[str, RuleOptimizer] = field(default_factory=dict)

    def order(self, recipe: Recipe) -> BatchSampler:
        is_text, full_batch, rows = self.data.task == "language", recipe.method.full_batch, self.loader.rows("train")
        size = recipe.data.window if is_text else rows if full_batch else recipe.training.batch_size
        size = self.plan.batch_size if size == "auto" else size
        return BatchSampler(
            rows, size, recipe.training.last_batch, self.has_batch_norm, is_text or full_batch, full_batch
        )

    def optimizer(self, kind: str) -> Optimizer:
        """With no state."""
        if kind == "quasi_newton":
            return QuasiNewton(self.flat)
        if kind == "levenberg_marquardt":
            return LevenbergMarquardt(self.flat, self.model, self.loader.rows("train"), self.data.outputs)
        return self._rule(kind)

    def compile(self, recipe: Recipe) -> None:
        """All of the run's stages before its first step, or none of them. Raises `NotCompiled`."""
        wanted = {
            (str(one.optimizer.kind), self.order(one).batch_size)
            for one in recipe.stages()
            if not one.method.full_batch
        }
        if self.data.task == "language" or not wanted:
            raise NotCompiled(f"that is not done for {'text' if wanted else recipe.method.title}")
        if reason := why_not_compilable(self.flat.values.device):
            raise NotCompiled(reason)
        made = {}
        for kind, size in wanted:
            optimizer, size_used = self._rule(kind), min(size, self.loader.rows("train"))
            optimizer.configure(Recipe().changed({"optimizer.kind": kind}).completed(None).optimizer)  # for the check
            made[kind, size] = FusedStep(self.model, self.flat, self.objective, optimizer, self.loader, size_used)
            compile_step(made[kind, size], bfloat16=recipe.training.precision == "bfloat16")
        self.whole_steps.update(made)

    def _rule(self, kind: str) -> RuleOptimizer:
        """Always the same one, since a whole step holds on to its tensors."""
        if kind not in self._rules:
            self._rules[kind] = RuleOptimizer(self.flat, RULES[kind])
        self._rules[kind].reset()
        return self._rules[kind]
