"""Gradient boosting with scikit-learn's defaults, which is what a network has to beat on a table."""

from collections.abc import Callable
from itertools import count
from typing import Any

from trainreel.engine.arrays import Values

OnRound = Callable[[], None]
"""A function that is called after each round of trees. It may raise an error to cancel the fit."""


def fit_boosting(
    inputs: Values, target: Values, on_round: OnRound, *, has_classes: bool, weights: Values | None = None
) -> Any:
    """Return a fitted `HistGradientBoostingClassifier` or `Regressor` of 100 rounds. `target` is one column."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    rounds = count()

    def ever_better(*_: object, **__: object) -> int:
        """Report a round, and return a rising score. A fit calls no other code between its rounds."""
        on_round()
        return next(rounds)

    kind = HistGradientBoostingClassifier if has_classes else HistGradientBoostingRegressor
    model = kind(early_stopping=True, validation_fraction=None, scoring=ever_better, random_state=0)
    return model.fit(inputs, target, weights)
