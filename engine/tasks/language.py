"""Language modelling: classifying the token that comes next, along parallel streams of a text."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from trainreel.engine.data.description import DataDescription
from trainreel.engine.data.loaders.base import Batch, BatchLoader
from trainreel.engine.data.loaders.text import PADDING
from trainreel.engine.data.prepare.text import join_tokens
from trainreel.engine.errors import InputError
from trainreel.engine.models.language import LanguageModel, generate
from trainreel.engine.models.token_calls import Calling, Found, find_calling
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.tasks.classification import Classification
from trainreel.engine.tasks.metrics import Metrics
from trainreel.engine.tasks.outputs import looking_at
from trainreel.engine.tasks.probabilities import as_probabilities
from trainreel.engine.tasks.step import Model, StepContext, StepResult
from trainreel.engine.tasks.user_functions import UserFunctions

_GENERATED_TOKENS = {"characters": 400, "words": 80}
_FAULTS = {
    "unsteady": "The model gives other logits each time that it reads the same tokens, so its axes and its causal "
    "mask could not be checked. Have it keep nothing between calls but the memory that it returns.",
    "sees later tokens": "The model's output at a position depends on later tokens, so it can read the answer, and "
    "its perplexity means nothing. Give its attention a causal mask, pad convolutions on the left only, and use no "
    "bidirectional layer.",
    "mixes streams": "The model's output for one text of a batch depends on the others, whichever way round the "
    "tokens are given. Check that its layers agree on batch_first, and that no reshape stands for a transpose.",
}


class Language(Classification):
    """Predicts each next token. A batch is (window, streams), and `training.batch_size` counts the streams."""

    sample_axes = 2

    def __init__(self, data: DataDescription, recipe: Recipe, functions: UserFunctions, device: torch.device) -> None:
        super().__init__(data, recipe, functions, device)
        self._window = self.preprocessing.input_shape[0]
        self._calling: Calling | None = None

    # How the model is called.

    def examine(self, model: nn.Module, batch: Batch) -> None:
        if self._has_fixed_calling(model):
            super().examine(model, batch)
            return
        has_step = self.functions.training_step is not None
        try:
            found = self._find_calling(model, self.device)
        except InputError as error:
            if not has_step:
                raise
            self.notes.append(f"No text is generated, since only training_step can call the model. {error}")
            self.output_kind = "raw"
            return
        self._judge(found)
        self.notes.append(self._calling_note(found.calling))
        super().examine(model, batch)

    def _has_fixed_calling(self, model: Model) -> bool:
        """Say whether the model is called as the built-in LSTM is. Under code rules 1, every model is."""
        return isinstance(model, LanguageModel) or self.code_rules == 1

    def _find_calling(self, model: nn.Module, device: torch.device) -> Found:
        found = find_calling(model, self._window, len(self.labels), device)
        self._calling = found.calling
        return found

    def _call(self, model: Model, tokens: Tensor, memory: Any = None) -> tuple[Tensor, Any]:
        """Return (window, streams, vocabulary) logits and the new memory. A stored run's model is tried first here."""
        if self._calling is None and isinstance(model, nn.Module) and not self._has_fixed_calling(model):
            self._find_calling(model, tokens.device)
        return (self._calling or Calling())(model, tokens, memory)

    def _judge(self, found: Found) -> None:
        """Refuse a model that cannot be a language model of this text, or note its fault if it may train anyway."""
        count = len(self.labels)
        if found.width < count and not self.functions.has_loss:
            raise InputError(
                f"The model gives {found.width:,} logits for each token, but this text's vocabulary is {count:,}. "
                "Size its last layer by that: a class in a model file is given it as vocab_size."
            )
        if not found.fault:
            return
        # A user's step may hide the later tokens itself, and a model with a memory has always been allowed to train.
        if not (found.fault == "unsteady" or self.functions.training_step or found.calling.second == "memory"):
            raise InputError(_FAULTS[found.fault])
        self.notes.append(_FAULTS[found.fault])

    def _calling_note(self, calling: Calling) -> str:
        order = "The windows are read in order, whatever training.shuffle says."
        if self.functions.training_step:
            return (
                f"training_step gets (tokens, next_tokens) as (batch, window). {order} To generate text, the model "
                f"is given tokens as {calling.layout}."
            )
        if calling.second == "memory":
            return f"The model is given tokens as {calling.layout}, and the memory that it last returned. {order}"
        return f"The model is given tokens as {calling.layout}, and sees nothing before the window. {order}"

    def _output_in_step(self, model: nn.Module, batch: Batch) -> Any:
        return self.forward(model, batch, StepContext("validate"))[0]

    # The step.

    def step(self, model: Model, batch: Batch, metrics: Metrics, context: StepContext) -> StepResult:
        if not self.functions.step_for(is_training=context.purpose == "train"):
            return super().step(model, batch, metrics, context)
        tokens, target = batch.tensors
        if context.purpose == "train" or not (target == PADDING).any():
            loss = self._users_step(model, tokens, target, metrics, context)
        else:
            loss = self._users_step_without_padding(model, batch, metrics, context)
        return StepResult(loss, None, target, partial(self._users_stream_losses, model, batch))

    def _users_step(
        self, model: Model, tokens: Tensor, target: Tensor, metrics: Metrics, context: StepContext
    ) -> Tensor:
        """Give a user's step int64 (streams, window) tokens. Each token is a sample, so means are weighed by them."""
        pair = tuple(side.T.long().contiguous() for side in (tokens, target))
        loss = super().step(model, Batch(pair, torch.arange(target.numel())), metrics, context).loss
        if "perplexity" not in self._user_metrics:  # a step whose loss has further terms gives its own
            self.measure_loss(loss.detach(), target.numel(), metrics)
        return loss

    def _users_step_without_padding(self, model: Model, batch: Batch, metrics: Metrics, context: StepContext) -> Tensor:
        """Take the step on the streams of each length in turn, since a user's loss may not know to skip padding."""
        tokens, target = batch.tensors
        lengths, pieces = (target != PADDING).sum(0), Metrics()
        for length in sorted(set(lengths.tolist()) - {0}):
            streams = lengths == length
            self._users_step(model, tokens[:length, streams], target[:length, streams], pieces, context)
            pieces.end_step()
        for name, series in pieces.collect().items():
            metrics.record(name, series.overall(), float(series.weights.sum()), mean=series.mean)
        return torch.tensor(pieces.means()["loss"], device=target.device)

    def _users_stream_losses(self, model: Any, batch: Batch) -> Tensor:
        """Return the loss of each stream that has tokens, by giving a user's step one at a time in eval mode."""
        tokens, target = batch.tensors
        with looking_at(model), torch.no_grad():
            parts = [(slice(length), slice(stream, stream + 1)) for stream, length in _lengths(target) if length]
            losses = [
                self._users_step(model, tokens[part], target[part], Metrics(), StepContext("score")) for part in parts
            ]
        return torch.stack([loss.reshape(()) for loss in losses])

    def forward(self, model: Model, batch: Batch, context: StepContext) -> tuple[Any, Tensor]:
        """Run the model from the memory that the last batch left, with no gradient through that memory."""
        tokens, target = batch.tensors
        logits, context.carried = self._call(model, tokens, context.carried)
        return logits, target

    def takes_width(self, logits: int) -> bool:
        """Accept more logits than tokens, since a model may round its vocabulary up for speed."""
        return logits == len(self.labels) or (logits > len(self.labels) and self.code_rules > 1)

    def score(self, output: Any, target: Tensor, metrics: Metrics, context: StepContext) -> Tensor:
        output, target = output.flatten(0, 1), target.flatten().long()
        if context.purpose != "train":
            output, target = output[target != PADDING], target[target != PADDING]
        return super().score(output, target, metrics, context)

    def measure_loss(self, loss: Tensor, count: int, metrics: Metrics) -> None:
        metrics.record("perplexity", loss.exp(), count, mean="geometric")

    def sample_losses(self, result: StepResult) -> tuple[Tensor, Tensor]:
        """Return the mean loss of each stream's window, weighed by its tokens."""
        tokens = (result.target != PADDING).sum(0)
        if result.each_loss is not None:
            return result.each_loss(), tokens[tokens > 0]
        flat = result._replace(output=result.output.flatten(0, 1), target=result.target.flatten().long())
        sums = super().sample_losses(flat)[0].view_as(result.target).sum(0)
        return (sums / tokens)[tokens > 0], tokens[tokens > 0]

    # What `training.batch_size` means.

    @property
    def largest_batch_size(self) -> int:
        return (self.data.rows["train"] - 1) // self._window

    def batch_shape(self, batch_size: int) -> tuple[int, int]:
        return self._window, batch_size

    # From outputs to answers.

    def own_output(self, model: Model, inputs: Tensor) -> Tensor:
        """Return (texts, window, vocabulary) logits for (texts, window) tokens, whichever axes the model takes."""
        return self._call(model, inputs.T)[0].transpose(0, 1)

    def read_output(self, output: Tensor, dtype: torch.dtype) -> Tensor:
        """Return the probabilities of the vocabulary's tokens, along the last axis."""
        if output.shape[-1] < len(self.labels):
            raise InputError(f"The model gives {output.shape[-1]:,} values for a token, fewer than its vocabulary.")
        return as_probabilities(output.to(dtype), self.output_kind, -1)[..., : len(self.labels)]

    @property
    def raw_input(self) -> tuple[tuple[int, ...], str]:
        return self.preprocessing.input_shape, "int64"

    def describe_input(self) -> str:
        return "tokens, by their place in the vocabulary"

    def describe_output(self) -> str:
        return "after each token, the probabilities of the next"

    def generate(self, model: nn.Module, loader: BatchLoader, seed: int) -> str:
        """Return what the model writes after the text's first token."""
        if self.output_kind == "raw":
            return ""

        def chances_after(tokens: Tensor, memory: Any) -> tuple[Tensor, Any]:
            logits, memory = self._call(model, tokens, memory)
            return as_probabilities(logits[-1, 0].float(), self.output_kind, 0)[: len(self.labels)], memory

        first = next(loader.batches("train", 1)).tensors[0][0, 0]
        drawn = generate(chances_after, first, _GENERATED_TOKENS[str(self.preprocessing.tokens)], self._window, seed)
        return self._text([int(first), *drawn])

    def sample_texts(self, result: StepResult) -> list[str] | None:
        return [self._text(stream) for stream in result.target.T.tolist()]

    def _text(self, tokens: list[int]) -> str:
        return join_tokens([self.labels[token] for token in tokens], self.preprocessing)


def _lengths(target: Tensor) -> list[tuple[int, int]]:
    """Return each stream's number, and how many of its targets are no padding."""
    return list(enumerate((target != PADDING).sum(0).tolist()))
