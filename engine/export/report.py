"""A run as one HTML page that needs nothing else: its recipe, edits, curves, results and versions."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from trainreel.engine.analysis.baselines import baselines
from trainreel.engine.analysis.examining import StoredWeights, Which, examined_with, stored_weights
from trainreel.engine.analysis.inspector import RunInspector
from trainreel.engine.analysis.out_of_fold import pooled_results
from trainreel.engine.analysis.pictures import class_colours
from trainreel.engine.analysis.remarks import headline_text, remarks_on
from trainreel.engine.analysis.results import Results, results
from trainreel.engine.analysis.traces import TraceLine, lanes
from trainreel.engine.arrays import Values
from trainreel.engine.data.description import SplitName
from trainreel.engine.data.prepare.series.lines import SeriesLines
from trainreel.engine.data.wording import data_facts, split_title
from trainreel.engine.errors import InputError
from trainreel.engine.experiment.calibration import stored_calibration
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.export.charts import Chart, Trace, metric_chart, page_templates
from trainreel.engine.export.decision_charts import decisions_section
from trainreel.engine.export.destination import Written, refuse_replacing_inputs
from trainreel.engine.export.fixes import fixes_table
from trainreel.engine.export.reasons_section import reasons_section
from trainreel.engine.export.time_charts import answers_in_time, data_in_time
from trainreel.engine.files import replacing
from trainreel.engine.monitoring import wording
from trainreel.engine.monitoring.baselines import (
    BaselineScores,
    baselines_name,
    baselines_of,
    on_curves,
    stored_baselines,
)
from trainreel.engine.monitoring.earlier_search import USED_TEST_ROWS
from trainreel.engine.monitoring.fixes import changed_test_text, fixes_at
from trainreel.engine.monitoring.folds import stored_folds, why_unlike_its_folds
from trainreel.engine.monitoring.headline import HeadlineRule, choice_text
from trainreel.engine.monitoring.sweep_notes import caution_text
from trainreel.engine.monitoring.sweeps import Spread, read_sweep
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.runs.building import Builder
from trainreel.engine.settings.recipe_files import recipe_text
from trainreel.engine.tasks.answers import Baseline, Fit
from trainreel.engine.tasks.forecast_answers import ForecastFit

_POINTS = 1000


def export_report(
    builder: Builder, reel: Reel, number: int | None, out: Path, which: Which | None, *, title: str = ""
) -> Written:
    """Write the page, which calls the experiment by `title` or else by its file's name.

    Without the data, or consent to run the model's code, it lacks the results, and says why.
    """
    run = reel.run(number)
    run.require("run_model")
    refuse_replacing_inputs(out, reel)
    timeline = Timeline(run, reel.history(run.id))
    stored = stored_weights(reel, run, which)
    folds = stored_folds(reel, run)
    shown, fitted, missing = list[Results](), BaselineScores(), ""
    if run.header.data.preprocessing.traits.judges_rows:
        try:
            shown, fitted = _results(builder, reel, run, stored, folds)
        except InputError as error:
            missing = f"The results for each row are left out. {error}"
    levels = tuple(Baseline(*each) for each in on_curves(fitted).items())
    is_repeatable = run.outcome.saved_step and not run.header.needs_objects
    recipe = run.as_recipe(run.outcome.saved_step) if is_repeatable else run.header.recipe
    metrics = dict.fromkeys([*timeline.steps.metrics, *timeline.measured])
    templates = page_templates()
    templates.globals.update(
        words=wording, data_facts=data_facts, zip=zip, split_title=split_title, remarks_on=remarks_on
    )
    templates.globals.update(headline_text=headline_text, rule=HeadlineRule.of(run.header))
    templates.globals.update(png=_png, lanes=lanes, points=_points, fit_charts=_fit_charts, class_colour=_class_colour)
    templates.globals.update(decisions_section=decisions_section, answers_in_time=answers_in_time)
    page = templates.get_template("report.html").render(
        experiment=title or reel.path.stem,
        run=run,
        timeline=timeline,
        stored=stored,
        recipe=recipe_text(recipe, out.with_suffix(".toml")),
        curves=[metric_chart(timeline, name, levels) for name in metrics],
        baselines=fitted,
        folds=Spread.of([fold.outcome.scores.get("test", {}) for fold in folds]),
        fold_baselines=baselines_of(reel, [fold.id for fold in folds], "test"),
        caution=_caution(reel, run),
        choice=choice_text(run),
        is_calibrated=stored_calibration(reel, run.id).changes_answers,
        all_results=shown,
        series=data_in_time(lines, run.header.recipe.data) if (lines := _series(builder, run, shown)) else None,
        missing=missing,
        reasons=reasons_section(RunInspector(builder, reel, run.id), shown[0], stored.which) if shown else None,
        fixes=_fixes(builder, run),
        folds_caveat=changed_test_text(folds),
    )
    with replacing(out) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="xmlcharrefreplace")
    warnings = tuple(filter(None, [stored.warning, missing]))
    return Written(run.id, out, " ".join([f"Wrote the report on run {run.id} to {out.name}.", *warnings]), warnings)


def _series(builder: Builder, run: Run, shown: Sequence[Results]) -> SeriesLines | None:
    """Return the run's data to draw, if it is a series. It is at hand if there are results."""
    return SeriesLines.of(builder.stored_data(run)) if shown and run.header.data.preprocessing.windows else None


def _caution(reel: Reel, run: Run) -> str:
    """Return why the scores at the top of the page may be too good."""
    if run.header.place:
        return f"{caution_text(read_sweep(reel, run.header.group))} {why_unlike_its_folds(run)}".strip()
    searched = [note.text for note in run.notes if note.text == USED_TEST_ROWS]
    caveat = HeadlineRule.of(run.header).caveat(run.outcome.scores.get("train", {}))
    return " ".join([caveat, *(finding.account for finding in run.header.data.flattering), *searched]).strip()


def _fixes(builder: Builder, run: Run) -> list[tuple[str, ...]]:
    """Return the table of the run's fixes. The page says already if the data is not at hand."""
    if not (fixes := fixes_at(run)):
        return []
    try:
        return fixes_table(run, fixes, builder.stored_data(run))
    except InputError:
        return fixes_table(run, fixes, None)


def _results(
    builder: Builder, reel: Reel, run: Run, stored: StoredWeights, folds: Sequence[Run]
) -> tuple[list[Results], BaselineScores]:
    """Return the results that a reader should go by, those on rows that chose nothing first, and the baselines."""
    rows = run.header.data.rows
    shown = [pooled_results(builder, reel, run, folds, stored.step)] if folds else []
    splits: list[SplitName] = ["test"] if rows["test"] else []
    if not (folds or run.header.recipe.data.folds != "off") and (rows["validation"] or not splits):
        splits.append("validation" if rows["validation"] else "train")
    with examined_with(builder, run, stored) as built:
        calibration = stored_calibration(reel, run.id)
        shown += [
            results(built, each, stored.step, builder.on_progress).with_calibration(calibration) for each in splits
        ]
        fitted = stored_baselines(reel, baselines_name(run.header, fixes_at(run)))
        return shown, baselines(built.data, run.header, builder.on_progress) if fitted is None else fitted


def _fit_charts(fit: Fit, target: int) -> list[Chart]:
    """Chart one target's predictions against its actual values, and its residuals. A forecast is drawn in time."""
    if isinstance(fit, ForecastFit):
        return []
    name = fit.names[target]
    rows = fit.points(target, _POINTS)
    actual, predicted = fit.actual[rows, target], fit.predicted[rows, target]
    ends = np.array([actual.min(), actual.max()])
    residuals = Trace("dots", predicted, actual - predicted)
    return [
        Chart(f"Predicted {name}", f"actual {name}", [Trace("guide", ends, ends), Trace("dots", actual, predicted)]),
        Chart("Residual: actual − predicted", f"predicted {name}", [residuals], levels=[(0, "")]),
    ]


def _class_colour(number: int) -> str:
    return "#" + class_colours(np.array([number])).tobytes().hex()


def _png(pixels: Values) -> str:
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "PNG")
    return base64.b64encode(content.getvalue()).decode()


def _points(line: TraceLine) -> str:
    """Return a line as an SVG polyline's points, in a box 100 wide and 64 high."""
    return " ".join(f"{100 * x:.1f},{64 * (1 - y):.1f}" for x, y in zip(line.x, line.y, strict=True))
