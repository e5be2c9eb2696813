"""The LSTM that predicts the next token, and text drawn from any language model."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

Memory = tuple[Tensor, ...] | None
"""What a recurrent model carries from one batch to the next."""
NextChances = Callable[[Tensor, Any], tuple[Tensor, Any]]
"""Maps (length, 1) tokens and a memory to the probabilities of the token after them, and the new memory."""


class StackedLSTM(nn.LSTM):
    """An LSTM whose dropout between layers draws from torch's generator, which that of a GPU's own kernel does not."""

    def __init__(self, inputs: int, units: int, layers: int, dropout: float) -> None:
        super().__init__(inputs, units, layers)
        self.dropout_between = dropout if layers > 1 else 0.0

    def forward(self, states: Tensor, memory: Any = None) -> tuple[Tensor, Any]:  # type: ignore[override]
        if not (self.training and self.dropout_between):
            return super().forward(states, memory)
        zeros = states.new_zeros(self.num_layers, states.shape[1], self.hidden_size)
        hidden, cell = memory or (zeros, zeros)
        last = []
        for layer, weights in enumerate(self.all_weights):
            states = nn.functional.dropout(states, self.dropout_between) if layer else states
            before = hidden[layer : layer + 1], cell[layer : layer + 1]
            states, *after = torch.lstm(states, before, [*weights], True, 1, 0.0, True, False, False)
            last.append(after)
        return states, tuple(map(torch.cat, zip(*last, strict=True)))


class LanguageModel(nn.Module):
    """An embedding, an LSTM and a linear layer, which give the logits of each next token."""

    def __init__(self, vocabulary: int, units: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, _embedding_size(units))
        self.lstm = StackedLSTM(_embedding_size(units), units, layers, dropout)
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(units, vocabulary)

    def forward(self, tokens: Tensor, memory: Memory = None) -> tuple[Tensor, Memory]:
        """Map (length, streams) tokens to (length, streams, vocabulary) logits, and the LSTM's new state."""
        states, memory = self.lstm(self.dropout(self.embedding(tokens)), memory)
        return self.output(self.dropout(states)), memory


def language_model_code(vocabulary: int, units: int, layers: int, dropout: float) -> str:
    return (
        "from torch import nn\nmodel = nn.ModuleDict({  # apply in this order, to tokens shaped (length, batch)\n"
        f'    "embedding": nn.Embedding({vocabulary}, {_embedding_size(units)}),\n'
        f'    "lstm": nn.LSTM({_embedding_size(units)}, {units}, {layers}),\n'
        f'    "output": nn.Linear({units}, {vocabulary}),\n'
        "})"
    )


def generate(chances_after: NextChances, first: Tensor, count: int, window: int, seed: int) -> list[int]:
    """Sample `count` tokens after `first`, leaving torch's global generator alone. Non-finite output ends it early.

    A model with a memory reads each token once. Any other reads the last `window` tokens each time.
    """
    random = torch.Generator().manual_seed(seed)
    text, memory = [int(first)], None
    for _ in range(count):
        unread = text[-window:] if memory is None else text[-1:]
        chances, memory = chances_after(first.new_tensor(unread)[:, None], memory)
        chances = chances.cpu()
        if not (chances.isfinite().all() and chances.sum() > 0):
            break
        text.append(int(torch.multinomial(chances, 1, generator=random)))
    return text[1:]


def _embedding_size(units: int) -> int:
    return max(units // 2, 1)
