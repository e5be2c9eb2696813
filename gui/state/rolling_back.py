"""Asking a watched loop to go back to a snapshot, and offering that when its loss blows up."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from trainreel.engine.experiment.following import Request
from trainreel.engine.monitoring.recovery import RATE, first_broken_step, sound_snapshot
from trainreel.gui.state.experiment import OpenRun
from trainreel.gui.state.messages import Message
from trainreel.gui.worker import following

NOT_A_REPLAY = "This is not an exact replay: your data order, your scheduler and your own step counter go on."


def why_not_roll_back(run: OpenRun) -> str:
    """Return why a watched or imported run cannot be rolled back now, or "" if it can."""
    is_over = run.record.outcome.stop_reason is not None
    state = "has ended" if is_over else "is not the one that the window follows"
    unreachable = "" if run.is_live else f"Only a running loop can be rolled back, and run {run.id} {state}."
    return run.record.why_not("roll_back") or unreachable


def roll_back(run: OpenRun, step: int, changes: Mapping[str, Any]) -> None:
    """Send the request. The loop answers with a new run, which the window follows once this one has ended."""
    messenger = run.experiment.messenger
    request = Request(command="roll_back", step=step, changes=dict(changes))
    messenger.post(Message(f"Your loop goes back to step {step:,} once it has finished its present step."))
    run.submit(partial(following.send, request, run.seen), lambda _: None, messenger.report_error)


def offer_to_roll_back(run: OpenRun) -> None:
    """Say that a live run's loss is no longer finite, with a button that goes back to its last sound snapshot."""

    def offer(snapshots: list[int]) -> None:
        broken, way_back = first_broken_step(run.timeline.steps), sound_snapshot(run.timeline, snapshots)
        if broken is None or way_back is None or not run.is_live:
            return
        step, rate = way_back
        button = f"Roll back to step {step:,}" + ("" if rate is None else f" with a rate of {rate:g}")
        text = f"The loss has not been finite since step {broken:,}. Your loop can roll back. {NOT_A_REPLAY}"
        run.experiment.messenger.post(Message(text, True, (button, partial(go_back, step, rate))))

    def go_back(step: int, rate: float | None) -> None:
        run.experiment.set_shown(run, False)  # its blow-up would cover the branch that replaces it
        roll_back(run, step, {} if rate is None else {RATE: rate})

    run.submit(following.snapshot_steps, offer, run.experiment.messenger.report_error)
