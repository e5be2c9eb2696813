"""The sentences that go with a score, which the window and the report share. No torch."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from trainreel.engine.analysis.calibrating import coverage_of
from trainreel.engine.analysis.decisions import DecisionCurves, rates, reliability
from trainreel.engine.data.timing import counted
from trainreel.engine.errors import listing
from trainreel.engine.experiment.calibration import Calibration
from trainreel.engine.monitoring.baselines import BaselineScores, compared, compared_metric, spreads
from trainreel.engine.monitoring.overlap import overlap_of, separate_rows
from trainreel.engine.monitoring.sweeps import Spread
from trainreel.engine.monitoring.wording import metric_text, metric_title, threshold_text
from trainreel.engine.tasks.answers import Answers, Confusion, Fit
from trainreel.engine.tasks.forecast_answers import ForecastFit

if TYPE_CHECKING:
    from trainreel.engine.analysis.results import Results

_TRUST = {
    "validation": "These rows choose the best weights, by their {monitor}, which flatters their score. "
    "For a score to publish, cross-validate or set a test share.",
    "train": "The model learnt from these rows, so their score says little about new ones.",
}
_OF_LAST_WEIGHTS = (
    "These are the last weights, which these rows did not choose. If you chose settings or when to stop by them, "
    "that flatters their score. For a score to publish, cross-validate or set a test share."
)
_IN_SUMMARIES = ("accuracy", "balanced_accuracy", "micro_f1", "rmse", "loss", "brier_score")
"""The metrics that the summary of the answers covers. A run that monitors another has that shown first."""
_MOST_TARGETS = 4
_FEWEST_FOR_THIRDS = 90
_ENOUGH_FOUND = 0.8
"""A model that finds less of the rare class than this share is worth a lower threshold."""


class Remarks(NamedTuple):
    """Lines that go below a score. Each is empty where it has nothing to say."""

    misses: str
    """How many rows of the rare classes were missed."""
    trust: str
    """How far the score can be trusted: what these rows helped to choose, or how the folds' scores spread."""
    baselines: str
    """The baselines' scores on the same rows."""
    verdict: str
    """How the network compares with the baselines."""


def headline_text(found: "Results", target: int = 0) -> str:
    """Return the line of scores that some results lead with. `target` picks one of several numeric targets."""
    fit, confusion = found.answers.fit, found.answers.confusion
    summary = found.answers.summary(target)
    if fit and len(fit.targets) > 1:
        summary = f"{fit.targets[target]}: {summary}"
    if confusion is not None and confusion.threshold is None and _has_other_answers(found):
        summary += ", with calibrated probabilities"
    metric = found.headline.metric(found.scores.mean)
    if summary and (metric != found.headline.monitor or metric in _IN_SUMMARIES):
        return summary
    if metric in ("", "loss"):
        return f"Mean loss of a sample {metric_text('loss', found.losses.mean())}"
    own = f"{metric_title(metric)} {found.scores.text(metric)}{_before_calibration(found)}"
    return f"{own}. {summary}" if summary else own


def _has_other_answers(found: "Results") -> bool:
    """Say whether a calibration may give the rows other classes than those behind the run's own scores."""
    confusion = found.answers.confusion
    if confusion is None or confusion.positive is None:
        return False
    return confusion.threshold is not None or found.applied.request.probabilities


def _before_calibration(found: "Results") -> str:
    """Return the words that set a score of the run's own apart from those of its calibrated answers."""
    if not _has_other_answers(found):
        return ""
    return " before calibration" if found.applied.request.probabilities else " without the threshold"


def remarks_on(found: "Results", of_run: BaselineScores) -> Remarks:
    """Return the lines that go below some results' score. `of_run` has the baselines of their run."""
    fit = found.answers.fit
    tallied = fit.tallied if isinstance(fit, ForecastFit) and not (found.pooled and found.pooled.baselines) else None
    baselines = found.pooled.baselines if found.pooled else spreads([of_run.get(found.split, {})])
    if tallied is not None:
        baselines = {name: Spread.of([{"rmse": rmse}]) for name, rmse in tallied.of_baselines.items()}
    metric = compared_metric(baselines)
    scores = "; ".join(f"{name}{':' * (',' in name)} {each.text(metric)}" for name, each in baselines.items())
    rows = "folds" if found.pooled else "rows"
    confusion = found.answers.confusion
    counts = confusion.support.tolist() if confusion else [len(found.losses)]
    counts = separate_rows(counts, overlap_of(found.windows.lines.windows if found.windows else None))
    is_picked = found.pooled is not None and found.pooled.has_rivals
    listed = f"Baselines' {_title(metric, found)} on the same {rows}: {scores}." if metric else ""
    if found.split == "train":
        verdict = ""
    elif tallied is not None:
        verdict = tallied.compared(is_picked=is_picked)
    else:
        verdict = compared(found.scores, baselines, counts, is_picked=is_picked)
    if (before := _before_calibration(found)) and metric in found.scores.mean:  # the baselines have no calibration
        listed += f" The network has {found.scores.text(metric)}{before}."
        verdict = verdict and f"{before.strip().capitalize()}, {verdict[0].lower()}{verdict[1:]}"
    elif tallied is not None and fit is not None and len(fit.targets) > 1:  # the headline is of only one
        listed += f" The network has {metric_text(metric, tallied.rmse[0])}."
    return Remarks(_misses_text(found), f"{trust_text(found)} {found.caveat}".strip(), listed, verdict)


def tallied_baselines(found: "Results") -> dict[str, float]:
    """Return the RMSE of each baseline that was scored with these results, as a forecast's are."""
    fit = found.answers.fit
    return fit.tallied.of_baselines if isinstance(fit, ForecastFit) and fit.tallied else {}


def baseline_facts(found: "Results") -> list[tuple[str, str]]:
    """Return the `tallied_baselines` and the verdict on them as a terminal lists them, each with its title."""
    facts = [
        ("Baseline", f"{name}: RMSE {metric_text('rmse', rmse)}") for name, rmse in tallied_baselines(found).items()
    ]
    return [*facts, ("Compared", remarks_on(found, {}).verdict)] if facts else []


def _misses_text(found: "Results") -> str:
    if (confusion := found.answers.confusion) is None:
        return ""
    positive = confusion.positive
    is_open = confusion.threshold is None and positive in confusion.rare
    finds_few = is_open and confusion.hits[positive] < _ENOUGH_FOUND * confusion.support[positive]
    if not finds_few or (curves := found.curves) is None:
        return confusion.misses()
    advice = "A lower threshold would find more: see Decisions."
    return f"{confusion.misses()} Its ROC area is {curves.auc.value:.3f}. {advice}"


def _title(metric: str, found: "Results") -> str:
    """Return a metric's title, set apart from the score of one target that stands above it."""
    count = len(found.answers.fit.targets) if found.answers.fit else 1
    return metric_title(metric, within=True) + (f" of the {count:,} targets together" if count > 1 else "")


def calibration_text(found: "Results") -> str:
    """Return how the model's outputs became these answers, or "" if there is nothing to say of that."""
    return answers_text(found.answers, found.applied)


def answers_text(answers: Answers, calibration: Calibration) -> str:
    """Return the `calibration_text` of answers that follow this calibration."""
    confusion, fit = answers.confusion, answers.fit
    request, parts = calibration.request, []
    if request.probabilities:
        parts.append("The probabilities are calibrated.")
    if confusion is not None and confusion.positive is not None:
        rule = (
            "is the likelier"
            if confusion.threshold is None
            else f"has a probability of {threshold_text(confusion.threshold)} or more"
        )
        aim = f", for a sensitivity of {100 * request.sensitivity:g}%" if request.sensitivity else ""
        parts.append(f"The positive class, {confusion.names[confusion.positive]!r}, is answered where it {rule}{aim}.")
    if fit is not None and request.coverage:
        parts.append(f"The {100 * request.coverage:g}% prediction intervals {_margins_text(fit, calibration)}.")
    if fitting := calibration.fitting:
        proviso = ", and holds while the series behaves as it did there" if fitting.windows else ""
        parts.append(f"That was fitted on {counted(fitting.rows, fitting.samples.removesuffix('s'))}{proviso}.")
    return " ".join(parts)


def _margins_text(fit: Fit, calibration: Calibration) -> str:
    windows = calibration.fitting.windows if calibration.fitting else None
    if windows is None or not windows.horizon:
        return "are " + listing(
            f"± {margin:.4g} for {name}" for name, margin in zip(fit.names, fit.margins, strict=True)
        )
    by_step, each = np.reshape(fit.margins, (windows.horizon, -1)), []
    for name, first, last in zip(windows.targets, by_step[0], by_step[-1], strict=True):
        ends = f" at the first step ahead and ± {last:.4g} at the last" if windows.horizon > 1 else ""
        each.append(f"± {first:.4g}{ends} for {name}")
    margins = listing(each, most=_MOST_TARGETS)
    if not calibration.floors:
        return f"are {margins}"
    lag = counted(windows.change_lag, "row")
    floors = listing((f"{floor:.3g}" for floor in calibration.floors), most=_MOST_TARGETS)
    return f"fit each series. They are {margins}, in units of a window's mean change over {lag}, plus {floors}"


def decisions_headline(found: "Results", target: int | None) -> str:
    """Return what a calibration is judged by, or "" for numbers that have no intervals. `target` picks one of those."""
    confusion, fit = found.answers.confusion, found.answers.fit
    if confusion is not None and confusion.positive is not None:
        return ", ".join(f"{name} {each.as_percent()}" for name, each in rates(confusion).items()).capitalize()
    if confusion is not None:
        return f"The probability of an answer is off by {reliability(confusion).error:.1%} on average"
    if fit is not None and fit.margins:
        return f"The intervals cover {coverage_of(fit, found.applied, target).as_percent()} of these rows"
    return ""


def coverage_by_size_text(fit: Fit, target: int) -> str:
    """Say how often the intervals hold for low, middle and high predictions, which one share for all would hide."""
    columns = np.s_[:, target :: len(fit.targets)]  # a forecast has one for each step ahead
    if len(fit.predicted) < _FEWEST_FOR_THIRDS:
        return ""
    by_size = fit.is_covered[columns].ravel()[np.argsort(fit.predicted[columns].ravel(), kind="stable")]
    low, middle, high = (f"{third.mean():.0%}" for third in np.array_split(by_size, 3))
    return f"They cover {low} of the lowest third of the predictions, {middle} of the middle, and {high} of the top."


def areas_text(curves: DecisionCurves, confusion: Confusion) -> str:
    return (
        f"ROC area {curves.auc.as_number()}, average precision {curves.average_precision.as_number()}. The "
        f"probabilities are off by {reliability(confusion).error:.1%} on average. Brackets and bands are 95% intervals."
    )


def trust_text(found: "Results") -> str:
    """Say how far a score can be trusted: what its rows helped to choose, or how its folds' scores spread."""
    if found.split == "validation" and not found.are_weights_chosen:
        return _OF_LAST_WEIGHTS
    if found.pooled is None:
        return _TRUST.get(found.split, "").format(monitor=metric_title(found.headline.monitor, within=True))
    done, count = len(found.pooled.runs), found.pooled.count
    metric = found.headline.metric(found.scores.mean)
    folds = f"{count} folds" if done == count else f"{done} of {count} folds"
    key = " (mean ± SD)" if found.scores.count > 1 else ""
    each = f"{_title(metric, found)}{_before_calibration(found)} is {found.scores.text(metric)}{key}"
    spread = f"That pools the rows of {folds}. Fold by fold, {each}. " if metric else ""
    return spread + (found.pooled.flattery or "Each row was answered by a model that never saw it.")
