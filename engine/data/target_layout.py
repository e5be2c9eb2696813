"""The shape of a target that has many values for each sample, such as an image or a class for each pixel."""

from math import prod

import numpy as np
from pydantic import BaseModel

from trainreel.engine.arrays import Values


class TargetLayout(BaseModel, frozen=True):
    """How one sample's target is stored, and how it is arranged for the model."""

    stored_shape: tuple[int, ...]
    transpose: tuple[int, ...]
    """The order of the stored axes that puts the channels first."""
    is_image: bool = False
    """Whether its last two axes are rows and columns of pixels. These are then scaled and scored as one column."""
    classes: int = 0
    """If its values could be class numbers, the highest plus 1. Values outside that range mark what has no class."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape as arranged."""
        return tuple(self.stored_shape[axis] for axis in self.transpose)

    @property
    def size(self) -> int:
        return prod(self.stored_shape)

    @property
    def stored_order(self) -> tuple[int, ...]:
        """The order of a batch's axes that undoes `arranged`."""
        return (0, *(int(axis) + 1 for axis in np.argsort(self.transpose)))

    def arranged(self, stored: Values) -> Values:
        """Return stored rows, which may be flat, as (rows, *shape)."""
        rows = stored.reshape(-1, *self.stored_shape)
        return np.ascontiguousarray(rows.transpose(0, *(axis + 1 for axis in self.transpose)))


def squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return a shape without its axes of size 1."""
    return tuple(size for size in shape if size != 1)
