"""Gradient boosting with scikit-learn's defaults, which is what a network has to beat on a table."""

from collections.abc import Callable
from itertools import count
from typing import Any

from trainreel.engine.arrays import Values

OnRound = Callable[[], None]
"""Is called after each round of trees. It may raise an error to give up."""


def fit_boosting(
    inputs: Values, target: Values, on_round: OnRound, *, has_classes: bool, weights: Values | None = None
) -> Any:
    """Return a fitted `HistGradientBoostingClassifier` or `Regressor` of 100 rounds. `target` is one column."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    rounds = count()

    def ever_better(*_: object, **__: object) -> int:
        """The score for early stopping is the only code that a fit calls between rounds. This one never stops it."""
        on_round()
        return next(rounds)

    kind = HistGradientBoostingClassifier if has_classes else HistGradientBoostingRegressor
    model = kind(early_stopping=True, validation_fraction=None, scoring=ever_better, random_state=0)
    return model.fit(inputs, target, weights)
