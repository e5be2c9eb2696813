"""Starting, steering and stopping the run in progress, and offering what to do once it has ended."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from PySide6.QtCore import QObject, Signal

from trainreel.engine.errors import Cancelled, InputError, listing
from trainreel.engine.experiment.events import NewBest, Refused, Stalled, Started
from trainreel.engine.experiment.metrics import MetricBlock
from trainreel.engine.experiment.records import HOW_TO_TUNE, Measurement, Note, Run
from trainreel.engine.models import trust
from trainreel.engine.monitoring.recovery import RATE, Recovery, recovery
from trainreel.engine.runs.branch_request import BranchRequest
from trainreel.engine.settings.catalog import SETTINGS
from trainreel.engine.settings.recipe import Edit
from trainreel.engine.training.commands import CommandQueue
from trainreel.gui.state.differences import Difference, title_of_change
from trainreel.gui.state.draft import PRESET
from trainreel.gui.state.experiment import CLOSED, Experiment, OpenRun, Subject
from trainreel.gui.state.live import (
    FIXED_COURSE,
    IN_SWEEP,
    LOCAL,
    Capabilities,
    LiveEdit,
    Phase,
    RunLink,
    capabilities_elsewhere,
)
from trainreel.gui.state.messages import Message, Messenger
from trainreel.gui.state.sweeping import SweepController
from trainreel.gui.worker import following, training
from trainreel.gui.worker.job import Role
from trainreel.gui.worker.thread import EngineThread, RunEvents, Work

if TYPE_CHECKING:
    from trainreel.engine.runs.trials import Trial
    from trainreel.engine.runs.verifying import Verdict

Finished = Callable[[Experiment, Any], int]
"""Takes the result of a run's job, and returns an exit status."""


class RunController(QObject):
    """Has one run or one sweep in progress at a time. Whatever starts another first stops that one, which saves it.

    Following and verifying write nothing, so they leave a sweep be.
    """

    phaseChanged = Signal()
    advanced = Signal()
    """The live run has new steps or measurements."""
    marked = Signal()
    """The live run has a new edit, best or note, or has refused an edit."""
    editSent = Signal(str, object, object)
    """The user has edited the live run: the step's title, the `Difference` in the form, and the `LiveEdit`."""
    ended = Signal(int)
    """An attempt to train is over, with the exit status that a command would give."""

    def __init__(self, engine: EngineThread, messenger: Messenger, parent: QObject) -> None:
        super().__init__(parent)
        self.link: RunLink | None = None
        self.sweeps = SweepController(engine, messenger, self.when_idle, self)
        self.sweeps.changed.connect(self.phaseChanged)
        self.sweeps.ended.connect(self.ended)
        self._engine = engine
        self._messenger = messenger
        self._after_run: Callable[[], None] | None = None
        self._successor: Callable[[], None] | None = None
        """Follows the run that has taken over from the followed one, unless the user has asked for something else."""
        for signal in (engine.batchesDone, engine.bestFound, engine.eventsReady):
            signal.connect(self._receive)
        engine.activityChanged.connect(self._note_activity)

    @property
    def phase(self) -> Phase:
        return self.link.phase if self.link else Phase.IDLE

    @property
    def capabilities(self) -> Capabilities:
        return self.link.capabilities if self.link else LOCAL

    def change(self, experiment: Experiment, key: str, value: Any) -> None:
        """Set a value in the form and, during a run, send it as an edit. Raise `InputError` if it is wrong."""
        if self.link is not None and self.link.experiment is experiment:
            self._send_edit(self.link, key, value)
        else:
            experiment.draft.set({key: value})
        if key == "model.source":
            trust.choose(experiment.draft.recipe)

    def start(self, experiment: Experiment) -> None:
        def begin() -> None:
            experiment.form.show_draft()
            work = partial(training.start, experiment.draft.recipe, experiment.name)
            self._launch(experiment, work, self._trained, LOCAL)

        self.when_idle(experiment, begin)

    def start_tuned(self, run: OpenRun) -> None:
        """Start a new run with a classic run's first settings, but with the tuned preset for all that was not set."""

        def begin() -> None:
            with run.experiment.draft.step(title_of_change([PRESET])):
                run.experiment.form.show_first_settings_of(run)
                run.experiment.draft.set({PRESET: "tuned"})
            self.start(run.experiment)

        self.when_idle(run.experiment, begin)

    def resume(self, run: OpenRun, *, single_step: bool = False, also: Mapping[str, Any] | None = None) -> None:
        """Go on with a stored run. Live settings that differ in the form become edits, as do its fixes and `also`.

        A run of a sweep that has not finished goes on with that sweep.
        """
        if run.sweep is not None and (not run.sweep.is_finished or run.sweep is run.experiment.sweep_to_continue):
            self.sweeps.start(run.experiment, run.sweep.name)
            return

        def begin() -> None:
            run.experiment.select(run)
            if run.external:
                self._messenger.post(Message(run.record.why_not("resume"), is_error=True))
                self.ended.emit(2)
                return
            settings = run.timeline.settings.settings
            changes = run.experiment.draft.changes_from(run.record.header, run.timeline.settings)
            fixed = [key for key in changes if key not in settings or not settings[key].live]
            if fixed:
                names = listing(fixed)
                text = f"Run {run.id} cannot take a change of {names}. Start a new run to use the form as it is."
                as_it_was = f"Continue run {run.id} as it was", partial(self.resume_as_it_was, run, also)
                self._messenger.post(Message(text, True, as_it_was))
                return
            changes |= {**run.waiting_edits, **(also or {})}
            self._launch(run, partial(training.resume, changes), self._trained, LOCAL)
            if single_step:
                self.send("step")

        self.when_idle(run.experiment, begin)

    def resume_as_it_was(self, run: OpenRun, also: Mapping[str, Any] | None = None) -> None:
        """Go on with a stored run, taking only its limits from the form."""
        if run.sweep is not None and not run.sweep.is_finished:
            self.resume(run)
            return
        draft = run.experiment.draft
        keys = [key for key in SETTINGS if key.startswith("stop.") and SETTINGS[key].live]
        limits = {key: draft.shown[key] for key in keys}
        run.experiment.form.show_settings_of(run)
        draft.update({key: value for key, value in limits.items() if value != draft.shown[key]})
        self.resume(run, also=also)

    def branch(self, run: OpenRun, request: BranchRequest, *, paused: bool = False) -> None:
        def begin() -> None:
            self._launch(run, partial(training.branch, request), self._trained, LOCAL)
            if paused:
                self.send("pause")

        self.when_idle(run.experiment, begin)

    def try_edit(self, run: OpenRun, changes: Mapping[str, Any], steps: int) -> None:
        work = partial(training.try_edit, changes, steps)
        self.when_idle(run.experiment, partial(self._launch, run, work, self._tried, FIXED_COURSE))

    def verify(self, run: OpenRun) -> None:
        self._when_no_run(run.experiment, partial(self._launch, run, training.verify, self._verified, FIXED_COURSE))

    def follow(self, run: OpenRun) -> None:
        """Watch and steer a run that another process is training."""

        def begin() -> None:
            commands = CommandQueue()
            work = partial(following.follow, commands, run.seen)
            self._launch(run, work, self._followed, capabilities_elsewhere(run), commands)
            if run.external:  # at once, so that nothing meant for it is typed into the draft
                run.experiment.form.show_settings_of(run)

        self._when_no_run(run.experiment, begin)

    def recovery_offer(self, run: OpenRun) -> Message | None:
        """Return a message with the way on for a run that was interrupted or has diverged, or else None."""
        outcome = run.record.outcome
        if run.external or run.experiment.remote:
            return None
        if (sweep := run.sweep) is not None and not sweep.is_finished:
            return None if run.experiment.sweeps.running else self.sweeps.offer_to_continue(run.experiment, sweep)
        if outcome.stop_reason == "interrupted":
            return Message(outcome.message, offer=("Continue", partial(self.resume, run)))
        way_back = recovery(run.record, run.timeline.steps)
        if way_back is None:
            return None
        return Message(outcome.message, True, (way_back.invitation, partial(self.go_back, run, way_back)))

    def go_back(self, run: OpenRun, way_back: Recovery) -> None:
        """Replace a run that has blown up with a branch from before that, at a lower learning rate."""
        run.experiment.set_shown(run, False)  # its blow-up would cover the branch
        self.branch(run, BranchRequest(way_back.step, {RATE: way_back.learning_rate}))

    def send(self, command: Literal["pause", "proceed", "step"]) -> None:
        if self.link is not None and self.phase is not Phase.STOPPING:
            self.link.send(command)
            self.phaseChanged.emit()

    def stop(self) -> None:
        if self.link is not None:
            self.link.stop()
            self.phaseChanged.emit()

    def stop_following(self) -> None:
        """Leave a run that trains elsewhere to go on by itself."""
        self._end_run_then(lambda: None)

    def when_idle(self, experiment: Experiment, action: Callable[[], None]) -> None:
        """Call `action` once no run or sweep is in progress. A closed experiment is refused, so it can start none."""
        if self.sweeps.own is None or experiment.is_closed:
            self._when_no_run(experiment, action)
        else:
            self.sweeps.stop_then(partial(self.when_idle, experiment, action))

    def leave(self, experiment: Experiment, action: Callable[[], None]) -> None:
        """Close an experiment now, and call `action` once its run has ended. A stalled run keeps it open."""
        if self.phase is not Phase.STALLED:
            experiment.close()
        self.sweeps.leave()
        self._end_run_then(action)

    def moment_of(self, run: OpenRun) -> int:
        """Return the step of the weights that a view of this run would get."""
        if self.link is None or not run.is_live:
            return run.record.outcome.saved_step
        return len(run.timeline.steps) if self.capabilities.shows_present_weights else self.link.saved_step

    def _send_edit(self, link: RunLink, key: str, value: Any) -> None:
        draft = link.experiment.draft
        recipe, earlier = draft.recipe, link.value_of(key)
        link.edit(key, value)
        link.experiment.form.show_values({key: value})
        edit = LiveEdit(link, key, earlier, link.value_of(key))
        if edit.before not in (None, edit.after):
            self.editSent.emit(title_of_change([key]), Difference(recipe, draft.recipe), edit)

    def _when_no_run(self, experiment: Experiment, action: Callable[[], None]) -> None:
        if experiment.is_closed:
            self._messenger.post(Message(CLOSED, is_error=True))
        else:
            self._end_run_then(action)

    def _end_run_then(self, action: Callable[[], None]) -> None:
        """Stop the run in progress or, if it trains elsewhere, stop following it."""
        if self.link is None:
            action()
        elif self.phase is Phase.STALLED:
            self.link.post_stall()
        else:
            self._after_run = action
            self.link.job.cancel()
            self.phaseChanged.emit()

    def _launch(
        self, about: Subject, work: Work[Any], finished: Finished, can: Capabilities, inbox: CommandQueue | None = None
    ) -> None:
        """Submit a run's job. `inbox` takes the run's commands, if the job's own does not."""

        def done(result: Any) -> None:
            self._become_idle(experiment, finished(experiment, result), visited)

        def failed(error: Exception) -> None:
            if isinstance(error, Cancelled) and link.run is None:
                self._messenger.post(None)  # what it said while it started no longer holds
            again = partial(self._launch, about, work, finished, can, inbox)
            report_error = about.report_error if isinstance(about, OpenRun) else self._messenger.report_error
            report_error(error, partial(self.when_idle, experiment, again))
            status = 2 if isinstance(error, InputError) else 1
            self._become_idle(experiment, 130 if isinstance(error, Cancelled) else status, visited)

        assert self.link is None, "every launch waits in when_idle"
        experiment = about.experiment if isinstance(about, OpenRun) else about
        is_visit = can is IN_SWEEP or (work is training.verify and experiment.sweeps.selected is not None)
        visited = about if is_visit and isinstance(about, OpenRun) else None
        job = about.submit(work, done, failed, Role.RUN)
        self.link = link = RunLink(experiment, job, inbox or job.commands, can)
        self._messenger.post(None)
        self.phaseChanged.emit()

    def _trained(self, experiment: Experiment, record: Run) -> int:
        outcome = record.outcome
        if outcome.stop_reason != "stopped" and self._successor is None:
            offer = self.recovery_offer(experiment.runs[record.id])
            text = f"{outcome.message} {outcome.verdict}".strip() or f"Run {record.id} has ended."
            if outcome.was_improving and not experiment.remote:
                tune = "Train with the tuned preset", partial(self.start_tuned, experiment.runs[record.id])
                offer = Message(text.removesuffix(HOW_TO_TUNE), offer=tune)
            self._messenger.post(offer or Message(text, outcome.went_wrong))
        elif not self.capabilities.shares_file:
            self._messenger.post(None)  # that it trains elsewhere no longer holds
        return 1 if outcome.went_wrong else 0

    def _followed(self, experiment: Experiment, followed: following.Followed) -> int:
        if (successor := followed.successor) is not None:
            begun = experiment.catch_up(successor.run, successor.steps)
            self._successor = None if followed.run.outcome.stop_reason == "failed" else partial(self.follow, begun)
        return self._trained(experiment, followed.run)

    def _tried(self, experiment: Experiment, trial: "Trial") -> int:
        changed, control = experiment.update_run(trial.changed), experiment.runs[trial.control.id]
        offers = [("Keep the change", partial(_keep, changed, control))] if trial.difference else []
        offers.append(("Keep the control", partial(_keep, control, changed)))
        self._messenger.post(Message(trial.message, trial.difference is None, *offers))
        return 0

    def _verified(self, experiment: Experiment, verdict: "Verdict") -> int:
        self._messenger.post(Message(verdict.message, not verdict.verified))
        return 0 if verdict.verified else 1

    def _receive(self, message: RunEvents) -> None:
        link = self.link
        assert link is not None, "a job's events come before its answer"
        for event in message.events:
            link.receive(event)
        if link.phase is Phase.STALLED and link.experiment.is_closed:  # only an open one can be saved elsewhere
            self._after_run = None
            link.experiment.reopen()
        for signal, kinds in (
            (self.phaseChanged, (Started, Stalled)),
            (self.advanced, (MetricBlock, Measurement)),
            (self.marked, (Edit, Refused, NewBest, Note)),
        ):
            if any(isinstance(event, kinds) for event in message.events):
                signal.emit()

    def _note_activity(self) -> None:
        if self.link is not None and self.link.note_activity(self._engine.activities.get(self.link.job)):
            self.phaseChanged.emit()

    def _become_idle(self, experiment: Experiment, status: int, visited: OpenRun | None) -> None:
        """End the run. `visited` is a sweep's run that was only steered or verified, after which the sweep shows."""
        action = self._after_run or self._successor
        self.link = self._after_run = self._successor = None
        ended = experiment.live
        experiment.end_run()
        if visited is not None and visited is ended and visited is experiment.selected and visited.sweep:
            experiment.draft.mark_saved()  # its edits are that run's own, like its seed, fold and candidate
            experiment.select_sweep(visited.sweep.name)
        self.phaseChanged.emit()
        self.ended.emit(status)
        if action is not None:
            action()


def _keep(kept: OpenRun, rejected: OpenRun) -> None:
    experiment = kept.experiment
    experiment.set_shown(rejected, False)
    experiment.select(kept)
    experiment.messenger.post(Message(f"Run {kept.id} is selected. Continue goes on with it."))
