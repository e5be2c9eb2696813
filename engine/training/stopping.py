"""The conditions that end a run, in the order in which they are tested."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from trainreel.engine.experiment.records import StopReason
from trainreel.engine.settings.sections import StopSettings
from trainreel.engine.settings.triggers import RunProgress, Trigger
from trainreel.engine.settings.values import spell


@dataclass(frozen=True)
class StopResult:
    """Why a run ended."""

    reason: StopReason
    message: str

    @property
    def how_to_go_on(self) -> str:
        """What to change so that a run that has met a limit can go on."""
        verb = "Lower" if self.reason in ("loss_goal", "min_loss_decrease") else "Raise"
        return f"{verb} stop.{self.reason}, or turn it off, to go on."


def diverged(step: int) -> StopResult:
    return StopResult(
        "diverged",
        f"Training diverged at step {step:,}: the loss or the weights are no longer finite. "
        "Branch from before it with a lower optimizer.learning_rate, or set optimizer.clip_norm.",
    )


def limit_met(stop: StopSettings, progress: RunProgress, losses: Sequence[float], misses: int) -> StopResult | None:
    """Return the first limit that is met. `losses` are the last two epochs'; `misses` are since the best."""
    if stop.loss_goal != "off" and losses and losses[-1] < stop.loss_goal:
        return StopResult(
            "loss_goal", f"The training loss reached {losses[-1]:.4g}, below the goal of {spell(stop.loss_goal)}."
        )
    if stop.min_loss_decrease != "off" and len(losses) > 1 and losses[0] - losses[1] < stop.min_loss_decrease:
        return StopResult(
            "min_loss_decrease", f"The training loss fell by less than {spell(stop.min_loss_decrease)} in an epoch."
        )
    if stop.patience != "off" and misses >= stop.patience:
        return StopResult("patience", f"Validation {stop.monitor} has not improved in {_count(misses, 'validation')}.")
    if isinstance(stop.max_seconds, float) and progress.seconds >= stop.max_seconds:
        return StopResult("max_seconds", f"The run reached its limit of {_count(stop.max_seconds, 'second')}.")
    if isinstance(stop.max_steps, int) and progress.step >= stop.max_steps:
        return StopResult("max_steps", f"The run reached its limit of {_count(stop.max_steps, 'step')}.")
    if isinstance(stop.max_epochs, float) and progress.epoch >= Fraction(str(stop.max_epochs)):
        return StopResult("max_epochs", f"The run reached its limit of {_count(stop.max_epochs, 'epoch')}.")
    return None


def limit_triggers(stop: StopSettings) -> list[Trigger]:
    """Return the points where a block must end for the limits to be met exactly."""
    steps = [Trigger("step", points=(Fraction(stop.max_steps),))] if isinstance(stop.max_steps, int) else []
    epochs = [Trigger("epoch", points=(Fraction(str(stop.max_epochs)),))] if isinstance(stop.max_epochs, float) else []
    return steps + epochs


def _count(amount: float, noun: str) -> str:
    return f"{amount:,.12g} {noun}{'' if amount == 1 else 's'}"
