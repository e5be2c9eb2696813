"""Picking some rows of a run's results by their class and their answer."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from trainreel.engine.analysis.samples import worst_first
from trainreel.engine.arrays import Values

if TYPE_CHECKING:
    from trainreel.engine.analysis.results import Results


class Pick(NamedTuple):
    """Which rows are meant. By default that is all of them."""

    actual: int | None = None
    """A class, or one of the labels where a row can have several."""
    predicted: int | None = None
    only_mistakes: bool = False

    def rows_of(self, results: "Results") -> Values:
        """Return these rows, the worst first."""
        confusion, labelling = results.answers.confusion, results.answers.labelling
        chosen = np.ones(len(results.losses), bool)
        if labelling is not None:
            labels = slice(None) if self.actual is None else [self.actual]
            if self.only_mistakes:
                chosen &= (labelling.actual[:, labels] != labelling.predicted[:, labels]).any(1)
            elif self.actual is not None:
                chosen &= labelling.actual[:, self.actual]
        elif confusion is not None:
            for wanted, found in ((self.actual, confusion.actual), (self.predicted, confusion.predicted)):
                if wanted is not None:
                    chosen &= found == wanted
            if self.only_mistakes:
                chosen &= confusion.actual != confusion.predicted
        return worst_first(results.losses, chosen)
