"""The data of the built-in examples."""

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.source import Shard, Source, in_memory_array


def read(name: str) -> Source:
    arrays = {"digits": _digits, "diabetes": _diabetes, "spirals": _spirals}[name]()
    return Source([Shard(name, {key: in_memory_array(values) for key, values in arrays.items()})])


def _digits() -> dict[str, Values]:
    from sklearn.datasets import load_digits

    digits = load_digits()
    return {"images": digits.images.astype(np.float32), "label": digits.target}


def _diabetes() -> dict[str, Values]:
    from sklearn.datasets import load_diabetes

    diabetes = load_diabetes(scaled=False)
    return {"features": diabetes.data, "target": diabetes.target}


def _spirals(arms: int = 3, points: int = 500) -> dict[str, Values]:
    random = np.random.RandomState(0)
    label = np.repeat(np.arange(arms), points)
    radius = np.sqrt(random.uniform(0.005, 1, len(label)))
    angle = 2 * np.pi * (1.25 * radius + label / arms)
    place = radius[:, None] * np.stack([np.cos(angle), np.sin(angle)], axis=1)
    return {"features": place + random.normal(0, 0.04, place.shape), "label": label}
