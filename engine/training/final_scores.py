"""What is measured once a run has ended: its closing validation, and the scores of each split."""

from dataclasses import dataclass, field

from trainreel.engine.data.description import SPLITS, SplitName
from trainreel.engine.experiment.records import Measurement, Scores
from trainreel.engine.training.listener import TrainerListener
from trainreel.engine.training.snapshot import Snapshot
from trainreel.engine.training.trainer import Trainer

_JUDGED: tuple[SplitName, ...] = ("validation", "train")
"""A model that has learnt nothing may still win on a few validation rows by luck."""


@dataclass
class FinalScores:
    """Is filled step by step, so that it keeps what was measured if the rest fails or is cancelled."""

    closing: Measurement | None = None
    scores: dict[SplitName, Scores] = field(default_factory=dict)
    verdict: str = ""
    """Says so if the model is no better than one that ignores its inputs."""

    def measure(self, trainer: Trainer, listener: TrainerListener, fallback: Snapshot | None) -> None:
        """Leave the model with the scored weights. A run that was cut short is scored as it stood at `fallback`."""
        validation, best = trainer.validation, trainer.best
        if fallback is not None:
            best.load_state_dict(fallback.best)
            trainer.parts.load_weights(fallback.scored_weights)
        elif trainer.updater.average is not None:
            trainer.parts.load_weights(trainer.state_dict().scored_weights)
        if fallback is None and (validation.latest is None or validation.latest.step != trainer.step):
            self.closing = validation.measure(trainer.moment(listener), listener)
            if self.closing is not None:
                validation.select(self.closing, listener)
        if trainer.settings.now.recipe.stop.restore_best and best.weights is not None:
            trainer.parts.load_weights(best.weights)
        totals = {}
        for split in SPLITS:
            if trainer.loader.rows(split):
                found = trainer.evaluator.evaluate(split, listener.on_progress, keep=trainer.task.target_totals)
                self.scores[split], totals[split] = found.scores, [batches.sum(0) for batches in found.kept]
        for split in _JUDGED:
            if split in totals and (comparison := trainer.task.unbeaten_baseline(split, self.scores[split], totals)):
                self.verdict = (
                    f"The model is no better than the trivial baseline on the {split} rows: {comparison}. "
                    "Check any warnings on the data, or train for longer or at another learning rate."
                )
                break
