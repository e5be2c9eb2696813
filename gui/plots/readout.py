"""The values under the pointer, in words."""

import numpy as np

from trainreel.engine.experiment.wording import duration_text, edit_text, metric_text, metric_title
from trainreel.gui.plots.lines import EXACT, Lines


def readout(lines: Lines, x: float, reach: float) -> str:
    """`reach` is half a pixel or so. Of the steps within it, the one that stands out most is named."""
    timeline, metric, places = lines.timeline, lines.metric, lines.positions.x
    if not len(places) or x > places[-1] + 8 * reach:
        return ""
    start, stop = np.searchsorted(places, [x - reach, x + reach]).tolist()
    series = timeline.steps.metrics.get(metric)
    if stop - start > 1 and series is not None and (recorded := np.flatnonzero(series.weights[start:stop])).size:
        values = np.nan_to_num(series.values[start:stop][recorded], nan=1e300, posinf=1e300, neginf=-1e300)
        index = start + int(recorded[np.abs(values - np.sort(values)[(len(values) - 1) // 2]).argmax()])
    else:
        index = min(range(max(start - 1, 0), min(stop + 1, len(places))), key=lambda i: abs(places[i] - x))
    steps, step = timeline.steps, index + 1
    parts = [
        f"Run {timeline.run.id}, step {step:,}, epoch {steps.epoch[index]:.2f}, {duration_text(steps.seconds[index])}"
    ]
    if series is not None and series.weights[index]:
        parts.append(f"{metric_title(metric)} {metric_text(metric, series.values[index])}")
        if metric not in EXACT:
            mean = timeline.rows.series(metric).values[np.searchsorted(timeline.rows.ends, step)]
            parts[-1] += f", period mean {metric_text(metric, mean)}"
    if measured := [one for one in timeline.measurements if metric in one.values]:
        near = min(measured, key=lambda one: abs(one.step - step))
        best = ", the best" if near.step == timeline.best_step else ""
        parts.append(
            f"{near.source.capitalize()} {metric_text(metric, near.values[metric])} at step {near.step:,}{best}"
        )
    close = [edit for edit in timeline.edits if abs(lines.positions.of(edit.step) - x) <= 8 * reach]
    return "\n".join(parts + [f"Edit at step {edit.step:,}: {edit_text(edit)}" for edit in close[-4:]])
