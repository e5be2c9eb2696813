"""Categories that no training row has."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.concat import ConcatArrays
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.source import Texts, column_of
from trainreel.engine.data.timing import counted
from trainreel.engine.errors import listing


def cells_of(concat: ConcatArrays, name: str) -> Texts:
    """Return a categorical input's cells, spelt as in training."""
    return column_of(concat.shards[0].arrays[name]).texts()


def count_categories(cells: Texts, rows: Values | None = None) -> Counter[str]:
    """Count the rows of each category, in all the rows or in a mask of them. Missing cells are not counted."""
    counts: Counter[str] = Counter()
    by_code = np.bincount(cells.codes if rows is None else cells.codes[rows])
    for code in np.flatnonzero(by_code).tolist():
        if category := cells.distinct[code]:
            counts[category] += int(by_code[code])
    return counts


def unseen_categories(counts: Counter[str], trained: Collection[str]) -> Counter[str]:
    known = set(trained)
    return Counter({category: rows for category, rows in counts.items() if category not in known})


def unseen_finding(name: str, unseen: Counter[str], subject: str, *, is_warning: bool = True) -> Finding:
    """Say what a column has that training never saw. `subject` names the rows, as in "the test split"."""
    examples = listing((category[:40] for category, _ in unseen.most_common()), most=8)
    rows = counted(unseen.total(), "row")
    text = f"{name} has {examples}, which training never saw, in {rows} of {subject}. The model cannot use it there."
    return Finding(kind="unseen category", text=text, column=name, is_warning=is_warning)
