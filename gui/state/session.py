"""The root of the window's state: which experiment is open, and which phase the window is in."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from trainreel.engine.errors import Cancelled, InputError, explain
from trainreel.engine.experiment.events import Activity
from trainreel.engine.experiment.records import Run
from trainreel.engine.monitoring.comparison import pools
from trainreel.engine.monitoring.timeline import Timeline
from trainreel.engine.remote.address import Address
from trainreel.engine.remote.link import Link
from trainreel.engine.settings.recipe import Recipe
from trainreel.gui.state.controller import RunController
from trainreel.gui.state.draft import Draft
from trainreel.gui.state.experiment import Experiment, OpenRun
from trainreel.gui.state.fixing import FixController
from trainreel.gui.state.held_up import held_up
from trainreel.gui.state.history import History
from trainreel.gui.state.live import Phase
from trainreel.gui.state.messages import Message, Messenger
from trainreel.gui.state.previewer import Previewer
from trainreel.gui.state.quitting import QuitOffer
from trainreel.gui.widgets.preferences import recent_files
from trainreel.gui.worker import files
from trainreel.gui.worker.files import is_unsaved, unsaved_experiments, unsaved_title
from trainreel.gui.worker.job import ExperimentFile, Job
from trainreel.gui.worker.thread import EngineThread

Opened = Callable[[Experiment], None]
"""What to do with an experiment once it is open. It may raise `InputError`."""


class Session(QObject):
    """Opens and leaves experiments. It repeats the open one's signals, so that a panel connects only once."""

    replaced = Signal()
    """Another experiment has taken the place of the last. The next four signals follow."""
    stateChanged = Signal()
    """The phase, the form's settings, their preview or the experiment's name has changed."""
    runsChanged = Signal()
    stepPicked = Signal()
    calibrationChanged = Signal()
    previewChanged = Signal()
    openingFailed = Signal()
    addressNeeded = Signal(object)
    """The user wants to correct the address or the command of this `Link`, which has failed."""
    droppingAsked = Signal(str, object)
    """A question about commands that leaving would drop, and what to call if the user agrees."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.engine = EngineThread(self)
        self.messenger = Messenger(self)
        self.controller = RunController(self.engine, self.messenger, self)
        self.controller.phaseChanged.connect(self.stateChanged)
        self.history = History(self.controller, self)
        """What Undo and Redo act on."""
        self.fixing = FixController(self.controller, self.history, self)
        self.previewChanged.connect(self.stateChanged)
        self.quit_offer = QuitOffer(self.engine, self.controller, self.messenger, self)
        self.stateChanged.connect(self._note_leaving)
        self.pools_seeds = True
        """Whether the runs of one recipe over several seeds are shown as their mean."""
        self.shows_test = False
        self.may_ask = True
        """Whether leaving may wait for an answer. Not once a signal or --exit-when-done closes the window."""
        self._loading: Job | None = None
        self._connecting: Link | None = None
        """The link of the experiment that is being opened."""
        self._file_with_objects: ExperimentFile | None = None
        """The experiment that Python has handed objects for. It gets them again whenever it is opened."""
        self._adopt(Experiment(self.engine, self.messenger, ExperimentFile()))

    @property
    def phase(self) -> Phase:
        if self.experiment.is_closed:
            return Phase.LEAVING
        return Phase.EMPTY if self.experiment.is_empty and not self.controller.link else self.controller.phase

    @property
    def activity(self) -> Activity | None:
        """What the engine is doing, unless that is only for a view of an idle experiment, which shows it itself."""
        if self.controller.link is None and not (self.previewer.reading or self._connecting):
            return None
        return next(reversed(self.engine.activities.values()), None)

    @property
    def selected(self) -> OpenRun | None:
        return self.experiment.selected

    @property
    def draft(self) -> Draft:
        return self.experiment.draft

    @property
    def previewer(self) -> Previewer:
        return self.experiment.previewer

    @property
    def pools(self) -> list[list[Timeline]]:
        """The shown runs that are drawn as one mean over seeds, group by group."""
        live = self.experiment.live
        ended = [timeline for timeline in self.experiment.shown if live is None or timeline is not live.timeline]
        return pools(ended) if self.pools_seeds else []

    def set_pooling(self, pooling: bool) -> None:
        self.pools_seeds = pooling
        self.runsChanged.emit()

    def set_showing_test(self, showing: bool) -> None:
        self.shows_test = showing
        self.runsChanged.emit()

    def begin(self, recipe: Recipe, file: ExperimentFile | None = None, then: Opened | None = None) -> None:
        """Leave the open experiment for a new one. `file` may name a path where there is no file yet."""

        def begin() -> None:
            experiment = Experiment(self.engine, self.messenger, file or ExperimentFile())
            experiment.fill([], recipe)
            self._replace(experiment, then)

        self.ask_before_leaving(partial(self.leave, begin))

    def open(self, file: ExperimentFile, then: Opened | None = None) -> None:
        """Leave the open experiment for a stored one. If that cannot be read, the open one stays."""
        if file.remote is None:
            self.ask_before_leaving(partial(self._open, file, then))
        else:  # the link stays, or `open_address` has asked
            self._open(file, then)

    def _open(self, file: ExperimentFile, then: Opened | None) -> None:
        def load() -> None:
            self._loading = self.engine.submit(files.load, loaded, failed, file=file)

        def loaded(stored: files.Loaded) -> None:
            held = replace(file, path=stored.path, anchor=stored.anchor)
            self._connecting = None
            if (
                (earlier := self._file_with_objects)
                and earlier.path
                and earlier.path.resolve() == stored.path.resolve()
            ):
                held.handed = earlier.handed
            if held.handed is not None:
                self._file_with_objects = held
            experiment = Experiment(self.engine, self.messenger, held)
            experiment.fill(stored.timelines, stored.draft, stored.sweeps, stored.waiting)
            if stored.abandoned is not None:
                experiment.select(experiment.runs[stored.abandoned])
            self._replace(experiment, partial(go_on, stored.training))

        def go_on(training: int | None, experiment: Experiment) -> None:
            if training in experiment.runs:
                self.controller.follow(experiment.runs[training])
            elif experiment.selected and (offer := self.controller.recovery_offer(experiment.selected)):
                self.messenger.post(offer)
            if then is not None:
                then(experiment)

        def failed(error: Exception) -> None:
            if not isinstance(error, Cancelled):  # else a later request has taken over
                self.experiment.reopen()
                self._fail_opening(error)

        self.leave(load)

    def open_address(self, address: Address, command: str | None = None) -> None:
        """Leave the open experiment for one on another machine. `command` starts Trainreel there."""
        link = self.experiment.file.remote
        if link is not None and link.address == address and command in (None, link.command):
            link.retry()
        else:
            self.ask_before_leaving(partial(self._connect, address, command))

    def _connect(self, address: Address, command: str | None) -> None:
        try:
            self.open_link(Link(address, command))
        except InputError as error:
            self._fail_opening(error)

    def open_link(self, link: Link) -> None:
        """Open the experiment of a link that has begun to connect. The session closes the link in the end."""

        def cancel() -> None:
            if self._connecting is link:
                self.leave(self.experiment.reopen)

        self.open(ExperimentFile(link.mirror.path, remote=link))
        self._connecting = link
        if self.phase is not Phase.STALLED:
            self.messenger.post(Message(f"Connecting to {link.address}…", offer=("Cancel", cancel)))

    def ask_before_leaving(self, leave: Callable[[], None]) -> None:
        """Call `leave` at once or, if that would drop what waits for a link, once the user has agreed."""
        link = self.experiment.remote
        if link and self.may_ask and not self.experiment.is_closed and (waiting := held_up(self.experiment)):
            text = (
                f"The link to {link.address.host} is down. Leaving now drops what still waits for it: {waiting}. "
                "Runs there go on."
            )
            self.droppingAsked.emit(text, leave)
        else:
            leave()

    def leave(self, then: Callable[[], object]) -> None:
        """Close the open experiment, and call `then` once its run has stopped. This cancels any earlier request."""

        def left() -> None:
            self.experiment.keep_draft()
            then()

        if self._loading is not None:
            self._loading.cancel()
        self._stop_connecting()
        self.quit_offer.renew()
        self.controller.leave(self.experiment, left)

    def leave_and_finish_jobs(self, then: Callable[[], object]) -> None:
        """Leave, and call `then` once the engine thread has done all that was asked of it."""

        def wait() -> None:
            self._loading = self.engine.submit(lambda _: None, done, self.messenger.report_error)

        def done(_: None) -> None:
            then()

        self.leave(wait)

    def stop_attending(self) -> None:
        """Wait for the user no longer: the system wants the window closed, and they may not be there."""
        self.quit_offer.is_unattended = True
        if self.controller.link is not None:
            self.controller.link.job.commands.attended = False
        if self.controller.phase is Phase.STALLED:
            self.controller.stop()

    def shut_down(self) -> None:
        """Stop any run, and wait until all that was asked for is on disk."""
        self.leave(lambda: None)
        if self.controller.phase is Phase.STALLED:
            self.controller.stop()
        self.engine.shut_down()
        if link := self.experiment.file.remote:
            link.close()

    def discard(self, path: Path, then: Callable[[], None]) -> None:
        """Delete an unsaved experiment that the start page lists."""
        if self.phase is Phase.EMPTY:
            self.engine.submit(partial(files.discard, path), lambda _: then(), self.messenger.report_error)

    def offer_interrupted(self) -> None:
        """Offer to resume the experiment that a crash cut short most recently, whether or not it has a name."""

        def offer(found: tuple[Path, Run] | None) -> None:
            if found is not None and self.phase is Phase.EMPTY:
                path, run = found
                title = unsaved_title(path) if is_unsaved(path) else path.name
                text = f"{title}: run {run.id} was interrupted. It is saved to step {run.outcome.saved_step:,}."
                reopen = partial(self.open, ExperimentFile(path))
                self.messenger.post(Message(text, False, ("Resume", partial(reopen, resume)), ("Open", reopen)))

        def resume(experiment: Experiment) -> None:
            if experiment.selected is not None and self.controller.link is None:
                self.controller.resume_as_it_was(experiment.selected)

        paths = [*unsaved_experiments(), *recent_files()]
        if paths:
            self.engine.submit(partial(files.latest_abandoned, paths), offer, self.messenger.report_error)

    def _note_leaving(self) -> None:
        self.quit_offer.is_leaving = self.phase is Phase.LEAVING

    def _adopt(self, experiment: Experiment) -> None:
        self.experiment: Experiment = experiment
        experiment.stateChanged.connect(self.stateChanged)
        experiment.draft.changed.connect(self.stateChanged)
        self.history.adopt(experiment)
        self.fixing.adopt(experiment)
        self.replaced.emit()
        for source, repeater in (
            (experiment.previewer.changed, self.previewChanged),
            (experiment.runsChanged, self.runsChanged),
            (experiment.stepPicked, self.stepPicked),
            (experiment.calibrationChanged, self.calibrationChanged),
        ):
            source.connect(repeater)
            repeater.emit()

    def _replace(self, experiment: Experiment, then: Opened | None) -> None:
        old = self.experiment
        if not old.is_empty:
            self.engine.submit(files.let_go, lambda _: None, self.messenger.report_error, file=old.file)
        if (link := old.file.remote) and link is not experiment.file.remote:
            self.engine.submit(lambda _: link.close(), lambda _: None, self.messenger.report_error)
        self.messenger.post(None)
        self._adopt(experiment)
        # The start page lists unsaved experiments itself.
        if old.runs and old.saved_as is None and not experiment.is_empty:
            reopen = "Open it", partial(self.open, old.file)
            text = "Your last experiment was not saved under a name. The start page keeps it."
            self.messenger.post(Message(text, offer=reopen))
        try:
            if then is not None:
                then(experiment)
        except InputError as error:
            self._fail_opening(error)

    def _fail_opening(self, error: Exception) -> None:
        if link := self._stop_connecting():
            change = "Change the address or command…", partial(self.addressNeeded.emit, link)
            self.messenger.post(Message(explain(error), True, change))
        else:
            self.messenger.report_error(error)
        self.openingFailed.emit()

    def _stop_connecting(self) -> Link | None:
        link, self._connecting = self._connecting, None
        if link is not None:
            link.close()
        return link
