"""A sweep as the rows of a table and the dots of its plots: its candidates or, if nothing is varied, its runs."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from trainreel.engine.monitoring.sweeps import Spread, SweepReport, run_state
from trainreel.engine.monitoring.wording import metric_title, setting_words
from trainreel.engine.settings.fixes import FIX_KEYS
from trainreel.engine.settings.monitor import monitor_sign
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.sections import StopSettings
from trainreel.engine.settings.sweeps import Place
from trainreel.engine.settings.variations import Choices
from trainreel.gui.plots.sweep_charts import Axis, Entry, Score
from trainreel.gui.state.experiment import Experiment
from trainreel.gui.state.sweeps import setting_titles
from trainreel.gui.widgets.tables import Cell

MOST_CANDIDATES = 1000


@dataclass(frozen=True, kw_only=True)
class SweepRows:
    """The table's headings and cells, and the plots' entries and axes. A row and its entry have the same key."""

    heads: list[str]
    cells: dict[int, list[Cell]]
    entries: list[Entry]
    axes: dict[str, Axis]
    score: Score


def rows_of(experiment: Experiment, report: SweepReport) -> SweepRows:
    """Return a row for each candidate of a search, or for each run of any other sweep."""
    selected = None if experiment.sweeps.selected or not experiment.selected else experiment.selected.id
    return (_candidates if report.sweep.vary else _runs)(experiment, report, selected)


def _candidates(experiment: Experiment, report: SweepReport, selected: int | None) -> SweepRows:
    titles, metrics = setting_titles(report.sweep.vary), report.shown_metrics
    cells, entries = {}, []
    for rank, each in enumerate(report.ranked[:MOST_CANDIDATES], 1):
        cells[each.number] = [
            Cell(str(rank) if each.state == "done" else "", rank),
            Cell(str(each.number), each.number),
            Cell("best" if each is report.best else each.state),
            *_score_cells(each.scores, metrics),
            *(setting_cell(key, each.settings.get(key)) for key in titles),
        ]
        entry = Entry(
            key=each.number,
            timelines=[experiment.runs[number].timeline for number in each.runs],
            values=each.settings,
            score=each.scores.mean.get(report.metric),
            is_whole=each.state == "done",
            is_best=each is report.best,
            is_selected=selected in each.runs,
        )
        entries.append(entry)
    heads = ["Rank", "Candidate", "State", *map(metric_title, metrics), *titles.values()]
    axes = {key: Axis(titles[key], variation) for key, variation in report.sweep.vary.items()}
    return SweepRows(heads=heads, cells=cells, entries=entries, axes=axes, score=Score(report.metric, report.sign))


def _runs(experiment: Experiment, report: SweepReport, selected: int | None) -> SweepRows:
    sweep, runs = report.sweep, experiment.runs_of(report.name)
    measured = next((found for run in runs if (found := run.record.outcome.scores.get(report.held_out))), {})
    metrics = list(dict.fromkeys([*report.shown_metrics, *Spread.of([measured]).mean]))
    across = "Fold" if sweep.folds else "Seed"
    cells, entries = {}, []
    for run in runs:
        seed = run.record.header.recipe.training.seed
        place, state = Place.from_header(run.record.header.place), run_state(run.record)
        is_scored = state == "done" and not place.final
        scores = Spread.of([run.record.outcome.scores.get(report.held_out, {})] if is_scored else [])
        fold = Cell("final model") if place.final else Cell.of(place.fold)
        cells[run.id] = [
            *([fold] if sweep.folds else []),
            *([Cell.of(seed)] if sweep.seeds > 1 or not sweep.folds else []),
            Cell.of(run.id),
            Cell(state),
            *_score_cells(scores, metrics),
        ]
        entry = Entry(
            key=run.id,
            timelines=[run.timeline],
            values={across: place.fold or seed},
            score=scores.mean.get(metrics[0]),
            is_whole=True,
            is_best=False,
            is_selected=run.id == selected,
        )
        entries.append(entry)
    places = sweep.places(1, {})
    numbers = tuple(dict.fromkeys(place.fold or place.seed for place in places))
    axis = Axis(across, Choices(values=numbers), is_setting=False)
    heads = [across, *(["Seed"] if sweep.folds and sweep.seeds > 1 else []), "Run", "State"]
    heads += map(metric_title, metrics)
    return SweepRows(heads=heads, cells=cells, entries=entries, axes={across: axis}, score=_headline(report))


def setting_cell(key: str, value: Any) -> Cell:
    """Return a setting's value in words. It sorts as a number if it is one, and fixes sort by how many they are."""
    return Cell(setting_words(key, value), len(value or ()) if key in FIX_KEYS else Cell.of(value).number)


def settings_text(values: Mapping[str, object]) -> str:
    """Return these settings by their labels. Schedules are too long to spell out."""
    titles = setting_titles(values)
    return ", ".join(
        "the schedules" if key == "schedules" else f"{titles[key].lower()} {setting_words(key, value)}"
        for key, value in values.items()
    )


def changes_between(before: Recipe, after: Recipe) -> dict[str, object]:
    """Return the values that are new in `after`, by key."""
    keys = [*(key for key in after.settings if key in before.settings), "schedules"]
    return {key: after[key] for key in keys if after[key] != before[key]}


def _headline(report: SweepReport) -> Score:
    metric = report.shown_metrics[0]
    return Score(metric, report.sign if metric == report.metric else monitor_sign(StopSettings(monitor=metric)))


def _score_cells(scores: Spread, metrics: Collection[str]) -> list[Cell]:
    return [Cell(scores.text(name), scores.mean.get(name)) for name in metrics]
