"""A user's own language models, on the accelerator."""

import pytest
import torch
from samples import prose
from torch import nn

from trainreel.engine import train

TINY = {"training.batch_size": 4, "data.window": 8, "stop.max_steps": 2, "data.tokens": "words"}


class Sums(nn.Embedding):
    def forward(self, tokens):
        return super().forward(tokens).cumsum(0)


class Remembers(nn.Embedding):
    def init_hidden(self, streams):
        return torch.zeros(streams, self.embedding_dim)  # on the CPU

    def forward(self, tokens, hidden):
        logits = super().forward(tokens).cumsum(1) + hidden[:, None]
        return logits, logits[:, -1].tanh()


@pytest.mark.parametrize(("kind", "layout"), [(Sums, "(window, batch)"), (Remembers, "(batch, window)")])
def test_the_axes_are_found_and_the_memory_follows_the_model(kind, layout, device):
    run = train(prose(), "a.reel", TINY, model=kind(10, 10))
    assert run["plan"]["device"] == str(device)
    assert any(f"tokens as {layout}" in note["text"] for note in run["notes"])
