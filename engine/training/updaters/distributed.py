"""Data-parallel steps: each rank takes a share of the batch, and the shares add up to one process's step."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from trainreel.engine.data.loaders.memory import joined
from trainreel.engine.data.loaders.sampler import Position, Span
from trainreel.engine.errors import InputError
from trainreel.engine.experiment.metrics import MetricBlock, Series, mean_of
from trainreel.engine.optim.optimizers import RuleOptimizer
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.tasks.metrics import Metrics
from trainreel.engine.training.updaters.eager import Updater
from trainreel.engine.training.updaters.process_group import ProcessGroup, RankCommand
from trainreel.engine.training.updaters.stages import Stages


def refuse_what_does_not_distribute(recipe: Recipe, is_text: bool) -> None:
    full_batch = [stage.method.title for stage in recipe.stages() if stage.method.full_batch]
    if what := "A language model" if is_text else next(iter(full_batch), ""):
        raise InputError(f"{what} cannot be shared among several ranks. Train it in one process, without torchrun.")
    if recipe.training.device not in ("auto", "cpu", "cuda"):
        raise InputError(f"Several ranks cannot share {recipe.training.device}. Set training.device to auto.")


class DistributedUpdater(Updater):
    """On rank 0 it is the run's updater. On the others it only serves."""

    def __init__(self, stages: Stages, recipe: Recipe, process_group: ProcessGroup) -> None:
        super().__init__(stages, recipe)
        self._process_group = process_group
        self._seed = recipe.training.seed
        self._loaded = False
        self._metrics = Metrics()

    def restore(self, state: dict[str, Any], recipe: Recipe) -> None:
        super().restore(state, recipe)
        self._loaded = False

    def serve(self, order: RankCommand, numbers: list[int]) -> None:
        if order is RankCommand.LOAD:
            self._load()
        elif order is RankCommand.STEP:
            step, batch_size, shuffle, epoch, row, shuffled, length, *_ = numbers
            position = Position(epoch, row, bool(shuffled), length)
            spans, _ = replace(self.order, batch_size=batch_size).take(position, bool(shuffle))
            torch.manual_seed(
                int(np.random.SeedSequence([self._seed, step, self._process_group.rank]).generate_state(1)[0])
            )
            self._add_gradients(spans, self._metrics)
            self._metrics.end_step()
        else:
            blank = np.zeros(self._metrics.steps)
            self._process_group.exchange(MetricBlock(1, blank, blank, self._metrics.collect()).to_bytes())
            self._metrics = Metrics()

    def _take_step(self, spans: list[Span], position: Position, shuffle: bool, metrics: Metrics) -> None:
        if not self._loaded:
            self._process_group.order(RankCommand.LOAD)
            self._load()
        self._process_group.order(
            RankCommand.STEP, [self.step + metrics.steps, self.order.batch_size, shuffle, *position]
        )
        assert isinstance(self.optimizer, RuleOptimizer)
        reached = self._add_gradients(spans, metrics).nonzero().flatten().tolist()
        self.optimizer.apply(None if len(reached) == len(self.flat.parameters) else reached, metrics)

    def _collect(self, metrics: Metrics) -> dict[str, Series]:
        self._process_group.order(RankCommand.REPORT)
        shares = [
            metrics.collect(),
            *(MetricBlock.from_bytes(own).metrics for own in self._process_group.exchange(b"")[1:]),
        ]
        names = dict.fromkeys(name for share in shares for name in share)
        return {name: _merged([share[name] for share in shares if name in share]) for name in names}

    def _load(self) -> None:
        """What does not travel with each step: frozen weights, and buffers."""
        frozen = [parameter.data for parameter in self.model.parameters() if not parameter.requires_grad]
        for tensor in (*frozen, *self.model.buffers()):
            self._process_group.spread(dense := tensor.contiguous())
            tensor.copy_(dense)
        self._loaded = True

    def _add_gradients(self, spans: list[Span], metrics: Metrics) -> Tensor:
        """Leaves the whole batch's gradient with rank 0. Returns, for each parameter, how many ranks reached it."""
        flat, rows = self.flat, sum(span.stop - span.start for span in spans)
        self._process_group.spread(flat.values)
        # Batch norm cannot train on one row, so a short batch goes to fewer ranks.
        ranks = max(min(self._process_group.size, rows // (2 if self.stages.has_batch_norm else 1)), 1)
        start, stop = (
            min(-(-rows * rank // ranks), rows) for rank in (self._process_group.rank, self._process_group.rank + 1)
        )
        reached = flat.values.new_zeros(len(flat.parameters))
        if stop > start:
            batch = joined([self.stages.loader.take(span) for span in _part(spans, start, stop)])
            own = flat.backward(self._forward(batch, metrics) * ((stop - start) / rows))
            reached[slice(None) if own is None else list(own)] = 1
        else:
            flat.gradient.zero_()
        self._process_group.add_up(total := torch.cat([flat.gradient, reached]))
        flat.gradient.copy_(total[: len(flat.gradient)])
        return total[len(flat.gradient) :]


def _part(spans: list[Span], start: int, stop: int) -> list[Span]:
    """Those rows of a batch."""
    parts = []
    for span in spans:
        length = span.stop - span.start
        if (first := max(start, 0)) < (last := min(stop, length)):
            parts.append(span._replace(start=span.start + first, stop=span.start + last))
        start, stop = start - length, stop - length
    return parts


def _merged(shares: list[Series]) -> Series:
    weights = np.sum([share.weights for share in shares], axis=0)
    total = np.sum([share.terms() for share in shares], axis=0)
    return shares[0] if len(shares) == 1 else Series(mean_of(total, weights, shares[0].mean), weights, shares[0].mean)
