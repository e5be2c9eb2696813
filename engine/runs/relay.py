"""What passes between a trainer and the outside: its events go out, and other processes' commands come in."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from trainreel.engine.errors import Cancelled
from trainreel.engine.experiment.events import PAUSED, Activity, Event, Refused, Started
from trainreel.engine.experiment.metrics import MetricBlock
from trainreel.engine.experiment.records import Measurement, Note
from trainreel.engine.monitoring.columns import metric_columns
from trainreel.engine.monitoring.load import LoadGauge
from trainreel.engine.runs.building import Builder
from trainreel.engine.runs.remote_commands import RemoteCommands
from trainreel.engine.runs.run_recorder import RunRecorder
from trainreel.engine.settings.knobs import is_knob
from trainreel.engine.settings.recipe import Edit
from trainreel.engine.settings.scheduling import idle_warning, rise_warning
from trainreel.engine.training.torch_state import preserve_rng_and_modes
from trainreel.engine.training.trainer import Trainer


class EventRelay:
    """The `TrainerListener` of a live run. It records each event in the file, and tells the viewer."""

    def __init__(self, trainer: Trainer, recorder: RunRecorder, remote: RemoteCommands, builder: Builder) -> None:
        self._trainer = trainer
        self._recorder = recorder
        self._remote = remote
        self._builder = builder
        self._held: list[Event] | None = []
        """Events from before the run had a number. It is None once the viewer has been told of the run."""
        self.noted_before: list[Note] = []
        """The notes that a resumed run's log has already, on edits that it now applies again. They are not repeated."""
        self._gauge = LoadGauge(str(trainer.device), trainer.clock.seconds)
        self._is_warned_of_idling = self._is_warned_of_knob = False

    def start(self, started: Started) -> None:
        """Tell the viewer of the run, and then of what happened while it was being set up."""
        held, self._held = self._held or [], None
        self._tell(started)
        for event in held:
            if not isinstance(event, Measurement | Edit):  # `started` has those already
                self._tell(event)
        self._warn_of_idling()
        if not self._trainer.step:
            self._warn_of_knob(self._trainer.settings.now.schedules)

    def on_event(self, event: Event) -> None:
        if isinstance(event, Note) and event in self.noted_before:
            self.noted_before.remove(event)
            return
        if isinstance(event, MetricBlock | Measurement | Note):
            self._recorder.add(event)
        elif isinstance(event, Activity):
            self._recorder.keep_in_touch(paused=event == PAUSED)
        elif isinstance(event, Refused) and event.setting in self._remote.edited:
            self._recorder.add(Note(step=self._trainer.step, text=event.message, refused=event.setting))
        if self._held is None:
            self._tell(event)
            if isinstance(event, Edit):  # it may have raised a limit
                self._warn_of_idling()
                self._warn_of_knob([event.setting])
                self._warn_of_rise(event.setting)
        else:
            self._held.append(event)
        if isinstance(event, MetricBlock):
            self._read_load()
        elif event == PAUSED:
            self._gauge.pause()

    def on_new_edit(self, edit: Edit) -> None:
        self._recorder.add(edit)

    def on_progress(self, job: str, share: float) -> None:
        """Let validation and scoring finish after a first stop, since cutting them short would lose results."""
        if self._builder.commands.stops > (1 if self._recorder.has_committed else 0):
            raise Cancelled
        self._tell(Activity(job, share))

    def _read_load(self) -> None:
        """Record the machine's load if that is due. It comes before any validation of the same step."""
        if values := self._gauge.read_if_due(self._trainer.updater.data_wait.seconds):
            now = self._trainer.progress()
            when: dict[str, Any] = {"step": now.step, "epoch": float(now.epoch), "seconds": now.seconds}
            self.on_event(Measurement(**when, source="machine", values=values))

    def _warn_of_idling(self) -> None:
        trainer, settings = self._trainer, self._trainer.settings.now
        if (rate := settings.schedules.get("optimizer.learning_rate")) and not self._is_warned_of_idling:
            text = idle_warning(rate, settings.recipe, trainer.progress(), trainer.updater.sampler.epochs_per_step)
            if text:
                self._is_warned_of_idling = True
                self.on_event(Note(step=trainer.step, text=text, is_warning=True))

    def _warn_of_rise(self, edited: str) -> None:
        trainer, settings = self._trainer, self._trainer.settings.now
        if edited == "optimizer.learning_rate" and (rate := settings.schedules.get(edited)):
            text = rise_warning(rate, settings.recipe, trainer.progress(), trainer.updater.sampler.epochs_per_step)
            if text:
                self.on_event(Note(step=trainer.step, text=text, is_warning=True))

    def _warn_of_knob(self, changing: Iterable[str]) -> None:
        trainer, knob = self._trainer, next(filter(is_knob, changing), None)
        if knob and trainer.best.step is not None and trainer.best.metric == "loss" and not self._is_warned_of_knob:
            self._is_warned_of_knob = True
            text = (
                f"If {knob} weights the loss, validations before and after it changes cannot be compared, and the "
                "best step may be the wrong one. Then take the last weights, or start a run with another stop.monitor."
            )
            self.on_event(Note(step=trainer.step, text=text, is_warning=True))

    def _tell(self, event: Event) -> None:
        """Pass an event to the viewer and to any callback of the user's, whose effects on torch are then undone."""
        self._builder.listener(event)
        if (callback := self._builder.user.callbacks.get(type(event))) is None:
            return
        if isinstance(event, MetricBlock):
            facts: dict[str, Any] = {name: series.values.copy() for name, series in metric_columns(event, ()).items()}
        else:
            facts = asdict(event)
            facts |= facts.pop("metrics", {})
        with preserve_rng_and_modes(self._trainer.model, self._trainer.device):
            callback(facts)
