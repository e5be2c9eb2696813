"""Where the bars and curves of the reasons go, in the window and in the report alike. No torch."""

from typing import NamedTuple

import numpy as np

from trainreel.engine.analysis.reasons.records import Importance, ResponseCurve
from trainreel.engine.arrays import Values
from trainreel.engine.tasks.responses import Responses

_SHARES_HEIGHT = 0.18


class Bar(NamedTuple):
    """One row of a bar chart. Its places are shares of the width."""

    name: str
    text: str
    value: float
    ends: tuple[float, float]
    """Where 0 is, and where the value is."""
    spread: tuple[float, float]


def importance_bars(importance: Importance, responses: Responses, number: int | None = None) -> list[Bar]:
    """Return a bar for each column, the most important first. `number` picks one target or label."""
    ranked = importance.ranked(number)
    means, sds = np.array([each[1:] for each in ranked]).T
    texts = [(each.name, each.text(responses)) for each in ranked]
    return _bars(texts, means, means - sds, means + sds)


def category_bars(curve: ResponseCurve, responses: Responses, number: int) -> list[Bar]:
    """Return a bar for each category of a curve, for one response."""
    named = zip(curve.values, curve.shares, curve.mean[:, number], strict=True)
    texts = [(f"{name} ({share:.0%})", responses.text(mean)) for name, share, mean in named]
    return _bars(texts, curve.mean[:, number], curve.low[:, number], curve.high[:, number])


def share_stems(curve: ResponseCurve, number: int) -> tuple[float, Values]:
    """Return the foot of the bars that show where the rows lie, and their tops, in the response's own units."""
    drawn = np.append(curve.singles[..., number], curve.mean[:, number])
    height = _SHARES_HEIGHT * (np.ptp(drawn) or abs(drawn.max()) or 1)
    foot = float(drawn.min())
    return foot, foot + height * curve.shares / curve.shares.max()


def _bars(texts: list[tuple[str, str]], values: Values, low: Values, high: Values) -> list[Bar]:
    places = np.nan_to_num(np.column_stack([np.zeros(len(values)), values, low, high]))
    places = (places - places.min()) / (np.ptp(places) or 1)
    rows = zip(texts, values.tolist(), places.round(4).tolist(), strict=True)
    return [Bar(*text, value, (zero, end), (left, right)) for text, value, (zero, end, left, right) in rows]
