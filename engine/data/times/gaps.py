"""Finding the gaps and the uneven steps between a series' rows, and saying what is done about them."""

from dataclasses import dataclass

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.findings import Finding, Remedy
from trainreel.engine.data.times.ordering import IGNORE_GAPS, Ordered
from trainreel.engine.data.timing import Timing, counted

LONGEST_SHORT_GAP = 5
"""The most missing rows that a window may span. It is fixed, so that no later row and no setting changes a window."""
_UNEVEN = 0.25  # of a step
_BLOCK = 65_536
_CUT = Remedy(label="Let no window span them", changes={"data.gaps": "cut"})


@dataclass(frozen=True)
class TimeGaps:
    """The steps between a series' rows that are not of the usual length, each by the place of the row before it."""

    places: Values
    missing: Values
    """For each gap, the rows that would fill it."""
    uneven: Values
    """The steps that are well off the usual length, but too short for a row to be missing."""


def find_gaps(rows: Ordered, timing: Timing) -> TimeGaps:
    """Return the gaps and the uneven steps within each series."""
    earlier, later = rows.times[:-1], rows.times[1:]
    is_odd = np.empty(len(later), bool)
    for first in range(0, len(later), _BLOCK):
        block = slice(first, first + _BLOCK)
        is_odd[block] = np.abs(timing.steps_between(earlier[block], later[block]) - 1) > _UNEVEN
    places = np.flatnonzero(rows.within_series(is_odd & (later > earlier)))
    steps = timing.steps_between(earlier[places], later[places])
    is_gap = steps > 1.5
    missing = np.rint(np.minimum(steps[is_gap], 2.0**53)).astype(np.int64) - 1
    return TimeGaps(places[is_gap], missing, places[~is_gap])


def gap_findings(rows: Ordered, timing: Timing, gaps: TimeGaps, handling: str) -> list[Finding]:
    """Report the gaps and the uneven steps.

    `handling` is the setting `data.gaps`. If the user has set it, the gaps get a note and not a warning.
    """

    def between(place: int) -> str:
        before, after = timing.texts(rows.times[place : place + 2])
        return f"from {before} to {after}, in {rows.where(place + 1)}"

    def account(which: Values, kind: str) -> str:
        places, missing = gaps.places[which], gaps.missing[which]
        text = f"The times have {counted(len(places), kind)}, with {counted(missing.sum(dtype=float), 'row')} missing"
        if len(places) == 1:
            return f"{text}: {between(int(places[0]))}."
        example = "first" if missing.max() <= LONGEST_SHORT_GAP else "longest"
        return f"{text}. The {example} is {between(int(places[0 if example == 'first' else missing.argmax()]))}."

    findings = []
    is_short = gaps.missing <= LONGEST_SHORT_GAP
    if handling != "auto" and len(gaps.places):
        effect = "No window spans a gap." if handling == "cut" else "The rows are taken as evenly spaced all the same."
        findings.append(
            Finding(kind="gaps", text=f"{account(np.ones_like(is_short), 'gap')} {effect}", is_warning=False)
        )
    if handling == "auto" and is_short.any():
        effect = "In a window, such a row takes the last known values. It is never a target."
        text = f"{account(is_short, 'short gap')} {effect}"
        findings.append(Finding(kind="short gaps", text=text, setting="data.gaps", remedies=(_CUT, IGNORE_GAPS)))
    if handling == "auto" and not is_short.all():
        text = f"{account(~is_short, 'long gap')} No window spans a gap of over {LONGEST_SHORT_GAP} rows."
        findings.append(Finding(kind="long gaps", text=text, setting="data.gaps", remedies=(IGNORE_GAPS,)))
    if len(gaps.uneven):
        text = f"The rows are unevenly spaced in {counted(len(gaps.uneven), 'place')}, first "
        text += f"{between(int(gaps.uneven[0]))}. Each row counts as one step all the same."
        findings.append(Finding(kind="uneven steps", text=text, is_warning=handling != "ignore"))
    return findings
