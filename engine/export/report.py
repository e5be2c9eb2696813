"""A run as one HTML page that needs nothing else: its recipe, edits, curves, results and versions."""

import base64
import io
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, StrictUndefined
from PIL import Image

from trainreel.engine.analysis.baselines import baselines
from trainreel.engine.analysis.examining import Which, examined, stored_weights
from trainreel.engine.analysis.results import Results, results
from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.wording import data_facts
from trainreel.engine.errors import InputError
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.export import charts
from trainreel.engine.export.charts import Chart, Trace, chart
from trainreel.engine.export.destination import Written, refuse_overwriting_data
from trainreel.engine.files import replacing
from trainreel.engine.monitoring import wording
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.runs.building import Builder
from trainreel.engine.settings.recipe_files import recipe_text
from trainreel.engine.tasks.answers import Baseline
from trainreel.resources import REPORT_TEMPLATE

_CLASSES = 20
_POINTS = 1000
_TARGETS = 12


def export_report(builder: Builder, reel: Reel, number: int | None, out: Path, which: Which | None) -> Written:
    """Write the page. Without the data, or consent to run the model's code, it lacks the results, and says why."""
    run = reel.run(number)
    refuse_overwriting_data(out, run)
    timeline = Timeline(run, reel.history(run.id))
    stored = stored_weights(reel, run, which)
    found, levels, missing = None, tuple[Baseline, ...](), ""
    if run.header.data.preprocessing.traits.answers_rows:
        try:
            with examined(builder, run) as built:
                built.trainer.model.load_state_dict(stored.weights)
                split: SplitName = "validation" if run.header.data.rows["validation"] else "train"
                found = results(built, split, stored.step, builder.on_progress)
                levels = baselines(built.data, run.header, builder.on_progress)
        except InputError as error:
            missing = f"The results for each row are left out. {error}"
    is_repeatable = run.outcome.saved_step and not run.header.needs_objects
    recipe = run.as_recipe(run.outcome.saved_step) if is_repeatable else run.header.recipe
    templates = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    page = templates.from_string(REPORT_TEMPLATE.read_text("utf-8")).render(
        experiment=reel.path.stem,
        run=run,
        timeline=timeline,
        stored=stored,
        recipe=recipe_text(recipe, out.with_suffix(".toml")),
        curves=_curves(timeline, levels),
        baselines=levels,
        results=found,
        missing=missing,
        words=wording,
        data_facts=data_facts,
        box=charts,
        png=_png,
        trace_points=_trace_points,
        **_details(found),
    )
    with replacing(out) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="xmlcharrefreplace")
    warnings = tuple(filter(None, [stored.warning, missing]))
    return Written(run.id, out, " ".join([f"Wrote the report on run {run.id} to {out.name}.", *warnings]), warnings)


def _curves(timeline: Timeline, levels: tuple[Baseline, ...]) -> list[Chart]:
    steps, ends, made = timeline.steps, timeline.rows.ends, []
    edits = [edit.step for edit in timeline.edits if edit.steers]
    for name in dict.fromkeys([*steps.metrics, *timeline.measured]):
        traces = []
        if series := steps.metrics.get(name):
            chosen = np.arange(len(steps))[timeline.envelope(name).indices(0, len(steps), charts.WIDTH / 4)]
            chosen = chosen[series.weights[chosen] > 0]
            is_faint = name not in wording.UNAVERAGED and len(ends) > 3
            traces.append(Trace("steps" if is_faint else "train", chosen + 1.0, series.values[chosen]))
            if is_faint:
                starts = np.append(0, ends[:-1])[:: len(ends) // charts.WIDTH + 1]
                means = series.means(starts).values
                middles = (starts + np.append(starts[1:], len(steps)) + 1) / 2
                traces.append(Trace("train", middles[np.isfinite(means)], means[np.isfinite(means)]))
        if measured := [
            (measurement.step, measurement.values[name])
            for measurement in timeline.measurements
            if name in measurement.values
        ]:
            traces.append(Trace("validation", *np.array(measured, float).T))
        marked = [
            (level.scores[name], f"{level.name.partition(',')[0]} {wording.metric_text(name, level.scores[name])}")
            for level in levels
            if name in level.scores
        ]
        is_share = name in wording.PERCENTAGES
        title = wording.metric_title(name)
        made.append(chart(title, "step", traces, edits=edits, levels=marked, percent=is_share, may_be_log=not is_share))
    return made


def _details(found: Results | None) -> dict[str, Any]:
    details: dict[str, Any] = {"matrix": [], "classes": [], "targets": []}
    if found and (answers := found.answers.confusion):
        chosen = answers.most_confused(_CLASSES)
        names = [answers.names[code] for code in chosen]
        details["matrix"] = list(
            zip(names, answers.matrix(chosen).tolist(), answers.support[chosen].tolist(), strict=True)
        )
        details["classes"] = list(zip(answers.names, *answers.per_class(), answers.support.tolist(), strict=True))
    if found and (numbers := found.answers.fit):
        for target, name in enumerate(numbers.names[:_TARGETS]):
            actual, predicted = (
                values[numbers.points(target, _POINTS), target] for values in (numbers.actual, numbers.predicted)
            )
            ends = np.array([actual.min(), actual.max()])
            fit = chart(
                f"Predicted {name}", f"actual {name}", [Trace("guide", ends, ends), Trace("dots", actual, predicted)]
            )
            residuals = [Trace("dots", predicted, actual - predicted)]
            rest = chart("Residual: actual − predicted", f"predicted {name}", residuals, levels=[(0, "")])
            details["targets"].append((name, numbers.summary(target), [fit, rest]))
    return details


def _png(pixels: Values) -> str:
    Image.fromarray(pixels).save(content := io.BytesIO(), "PNG")
    return base64.b64encode(content.getvalue()).decode()


def _trace_points(traces: Values) -> list[str]:
    """Return an SVG polyline for each channel, in a box 100 wide and 64 high."""
    heights = 62 - 60 * (traces - traces.min()) / (np.ptp(traces) or 1)
    return [
        " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(np.linspace(0, 100, len(row)), row, strict=True)) for row in heights
    ]
