"""Optuna's part in a sweep: drawing the next candidate, and saying which are not worth finishing."""

import json
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState
from pydantic import JsonValue

from trainreel.engine.settings.sweeps import Sweep, Values
from trainreel.engine.settings.variations import Choices, Span, Variation

_UNJUDGED_STAGES = 3
_JUDGES = 4
"""The candidates that must have finished before any is pruned."""
_TRIES = 20


class Search:
    """An Optuna study in memory, in which lower scores are better. The file has all it takes to make it again."""

    def __init__(self, sweep: Sweep, drawn: Sequence[Values]) -> None:
        self._sweep = sweep
        self._distributions = {key: _distribution(variation) for key, variation in sweep.vary.items()}
        self._trials: list[optuna.Trial] = []
        self._open: set[int] = set()
        self._seen: set[str] = set()
        at_random = min(max((sweep.trials or 0) // 3, _JUDGES), 10)
        seed = (sweep.recipe.training.seed + len(drawn)) % 2**32  # or a resumed search would draw its first ones again
        has_one_run = sweep.seeds == 1 and not sweep.folds
        with _quiet():
            self._study = optuna.create_study(
                sampler=optuna.samplers.TPESampler(n_startup_trials=at_random, seed=seed),
                pruner=optuna.pruners.MedianPruner(_JUDGES, n_warmup_steps=_UNJUDGED_STAGES if has_one_run else 0),
            )
        for values in drawn:
            self._keep(self._ask_for(values), values)
        if not drawn:  # so that the best is never worse than what the user had
            self._enqueue(sweep.first)

    def draw(self) -> Values | None:
        """Return the values of a candidate that is new, or None if none can be found."""
        for _ in range(_TRIES):
            trial = self._study.ask(self._distributions)
            values = self._sweep.applicable({key: self._value(key, each) for key, each in trial.params.items()})
            if _identity(values) not in self._seen:
                return self._keep(trial, values)
            self._study.tell(trial, state=TrialState.FAIL)
        untried = (values for values in self._sweep.combinations() if _identity(values) not in self._seen)
        other = next(untried, None)
        return None if other is None else self._keep(self._ask_for(other), other)

    def is_hopeless(self, candidate: int, stage: int, score: float) -> bool:
        """Take a score that a candidate has on the way, and say whether it trails the median of those that finished."""
        if candidate not in self._open:
            return False
        trial = self._trials[candidate - 1]
        with _quiet():
            trial.report(score, stage)
            return trial.should_prune()

    def tell(self, candidate: int, score: float | None) -> None:
        """Take a candidate's final score. With None it was pruned or it failed, and the search steers away from it."""
        if candidate in self._open:
            self._open.remove(candidate)
            is_scored = score is not None and math.isfinite(score)
            state = TrialState.COMPLETE if is_scored else TrialState.PRUNED
            with _quiet():
                self._study.tell(self._trials[candidate - 1], score if is_scored else None, state)

    def _ask_for(self, values: Values) -> optuna.Trial:
        self._enqueue(values)
        return self._study.ask(self._distributions)

    def _enqueue(self, values: Values) -> None:
        vary = self._sweep.vary
        places = {key: vary[key].values.index(each) for key, each in values.items() if isinstance(vary[key], Choices)}
        self._study.enqueue_trial(values | places)

    def _keep(self, trial: optuna.Trial, values: Values) -> Values:
        self._trials.append(trial)
        self._open.add(len(self._trials))
        self._seen.add(_identity(values))
        return values

    def _value(self, key: str, drawn: float) -> JsonValue:
        variation = self._sweep.vary[key]
        return variation.rounded(drawn) if isinstance(variation, Span) else variation.values[int(drawn)]


def _distribution(variation: Variation) -> BaseDistribution:
    if isinstance(variation, Choices):  # by their places, since Optuna takes no lists as choices
        return CategoricalDistribution(range(len(variation.values)))
    if variation.is_whole:
        return IntDistribution(int(variation.low), int(variation.high), log=variation.is_logarithmic)
    return FloatDistribution(variation.low, variation.high, log=variation.is_logarithmic)


def _identity(values: Values) -> str:
    return json.dumps(values, sort_keys=True)


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence Optuna's log and its warning on a stage that is reported twice, and leave a user's own studies alone."""
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        optuna.logging.set_verbosity(before)
