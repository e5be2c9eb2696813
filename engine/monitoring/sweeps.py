"""Where a sweep stands: its candidates with their scores, the best of them, and how far that can be trusted."""

import math
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from statistics import fmean, stdev
from typing import Any, Literal

from trainreel.engine.data.description import SplitName
from trainreel.engine.data.findings import Finding
from trainreel.engine.errors import InputError, listing
from trainreel.engine.experiment.records import Group, Header, Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.experiment.sweep_record import EarlierSearch, SweepRecord
from trainreel.engine.monitoring.fixes import changed_test_text, have_other_held_out_rows
from trainreel.engine.monitoring.headline import HeadlineRule
from trainreel.engine.monitoring.wording import FAIR_TO_RARE_CLASSES, metric_text, metric_title
from trainreel.engine.settings.knobs import is_knob
from trainreel.engine.settings.monitor import monitor_sign
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.sections import StopSettings
from trainreel.engine.settings.sweeps import Place, Sweep, Values

State = Literal["waiting", "running", "stopped", "done", "pruned", "failed"]

_RUN_STATES: dict[str | None, State] = {
    None: "running",
    "stopped": "stopped",
    "interrupted": "stopped",
    "pruned": "pruned",
    "failed": "failed",
    "diverged": "failed",
}
_CHANGE_THE_LOSS = ("data.scale", "training.class_weights", "training.preset", "model.source", "model.args")


@dataclass(frozen=True)
class Spread:
    """Each metric's mean over some runs, and its sample standard deviation, which for a single run is 0."""

    mean: dict[str, float] = field(default_factory=dict)
    sd: dict[str, float] = field(default_factory=dict)
    count: int = 0
    each: dict[str, list[float]] = field(default_factory=dict, compare=False, repr=False)
    """The runs' own values, in their order."""

    @classmethod
    def of(cls, each: Sequence[Mapping[str, Any]]) -> "Spread":
        """Pool the metrics that are a finite number in every one of these scores."""
        names = [name for name in (each[0] if each else ()) if all(_is_finite(scores.get(name)) for scores in each)]
        columns = {name: [scores[name] for scores in each] for name in names}
        sd = {name: stdev(column) if len(column) > 1 else 0.0 for name, column in columns.items()}
        return cls({name: fmean(column) for name, column in columns.items()}, sd, len(each), columns)

    def text(self, metric: str) -> str:
        """Return a metric as in "93.20% ± 1.10%", or "" if there is none."""
        if metric not in self.mean:
            return ""
        mean = metric_text(metric, self.mean[metric])
        return f"{mean} ± {metric_text(metric, round(self.sd[metric], 15))}" if self.count > 1 else mean


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """One set of values for the varied settings, and its runs."""

    number: int
    settings: Values
    state: State
    runs: tuple[int, ...]
    """By seed, and then by fold."""
    scores: Spread
    """On the held-out rows, over the runs that have ended. Only when it is `done` are those all of them."""
    remark: str = ""
    """Why it failed, or that it was steered by hand."""

    def as_json(self) -> dict[str, Any]:
        named = {"candidate": self.number, "settings": self.settings, "state": self.state, "runs": list(self.runs)}
        return named | {"mean": self.scores.mean, "sd": self.scores.sd, "remark": self.remark}


@dataclass(frozen=True, kw_only=True)
class SweepReport:
    """A sweep as its runs show it."""

    name: str
    sweep: Sweep
    recipe: Recipe
    """The sweep's recipe, with its files where they are now."""
    candidates: tuple[Candidate, ...]
    """A search has only those that it has drawn so far."""
    metric: str
    """What the candidates are ranked by."""
    sign: int
    """1 if lower is better, and −1 if higher is."""
    has_rare_classes: bool
    best: Candidate | None
    """The best of those that are done."""
    final: int | None
    """The run that has the best candidate's settings and trains on all rows, once it has begun."""
    model: int | None
    """The run to export: the final one once it is done, or without folds the best candidate's best."""
    test: Spread
    """The scores on the test rows, if there are any: the final run's, or without folds the best candidate's."""
    by_target: dict[str, Spread]
    """The best candidate's RMSE for each target, if there are several."""
    held_out_rows: tuple[int, ...]
    """The rows of each class that the best candidate is scored on with one seed. Without classes, their number."""
    has_windows: bool
    """Whether those rows are the windows of a series."""
    flattering: tuple[Finding, ...]
    """What the checks found in the best candidate's data that makes its scores too good, one of each kind."""
    caveats: tuple[str, ...]
    """What to say if fixes have changed the rows of the best candidate's folds, or the test rows."""
    has_unlike_fixes: bool
    """Whether fixes have left its candidates with different rows to be scored on."""
    earlier_search: EarlierSearch | None
    runs_ended: int
    """Of `sweep.run_count`. Those that pruning or a refusal made needless count too."""
    is_finished: bool
    problem: str
    """Why there is no result, if the sweep has finished without one."""

    @property
    def held_out(self) -> SplitName:
        return held_out_split(self.sweep)

    @property
    def has_test(self) -> bool:
        """Whether its runs set test rows aside, which is known before `test` has their scores."""
        data = self.sweep.recipe.data
        return bool(self.test.mean or data.test_fraction or data.test_path)

    @property
    def has_rivals(self) -> bool:
        """Whether the best candidate is picked from several."""
        return self.sweep.candidate_count > 1

    @property
    def title(self) -> str:
        sweep = self.sweep
        folds = f"{sweep.folds}-fold cross-validation" if sweep.folds else ""
        seeds = f"{sweep.seeds} seeds" if sweep.seeds > 1 else ""
        if sweep.vary:
            count = sweep.candidate_count
            kind = f"{'Search' if sweep.is_search else 'Grid'} of {count:,} candidate{'' if count == 1 else 's'}"
            return ", ".join(filter(None, [kind, folds, seeds]))
        return ", ".join(filter(None, [folds, seeds])) or "1 seed"

    @property
    def ranked(self) -> list[Candidate]:
        """The candidates that are done, the best first, and then the others."""
        return sorted(self.candidates, key=lambda candidate: _rank(candidate, self.metric, self.sign))

    @property
    def shown_metrics(self) -> list[str]:
        """The metrics that a table should have: the headline, those that people ask for, and the one that ranks."""
        return self._metrics_among(next((each.scores.mean for each in self.candidates if each.scores.mean), {}))

    def scores_text(self, scores: Spread) -> str:
        """Return the shown metrics of these scores, as in "accuracy 93.20%, loss 0.21"."""
        names = [name for name in self._metrics_among(scores.mean) if name in scores.mean]
        return ", ".join(f"{metric_title(name, within=True)} {scores.text(name)}" for name in names)

    def recipe_of(self, candidate: Candidate) -> Recipe:
        """Return the recipe that trains a candidate's settings in a run of their own."""
        return self.recipe.changed(self.sweep.to_repeat(candidate.settings))

    def _metrics_among(self, measured: Container[str]) -> list[str]:
        """Return those that are shown where these were measured. The one that ranks is always among them."""
        fairer = [name for name in FAIR_TO_RARE_CLASSES if name in measured]
        first, usual = (HeadlineRule(by, self.has_rare_classes).metric(measured) for by in (self.metric, "loss"))
        return list(dict.fromkeys(filter(None, [first, usual, *fairer, self.metric])))

    @property
    def headline(self) -> str:
        """The result in a sentence, or "" while there is none."""
        if self.best is None or not (self.best.scores.mean or self.test.mean):
            return self.problem
        scores = self.best.scores if self.best.scores.mean else self.test
        rows = "cross-validated" if self.sweep.folds else "validation" if self.best.scores.mean else "test"
        found = self.scores_text(scores)
        if not self.sweep.vary:
            return f"{rows.capitalize()} {found}."
        lead = "is the best" if self.is_finished else "is the best so far"
        text = f"Candidate {self.best.number} {lead}, by {metric_title(self.metric, within=True)}: {rows} {found}."
        is_unbeaten = self.is_finished and self.sweep.is_search and self.best.settings == self.sweep.first
        return f"{text} Nothing beat the settings that the search began with." if is_unbeaten else text


def read_sweep(reel: Reel, name: str | None = None) -> SweepReport:
    """Return the report on one of a file's sweeps, by default the one that has the newest run."""
    if not (name := name or next(filter(None, (each.group for each in reversed(reel.base_headers().values()))), None)):
        raise InputError(f"{reel.path.name} has no sweep. Start one from a recipe or from data.")
    return report_of(name, reel.groups().get(name), reel.runs_of(name))


def report_of(name: str, group: Group | SweepRecord | None, runs: Iterable[Run]) -> SweepReport:
    """Return the report on a sweep. Runs that are not its own are passed over."""
    placed = placed_runs(name, runs)
    record = group if isinstance(group, SweepRecord) else SweepRecord.of(group, placed)
    sweep = record.sweep
    candidates = [candidate_of(record, number, values, placed) for number, values in enumerate(record.candidates(), 1)]
    if record.is_finished:  # the others have been deleted
        candidates = [candidate for candidate in candidates if candidate.state != "waiting"]
    measured = next((each.scores.mean for each in candidates if each.scores.mean), {})
    metric, sign = ranking_metric(sweep, measured, placed.values())
    done = [each for each in candidates if each.state == "done" and (metric in each.scores.mean or not sweep.vary)]
    best = min(done, key=lambda candidate: _rank(candidate, metric, sign), default=None)
    finals = {place.candidate: run for place, run in placed.items() if place.final}
    final = finals.get(best.number) if best else None
    of_best = [run for run in placed.values() if best and run.id in best.runs]
    finished_final = [final] if final and run_state(final) == "done" else []
    models = finished_final if sweep.folds else of_best
    model = min(models, key=lambda run: sign * _score(run, "validation", metric, sign), default=None)
    ended: dict[int, int] = defaultdict(int)
    for place, run in placed.items():
        ended[0 if place.final else place.candidate] += run_state(run) not in ("running", "stopped")
    for candidate in candidates:
        if candidate.state == "pruned" or candidate.number in record.refusals:
            ended[candidate.number] = len(sweep.places(candidate.number, candidate.settings))
    flattering = {each.kind: each for run in reversed(of_best) for each in run.header.data.flattering}
    return SweepReport(
        name=name,
        sweep=sweep,
        recipe=record.recipe_beside(placed.values()),
        candidates=tuple(candidates),
        metric=metric,
        sign=sign,
        has_rare_classes=_have_rare_classes(placed.values()),
        best=best,
        final=final.id if final else None,
        model=model.id if model else None,
        test=Spread.of([run.outcome.scores["test"] for run in models if "test" in run.outcome.scores]),
        by_target=_by_target(of_best, held_out_split(sweep)),
        held_out_rows=_held_out_rows(of_best, sweep),
        has_windows=any(run.header.data.preprocessing.windows for run in of_best),
        flattering=tuple(flattering.values()),
        caveats=tuple(filter(None, map(changed_test_text, [of_best, finished_final]))),
        has_unlike_fixes=have_other_held_out_rows(placed, held_out_split(sweep)),
        earlier_search=record.earlier_search,
        runs_ended=sweep.run_count if record.is_finished else sum(ended.values()),
        is_finished=record.is_finished,
        problem=_problem(record, candidates, best, final),
    )


def placed_runs(name: str, runs: Iterable[Run]) -> dict[Place, Run]:
    """Return those of these runs that belong to the sweep, by their places."""
    members = [run for run in runs if run.metadata.group == name and isinstance(run.metadata, Header)]
    return {Place.from_header({"seed": run.header.recipe.training.seed} | run.header.place): run for run in members}


def run_state(run: Run) -> State:
    """Return where a run of a sweep stands. One that ended without its scores has those still to do."""
    return _RUN_STATES.get(run.outcome.stop_reason, "done" if run.outcome.scores else "stopped")


def held_out_split(sweep: Sweep) -> SplitName:
    """Return the split whose scores count. A fold run's test split is its fold."""
    return "test" if sweep.folds else "validation"


def ranking_metric(sweep: Sweep, measured: Collection[str], runs: Collection[Run]) -> tuple[str, int]:
    """Return the metric that ranks a sweep's candidates, and its sign.

    Losses rank only if they are the same loss, and the accuracy only if no class is rare.
    """
    stop, usual = sweep.recipe.stop, HeadlineRule(has_rare_classes=_have_rare_classes(runs))
    has_other_losses = any(key in _CHANGE_THE_LOSS or is_knob(key) for key in sweep.vary)
    if usual.misleads(stop.monitor) or (stop.monitor == "loss" and has_other_losses):
        # Without rare classes, only the candidates that balance them have a balanced accuracy.
        shared = [name for name in measured if usual.has_rare_classes or name != "balanced_accuracy"]
        stop = StopSettings(monitor=usual.metric(shared) or "loss")
    return stop.monitor, monitor_sign(stop)


def _have_rare_classes(runs: Collection[Run]) -> bool:
    return bool(runs) and all(run.header.data.rare_classes for run in runs)


def candidate_of(record: SweepRecord, number: int, values: Values, placed: Mapping[Place, Run]) -> Candidate:
    """Return where one candidate stands."""
    places = record.sweep.places(number, values)
    runs = [placed[place] for place in places if place in placed]
    states = [run_state(run) for run in runs]
    failures = [f"Run {run.id}: {run.outcome.message}" for run in runs if run.outcome.went_wrong]
    remark = record.refusals.get(number) or next(iter(failures), "")
    state: State
    if "running" in states:
        state = "running"
    elif remark:
        state = "failed"
    elif states.count("done") == len(places):
        state = "done"
    elif "pruned" in states or number in record.pruned:
        state = "pruned"
    else:
        state = "stopped" if runs else "waiting"
    if steered := [run.id for run in runs if len(run.edits) > len(run.header.recipe.edits) and was_steered(run)]:
        remark = remark or f"Run {listing(steered)} was edited on the way, so these settings are not all that it had."
    split = held_out_split(record.sweep)
    scores = [run.outcome.scores.get(split, {}) for run in runs if run_state(run) in ("done", "pruned")]
    numbers = tuple(run.id for run in runs)
    return Candidate(number=number, settings=values, state=state, runs=numbers, scores=Spread.of(scores), remark=remark)


def _by_target(runs: Sequence[Run], split: SplitName) -> dict[str, Spread]:
    found = (run.outcome.scores.get(split, {}).get("rmse_by_target") for run in runs)
    each_run = [errors for errors in found if isinstance(errors, dict) and len(errors) > 1]
    names = each_run[0] if each_run else ()
    return {name: Spread.of([{"rmse": errors.get(name)} for errors in each_run]) for name in names}


def _held_out_rows(runs: Sequence[Run], sweep: Sweep) -> tuple[int, ...]:
    each_run = [run.header.data.row_counts(held_out_split(sweep)) for run in runs]
    return tuple(sum(counts) // sweep.seeds for counts in zip_longest(*each_run, fillvalue=0))


def was_steered(run: Run) -> bool:
    """Say whether a run was edited by hand in a way that changes its weights or its length."""
    added = [edit for edit in run.edits if edit not in run.header.recipe.edits]
    return any(edit.steers or edit.setting.startswith("stop.") for edit in added)


def _problem(record: SweepRecord, candidates: Sequence[Candidate], best: Candidate | None, final: Run | None) -> str:
    if not record.is_finished:
        return ""
    if best is None:
        cause = next((each.remark for each in candidates if each.remark), "Some of its runs have been deleted.")
        return f"There is no score, since {'no candidate' if record.sweep.vary else 'not every run'} finished. {cause}"
    cause = final.outcome.message if final and final.outcome.went_wrong else record.final_refusal
    return f"The final model could not be trained. {cause}" if cause else ""


def _rank(candidate: Candidate, metric: str, sign: int) -> tuple[bool, float, int]:
    return candidate.state != "done", sign * candidate.scores.mean.get(metric, sign * math.inf), candidate.number


def _score(run: Run, split: SplitName, metric: str, sign: int) -> float:
    return Spread.of([run.outcome.scores.get(split, {})]).mean.get(metric, sign * math.inf)


def _is_finite(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)
