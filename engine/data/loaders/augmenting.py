"""Seeded flips, rotations and crops of training images. They depend on the seed, the epoch and the position alone."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

from trainreel.engine.data.description import DataDescription, SplitName
from trainreel.engine.data.loaders.base import Batch, BatchLoader
from trainreel.engine.data.loaders.sampler import Span
from trainreel.engine.data.seeding import seeded
from trainreel.engine.settings.recipe import Recipe

MOST_DEGREES = 20
LEAST_CROP = 0.8
"""The share of each side that a crop keeps."""

_BLOCK = 4096


class AugmentingLoader(BatchLoader):
    """Wraps a loader of `(images, target)`, and changes its training images."""

    def __init__(self, loader: BatchLoader, recipe: Recipe, data: DataDescription) -> None:
        self._loader = loader
        self._changes = recipe.data.augment or ()
        self._seed = recipe.training.seed

    def rows(self, split: SplitName) -> int:
        return self._loader.rows(split)

    def get_batch(self, span: Span) -> Batch:
        (images, target), ids = self._loader.get_batch(span)
        blocks = range(span.start // _BLOCK, (span.stop - 1) // _BLOCK + 1)
        draws = torch.cat([_draws(self._seed, span.epoch, block, images.device) for block in blocks])
        flip, turn, zoom, *shift = draws[span.start % _BLOCK :][: len(images)].T
        if "flip" in self._changes:
            images = torch.where(flip.view(-1, 1, 1, 1) < 0, images.flip(-1), images)
        if {"rotate", "crop"} & set(self._changes):
            angle = turn * math.radians(MOST_DEGREES) * ("rotate" in self._changes)
            side = 1 - zoom.abs() * (1 - LEAST_CROP) * ("crop" in self._changes)
            images = _resampled(images, angle, side, shift)
        return Batch((images, target), ids)

    def batches(self, split: SplitName, size: int) -> Iterator[Batch]:
        return self._loader.batches(split, size)

    def wait_for(self, spans: Sequence[Span]) -> int:
        return self._loader.wait_for(spans)

    def close(self) -> None:
        self._loader.close()


@lru_cache(maxsize=4)
def _draws(seed: int, epoch: int, block: int, device: torch.device) -> Tensor:
    """Return the random numbers of many batches, since a copy to a GPU is safe only if it is waited for."""
    draws = seeded(seed, "augment", epoch, block).uniform(-1, 1, (_BLOCK, 5)).astype(np.float32)
    return torch.from_numpy(draws).to(device)


def _resampled(images: Tensor, angle: Tensor, side: Tensor, shift: Sequence[Tensor]) -> Tensor:
    aspect = images.shape[-2] / images.shape[-1]  # the grid is square, so without this a turn would shear
    cos, sin = side * angle.cos(), side * angle.sin()
    matrix = torch.stack([cos, -sin * aspect, shift[0] * (1 - side), sin / aspect, cos, shift[1] * (1 - side)], dim=1)
    grid = affine_grid(matrix.view(-1, 2, 3), list(images.shape), align_corners=False)
    return grid_sample(images, grid, padding_mode="reflection", align_corners=False)
