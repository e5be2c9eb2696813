"""A text as parallel streams of tokens. A row is one position in all streams, so a batch is (window, streams)."""

import numpy as np
import torch
from torch import Tensor

from trainreel.engine.arrays import Values
from trainreel.engine.data.loaders.memory import InMemoryLoader
from trainreel.engine.data.prepare.prepared import PreparedData
from trainreel.engine.errors import InputError

PADDING = -100
"""A target that the loss and the metrics skip."""

_SCORING_STREAMS = 32
_SCORING_STREAM_TOKENS = 1024


def text_loader(data: PreparedData, streams: int, window: int, device: torch.device) -> InMemoryLoader:
    """Return a loader that reads the training text as `streams` parallel stretches, `window` tokens at a time."""
    count = len(data.tokens["train"])
    length = (count - 1) // streams
    if length < window:
        raise InputError(
            f"The text has {count:,} tokens to train on, too few for {streams:,} streams with a window of "
            f"{window:,}. Use a longer text, or lower training.batch_size or data.window."
        )
    splits = {
        split: _streams(tokens[: streams * length + 1], streams, device)
        if split == "train"
        else _streams(tokens, min(max(len(tokens) // _SCORING_STREAM_TOKENS, 1), _SCORING_STREAMS), device)
        for split, tokens in data.tokens.items()
    }
    return InMemoryLoader(splits, seed=0)


def _streams(tokens: Values, count: int, device: torch.device) -> tuple[Tensor, ...]:
    """Return each token and the one after it, cut into `count` columns."""
    extra = -(len(tokens) - 1) % count
    padded = np.pad(tokens[:-1], (0, extra)), np.pad(tokens[1:], (0, extra), constant_values=PADDING)
    return tuple(torch.from_numpy(side).view(count, -1).T.contiguous().to(device) for side in padded)
