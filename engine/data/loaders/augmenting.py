"""Seeded flips, rotations and crops of training images. They depend on the seed, the epoch and the position alone."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

from trainreel.engine.data.description import DataDescription, Preprocessing, SplitName
from trainreel.engine.data.loaders.base import Batch, BatchLoader
from trainreel.engine.data.loaders.sampler import Span
from trainreel.engine.data.loaders.wrapping import WrappingLoader
from trainreel.engine.data.seeding import seeded
from trainreel.engine.data.target_layout import squeezed
from trainreel.engine.errors import InputError, listing, shape_text
from trainreel.engine.settings.recipe import Recipe

MOST_DEGREES = 20
LEAST_CROP = 0.8
"""The share of each side that a crop keeps."""

_BLOCK = 4096
_LEAST_SIDE = 4
_FEW_CLASSES = 32

Interpolation = Literal["bilinear", "nearest"]


class AugmentingLoader(WrappingLoader):
    """Wraps a loader of `(images, target)`, and changes its training images. A per-pixel target moves with them."""

    def __init__(self, loader: BatchLoader, recipe: Recipe, data: DataDescription) -> None:
        super().__init__(loader)
        self._changes = recipe.data.augment or ()
        self._seed = recipe.training.seed
        self._target_interpolation = _how_target_moves(data.preprocessing) if recipe.code_rules > 1 else None

    def get_batch(self, span: Span) -> Batch:
        (images, target), ids = self._loader.get_batch(span)
        blocks = range(span.start // _BLOCK, (span.stop - 1) // _BLOCK + 1)
        draws = torch.cat([_draws(self._seed, span.epoch, block, images.device) for block in blocks])
        draws = draws[span.start % _BLOCK :][: len(images)]
        if self._target_interpolation is not None:
            planes = target.reshape(len(target), -1, *images.shape[-2:])
            target = self._moved(planes, draws, self._target_interpolation).reshape(target.shape)
        return Batch((self._moved(images, draws, "bilinear"), target), ids)

    def _moved(self, images: Tensor, draws: Tensor, interpolation: Interpolation) -> Tensor:
        flip, turn, zoom, *shift = draws.T
        if "flip" in self._changes:
            images = torch.where(flip.view(-1, 1, 1, 1) < 0, images.flip(-1), images)
        if {"rotate", "crop"} & set(self._changes):
            angle = turn * math.radians(MOST_DEGREES) * ("rotate" in self._changes)
            side = 1 - zoom.abs() * (1 - LEAST_CROP) * ("crop" in self._changes)
            images = _resampled(images, angle, side, shift, interpolation)
        return images

    def expect(self, coming: Iterator[list[Span]], certain: int) -> None:
        self._loader.expect(([span] for spans in coming for span in spans), 0)

    def batches(self, split: SplitName, size: int) -> Iterator[Batch]:
        return self._loader.batches(split, size)

    def wait_for(self, spans: Sequence[Span]) -> int:
        return self._loader.wait_for(spans)


def _how_target_moves(data: Preprocessing) -> Interpolation | None:
    """Return how a per-pixel target is resampled, or None for a per-sample one. Refuse one that cannot follow."""
    layout, sides = data.target_layout, data.input_shape[-2:]
    if layout is None:
        return None
    shape = squeezed(layout.shape)
    if len(shape) > 1 and shape[-2:] == squeezed(sides):
        are_classes = data.traits.target == "class maps" or 0 < layout.classes <= _FEW_CLASSES
        return "nearest" if are_classes else "bilinear"
    is_flattened = min(sides) >= _LEAST_SIDE and layout.size in (math.prod(sides), math.prod(data.input_shape))
    has_sides = sum(size >= _LEAST_SIDE for size in shape) > 1
    if layout.is_image or has_sides or is_flattened or data.traits.target == "class maps":
        raise InputError(
            f"data.augment moves the pixels of each {shape_text(sides)} image, and cannot move the target "
            f"{listing(data.target)}, which is {shape_text(layout.shape)}, along with them. "
            f"Give a target that ends in {shape_text(sides)}, or leave data.augment out."
        )
    return None


@lru_cache(maxsize=4)
def _draws(seed: int, epoch: int, block: int, device: torch.device) -> Tensor:
    """Return the random numbers of many batches, since a copy to a GPU is safe only if it is waited for."""
    draws = seeded(seed, "augment", epoch, block).uniform(-1, 1, (_BLOCK, 5)).astype(np.float32)
    return torch.from_numpy(draws).to(device)


def _resampled(images: Tensor, angle: Tensor, side: Tensor, shift: Sequence[Tensor], mode: Interpolation) -> Tensor:
    aspect = images.shape[-2] / images.shape[-1]  # the grid is square, so without this a turn would shear
    cos, sin = side * angle.cos(), side * angle.sin()
    matrix = torch.stack([cos, -sin * aspect, shift[0] * (1 - side), sin / aspect, cos, shift[1] * (1 - side)], dim=1)
    values = images.to(torch.promote_types(images.dtype, torch.float32))  # class numbers are exact in float32
    grid = affine_grid(matrix.view(-1, 2, 3), list(images.shape), align_corners=False).to(values.dtype)
    return grid_sample(values, grid, mode, padding_mode="reflection", align_corners=False).to(images.dtype)
