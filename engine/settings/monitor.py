"""Whether the lowest or the highest value of a metric is the best."""

import math

from trainreel.engine.errors import InputError
from trainreel.engine.settings.sections import StopSettings


def improves_on(lowest: float, signed: float) -> bool:
    """Say whether a monitored value, times its `monitor_sign`, is a new best. A gain within rounding is none."""
    return math.isfinite(signed) and signed < lowest - 1e-7


def monitor_sign(settings: StopSettings) -> int:
    """Return 1 if lower is better, and −1 if higher is."""
    name = settings.monitor
    if settings.direction != "auto":
        return 1 if settings.direction == "min" else -1
    if name.endswith(("accuracy", "micro_f1", "mean_iou")):
        return -1
    if name.endswith(("loss", "error", "rmse", "perplexity", "brier_score")):
        return 1
    raise InputError(f"Is the best {name} the lowest or the highest? Set stop.direction to min or max.")
