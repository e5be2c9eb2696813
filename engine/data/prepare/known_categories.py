"""Dropping the categories that only test rows have, so that those rows have no say in the model's inputs."""

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import ConcatArrays
from trainreel.engine.data.description import Preprocessing
from trainreel.engine.data.prepare.checks.categories import cells_of, count_categories


def as_known_from(rows: Values, table: ConcatArrays, preprocessing: Preprocessing) -> tuple[Preprocessing, Values]:
    """Return the preprocessing with only the categories that these rows have, and the mask of the inputs that stay."""
    [numeric] = preprocessing.raw_shape
    categories, stays = {}, [True] * numeric
    for name, known in preprocessing.categories.items():
        seen = count_categories(cells_of(table, name), rows)
        categories[name] = tuple(category for category in known if category in seen) or known[:1]
        kept = set(categories[name])
        stays += [category in kept for category in known]
    narrowed = preprocessing.model_copy(update={"categories": categories, "stored_shape": (sum(stays),)})
    return narrowed, np.array(stays)
