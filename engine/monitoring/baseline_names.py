"""What the baselines are called, in a list and in a sentence. A name's details follow a comma."""

import numpy as np

from trainreel.engine.arrays import Values
from trainreel.engine.data.windows import Windows

LAST_VALUE, LAST_PERIOD, LINEAR = "last value", "same time last period", "linear"
NOTABLE_GAIN = 0.05
"""A lead that matters if it is real: this share of a baseline's error or, of a percentage, five points."""
_TITLES = {
    "majority": "always giving the commonest answer",
    "mean": "always answering the mean",
    LAST_VALUE: "repeating the last value",
    LAST_PERIOD: "repeating the same time last period",
    LINEAR: "a linear model",
    "boosting": "gradient boosting",
}


def repeating_lags(windows: Windows) -> dict[str, Values]:
    """Return, for each baseline of a forecast that repeats a value, how many rows back it looks at each step ahead."""
    steps, period = np.arange(1, windows.horizon + 1), windows.period
    if period is None or not 1 < period <= windows.history:
        return {LAST_VALUE: steps}
    name = f"{LAST_PERIOD}, {windows.timing.steps_in_words(period)} before"
    return {LAST_VALUE: steps, name: -(-steps // period) * period}


def is_repeating(baseline: str) -> bool:
    return baseline.startswith((LAST_VALUE, LAST_PERIOD))


def baseline_title(name: str) -> str:
    """Return a baseline's name as a sentence has it."""
    kind, comma, details = name.partition(",")
    return f"{_TITLES.get(kind, kind)}{comma}{details}"


def undecided_text(name: str, doubt: str) -> str:
    """Say that a network has a `NOTABLE_GAIN` on a baseline, which chance could make for the reason in `doubt`."""
    return f"The network is ahead of {baseline_title(name)}, but {doubt} may be luck."


def lead_text(name: str, lead: float, *, is_picked: bool = False) -> str:
    """Say in a sentence that a network is ahead of the best baseline, behind a baseline or, with 0, level with it."""
    title = baseline_title(name)
    subject = f"{title[0].upper()}{title[1:]}{',' * (',' in title)}"
    if lead == 0:
        return f"{subject} does about as well, so the network has no clear lead here."
    if lead < 0:
        return f"{subject} does better, so this network is not worth it here."
    if is_picked:
        return f"The network is ahead of {title}, but these rows picked it, so that may be luck."
    return f"The network beats the best baseline, which is {title}."
