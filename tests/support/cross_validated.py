"""A small table, and a cross-validation of it in `a.reel`: three folds, and their final model as run 4."""

from pathlib import Path

import numpy as np
import pytest
from samples import SMALL, table
from thread_worker import use_thread_worker

from trainreel.engine.settings.recipe_files import recipe_for
from trainreel.engine.settings.sweeps import Sweep
from trainreel.engine.sweeps.sweeper import Sweeper


def checkers(rows=200):
    """Two classes in opposite quarters of a plane, which boosting learns, and a linear model or a few steps do not."""
    x = np.random.RandomState(0).uniform(-1, 2, (rows, 3)).round(3)
    return table(a=x[:, 0], b=x[:, 1], c=x[:, 2], kind=np.where((x[:, 0] > 0) == (x[:, 1] > 0), "even", "odd"))


def cross_validate(recipe=None, vary=None, **options):
    recipe = recipe or recipe_for(checkers(), SMALL | {"stop.max_steps": 6})
    with pytest.MonkeyPatch.context() as monkeypatch:
        use_thread_worker(monkeypatch)
        return Sweeper(Path("a.reel"), lambda event: None, **options).start(Sweep.read(recipe, vary or {}, folds=3))
