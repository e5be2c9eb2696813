"""Scoring the model on a whole split."""

from dataclasses import dataclass

import torch
from torch import nn

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import Preprocessing, SplitName
from trainreel.engine.data.loaders.memory import PADDING, BatchLoader
from trainreel.engine.data.prepare.text import join_tokens
from trainreel.engine.experiment.records import Scores
from trainreel.engine.models.language import generate
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.tasks.base import BY_TARGET, Objective, Purpose
from trainreel.engine.tasks.metrics import Metrics
from trainreel.engine.training.devices import preserve_rng_and_modes

_SAMPLE_TOKENS = {"characters": 400, "words": 80}


@dataclass(frozen=True)
class Evaluator:
    model: nn.Module
    objective: Objective
    loader: BatchLoader
    data: Preprocessing
    device: torch.device
    batch_size: int

    def measure(self, split: SplitName, purpose: Purpose, on_progress: ProgressCallback, job: str) -> dict[str, float]:
        """Each metric's weighted mean over all the split's rows, in order."""
        metrics, memory = Metrics(), None
        with preserve_rng_and_modes(self.model, self.device), torch.no_grad():
            self.model.eval()
            for batch in self.loader.batches(split, self.batch_size):
                on_progress(job, metrics.steps * self.batch_size / self.loader.rows(split))
                _, memory = self.objective.step(self.model, batch, memory, metrics, purpose, split)
                metrics.end_step()
        return {name: series.overall() for name, series in metrics.collect().items()}

    def score(self, split: SplitName, on_progress: ProgressCallback) -> Scores:
        values = self.measure(split, "score", on_progress, f"Scoring the {split} rows")
        by_target = {
            name.removeprefix(BY_TARGET): values.pop(name) for name in list(values) if name.startswith(BY_TARGET)
        }
        return {**values, **({"rmse_by_target": by_target} if by_target else {})}

    def row_losses(self, split: SplitName, on_progress: ProgressCallback) -> tuple[Values, Values]:
        """Each row's loss and its weight. For text, a row is one stream's window, weighed by its tokens."""
        losses, weights, memory = [], [], None
        with preserve_rng_and_modes(self.model, self.device), torch.no_grad():
            self.model.eval()
            for number, (inputs, target) in enumerate(self.loader.batches(split, self.batch_size)):
                on_progress(f"Scoring the {split} rows", number * self.batch_size / self.loader.rows(split))
                if self.data.task == "language":
                    output, memory = self.model(inputs, memory)
                    each = self.objective.row_losses(output.flatten(0, 1), target.flatten().long()).view_as(target)
                    tokens = (target != PADDING).sum(0)
                    losses.append((each.sum(0) / tokens)[tokens > 0])
                    weights.append(tokens[tokens > 0])
                else:
                    losses.append(self.objective.row_losses(self.model(inputs), target))
                    weights.append(torch.ones(len(target)))
        return torch.cat(losses).cpu().double().numpy(), torch.cat(weights).cpu().double().numpy()

    def sample_text(self, seed: int) -> str:
        """What a language model writes after the text's first token; empty for other models."""
        if self.data.vocabulary is None or self.data.tokens is None:
            return ""
        with preserve_rng_and_modes(self.model, self.device), torch.no_grad():
            first = next(self.loader.batches("train", 1)).inputs[0, 0]
            drawn = generate(self.model.eval(), first, _SAMPLE_TOKENS[self.data.tokens], seed)
        return join_tokens([self.data.vocabulary[token] for token in (int(first), *drawn)], self.data)
