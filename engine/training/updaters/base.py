"""What all updaters share. An updater advances a run by a block of steps, whose size never affects the weights."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import KW_ONLY, dataclass
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple, NotRequired, TypedDict

import numpy as np
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from trainreel.engine.arrays import Values
from trainreel.engine.data.loaders.base import Batch, BatchLoader
from trainreel.engine.data.loaders.sampler import BatchSampler, Position, SkippingSampler
from trainreel.engine.data.prepare.fixing import Fixer
from trainreel.engine.data.seeding import seed_python_and_numpy
from trainreel.engine.errors import InputError
from trainreel.engine.experiment.metrics import MetricBlock, Series
from trainreel.engine.optim.averaging import WeightAverage
from trainreel.engine.optim.full_batch import LevenbergMarquardt, QuasiNewton
from trainreel.engine.optim.optimizers import Optimizer, RuleOptimizer
from trainreel.engine.optim.parameters import Parameters, require_flat
from trainreel.engine.optim.rules import RULES
from trainreel.engine.optim.torch_optimizer import TorchOptimizer
from trainreel.engine.optim.trained import TrainedParts
from trainreel.engine.settings.fixes import FIX_KEYS, Fixes
from trainreel.engine.settings.optimizer import OPTIMIZERS, OWN, OptimizerSettings
from trainreel.engine.settings.plan import Plan
from trainreel.engine.settings.recipe import Edit, Recipe
from trainreel.engine.tasks.base import Task
from trainreel.engine.tasks.metrics import WEIGHT_SUM, Metrics
from trainreel.engine.tasks.step import StepContext
from trainreel.engine.training.clock import Clock, Stopwatch
from trainreel.engine.training.determinism import strictly_deterministic
from trainreel.engine.training.dry_run import has_batch_norm
from trainreel.engine.training.serialization import Weights

BLOCK_SECONDS = 0.04
"""The usual length of a block, and so the longest that an edit waits. Each block costs over a millisecond extra."""
OWN_OPTIMIZER_BLOCKS = 3
"""Blocks are this many times as long with a user's own optimizer, to keep up with their own plain loop."""


class UpdaterState(TypedDict):
    """A snapshot's model, optimizer and place in the data."""

    step: int
    position: dict[str, Any]
    rows_used: int
    carried: Any
    weights: Weights
    other_buffers: Weights
    """The buffers that the model leaves out of its state dict."""
    optimizer: dict[str, Any]
    average: NotRequired[dict[str, Any] | None]
    eval_layers: NotRequired[list[str]]
    trainable: NotRequired[list[str]]


class BatchPlace(NamedTuple):
    """Where the present batch is in the run, for a user's code to read. All three numbers count from 0."""

    step: int = 0
    """The steps that have been taken."""
    epoch: int = 0
    batch: int = 0
    """The batch's number within its epoch, or within its pass over a split."""


class Block(NamedTuple):
    """A block's results. For each step, it has the fractional epoch and the time after it, and the metrics."""

    epochs: Values
    seconds: Values
    metrics: dict[str, Series]


@dataclass(eq=False)
class Updater(ABC):
    """Advances a run by blocks of optimizer steps. A subclass says how a block is taken."""

    model: nn.Module
    task: Task
    loader: BatchLoader
    parameters: Parameters
    recipe: Recipe
    """The settings at the first step, with the edits that are known by then."""
    _: KW_ONLY
    plan: Plan
    fixer: Fixer
    trained_parts: TrainedParts | None = None
    """The model with what is trained beside it, if anything is."""
    users_optimizer: TorchOptimizer | None = None
    runs_users_code: bool = False
    """Whether a step runs any of the user's code. If so, Python's and NumPy's generators are seeded for each step."""

    def __post_init__(self) -> None:
        self.parts = self.trained_parts or TrainedParts(self.model)
        decay = self.recipe.training.ema
        self.average = None if decay == "off" else WeightAverage(self.model, decay)
        self.has_batch_norm = has_batch_norm(self.model)
        self.fixes, self.data = Fixes(), self.fixer.data
        """The fixes that the loader and the task follow, and the data as those leave it."""
        self.sampler = self.sampler_for(self.recipe)
        self.step = 0
        self.position = Position()
        self.rows_used = 0
        self.data_wait = Stopwatch()
        """The time that this process has spent in the loader for training batches. It is no part of a snapshot."""
        self.place = BatchPlace()
        self.context = StepContext()
        self.diverged = False
        """Whether the loss or the weights are no longer finite.

        If so, `step` is the first such, and the state is lost.
        """
        self._rule_optimizers: dict[str, RuleOptimizer] = {}
        for later in self.recipe.variants()[1:]:
            self._fresh_optimizer(str(later.optimizer.kind))  # so that one that cannot work is refused now
        self._switch_to(str(self.recipe.optimizer.kind))

    @property
    def epoch(self) -> Fraction:
        return self.position.epochs

    def sampler_for(self, recipe: Recipe) -> BatchSampler:
        rows, full_batch = self.loader.rows("train"), recipe.method.full_batch
        size = self.plan.batch_size if recipe.training.batch_size == "auto" else recipe.training.batch_size
        accumulate = 1 if full_batch else recipe.training.accumulate
        # Once it has excluded any, a run keeps the sampler that copes with the positions which that has led to.
        excluded = len(self.data.fixes_of("train").excluded)
        skips = excluded > 0 or recipe.samples.exclude is not None
        kind = partial(SkippingSampler, excluded=excluded, gaps=self.loader.gaps) if skips else BatchSampler
        return kind(
            rows,
            rows if full_batch else self.task.batch_shape(size)[0] * accumulate,
            recipe.training.last_batch,
            join_lone_row=self.has_batch_norm and size > 1,
            in_order=full_batch or self.task.traits.carries_state,
            full_batch=full_batch,
            accumulate=accumulate,
        )

    def follow(self, recipe: Recipe) -> None:
        """Apply the fixes and the batch size of these settings to the loader, the task and the sampler."""
        if (fixes := recipe.fixes) != self.fixes:
            self.fixes, self.data = fixes, self.fixer.fixed(fixes)
            self.loader.follow(self.data)
            self.task.follow(self.data.description)
        self.sampler = self.sampler_for(recipe)

    def checked(self, edit: Edit) -> Edit:
        """Return an edit with any ids and labels in it as the data spells them, or raise `InputError`."""
        if edit.setting not in FIX_KEYS:
            return edit
        value = self.fixer.checked(edit.setting, edit.value, least_rows=2 if self.has_batch_norm else 1)
        return edit.model_copy(update={"value": value})

    def note_edit(self, key: str) -> None:
        """Take note that a setting has been edited, before `configure` is given its value."""
        section, _, name = key.partition(".")
        if section == "optimizer" and self.users_optimizer is not None:
            self.users_optimizer.note_edit(name)

    def scheduled_by_user(self, key: str) -> Any:
        """Return an optimizer setting as the user's own schedulers have left it, or None if they have no say in it."""
        section, _, name = key.partition(".")
        own = self.users_optimizer
        return own.present(name) if section == "optimizer" and own is not None and own is self.optimizer else None

    def averaged(self) -> AbstractContextManager[None]:
        """Return a context in which the model has the weights to be scored: their average, if one is kept."""
        return nullcontext() if self.average is None else self.average.in_model()

    def begin_step(self, step: int, position: Position, rank: int = 0) -> None:
        """Tell the user's code where it is, and make what it draws from Python and NumPy depend on that alone."""
        if self.runs_users_code:
            self.place = BatchPlace(
                step, position.epoch, self.sampler.rest_of_epoch(position)[0] // self.sampler.rows_at_once
            )
            seed_python_and_numpy(self.recipe.training.seed + rank, step)

    def begin_scoring(self, batch: int) -> None:
        """Do as `begin_step` does for a batch that is being scored. A pass at an epoch's end belongs to that epoch."""
        if self.runs_users_code:
            self.place = BatchPlace(self.step, max(math.ceil(self.epoch) - 1, 0), batch)
            seed_python_and_numpy(self.recipe.training.seed, -1 - batch)

    def configure(self, settings: OptimizerSettings) -> None:
        """Take the optimizer's settings. Another kind takes over only now, so a snapshot at its edit has the old."""
        if settings.kind != self.optimizer_kind:
            self._switch_to(str(settings.kind))
        self.optimizer.configure(settings)

    def advance(self, at_most: int, shuffle: bool, clock: Clock, constants: Mapping[str, float]) -> MetricBlock:
        """Take one step or more, never past an epoch's end. `constants` join the metrics that steps do not record."""
        self.restore_places()
        with self.exact_steps():
            epochs, seconds, metrics = self.take_block(at_most, shuffle, clock)
        sums, norms = metrics.pop(WEIGHT_SUM), metrics.get("gradient_norm", metrics["loss"])
        # A step that did not record the sum of the weights is judged by its gradient's norm.
        checked = np.where(sums.weights > 0, sums.values, np.where(norms.weights > 0, norms.values, 0))
        finite = np.isfinite(metrics["loss"].values) & np.isfinite(checked)
        for name, value in constants.items():
            metrics.setdefault(name, Series(np.full(len(seconds), value), np.ones(len(seconds), np.float32)))
        block = MetricBlock(self.step + 1, epochs, seconds, metrics)
        if not finite.all():
            self.diverged = True
            block = block.between(0, block.first + int(finite.argmin()))
        self.step = block.last
        return block

    def forward(self, batch: Batch, metrics: Metrics) -> Tensor:
        """Return a training batch's loss, and record its metrics."""
        loss = self.task.training_step(self.model, batch, metrics, self.context).loss
        if self.optimizer is not self.users_optimizer:  # which follows a parameter wherever it goes
            self.restore_places()
        return loss

    def restore_places(self) -> None:
        """Bring back the parameters that the model, or an extension, has moved out of the optimizer's reach."""
        if self.plan.step_rules > 1:
            self.parameters.places.restore()

    def exact_steps(self) -> AbstractContextManager[None]:
        """Return the context in which steps are taken: torch's strict mode for an exact run on a GPU, and else none."""
        return strictly_deterministic(self.plan.exact and self.plan.step_rules > 1 and self.task.device.type != "cpu")

    @abstractmethod
    def take_block(self, at_most: int, shuffle: bool, clock: Clock) -> Block:
        """Take steps for about `BLOCK_SECONDS`, moving `position` and `rows_used`. The last records `WEIGHT_SUM`."""

    def state_dict(self) -> UpdaterState:
        weights = self.parts.weights()
        return {
            "step": self.step,
            "position": self.position._asdict(),
            "rows_used": self.rows_used,
            "carried": self.context.carried,
            "weights": weights,
            "other_buffers": {name: buffer for name, buffer in self.model.named_buffers() if name not in weights},
            "optimizer": self.optimizer.state_dict(),
            "average": self.average.state_dict() if self.average else None,
            "eval_layers": self.parts.eval_layers(),
            "trainable": self.parameters.names,
        }

    def load_state_dict(self, state: UpdaterState, recipe: Recipe) -> None:
        """Go back to a state. `recipe` has the settings that were in force in it."""
        self.parts.load_weights(state["weights"])
        if differing := set(state.get("trainable", self.parameters.names)) ^ set(self.parameters.names):
            raise InputError(f"{min(differing)} is frozen in only one of the run and this model. Freeze the same.")
        if "eval_layers" in state:
            self.parts.set_eval_layers(state["eval_layers"])
        if self.average is not None:
            self.average.load_state_dict(state.get("average") or {})
        for name, saved in state["other_buffers"].items():
            self.model.get_buffer(name).copy_(saved)
        self._switch_to(str(recipe.optimizer.kind))
        self.optimizer.load_state_dict(state["optimizer"])
        self.follow(recipe)
        self.step = state["step"]
        self.position = Position(**state["position"])
        self.rows_used = state["rows_used"]
        self.context.carried = tree_map_only(Tensor, lambda tensor: tensor.to(self.task.device), state["carried"])
        self.diverged = False

    def _switch_to(self, kind: str) -> None:
        self.optimizer_kind = kind
        self.optimizer = self._fresh_optimizer(kind)

    def _fresh_optimizer(self, kind: str) -> Optimizer:
        if kind in RULES:
            optimizer = self._rule_optimizer(kind)
            optimizer.reset()
            return optimizer
        if kind == OWN:
            assert self.users_optimizer is not None, "no edit can choose it"
            return self.users_optimizer
        flat = require_flat(self.parameters, OPTIMIZERS[kind].title)
        if kind == "quasi_newton":
            return QuasiNewton(flat)
        return LevenbergMarquardt(flat, self.model, self.task, self.loader.rows("train"))

    def _rule_optimizer(self, kind: str) -> RuleOptimizer:
        """Return the run's one optimizer of this kind. It is never replaced, since a fused step holds its tensors."""
        if kind not in self._rule_optimizers:
            self._rule_optimizers[kind] = RuleOptimizer(self.parameters, RULES[kind])
        return self._rule_optimizers[kind]
