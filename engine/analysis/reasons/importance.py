"""Permutation importance: how far a model's score falls when one column is shuffled among the rows."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from trainreel.engine.analysis.reasons.choosing import in_turns
from trainreel.engine.analysis.reasons.columns import input_columns
from trainreel.engine.analysis.reasons.probe import Probe
from trainreel.engine.analysis.reasons.records import Importance
from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.seeding import seeded
from trainreel.engine.tasks.responses import responses_of

SHUFFLES = 5
_LEAST_ROWS, _MOST_ROWS = 100, 2000
_ANSWERS, _VALUES = 200_000, 2**22
"""Fewer rows are taken where the model would have to give more answers, or the rows would hold more values."""


def permutation_importance(probe: Probe, split: SplitName, strata: Values, folds: int = 1) -> Importance:
    """Shuffle each column of a split, whose rows have these `strata`. It may be one of several folds."""
    columns, seed = input_columns(probe), probe.built.header.recipe.training.seed
    affordable = min(_ANSWERS // (SHUFFLES * len(columns)), _VALUES // math.prod(probe.form.shape), _MOST_ROWS)
    count = max(affordable // folds, _LEAST_ROWS)
    # A sample keeps the rows of a rare class. The values that they get are from rows drawn evenly, as in a whole split.
    drawn = seeded(seed, "importance").permutation(len(strata))
    scored, givers = np.sort(in_turns(drawn, strata)[:count]), np.sort(drawn[:count])
    (inputs, target), (given, _) = probe.read(split, scored, givers)

    probe.begin("Shuffling the columns", len(scored) * (2 + SHUFFLES * len(columns)))
    responses = responses_of(probe.answers(inputs, target))
    assert responses is not None, "the results had some"
    unshuffled = responses.scores(probe.responses(inputs, target))
    orders = [torch.from_numpy(order).to(given.device) for order in _shuffles(seed, len(scored))]
    falls = np.empty((len(columns), SHUFFLES, len(unshuffled)))
    for number, column in enumerate(columns):
        own = inputs[:, column.places].clone()
        for shuffle, order in enumerate(orders):
            inputs[:, column.places] = given[:, column.places][order]
            falls[number, shuffle] = unshuffled - responses.scores(probe.responses(inputs, target))
        inputs[:, column.places] = own
    names = tuple(column.name for column in columns)
    return Importance(names=names, falls=falls, unshuffled=unshuffled[None], rows=len(scored), all_rows=len(strata))


def pooled_importance(folds: Sequence[Importance]) -> Importance:
    """Return the importance over several folds. A column that one fold's model lacks is unknown in that fold."""
    names = tuple(dict.fromkeys(name for fold in folds for name in fold.names))
    falls = []
    for fold in folds:
        by_name, unknown = dict(zip(fold.names, fold.falls, strict=True)), np.full(fold.falls.shape[1:], np.nan)
        falls.append([by_name.get(name, unknown) for name in names])
    return Importance(
        names=names,
        falls=np.concatenate(falls, axis=1),
        unshuffled=np.concatenate([fold.unshuffled for fold in folds]),
        rows=sum(fold.rows for fold in folds),
        all_rows=sum(fold.all_rows for fold in folds),
    )


def _shuffles(seed: int, rows: int) -> Iterator[Values]:
    """Yield the orders that scikit-learn's `permutation_importance` takes for this seed, so that the two agree.

    That function cannot move a category's one-hot values together, and cannot be cancelled.
    """
    random = np.random.RandomState(np.random.RandomState(seed).randint(2**31, dtype=np.int64))
    step, order = np.arange(rows), np.arange(rows)
    for _ in range(SHUFFLES):
        random.shuffle(step)
        order = order[step]
        yield order
