"""The LSTM that predicts the next token, and text drawn from it."""

import torch
from torch import Tensor, nn

Memory = tuple[Tensor, ...] | None
"""What a recurrent model carries from one batch to the next."""


class LanguageModel(nn.Module):
    """An embedding, an LSTM and a linear layer, which give the logits of each next token."""

    def __init__(self, vocabulary: int, units: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, _embedding_size(units))
        self.lstm = nn.LSTM(_embedding_size(units), units, layers, dropout=dropout if layers > 1 else 0.0)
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


def generate(model: nn.Module, first: Tensor, count: int, seed: int) -> list[int]:
    """Sample `count` tokens after `first`, leaving torch's global generator alone. Non-finite output ends it early."""
    random = torch.Generator().manual_seed(seed)
    token, memory, drawn = first.view(1, 1), None, []
    for _ in range(count):
        logits, memory = model(token, memory)
        chances = logits.view(-1).softmax(0).cpu()
        if not chances.isfinite().all():
            break
        token = torch.multinomial(chances, 1, generator=random).view(1, 1).to(first.device)
        drawn.append(int(token))
    return drawn


def _embedding_size(units: int) -> int:
    return max(units // 2, 1)
