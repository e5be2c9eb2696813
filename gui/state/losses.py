"""Telling the user when a run's loss has jumped and stayed high, and when a loss that was bad has come back."""

from dataclasses import replace
from functools import partial

from PySide6.QtCore import QObject

from trainreel.engine.monitoring.recovery import Recovery, first_broken_step, way_back
from trainreel.engine.monitoring.ruin import find_ruin
from trainreel.gui.state.experiment import OpenRun
from trainreel.gui.state.messages import Message
from trainreel.gui.state.session import Session

_LEAST_STEPS = 20
_LEAST_GROWTH = 0.005
"""A live run is looked at again once it has grown by this share, since each look goes over all its steps."""


class LossWatch(QObject):
    """Offers to go back in a run that is ruined but finite: while it trains, when it ends, and when it is opened."""

    def __init__(self, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self._run: OpenRun | None = None
        """The run in progress."""
        self._steps_seen = 0
        self._is_ruined = self._is_broken = False
        self._message: Message | None = None
        """What the banner was last given, by anyone."""
        session.messenger.messagePosted.connect(self._note_message)
        session.controller.phaseChanged.connect(self._note_run)
        session.controller.advanced.connect(self._look)
        session.controller.ended.connect(self._look_at_end)
        session.replaced.connect(self._look_at_stored_run)

    def _note_message(self, message: Message | None) -> None:
        self._message = message

    def _note_run(self) -> None:
        link = self._session.controller.link
        if link is not None and link.run is not self._run:
            self._run = link.run if link.capabilities.takes_edits else None  # a trial has its own verdict
            self._steps_seen = 0
            self._is_ruined = False
            self._is_broken = self._run is not None and first_broken_step(self._run.timeline.steps) is not None

    def _look(self) -> None:
        if (run := self._run) is None:
            return
        steps = len(run.timeline.steps)
        if run.external:
            self._look_at_watched_loop(run)
        elif steps - self._steps_seen >= max(_LEAST_STEPS, _LEAST_GROWTH * steps):
            self._steps_seen = steps
            warning = self._warning(run)
            if warning is not None and not self._is_ruined:
                self._is_ruined = True
                self._session.messenger.post(warning)
            elif warning is None and self._is_ruined and first_broken_step(run.timeline.steps) is None:
                self._is_ruined = False
                self._replace_offer(f"The loss of run {run.id} has come down again.")

    def _look_at_watched_loop(self, run: OpenRun) -> None:
        """Take back the offer to roll back once the loss is finite again, as it may be under mixed precision."""
        steps = run.timeline.steps
        new, self._steps_seen = steps.between(self._steps_seen, len(steps)), len(steps)
        if (loss := new.loss()) is not None and loss.weights.any():
            was_broken, self._is_broken = self._is_broken, first_broken_step(new) is not None
            if was_broken and not self._is_broken:
                self._replace_offer(f"The loss of run {run.id} is finite again.")

    def _replace_offer(self, text: str) -> None:
        message = self._message
        if message is not None and message.is_error and message.offer is not None and not message.stays:
            self._session.messenger.post(Message(text))

    def _look_at_end(self) -> None:
        run, self._run = self._run, None
        if run is not None:
            self._warn_if_at_rest(run)

    def _look_at_stored_run(self) -> None:
        self._run = None
        if (run := self._session.selected) is not None:
            self._warn_if_at_rest(run)

    def _warn_if_at_rest(self, run: OpenRun) -> None:
        outcome = run.record.outcome
        has_own_message = outcome.went_wrong or outcome.stop_reason in (None, "interrupted") or run.sweep is not None
        if not (has_own_message or run.external or run.experiment.is_closed) and (warning := self._warning(run)):
            self._session.messenger.post(warning)

    def _warning(self, run: OpenRun) -> Message | None:
        """Return the message for a ruined run, with a button if the window can go back in it."""
        timeline = run.timeline
        if (ruin := find_ruin(timeline)) is None:
            return None
        record = replace(run.record, edits=tuple(timeline.edits))  # a live run's record lacks its new edits
        back = way_back(record, timeline.steps, ruin.calm_step)
        if back is None or run.experiment.remote or not self._session.controller.capabilities.shares_file:
            return Message(ruin.text(timeline), is_error=True)
        return Message(ruin.text(timeline), True, (back.invitation, partial(self._go_back, run, back)))

    def _go_back(self, run: OpenRun, back: Recovery) -> None:
        self._run = None  # it stops now, and needs no second warning
        self._session.controller.go_back(run, back)
