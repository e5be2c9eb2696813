"""Random numbers that are a function of the seed and of where they are used."""

import numpy as np


def seeded(seed: int, purpose: str, *position: int) -> np.random.RandomState:
    """Return a generator that depends on the arguments alone. NumPy never changes RandomState's output."""
    return np.random.RandomState([seed, *purpose.encode(), *position])
