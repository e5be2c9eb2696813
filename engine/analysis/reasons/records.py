"""The reasons that were found for a model's answers, and the words for them that every view shares. No torch."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from trainreel.engine.analysis.samples import Sample
from trainreel.engine.arrays import Values
from trainreel.engine.tasks.responses import Responses

IMPORTANCE_LIMIT = "It shows what this model relies on, not causes, and columns that say the same can hide each other."
CURVE_LIMIT = (
    "It shows the model's answer, not cause and effect, and tries values that may never go with a row's others."
)
MAP_LIMIT = "It shows where the model looks, not what it sees there, and it can miss evidence that is spread all over."
_MOST_LISTED = 20
_FEW_ROWS, _TOO_FEW = 50, ", which are too few to trust the order"
_IN_REPORT = "To see them drawn, export the run to a report, as report.html."


class Ranked(NamedTuple):
    """One column's importance: the mean and the standard deviation of the score's fall."""

    name: str
    mean: float
    sd: float

    def text(self, responses: Responses) -> str:
        return "–" if np.isnan(self.mean) else f"{responses.score_text(self.mean)} ± {responses.score_text(self.sd)}"


@dataclass(frozen=True, kw_only=True)
class Importance:
    """How far the model's score falls when each column is shuffled among the rows."""

    names: tuple[str, ...]
    falls: Values
    """(columns, shuffles, scores), with the shuffles of all folds together."""
    unshuffled: Values
    """(folds, scores). A single run counts as one fold."""
    rows: int
    all_rows: int

    def ranked(self, number: int | None = None) -> list[Ranked]:
        """Return the columns, the most important first: for one target or label, or else for the mean of all."""
        falls = self._chosen(self.falls, number)
        means = _mean_of_known(falls)
        sds = np.sqrt(_mean_of_known(np.square(falls - means[:, None])))
        order = np.argsort(-means, kind="stable")
        return [Ranked(self.names[column], float(means[column]), float(sds[column])) for column in order]

    def method(self, responses: Responses, number: int | None = None) -> str:
        """Say what was measured, and on which rows."""
        folds, scores = self.unshuffled.shape
        before = responses.score_text(float(_mean_of_known(self._chosen(self.unshuffled, number))))
        sampled = f"a sample of {self.rows:,} of the " if self.rows < self.all_rows else ""
        each = f" in each of {folds} folds, by its own model," if folds > 1 else ""
        return (
            f"When an input is shuffled, this is the fall in {responses.measure}{responses.scope(number, scores)}. "
            f"Unshuffled it is {before}. Mean ± SD of {self.falls.shape[1] // folds} shuffles{each} "
            f"on {sampled}{self.all_rows:,} rows{_TOO_FEW if self.rows < _FEW_ROWS else ''}."
        )

    @staticmethod
    def _chosen(values: Values, number: int | None) -> Values:
        return _mean_of_known(values) if number is None or values.shape[-1] == 1 else values[..., number]


@dataclass(frozen=True, kw_only=True)
class ResponseCurve:
    """The model's answer as one column is set to each of some values, in rows that otherwise stay as they are."""

    values: Values
    """In the column's own units or, for categories, their names."""
    shares: Values
    """For each of `values`, the share of the rows whose own value is nearest to it."""
    mean: Values
    """(values, responses): the partial dependence."""
    low: Values
    high: Values
    """`low` and `high` are the 10th and 90th percentiles of the single rows' answers, shaped like `mean`."""
    singles: Values
    """(rows, values, responses): the curves of a few single rows."""
    rows: int
    left_out: int = 0
    """The number of rarer categories that were not tried."""

    @property
    def is_categorical(self) -> bool:
        return self.values.dtype == object

    def response_to_show(self, responses: Responses) -> int:
        """Return the positive class, or else the response that moves most: a target, compared with its spread."""
        if responses.positive is not None:
            return responses.positive
        moves = np.ptp(self.mean, axis=0)
        if not responses.are_probabilities:
            moves = moves / np.maximum(responses.actual.std(0), np.finfo(np.float32).tiny)
        return int(np.nan_to_num(moves).argmax())

    @property
    def key(self) -> str:
        """The caption that explains the curve's drawing."""
        if not self.is_categorical:
            return f"The mean of {self.rows:,} rows, with single rows faint. The grey bars show where the rows lie."
        rarer = f" The {self.left_out:,} rarest categories are left out." if self.left_out else ""
        spread = "The line spans the middle 80% of them. In brackets is the category's share of the rows."
        return f"The mean of {self.rows:,} rows, all given that category. {spread}{rarer}"

    def as_json(self, responses: Responses) -> dict[str, Any]:
        shown = range(len(responses.names)) if responses.positive is None else [responses.positive]
        lines = {"mean": self.mean, "low": self.low, "high": self.high}
        return {"values": self.values.tolist(), "shares": self.shares.tolist()} | {
            key: {responses.names[number]: line[:, number].tolist() for number in shown} for key, line in lines.items()
        }


@dataclass(frozen=True, kw_only=True)
class SaliencyMap:
    """How much each part of one image or signal speaks for each of the model's responses."""

    sample: Sample
    """The sample that is mapped, which has `pixels` or a `trace`."""
    extent: tuple[int, ...]
    cell: tuple[int, ...]
    """The pixels or points, along each axis, that share one value. The last cell may be cut short."""
    cells: Values
    """(responses, *cells): the evidence that is lost when a cell is covered. It is negative if some is gained."""
    uncovered: Values
    lowest: Values
    highest: Values
    """`uncovered` has each response to the whole sample. `lowest` and `highest` are its range with a patch covered."""
    answered: int
    """The class that was answered, the likeliest label, the first target, or a forecast's value furthest off."""
    actual: int
    """The actual class. For labels and targets it is `answered`."""

    @property
    def caption(self) -> str:
        sample = self.sample
        title = f"Forecast from {sample.title}" if sample.sequel and sample.sequel.step else sample.title
        which = ", ".join(filter(None, [title, sample.answered_at]))
        return f"{which}: actual {sample.actual}, predicted {sample.predicted}"

    @property
    def is_of_one_answer(self) -> bool:
        """Whether only the map of `answered` goes with the caption and the trace, as for a forecast."""
        return self.sample.sequel is not None

    def heat(self, number: int) -> Values:
        """Return a response's map for each pixel or point, scaled so that its strongest is 1 or −1."""
        heat = np.nan_to_num(self.cells[number])
        heat = heat / (np.abs(heat).max() or 1)
        spread: Values = heat[np.ix_(*(np.arange(size) // cell for size, cell in self._axes))]
        return spread

    def account(self, responses: Responses, number: int) -> str:
        """Say where the map is strongest, and how far the answer really moves, which its colours cannot."""
        whole, low, high = (responses.text(each[number]) for each in (self.uncovered, self.lowest, self.highest))
        strength = np.abs(np.nan_to_num(self.cells[number]))
        if not strength.any():
            return f"The {responses.title(number)} is {whole}, whichever patch is covered."
        places = np.unravel_index(strength.argmax(), strength.shape)
        *down, across = (
            min(place * cell + (cell + 1) // 2, size) for place, (size, cell) in zip(places, self._axes, strict=True)
        )
        where = f"pixel {across:,} across, {down[0]:,} down" if down else f"point {across:,}"
        moves = f"Covering one patch at a time moves it between {low} and {high}"
        return f"The {responses.title(number)} is {whole}. {moves}. The map is strongest near {where}."

    def as_json(self, responses: Responses) -> dict[str, Any]:
        is_chosen = responses.are_probabilities or self.is_of_one_answer
        shown = (self.answered, self.actual) if is_chosen else range(len(responses.names))
        return {
            "sample": self.sample.place,
            "actual": self.sample.actual,
            "predicted": self.sample.predicted,
            "cell": list(self.cell),
            "values": {responses.names[number]: self.cells[number].tolist() for number in shown},
        }

    @property
    def _axes(self) -> list[tuple[int, int]]:
        return list(zip(self.extent, self.cell, strict=True))


@dataclass(frozen=True, kw_only=True)
class Reasons:
    """The importance, response curves and saliency maps that were worked out for some results."""

    step: int
    responses: Responses
    importance: Importance | None = None
    curves: dict[str, ResponseCurve] = field(default_factory=dict)
    maps: tuple[SaliencyMap, ...] = ()
    note: str = ""
    """What to bear in mind about the rows, or which model gave the curves."""

    def facts(self) -> list[tuple[str, str]]:
        """Return the reasons as a terminal lists them, each line with its title."""
        responses, lines = self.responses, []
        if self.importance:
            ranked = self.importance.ranked()
            falls = [each.text(responses) for each in ranked[:_MOST_LISTED]]
            width = max(map(len, falls))
            lines.append(("Importance", self.importance.method(responses)))
            lines += [("", f"{fall:>{width}}  {each.name}") for fall, each in zip(falls, ranked, strict=False)]
            if len(ranked) > _MOST_LISTED:
                lines.append(("", f"--json lists the other {len(ranked) - _MOST_LISTED:,} too."))
            lines += [("", IMPORTANCE_LIMIT)]
        lines.append(("Note", self.note))
        if self.curves:
            lines.append(("Curves", f"--json has each column's response curve. {_IN_REPORT}"))
        if self.maps:
            lines.append(("Maps", f"These are the worst and the surest samples. --json has their maps. {_IN_REPORT}"))
            lines += [("", f"{each.caption}. {each.account(responses, each.answered)}") for each in self.maps]
            lines.append(("", MAP_LIMIT))
        return lines

    def as_json(self) -> dict[str, Any]:
        ranked = self.importance.ranked() if self.importance else []
        return {
            "importance": {each.name: each.mean for each in ranked},
            "importance_sd": {each.name: each.sd for each in ranked},
            "importance_measure": self.responses.key,
            "importance_rows": self.importance.rows if self.importance else 0,
            "response_curves": {name: curve.as_json(self.responses) for name, curve in self.curves.items()},
            "maps": [each.as_json(self.responses) for each in self.maps],
        }


def _mean_of_known(values: Values) -> Values:
    """Return the mean along the last axis, without the NaNs. It is NaN if all are."""
    with np.errstate(invalid="ignore"):
        means: Values = np.nansum(values, -1) / np.count_nonzero(~np.isnan(values), axis=-1)
    return means
