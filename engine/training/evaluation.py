"""The one pass over a whole split. Validation, final scores, trials and the results view all take it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.loaders.base import Batch, BatchLoader
from trainreel.engine.devices.choosing import kind_of
from trainreel.engine.experiment.records import Scores
from trainreel.engine.optim.trained import TrainedParts
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.tasks.base import Task
from trainreel.engine.tasks.metrics import BY_TARGET
from trainreel.engine.tasks.split_metrics import SplitMetrics
from trainreel.engine.tasks.step import Purpose, StepContext, StepResult
from trainreel.engine.tasks.tally import split_rows_text
from trainreel.engine.training.torch_state import preserve_buffers, preserve_rng_and_modes


class Evaluation(NamedTuple):
    """What a pass over a split found."""

    metrics: dict[str, float]
    """Each metric's weighted mean."""
    kept: list[Values]
    """What `keep` gave for each batch, joined in the split's order."""

    @property
    def scores(self) -> Scores:
        """The metrics as a summary has them, with each target's in one dict."""
        scores: Scores = {name: value for name, value in self.metrics.items() if not name.startswith(BY_TARGET)}
        by_target = {name.removeprefix(BY_TARGET): value for name, value in self.metrics.items() if name not in scores}
        return scores | {"rmse_by_target": by_target} if by_target else scores


@dataclass(frozen=True)
class Evaluator:
    """Runs a model in eval mode, and leaves its modes and the random generators as they were."""

    parts: TrainedParts
    task: Task
    loader: BatchLoader
    batch_size: int
    _: KW_ONLY
    begin_batch: Callable[[int], None]
    """Called with each batch's number, before its step."""

    def evaluate(
        self,
        split: SplitName,
        on_progress: ProgressCallback,
        *,
        purpose: Purpose = "score",
        keep: Callable[[StepResult], Sequence[Tensor | Values]] = lambda result: (),
        on_batch: Callable[[Batch], object] = lambda batch: None,
    ) -> Evaluation:
        """Take the task's step on each batch. `keep` reduces a step to what is wanted of each sample.

        `on_batch` sees each batch before its step.
        """
        functions = self.task.functions
        metrics = SplitMetrics(functions.split_metrics, functions.test_metrics if self.task.code_rules > 1 else None)
        context, kept = StepContext(purpose, split), []
        job = "Validating" if purpose == "validate" else f"Scoring {split_rows_text(split)}"
        rows = self.loader.rows(split)
        with self.in_eval_mode(purpose):
            with self.around_split() as at_the_end:
                for batch in self.loader.batches(split, self.batch_size):
                    on_progress(job, min(metrics.steps * self.batch_size / rows, 1))
                    self.begin_batch(metrics.steps)
                    on_batch(batch)
                    result = self.task.step(self.parts.model, batch, metrics, context)
                    metrics.add_result(result.output, result.target)
                    kept.append([each.cpu().double() if isinstance(each, Tensor) else each for each in keep(result)])
                    metrics.end_step()
            means = metrics.means() | at_the_end
        return Evaluation(means, [np.concatenate(pieces) for pieces in zip(*kept, strict=True)])

    @contextmanager
    def in_eval_mode(self, purpose: Purpose = "score") -> Iterator[None]:
        """Have the model ready to be scored, and afterwards put back what that may have changed."""
        # Scores must be those of an export. A validation is part of training, and keeps its speed.
        digits = nullcontext() if purpose == "validate" else kind_of(self.task.device).full_float32()
        # A validation is part of the run, whatever it does to the model. Anything else only looks.
        buffers = nullcontext() if purpose == "validate" else preserve_buffers(self.parts)
        with preserve_rng_and_modes(self.parts, self.task.device), buffers, torch.no_grad(), digits:
            self.parts.eval().model.eval()  # the latter, since a model may override it
            self.begin_batch(0)
            yield

    def around_split(self) -> AbstractContextManager[dict[str, float]]:
        """Return what the user's code does before and after a pass. It fills the dict with its metrics at the end."""
        around = self.task.functions.around_split
        return around(self.parts.model) if around else nullcontext({})

    def generate(self, seed: int) -> str:
        """Return text that the model writes. It is empty for a task that generates none."""
        if not self.task.traits.generates_text:
            return ""
        with preserve_rng_and_modes(self.parts, self.task.device), torch.no_grad():
            return self.task.generate(self.parts.model.eval(), self.loader, seed)
