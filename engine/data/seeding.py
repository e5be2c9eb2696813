"""Random numbers that are a function of the seed and of where they are used."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from trainreel.engine.settings.recipe import Recipe

_SPREAD, _STRIDE = 0x85EBCA6B, 0x9E3779B1  # odd, so that no two of 2³² places share a number


def seeded(seed: int, purpose: str, *position: int) -> np.random.RandomState:
    """Return a generator that depends on the arguments alone. NumPy never changes RandomState's output."""
    return np.random.RandomState([seed, *purpose.encode(), *position])


def split_seed(recipe: Recipe) -> int:
    """Return the seed that decides which rows are held out."""
    return recipe.training.seed if recipe.data.split_seed is None else recipe.data.split_seed


def seed_python_and_numpy(seed: int, place: int) -> None:
    """Seed the two generators that a user's code may draw on besides torch's. That is quicker than to save them."""
    number = (seed * _SPREAD + place * _STRIDE) % 2**32
    random.seed(number)
    np.random.seed(number)


@contextmanager
def python_and_numpy_kept() -> Iterator[None]:
    """Afterwards, give the caller those two generators back as they were."""
    python, numpy = random.getstate(), np.random.get_state(legacy=False)
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
