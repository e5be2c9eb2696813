"""Data whose answer is known to rest on two columns, on one patch of an image, or on one stretch of a signal."""

import numpy as np
from samples import npz, table

ADAM = {"optimizer.kind": "adam", "optimizer.learning_rate": 0.02, "training.batch_size": 32}
ADAM |= {"stop.max_steps": 60, "data.validation_fraction": 0.3}
LEARNS = ADAM | {"model.hidden": [16]}
PATCH, STRETCH = np.s_[4:8, 14:18], np.s_[70:80]


def doses(name="doses.csv", rows=400, seed=0):
    """A high dose or the ward east makes a patient ill. Age, weight and colour do nothing."""
    random = np.random.RandomState(seed)
    dose, ward = random.uniform(100, 500, rows).round(1), random.choice(["east", "north", "west"], rows)
    return table(
        name,
        age=random.randint(20, 90, rows),
        ward=ward,
        dose=dose,
        colour=random.choice(["red", "green"], rows),
        weight=random.normal(70, 9, rows).round(1),
        state=np.where(dose + 200 * (ward == "east") > 430, "ill", "well"),
    )


def marked(shape, place, rows=200):
    """Noise, in which the samples of class 1 are brighter at one place. They are sorted by class."""
    x, y = np.random.RandomState(0).randn(rows, *shape).astype(np.float32), np.arange(rows) * 2 // rows
    x[(slice(rows // 2, None), *np.index_exp[place])] += 3
    return x, y


def patches():
    x, y = marked((16, 20), PATCH)
    return npz("patches.npz", x=x, y=y)


def stretches():
    """Only the second of three channels has the mark."""
    x, y = marked((3, 100), (1, STRETCH))
    return npz("stretches.npz", x=x, y=y)
