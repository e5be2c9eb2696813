"""Which of a run's scores is shown first. The window, the terminal, notebooks and the report all go by this."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Self, TypeVar

from trainreel.engine.experiment.records import ExternalHeader, Header, Run
from trainreel.engine.monitoring.wording import FAIR_TO_RARE_CLASSES, metric_text, metric_title

BEFORE_CALIBRATION = "before any calibration"
"""Is said of the stored scores of a run that has been calibrated."""
_HARD_TO_READ = ("loss", "brier_score")
"""These choose weights well, but their size tells a reader little."""
_CAVEAT = "A class is rare, so the accuracy is high even if that class is missed."
_Value = TypeVar("_Value")


@dataclass(frozen=True)
class HeadlineRule:
    """Picks a run's headline among whichever metrics were measured.

    It is the metric that the run is chosen by or, if that is hard to read, the task's usual score. Where classes are
    rare it is never the accuracy, which is high for a model that misses them all.
    """

    monitor: str = "loss"
    has_rare_classes: bool = False

    @classmethod
    def of(cls, header: Header | ExternalHeader) -> Self:
        return cls(header.recipe.stop.monitor, isinstance(header, Header) and bool(header.data.rare_classes))

    def metric(self, measured: Container[str]) -> str:
        """Return the headline among these metrics, or "" if none will do."""
        chosen_by = () if self.monitor in _HARD_TO_READ else (self.monitor,)
        wanted = (*chosen_by, *FAIR_TO_RARE_CLASSES, "accuracy", "rmse", "perplexity", self.monitor, "loss")
        return next((name for name in wanted if name in measured and not self.misleads(name)), "")

    def misleads(self, metric: str) -> bool:
        return self.has_rare_classes and metric == "accuracy"

    def caveat(self, measured: Container[str]) -> str:
        """Return a warning for beside an accuracy that misleads, unless a fairer score stands there too."""
        is_alone = "accuracy" in measured and not any(name in measured for name in FAIR_TO_RARE_CLASSES)
        return _CAVEAT if is_alone and self.has_rare_classes else ""

    def ordered(self, scores: Mapping[str, _Value]) -> dict[str, _Value]:
        """Return the same scores, with the headline first."""
        first = self.metric(scores)
        return dict(sorted(scores.items(), key=lambda item: item[0] != first))

    def text(self, scores: Mapping[str, object]) -> str:
        """Return the headline as in "balanced accuracy 76.92%". A user's own loop may have only other metrics."""
        name = self.metric(scores) or next(iter(scores), "")
        value = scores.get(name)
        return f"{metric_title(name, within=True)} {metric_text(name, value)}" if isinstance(value, int | float) else ""


def choice_text(run: Run) -> str:
    """Return what picked a run's scored weights, as in "chosen by validation loss", or "" if they are just the last."""
    header, outcome = run.metadata, run.outcome
    stop = header.recipe.stop
    if header.kind == "imported" or outcome.best_step is None or not stop.restore_best:
        return ""
    return f"chosen by validation {metric_title(stop.monitor, within=True)}"
