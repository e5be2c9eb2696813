"""What is measured once a run has ended: its closing validation, and the scores of each split."""

from dataclasses import dataclass, field

from trainreel.engine.data.description import SPLITS, SplitName
from trainreel.engine.experiment.records import HOW_TO_TUNE, FixedRows, Measurement, Scores
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.tasks.tally import split_rows_text
from trainreel.engine.training.fix_notes import fixed_rows, warning_on_early_best
from trainreel.engine.training.listener import TrainerListener
from trainreel.engine.training.snapshot import Snapshot
from trainreel.engine.training.trainer import Trainer

_JUDGED: tuple[SplitName, ...] = ("validation", "train")
"""The splits on which a model must beat the baseline. On a few validation rows alone, it may win by luck."""
_USUAL_ADVICE = "Check any warnings on the data, or train for longer or at another learning rate."
_LAST_SHARE, _LEAST_BESTS = 0.2, 4
"""A run counts as still improving if its best weights are from this last share of it, and came after a few others."""


@dataclass
class FinalScores:
    """A run's closing scores. They are filled in one by one, so an error or a stop keeps those measured so far."""

    closing: Measurement | None = None
    scores: dict[SplitName, Scores] = field(default_factory=dict)
    fixed: dict[SplitName, FixedRows] = field(default_factory=dict)
    verdict: str = ""
    """A warning if the model is no better than a simple one, or was still improving."""
    was_improving: bool = False

    def measure(self, trainer: Trainer, listener: TrainerListener, fallback: Snapshot | None) -> None:
        """Score the run, and leave the scored weights in its model. One that was cut short is scored at `fallback`."""
        validation, best = trainer.validation, trainer.best
        if fallback is not None:
            best.load_state_dict(fallback.best)
            trainer.parts.load_weights(fallback.scored_weights)
        elif trainer.updater.average is not None:
            trainer.parts.load_weights(trainer.state_dict().scored_weights)
        self.fixed = fixed_rows(trainer.updater.data)
        is_outdated = fallback is None and trainer.forget_outdated_scores()
        if fallback is None and (is_outdated or validation.latest is None or validation.latest.step != trainer.step):
            self.closing = validation.measure(trainer.moment(listener), listener)
            if self.closing is not None:
                validation.select(self.closing, listener)
        if trainer.settings.now.recipe.stop.restore_best and best.weights is not None:
            trainer.parts.load_weights(best.weights)
        self._score_splits(trainer, listener.on_progress)
        if fallback is None and _was_improving(trainer):
            self.was_improving = True
            self.verdict = (
                f"{self.verdict or trainer.task.advice()} The validation {best.metric} was still improving at the "
                "run's limit. Train for longer, or try the tuned preset, which fits the network and its training to "
                f"the data.{HOW_TO_TUNE}"
            ).lstrip()

    def _score_splits(self, trainer: Trainer, on_progress: ProgressCallback) -> None:
        """Score each split, and set the verdict. A tally judges the training rows only if there are no others."""
        task, totals = trainer.task, {}
        splits = [split for split in SPLITS if trainer.loader.rows(split)]
        for split in splits:
            is_judged = split != "train" or len(splits) == 1
            tally = task.tally(trainer.updater.data, split, on_progress, keeps_answers=False) if is_judged else None
            if tally is None:
                found = trainer.evaluator.evaluate(split, on_progress, keep=task.target_totals)
            else:
                found = trainer.evaluator.evaluate(split, on_progress, keep=tally.add, on_batch=tally.see)
                self.verdict = self.verdict or tally.verdict()
            self.scores[split], totals[split] = found.scores, [batches.sum(0) for batches in found.kept]
        for split in _JUDGED:
            if split in totals and (comparison := task.unbeaten_baseline(split, self.scores[split], totals)):
                self.verdict = (
                    f"The model is no better than the trivial baseline on {split_rows_text(split)}: {comparison}. "
                    f"{task.advice() or _USUAL_ADVICE}"
                )
                break


def warning_on_fixes(trainer: Trainer) -> str:
    """Return a warning if the scored weights are from before fixes that the run has trained with since."""
    settings, fixer, step = trainer.settings, trainer.updater.fixer, trainer.best.step
    if step is None or not settings.now.recipe.stop.restore_best:
        return ""
    then, last = (Recipe(samples=settings.fixes_before(each)).fixes for each in (step, trainer.step))
    return "" if then == last else warning_on_early_best(step, fixer.fixed(then), fixer.fixed(last))


def _was_improving(trainer: Trainer) -> bool:
    """Say whether a limit ended a run that was still improving, and that the tuned preset could help."""
    limit, best = trainer.limit_met(), trainer.best
    if trainer.settings.now.recipe.training.preset != "classic" or trainer.updater.runs_users_code:
        return False
    is_recent = best.count >= _LEAST_BESTS and (best.step or 0) >= (1 - _LAST_SHARE) * trainer.step
    return is_recent and limit is not None and limit.reason in ("max_epochs", "max_steps", "max_seconds")
