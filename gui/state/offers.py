"""What the window offers next when a run, or a trial, has ended."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from trainreel.engine.monitoring.recovery import RATE, recovery
from trainreel.engine.monitoring.status import position_of
from trainreel.engine.runs.branch_request import BranchRequest
from trainreel.gui.state.experiment import Experiment, OpenRun
from trainreel.gui.state.messages import Message

if TYPE_CHECKING:
    from trainreel.engine.runs.trials import Trial


def recovery_offer(
    run: OpenRun, resume: Callable[[OpenRun], None], branch: Callable[[OpenRun, BranchRequest], None]
) -> Message | None:
    """Return a message with the way on for a run that was interrupted or has diverged, and None for any other."""
    outcome = run.record.outcome
    if outcome.stop_reason == "interrupted":
        return Message(outcome.message, offer=("Continue", partial(resume, run)))
    way_back = recovery(run.record, run.timeline.steps)
    if way_back is None:
        return None

    def go_back() -> None:
        run.experiment.set_shown(run, False)  # its blow-up would flatten every other curve
        branch(run, BranchRequest(way_back.step, {RATE: way_back.learning_rate}))

    button = f"Go back to step {way_back.step:,} with a rate of {way_back.learning_rate:g}"
    return Message(outcome.message, True, (button, go_back))


def trial_offer(experiment: Experiment, trial: "Trial") -> Message:
    """Return a trial's result, with a button to keep each branch that finished."""
    changed, control = experiment.runs[trial.changed.id], experiment.runs[trial.control.id]
    keep_control = "Keep the control", partial(_keep, control, changed)
    if trial.difference is None:
        return Message(trial.message, True, keep_control)
    return Message(trial.message, False, ("Keep the change", partial(_keep, changed, control)), keep_control)


def _keep(kept: OpenRun, rejected: OpenRun) -> None:
    experiment = kept.experiment
    experiment.set_shown(rejected, False)
    experiment.select(kept)
    is_over = position_of(kept.timeline).share == 1
    how = "Raise its limit under Stop after, and Continue" if is_over else "Continue"
    experiment.messenger.post(Message(f"Run {kept.id} is selected. {how} goes on with it."))
