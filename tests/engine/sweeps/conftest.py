from pathlib import Path

import numpy as np
import pytest

from trainreel.engine.settings.recipe_files import recipe_for


@pytest.fixture
def table():
    """Returns the recipe of a short run on 90 rows of three classes, with these settings."""
    random = np.random.default_rng(0)
    rows = [(*(random.normal(size=3) + label).round(3), "abc"[label]) for label in [0, 1, 2] * 30]
    Path("rows.csv").write_text("\n".join(["x,y,z,target", *(",".join(map(str, row)) for row in rows)]))
    short = {"model.hidden": [8], "stop.max_epochs": 3, "training.batch_size": 16, "data.validation_fraction": 0.2}
    return lambda settings=None: recipe_for("rows.csv", short | (settings or {}))
