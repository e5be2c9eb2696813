"""A stored run's scores on a split or on new data, as `evaluate` gives them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from trainreel.engine.analysis.calibrating import coverage_of
from trainreel.engine.analysis.decisions import rates, reliability, why_no_curves
from trainreel.engine.analysis.examining import Which, stored_weights
from trainreel.engine.analysis.forecast_scores import forecast_facts, forecast_json
from trainreel.engine.analysis.inspector import RunInspector
from trainreel.engine.analysis.new_scores import open_to_score
from trainreel.engine.analysis.reasons.explaining import usual_reasons
from trainreel.engine.analysis.reasons.records import Reasons
from trainreel.engine.analysis.remarks import (
    baseline_facts,
    calibration_text,
    headline_text,
    tallied_baselines,
    trust_text,
)
from trainreel.engine.analysis.results import Results
from trainreel.engine.data.description import SPLITS, SplitName
from trainreel.engine.data.timing import counted
from trainreel.engine.errors import InputError, listing
from trainreel.engine.experiment.calibration import warning_on_branch, why_outdated
from trainreel.engine.experiment.records import Run, Scores, finite_or_none
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring.folds import final_folds, finished_folds, is_final_model
from trainreel.engine.monitoring.wording import metric_title, scores_text
from trainreel.engine.runs.building import Builder
from trainreel.engine.tasks.intervals import Estimate

OUT_OF_FOLD = "out-of-fold"
_AREAS = {"auc": "ROC area", "average_precision": "Avg. precision"}


@dataclass(frozen=True, kw_only=True)
class Evaluated:
    """Some results, with their scores as the run's calibration makes them."""

    run: int
    weights: Which
    rows_name: str
    """A split, "out-of-fold" or "new"."""
    sample: str
    """What a row is called: "row", or "window"."""
    results: Results
    scores: Scores
    estimates: dict[str, Estimate]
    """The scores that have a 95% interval."""
    warnings: tuple[str, ...]
    reasons: Reasons | None = None

    def as_json(self) -> dict[str, Any]:
        found, confusion = self.results, self.results.answers.confusion
        summary: dict[str, Any] = {**self.scores, **{name: each.value for name, each in self.estimates.items()}}
        if confusion is not None and confusion.positive is not None:
            threshold = 0.5 if confusion.threshold is None else confusion.threshold
            summary = dict.fromkeys(_AREAS) | summary
            summary |= {"positive": confusion.names[confusion.positive], "threshold": threshold}
        summary |= {
            "intervals": {name: [each.low, each.high] for name, each in self.estimates.items()},
            "rows": len(found.losses),
            "split": self.rows_name,
            "run": self.run,
            "weights": self.weights,
            "step": found.step,
            "warnings": list(self.warnings),
        }
        if scores := tallied_baselines(found):
            summary["baselines"] = {name: finite_or_none(rmse) for name, rmse in scores.items()}
        summary |= forecast_json(found)
        summary |= self.reasons.as_json() if self.reasons else {}
        return {name: finite_or_none(value) for name, value in summary.items()}

    def heading(self) -> str:
        rows = counted(len(self.results.losses), f"{self.rows_name} {self.sample}")
        weights = f"its {self.weights} weights, from step {self.results.step:,}"
        return f"Run {self.run} on its {rows}." if self.results.pooled else f"Run {self.run} on {rows}, with {weights}."

    def facts(self) -> list[tuple[str, str]]:
        """Return the scores in words, each with its title."""
        found = self.results
        estimates = [
            (_AREAS[name], each.as_number()) if name in _AREAS else (name.capitalize(), each.as_percent())
            for name, each in self.estimates.items()
        ]
        by_target = self.scores.get("rmse_by_target", {})
        assert isinstance(by_target, dict)
        return [
            ("Result", "" if by_target else headline_text(found)),
            ("", found.answers.confusion.misses() if found.answers.confusion else ""),
            ("Scores", scores_text(self.scores)),
            (metric_title("rmse"), ", ".join(f"{name} {value:.4g}" for name, value in by_target.items())),
            *forecast_facts(found),
            *baseline_facts(found),
            ("Answers", calibration_text(found)),
            *estimates,
            ("", "In brackets are 95% intervals." if estimates else ""),
            ("Note", trust_text(found)),
            *(self.reasons.facts() if self.reasons else ()),
            *(("Warning", warning) for warning in self.warnings),
        ]


def evaluate(
    builder: Builder,
    reel: Reel,
    number: int | None,
    *,
    split: str | None,
    which: Which | None,
    location: str | None = None,
    changes: Mapping[str, Any] | None = None,
    importance: bool = False,
) -> Evaluated:
    """Score the new data at `location`, which `changes` say how to read, or else a split.

    By default that is the test rows or, failing those, the next that the model did not learn from.
    """
    if location is not None and split is not None:
        raise InputError("Either new data or a split is scored. Leave one of them out.")
    refuse_settings_without_data(location, changes)
    run = reel.run(number)
    run.require("run_model")
    stored = stored_weights(reel, run, which)
    inspector = RunInspector(builder, reel, run.id)
    cautions = [finding.account for finding in run.header.data.flattering]
    if location is not None:
        inspector, findings = open_to_score(builder, reel, run, location, changes or {})
        rows_name, found = "new", inspector.results("test", stored.which)
        cautions = [finding.in_terminal() for finding in findings]
    elif split == OUT_OF_FOLD or (split is None and not run.header.data.rows["test"] and final_folds(reel, run)):
        rows_name = OUT_OF_FOLD
        found = inspector.pooled_results((fold.id for fold in finished_folds(reel, run)), stored.which)
    else:
        chosen = chosen_split(run, split)
        rows_name, found = chosen, inspector.results(chosen, stored.which)
    confusion = found.answers.confusion
    no_curves = why_no_curves(confusion) if confusion and confusion.positive is not None else ""
    cautions = [] if found.split == "train" else cautions
    if outdated := why_outdated(found.calibration, found.step):
        cautions.append(f"{outdated} So these scores do not follow it.")
    warnings = [stored.warning, warning_on_branch(reel, run), found.caveat, no_curves]
    return Evaluated(
        run=run.id,
        weights=stored.which,
        rows_name=rows_name,
        sample="window" if run.header.data.preprocessing.windows else "row",
        results=found,
        scores=calibrated_scores(found),
        estimates=estimates_of(found),
        reasons=usual_reasons(inspector, found, stored.which) if importance else None,
        warnings=tuple(filter(None, [*warnings, *cautions, *found.applied.warnings])),
    )


def calibrated_scores(found: Results) -> Scores:
    """Return the run's own metrics. Those that rest on the answers follow its calibration, and the loss does not."""
    scores: Scores = dict(found.scores.mean)
    confusion, fit = found.answers.confusion, found.answers.fit
    if confusion is not None:
        scores |= confusion.scores() | {"calibration_error": reliability(confusion).error}
    if fit is not None and found.pooled and "rmse" in scores:  # that of all the rows, and not the folds' mean
        scores["rmse"] = math.sqrt(fmean(fit.target_errors(target)[0] ** 2 for target in range(len(fit.targets))))
    if fit is not None and len(fit.targets) > 1:
        scores["rmse_by_target"] = {name: fit.target_errors(target)[0] for target, name in enumerate(fit.targets)}
    return scores


def estimates_of(found: Results) -> dict[str, Estimate]:
    """Return the scores of a decision between two classes, or the share of values that prediction intervals cover."""
    confusion, fit = found.answers.confusion, found.answers.fit
    if confusion is not None and confusion.positive is not None:
        curves = found.curves
        return ({"auc": curves.auc, "average_precision": curves.average_precision} if curves else {}) | rates(confusion)
    return {"coverage": coverage_of(fit, found.applied)} if fit is not None and fit.margins else {}


def refuse_settings_without_data(location: str | None, changes: Mapping[str, Any] | None) -> None:
    if location is None and changes:
        raise InputError("Settings say how to read new data, and none is given. Name its file, or leave them out.")


def chosen_split(run: Run, split: str | None) -> SplitName:
    """Return the split of this name, which must have rows. With no name, it is the last that has."""
    present = [name for name in SPLITS if run.header.data.rows[name]]
    if split is None:
        return present[-1]
    for name in present:
        if name == split:
            return name
    choices = [OUT_OF_FOLD, *present] if is_final_model(run) else present
    raise InputError(f"Run {run.id} has no {split} rows. Choose {listing(choices, 'or')}.")
