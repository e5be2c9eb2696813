"""Rows that are not on the training rows' scale: far outside their range, or squeezed into a sliver of it."""

from collections.abc import Mapping, Sequence

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.description import Scaling, ValueRange
from trainreel.engine.data.findings import Finding
from trainreel.engine.data.prepare.checks.survey import Channel, Survey, distinct_values, leeway
from trainreel.engine.errors import listing

Ranges = Sequence[ValueRange | None]

_FEWEST_VALUES = 10
_SHIFT_GAP = 0.5  # from the training range, in multiples of it
_SHIFTED_SHARE = 0.25
_SQUEEZED = 8
_ENOUGH = 5
_MOST_LISTED = 8


def training_ranges(
    survey: Survey, rows: Values | None = None, ends: tuple[Values, Values] | None = None
) -> tuple[ValueRange | None, ...]:
    """Return each channel's range, in all the rows or in a mask of the sampled ones. Too few values give None.

    `ends` are the lowest and highest values of all the rows that the mask is a sample of, if those are known.
    """
    ends = (survey.low, survey.high) if rows is None else ends
    ranges: list[ValueRange | None] = []
    for number in range(len(survey.channels)):
        sample = survey.sample[:, number] if rows is None else survey.sample[rows, number]
        values, counts = distinct_values(sample)
        if counts.sum() < _FEWEST_VALUES:
            ranges.append(None)
            continue
        low, high = (ends[0][number], ends[1][number]) if ends else values[[0, -1]]
        sizes = _sizes(sample)
        typical = np.partition(sizes, len(sizes) // 2)[len(sizes) // 2] if len(sizes) >= _FEWEST_VALUES else 0
        ranges.append(ValueRange(float(low), float(high), float(typical), leeway(counts)))
    return tuple(ranges)


def ranges_from_scaling(scaling: Scaling) -> tuple[ValueRange | None, ...]:
    """Estimate the ranges, cautiously, for a run that stored only its scaling. Unscaled data gives none."""
    if scaling.fill is None or (set(scaling.offset), set(scaling.scale)) == ({0}, {1}):
        return ()
    return tuple(
        ValueRange(mean - 3 * scale, mean + 3 * scale, float(np.hypot(mean, scale)) / 4, leeway=10)
        if offset == mean  # a standard scaling; the other kind maps the range itself to 0 to 1
        else ValueRange(offset, offset + scale, abs(mean), leeway=10)
        for offset, scale, mean in zip(scaling.offset, scaling.scale, scaling.fill, strict=True)
    )


def shifted_channels(survey: Survey, ranges: Ranges, rows: Values | None = None) -> dict[int, str]:
    """Find the channels that as a whole are on another scale, and return the range of each in words."""
    found = {}
    for number, trained in enumerate(ranges):
        sample = survey.sample[:, number] if rows is None else survey.sample[rows, number]
        values = sample[~np.isnan(sample)]
        if trained and len(values) and (_is_outside(values, trained) or _is_squeezed(values, trained)):
            ends = (survey.low[number], survey.high[number]) if rows is None else (values.min(), values.max())
            found[number] = _span(*ends)
    return found


def range_findings(subject: str, survey: Survey, ranges: Ranges, found: Mapping[int, str]) -> list[Finding]:
    """Warn of the channels that were `found`. `subject` names the rows, as in "The test split"."""
    if not (details := range_details(survey.channels, ranges, found)):
        return []
    text = (
        f"{subject} has values far outside the training range, or in only a tiny part of it: "
        f"{details}. The model cannot be trusted there. Check their units."
    )
    return [Finding(kind="out of range", text=text)]


def range_details(channels: Sequence[Channel], ranges: Ranges, found: Mapping[int, str]) -> str:
    """List what was `found` in some channels, each beside its training range."""
    details = (
        f"{channels[number].title} ({values}; in training about {_span(trained.low, trained.high)})"
        for number, values in sorted(found.items())
        if (trained := ranges[number])
    )
    return listing(details, most=_MOST_LISTED)


def _is_outside(values: Values, trained: ValueRange) -> bool:
    gap = _SHIFT_GAP * (trained.high - trained.low)
    # A constant must not seem to have moved because it was stored with fewer digits.
    gap = gap or 1e-6 * abs(trained.low)
    outside = np.count_nonzero((values < trained.low - gap) | (values > trained.high + gap))
    fewest = _ENOUGH if trained.leeway > 10 else 1
    # Zeros are the same in any unit, so they are no sign that all is well.
    return bool(outside >= max(_SHIFTED_SHARE * np.count_nonzero(values), 0.02 * len(values), fewest))


def _is_squeezed(values: Values, trained: ValueRange) -> bool:
    """Return whether all the values are far smaller than is typical, as 0 to 1 is after 0 to 255."""
    sizes = _sizes(values)
    if not len(sizes) or _SQUEEZED * sizes.max() > trained.typical:
        return False
    varies = len(sizes) >= _ENOUGH and values.min() < values.max()
    return bool(varies or _SQUEEZED * sizes.max() < trained.low)


def _sizes(values: Values) -> Values:
    """Return the magnitudes of the values that are neither zero nor missing."""
    sizes: Values = np.abs(values[(values < 0) | (values > 0)])
    return sizes


def _span(low: float, high: float) -> str:
    return f"{low:.6g}" if low == high else f"{low:.6g} to {high:.6g}"
