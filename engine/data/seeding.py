"""Random numbers that are a function of the seed and of where they are used."""

import numpy as np


def seeded(seed: int, purpose: str, *position: int) -> np.random.RandomState:
    """A generator that depends on its arguments alone. NumPy keeps RandomState's output fixed for good."""
    return np.random.RandomState([seed, *purpose.encode(), *position])
