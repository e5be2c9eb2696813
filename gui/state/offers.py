"""What the window offers next when a run, or a trial, has ended."""

from functools import partial
from typing import TYPE_CHECKING

from trainreel.engine.experiment.records import Run
from trainreel.engine.monitoring.recovery import RATE, recovery
from trainreel.engine.monitoring.status import position_of
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.runs.branch_request import BranchRequest
from trainreel.gui.state.messages import Message

if TYPE_CHECKING:
    from trainreel.engine.runs.trials import Trial
    from trainreel.gui.state.session import Session


def recovery_offer(session: "Session", timeline: Timeline) -> Message | None:
    """For a run that was interrupted or has diverged."""
    run = timeline.run
    if run.outcome.stop_reason == "interrupted":
        return Message(run.outcome.message, offer=("Continue", session.runner.proceed))
    if (way_back := recovery(run, timeline.steps)) is None:
        return None

    def go_back() -> None:
        session.set_shown(run.id, False)  # its blow-up would flatten every other curve
        session.runner.branch(run.id, BranchRequest(way_back.step, {RATE: way_back.learning_rate}))

    offer = f"Go back to step {way_back.step:,} with a rate of {way_back.learning_rate:g}"
    return Message(run.outcome.message, True, (offer, go_back))


def either_branch(session: "Session", trial: "Trial") -> Message:
    changed, control = trial.changed, trial.control
    offers = [("Keep the change", partial(_keep, session, changed, control))] if trial.difference else []
    offers.append(("Keep the control", partial(_keep, session, control, changed)))
    return Message(trial.message, trial.difference is None, *offers)


def _keep(session: "Session", kept: Run, other: Run) -> None:
    session.set_shown(other.id, False)
    session.select(kept.id)
    is_over = position_of(session.timelines[kept.id]).share == 1
    how = "Raise its limit under Stop after, and Continue" if is_over else "Continue"
    session.messagePosted.emit(Message(f"Run {kept.id} is selected. {how} goes on with it."))
