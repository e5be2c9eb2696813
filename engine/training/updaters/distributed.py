"""Data-parallel steps: each rank takes a share of the batch, and the shares add up to one process's step."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from trainreel.engine.data.loaders.sampler import Position, Span, part_of
from trainreel.engine.errors import InputError
from trainreel.engine.experiment.metrics import MetricBlock, Series, mean_of
from trainreel.engine.optim.optimizers import RuleOptimizer
from trainreel.engine.optim.parameters import require_flat
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.sections import SampleSettings
from trainreel.engine.settings.tasks import TaskTraits
from trainreel.engine.tasks.metrics import Metrics
from trainreel.engine.training.updaters.base import UpdaterState
from trainreel.engine.training.updaters.eager import EagerUpdater
from trainreel.engine.training.updaters.process_group import ProcessGroup, RankCommand


def refuse_what_does_not_distribute(recipe: Recipe, traits: TaskTraits) -> None:
    obstacles = ["A language model"] if traits.carries_state else []
    obstacles += [variant.method.title for variant in recipe.variants() if variant.method.full_batch]
    obstacles += ["training.accumulate"] if recipe.training.accumulate > 1 else []
    if obstacles:
        raise InputError(
            f"{obstacles[0]} cannot be shared among several ranks. Train it in one process, without torchrun."
        )
    if ":" in recipe.training.device:
        raise InputError(f"Several ranks cannot share {recipe.training.device}. Set training.device to auto.")


@dataclass(eq=False, kw_only=True)
class DistributedUpdater(EagerUpdater):
    """Shares each batch among the ranks. On rank 0 it is the run's updater, and on the others it only obeys."""

    ranks: ProcessGroup

    def __post_init__(self) -> None:
        super().__post_init__()
        self._flat = require_flat(self.parameters, "Training across ranks")
        self._buffers_synced = False
        self._unsent = Metrics()
        self._fixes_sent: SampleSettings | None = None
        self._fixes_to_send = self.recipe.samples

    def follow(self, recipe: Recipe) -> None:
        super().follow(recipe)
        self._fixes_to_send = recipe.samples

    def load_state_dict(self, state: UpdaterState, recipe: Recipe) -> None:
        super().load_state_dict(state, recipe)
        self._buffers_synced = False

    def obey(self, command: RankCommand, numbers: list[int]) -> None:
        """Do a worker rank's part of what rank 0 is doing."""
        if command is RankCommand.SYNC_BUFFERS:
            self._sync_buffers()
        elif command is RankCommand.FIX:
            samples = SampleSettings.model_validate_json(self.ranks.all_gather(b"")[0])
            self.follow(self.recipe.having({"samples": samples}))
        elif command is RankCommand.STEP:
            step, batch_size, shuffle, epoch, row, shuffled, length, *_ = numbers
            position = Position(epoch, row, bool(shuffled), length)
            spans, _ = replace(self.sampler, batch_size=batch_size).next_batch(position, bool(shuffle))
            seeds = np.random.SeedSequence([self.recipe.training.seed, step, self.ranks.rank])
            torch.manual_seed(int(seeds.generate_state(1)[0]))
            with self.exact_steps():
                self._add_gradients(spans, step, position, self._unsent)
            self._unsent.end_step()
        else:
            blank = np.zeros(self._unsent.steps)
            self.ranks.all_gather(MetricBlock(1, blank, blank, self._unsent.collect()).to_bytes())
            self._unsent = Metrics()

    def _take_step(self, spans: list[Span], position: Position, shuffle: bool, metrics: Metrics) -> None:
        if not self._buffers_synced:
            self.ranks.command(RankCommand.SYNC_BUFFERS)
            self._sync_buffers()
        if self._fixes_sent is not self._fixes_to_send:
            self._fixes_sent = self._fixes_to_send
            self.ranks.command(RankCommand.FIX)
            self.ranks.all_gather(self._fixes_sent.model_dump_json().encode())
        self.ranks.command(RankCommand.STEP, [self.step + metrics.steps, self.sampler.batch_size, shuffle, *position])
        assert isinstance(self.optimizer, RuleOptimizer)
        reached = self._add_gradients(spans, self.step + metrics.steps, position, metrics).nonzero().flatten().tolist()
        self.optimizer.apply(None if len(reached) == len(self._flat.tensors) else reached, metrics)

    def _collect(self, metrics: Metrics) -> dict[str, Series]:
        self.ranks.command(RankCommand.SEND_METRICS)
        shares = [metrics.collect(), *(MetricBlock.from_bytes(sent).metrics for sent in self.ranks.all_gather(b"")[1:])]
        names = dict.fromkeys(name for share in shares for name in share)
        return {name: _merged([share[name] for share in shares if name in share]) for name in names}

    def _sync_buffers(self) -> None:
        """Send what does not travel with each step: frozen weights, and buffers."""
        frozen = [parameter.data for parameter in self.model.parameters() if not parameter.requires_grad]
        for tensor in (*frozen, *self.model.buffers()):
            dense = tensor.contiguous()
            self.ranks.broadcast(dense)
            tensor.copy_(dense)
        self._buffers_synced = True

    def _add_gradients(self, spans: list[Span], step: int, position: Position, metrics: Metrics) -> Tensor:
        """Leave the whole batch's gradient with rank 0. Return, for each parameter, how many ranks reached it."""
        flat, ranks = self._flat, self.ranks
        ranks.broadcast(flat.values)
        rows = sum(span.stop - span.start for span in spans)
        # Batch norm cannot train on one row, so a short batch goes to fewer ranks.
        working = max(min(ranks.size, rows // (2 if self.has_batch_norm else 1)), 1)
        start, stop = (min(-(-rows * rank // working), rows) for rank in (ranks.rank, ranks.rank + 1))
        reached = flat.values.new_zeros(len(flat.tensors))
        if stop > start:
            with self.data_wait:
                batch = self.loader.batch_of(part_of(spans, start, stop))
            self.begin_step(step, position, ranks.rank)
            reached_here = flat.backward(self.forward(batch, metrics) * ((stop - start) / rows))
            reached[slice(None) if reached_here is None else list(reached_here)] = 1
        else:
            flat.gradient.zero_()
        total = torch.cat([flat.gradient, reached])
        ranks.reduce(total)
        flat.gradient.copy_(total[: len(flat.gradient)])
        return total[len(flat.gradient) :]


def _merged(shares: list[Series]) -> Series:
    weights = np.sum([share.weights for share in shares], axis=0)
    total = np.sum([share.terms() for share in shares], axis=0)
    return shares[0] if len(shares) == 1 else Series(mean_of(total, weights, shares[0].mean), weights, shares[0].mean)
