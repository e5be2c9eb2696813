"""What to know about some results' score, in the words of both the window and the report. No torch."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from trainreel.engine.monitoring.baselines import BaselineScores, compared, spreads
from trainreel.engine.monitoring.sweeps import Spread
from trainreel.engine.monitoring.wording import headline_metric, metric_title

if TYPE_CHECKING:
    from trainreel.engine.analysis.results import Results

_TRUST = {
    "validation": "These rows choose the best weights, so their score is flattered. "
    "For a score to report, set a test share aside, or cross-validate.",
    "train": "The model learnt from these rows, so their score says little about new ones.",
}


def how_far_to_trust(found: "Results") -> str:
    """Say what the rows have chosen or, of a cross-validation, how its folds' scores spread."""
    if found.pooled is None:
        return _TRUST.get(found.split, "")
    done, count = len(found.pooled.runs), found.pooled.count
    metric = headline_metric(found.scores.mean)
    folds = f"{count} folds" if done == count else f"the {done} of {count} folds that are done"
    spread = f"Over {folds}, {metric_title(metric, within=True)} is {found.scores.text(metric)}. " if metric else ""
    return f"{spread}Each row was answered by a model that neither trained on it nor chose its weights by it."


def against_baselines(found: "Results", of_run: BaselineScores) -> str:
    """Give the baselines' scores on the same rows, and how the network compares. `of_run` are the run's own."""
    baselines = found.pooled.baselines if found.pooled else spreads([of_run.get(found.split, {})])
    if not (listed := _listed(baselines)):
        return ""
    verdict = compared(found.scores, baselines) if found.split != "train" else ""
    return f"Baselines on the same {'folds' if found.pooled else 'rows'}: {listed}. {verdict}".strip()


def _listed(baselines: Mapping[str, Spread]) -> str:
    metric = headline_metric(next(iter(baselines.values()), Spread()).mean)
    return "; ".join(f"{name} {scores.text(metric)}" for name, scores in baselines.items() if metric in scores.mean)
