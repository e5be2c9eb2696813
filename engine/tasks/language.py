"""Language modelling: classifying the token that comes next, along parallel streams of a text."""

from typing import Any

import torch
from torch import Tensor, nn

from trainreel.engine.data.loaders.base import Batch, BatchLoader
from trainreel.engine.data.loaders.text import PADDING
from trainreel.engine.data.prepare.text import join_tokens
from trainreel.engine.models.language import generate
from trainreel.engine.tasks.base import Model, StepContext, StepResult
from trainreel.engine.tasks.classification import Classification
from trainreel.engine.tasks.metrics import Metrics

_GENERATED_TOKENS = {"characters": 400, "words": 80}


class Language(Classification):
    """Predicts each next token. A batch is (window, streams), and `training.batch_size` counts the streams."""

    sample_axes = 2

    def forward(self, model: Model, batch: Batch, context: StepContext) -> tuple[Any, Tensor]:
        """Go on from the hidden state that the last batch left, with its gradient cut."""
        tokens, target = batch.tensors
        logits, hidden = model(tokens, context.carried)
        context.carried = None if hidden is None else tuple(part.detach() for part in hidden)
        return logits, target

    def score(self, output: Any, target: Tensor, metrics: Metrics, context: StepContext) -> Tensor:
        output, target = output.flatten(0, 1), target.flatten().long()
        if context.purpose != "train":
            output, target = output[target != PADDING], target[target != PADDING]
        return super().score(output, target, metrics, context)

    def measure_loss(self, loss: Tensor, count: int, metrics: Metrics) -> None:
        metrics.record("perplexity", loss.exp(), count, mean="geometric")

    def sample_losses(self, result: StepResult) -> tuple[Tensor, Tensor]:
        """Return the mean loss of each stream's window, weighed by its tokens."""
        flat = result._replace(output=result.output.flatten(0, 1), target=result.target.flatten().long())
        sums = super().sample_losses(flat)[0].view_as(result.target).sum(0)
        tokens = (result.target != PADDING).sum(0)
        return (sums / tokens)[tokens > 0], tokens[tokens > 0]

    @property
    def largest_batch_size(self) -> int:
        return (self.data.rows["train"] - 1) // self.preprocessing.input_shape[0]

    def batch_shape(self, batch_size: int) -> tuple[int, int]:
        return self.preprocessing.input_shape[0], batch_size

    def predict(self, model: Model, inputs: Tensor, dtype: torch.dtype) -> Tensor:
        """Return (texts, window, vocabulary) probabilities for (texts, window) tokens."""
        logits: Tensor = model(inputs.T)[0]
        return logits.transpose(0, 1).to(dtype).softmax(-1)

    @property
    def raw_input(self) -> tuple[tuple[int, ...], str]:
        return self.preprocessing.input_shape, "int64"

    def describe_input(self) -> str:
        return "tokens, by their place in the vocabulary"

    def describe_output(self) -> str:
        return "after each token, the probabilities of the next"

    def generate(self, model: nn.Module, loader: BatchLoader, seed: int) -> str:
        """Return what the model writes after the text's first token."""
        first = next(loader.batches("train", 1)).tensors[0][0, 0]
        drawn = generate(model, first, _GENERATED_TOKENS[str(self.preprocessing.tokens)], seed)
        return self._text([int(first), *drawn])

    def sample_texts(self, result: StepResult) -> list[str] | None:
        return [self._text(stream) for stream in result.target.T.tolist()]

    def _text(self, tokens: list[int]) -> str:
        return join_tokens([self.labels[token] for token in tokens], self.preprocessing)
