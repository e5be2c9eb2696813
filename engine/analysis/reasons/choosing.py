"""Which reasons can be given for some results, and which of their rows to take. No torch."""

import math
from typing import TYPE_CHECKING, Literal

import numpy as np

from trainreel.engine.analysis.samples import spaced_out, worst_first
from trainreel.engine.arrays import Values
from trainreel.engine.data.prepare.input_form import InputForm
from trainreel.engine.tasks.answers import Answers
from trainreel.engine.tasks.responses import responses_of

if TYPE_CHECKING:
    from trainreel.engine.analysis.results import Results

Extreme = Literal["worst", "surest"]
EXTREMES: tuple[Extreme, ...] = ("worst", "surest")
MOST_COLUMNS = 5000
_LEAST_MAPS, _MOST_MAPS = 2, 12
_MAPPED_VALUES = 2**18
"""Fewer samples are mapped at once where they would hold more values, since a large image takes seconds."""


def why_no_reasons(answers: Answers, form: InputForm) -> str:
    """Return why these answers cannot be explained, or "" if they can."""
    if responses_of(answers) is not None and (form.columns or form.extent):
        return ""
    return (
        "Reasons are for a model that takes columns, a signal or an image, and answers with a class, labels or a few "
        "numbers, which this one does not. Export it, and examine it with your own code."
    )


def why_too_many(form: InputForm, most: int = MOST_COLUMNS) -> str:
    """Return why importance is not worked out for so many columns, or "" if it is."""
    if form.columns <= most:
        return ""
    if form.columns <= MOST_COLUMNS:
        return f"The importance of {form.columns:,} columns takes long, so only the Reasons page and evaluate give it."
    return f"Importance is for up to {MOST_COLUMNS:,} columns, and this model has {form.columns:,}. Train on fewer."


def extreme_rows(found: "Results", form: InputForm, extreme: Extreme) -> list[int]:
    """Return as many rows as can be mapped in a moment: those of the highest loss, or each class's of the lowest."""
    rows = worst_first(found.losses)
    if extreme == "surest":
        responses = responses_of(found.answers)
        rows = in_turns(rows[::-1], responses.strata) if responses else rows[::-1]
    most = min(max(_MAPPED_VALUES // math.prod(form.shape), _LEAST_MAPS), _MOST_MAPS)
    chosen: list[int] = spaced_out(rows, found.windows, most).tolist()
    return chosen


def in_turns(rows: Values, strata: Values) -> Values:
    """Return the rows so that the strata take turns. Within a stratum they keep their order."""
    order = np.argsort(strata[rows], kind="stable")
    grouped = strata[rows][order]
    turns = np.empty(len(rows), np.int64)
    turns[order] = np.arange(len(rows)) - np.searchsorted(grouped, grouped)
    taken: Values = rows[np.argsort(turns, kind="stable")]
    return taken
