"""Values far from the rest of their column: missing-value codes if they are repeated, and else outliers."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import Preprocessing
from trainreel.engine.data.findings import Finding, Remedy
from trainreel.engine.data.missing import with_marker
from trainreel.engine.data.prepare.checks.survey import Channel, Survey, Tally, distinct_values, leeway
from trainreel.engine.data.reading import Reading
from trainreel.engine.errors import listing
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.settings.values import spell

_USUAL_CODES = np.array([-99999, -9999, -999, -999.9, -99, 999, 9999, 99999], np.float32)
_CODE_GAP, _OUTLIER_GAP = 2, 10  # from the other values, in multiples of their range
_REPEATED = 3
_MOST_CODES_TOGETHER = 3  # such as 997, 998 and 999; more are a cluster of real values
_MOST_OUTLIER_SHARE = 0.05
_MOST_LISTED = 5


@dataclass(frozen=True, kw_only=True)
class FarValue:
    """A missing-value code or an outlier in one channel."""

    survey: Survey
    channel: int
    value: float
    occurrences: int
    """For an outlier, which is its channel's farthest, this counts them all."""
    place: str
    """Where it first occurs."""
    is_code: bool
    others: tuple[float, float]
    """The range of the channel's ordinary values."""

    @property
    def where(self) -> Channel:
        return self.survey.channels[self.channel]


def find_far_values(surveys: Sequence[Survey], on_progress: ProgressCallback) -> list[FarValue]:
    """Find the codes and outliers in the surveys of one or more splits, taken together.

    The sample and the ranges say which channels may have any. Only then are the rows read again, since a sample
    leaves gaps in a long tail that the whole data does not have.
    """
    first = surveys[0]
    ordinary = {}
    for number in range(len(first.channels)):
        ends = [end for survey in surveys for end in (survey.low[number], survey.high[number]) if np.isfinite(end)]
        values, counts = distinct_values(np.concatenate([*(each.sample[:, number].ravel() for each in surveys), ends]))
        if len(values) > 1 and (apart := _Gaps(values, counts).apart).any():
            ordinary[number] = values[~apart], counts[~apart]
    bounds = {number: (values[0], values[-1]) for number, (values, _) in ordinary.items()}
    tallies = {number: Tally() for number in bounds}
    for survey in surveys:
        survey.tally_outside(bounds, tallies, on_progress)
    rows = sum(survey.concat.rows for survey in surveys)
    return [far for number, tally in tallies.items() for far in _judged(first, number, ordinary[number], tally, rows)]


def are_pixels(preprocessing: Preprocessing) -> bool:
    """Return whether the inputs are pictures, in which a plain background or a bright spot is nothing unusual."""
    return len(preprocessing.input_shape) > 1 and (bool(preprocessing.image) or preprocessing.stored_type == "uint8")


def code_findings(found: Sequence[FarValue], settings: Reading) -> list[Finding]:
    """Return a warning for each code, which names all the columns that have it."""
    by_value: dict[float, list[FarValue]] = defaultdict(list)
    for far in found:
        if far.is_code:
            by_value[_as_written(far.value)].append(far)
    findings = []
    for code, uses in list(by_value.items())[:_MOST_LISTED]:
        names = list(dict.fromkeys(name for far in uses for name in far.where.arrays))
        count = sum(far.occurrences for far in uses)
        text = (
            f"{spell(code)} in {listing(names)} looks like a missing-value code: it lies far from the other values, "
            + (f"and occurs {count:,} times, first in {uses[0].place}." if count > 1 else f"in {uses[0].place}.")
        )
        remedy = Remedy(label="Treat as missing", changes=with_marker(settings, names, code))
        findings.append(Finding(kind="missing code", text=text, remedies=(remedy,) if _can_mark(uses) else ()))
    return findings


def outlier_findings(found: Sequence[FarValue], settings: Reading, excused: Collection[Channel]) -> list[Finding]:
    """Return a warning for each of the first few columns with outliers, and one for the rest."""
    outliers = [far for far in found if not far.is_code and far.where not in excused]
    findings = []
    for far in outliers[:_MOST_LISTED]:
        value, (low, high) = _as_written(far.value), far.others
        more = f", and {far.occurrences - 1:,} more far out" if far.occurrences > 1 else ""
        text = (
            f"{far.where.title} has {spell(value)} in {far.place}{more}, but its other values lie between {low:.6g} "
            f"and {high:.6g}. Such an outlier can ruin the scaling and the scores. Correct it if it is a mistake."
        )
        remedy = Remedy(label="Treat as missing", changes=with_marker(settings, far.where.arrays, value))
        is_cure = far.occurrences == 1 and _can_mark([far])
        findings.append(Finding(kind="outlier", text=text, remedies=(remedy,) if is_cure else ()))
    if others := [f"{far.where.title} ({far.place})" for far in outliers[_MOST_LISTED:]]:
        findings.append(Finding(kind="outlier", text=f"There are outliers in {listing(others)} too."))
    return findings


class _Gaps:
    """How far each of a channel's different values, of which there are at least two, lies from the bulk of them."""

    def __init__(self, values: Values, counts: Values) -> None:
        start, stop = _bulk(values)
        self.low, self.high = float(values[start]), float(values[stop - 1])
        self.distance: Values = np.maximum(self.low - values, values - self.high)
        self.unit = (self.high - self.low) * leeway(counts[start:stop])
        self.is_usual_code = _usual_codes(values)
        self.apart: Values = (self.distance > _CODE_GAP * self.unit) | self.is_usual_code | _negative_codes(values)
        if self.apart.all():
            self.apart = self.is_usual_code


def _bulk(values: Values) -> tuple[int, int]:
    """Return the slice of ascending values that can be reached from the middle ones without crossing a wide gap."""
    gaps = np.diff(values)
    if len(values) <= 3:
        start = int(gaps.argmin())
        stop = start + 2
    else:
        start = len(values) // 4
        stop = len(values) - start
    while True:
        wide = gaps > _CODE_GAP * (values[stop - 1] - values[start])
        below, above = np.flatnonzero(wide[:start]), np.flatnonzero(wide[stop - 1 :])
        grown = int(below[-1]) + 1 if len(below) else 0, stop + int(above[0]) if len(above) else len(values)
        if grown == (start, stop):
            return grown
        start, stop = grown


def _usual_codes(values: Values) -> Values:
    """Mark the likes of −999 that lie apart. They are codes even if they occur only once."""
    is_listed = (values.astype(np.float32)[:, None] == _USUAL_CODES).any(axis=1)
    if is_listed.all() or not is_listed.any():
        return np.zeros(len(values), bool)
    low, high = values[~is_listed][[0, -1]]
    is_apart = (np.maximum(low - values, values - high) > _CODE_GAP * (high - low)) | ((values < 0) & (low >= 0))
    marked: Values = is_listed & is_apart
    return marked


def _negative_codes(values: Values) -> Values:
    """Mark a few whole negative numbers that lie well below values that are otherwise never negative."""
    is_negative: Values = values < 0
    negatives, lowest = values[is_negative], values[~is_negative][:20]
    are_codes = (
        0 < len(negatives) <= _MOST_CODES_TOGETHER
        and len(lowest) >= 10
        and (negatives == np.round(negatives)).all()
        and lowest[0] - negatives[-1] > 5 * np.median(np.diff(lowest))
    )
    return is_negative & are_codes


def _judged(survey: Survey, channel: int, ordinary: tuple[Values, Values], tally: Tally, rows: int) -> list[FarValue]:
    """Return a channel's codes and its farthest outlier, from its ordinary sampled values and all the others."""
    values = np.concatenate([ordinary[0], list(tally.counts)])
    counts = np.concatenate([ordinary[1], list(tally.counts.values())]).astype(np.int64)
    order = np.argsort(values)
    values, counts = values[order], counts[order]
    if len(values) < 2:
        return []
    gaps = _Gaps(values, counts)
    apart = gaps.apart & np.isin(values, list(tally.counts))
    reach = np.maximum(gaps.distance, 0) / 4
    neighbours = np.searchsorted(values, values + reach, "right") - np.searchsorted(values, values - reach)
    # A fraction that most rows have is the column's usual value, such as a zero that has been standardised.
    is_usual_value = (values != np.round(values)) & (2 * counts > rows * survey.sample[:1, channel].size)
    is_repeated = (counts >= _REPEATED) & (neighbours <= _MOST_CODES_TOGETHER) & ~is_usual_value
    is_code = apart & (gaps.is_usual_code | is_repeated)
    is_outlier = apart & ~is_code & (gaps.distance > _OUTLIER_GAP * gaps.unit)
    others = values[~apart & (gaps.distance <= 0)]
    if not len(others):
        others = values[~apart]

    def far_value(index: int, occurrences: int) -> FarValue:
        value, span = float(values[index]), (float(others[0]), float(others[-1]))
        return FarValue(
            survey=survey,
            channel=channel,
            value=value,
            occurrences=occurrences,
            place=tally.places[value],
            is_code=bool(is_code[index]),
            others=span,
        )

    found = [far_value(index, int(counts[index])) for index in np.flatnonzero(is_code).tolist()]
    outliers = int(counts[is_outlier].sum())
    if 0 < outliers <= max(_MOST_OUTLIER_SHARE * rows, 1) and not tally.is_full:
        found.append(far_value(int(np.where(is_outlier, gaps.distance, 0).argmax()), outliers))
    return found


def _as_written(value: float) -> float:
    """Return a value with the digits that it was written with, such as −999.9 for the float32 nearest to that."""
    short = float(str(np.float32(value)))
    return short if float(np.float32(value)) == value and not value.is_integer() else value


def _can_mark(uses: Sequence[FarValue]) -> bool:
    """Say whether a value can be marked as missing.

    A marker holds for a whole array, so the value must not be an ordinary one in another of the array's columns.
    """
    for survey in {far.survey for far in uses}:
        own = [far for far in uses if far.survey is survey]
        arrays, numbers = {name for far in own for name in far.where.arrays}, {far.channel for far in own}
        others = [
            number
            for number, channel in enumerate(survey.channels)
            if number not in numbers and not arrays.isdisjoint(channel.arrays)
        ]
        if (survey.sample[:, others] == own[0].value).any():
            return False
    return True
