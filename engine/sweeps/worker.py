"""Training one of a sweep's runs after another in a worker process, exactly as each would train alone."""

import sys
from contextlib import ExitStack
from dataclasses import replace
from typing import IO

import cloudpickle
import psutil
import torch

from trainreel.engine.analysis.keeping import artifacts_to_keep
from trainreel.engine.devices.choosing import kind_of
from trainreel.engine.error_log import logged
from trainreel.engine.errors import Cancelled, explain
from trainreel.engine.experiment.events import Event
from trainreel.engine.experiment.following import Recorded
from trainreel.engine.experiment.metrics import MetricBlock, MetricHistory
from trainreel.engine.experiment.records import Note, Outcome, Run
from trainreel.engine.monitoring.baselines import baselines_name
from trainreel.engine.runs.building import Builder, BuiltRun
from trainreel.engine.runs.course import RunCourse
from trainreel.engine.runs.launch import Launcher, opening_notes, opening_of_new
from trainreel.engine.runs.remote_commands import RemoteCommands
from trainreel.engine.runs.user_objects import UserObjects
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.sweeps.forwarding import ForwardingRecorder
from trainreel.engine.sweeps.messages import Assignment, Built, Ended, Kept, Setup, Task
from trainreel.engine.sweeps.refusals import refusal_of
from trainreel.engine.training.snapshot import Snapshot


class Worker:
    """Builds and trains the runs that it is assigned, and writes what happens to a stream."""

    def __init__(self, setup: Setup, objects: bytes, stream: IO[bytes]) -> None:
        self._setup = setup
        self._objects = objects
        self._stream = stream
        sys.path[:] = setup.search_path or sys.path
        if torch.accelerator.is_available() and (gpus := torch.accelerator.device_count()) > 1:
            torch.accelerator.set_device_index(setup.slot % gpus)

    def train(self, task: Task) -> None:
        """Train one run. The last message about it is `Ended`, or a `Refusal` if it never had a snapshot."""
        recorder = ForwardingRecorder(self._stream)
        try:
            with ExitStack() as cleanup:
                outcome = self._built(task, recorder, cleanup).train(task.assignment)
        except BrokenPipeError:
            raise
        except (Exception, SystemExit) as error:
            recorder.send(refusal_of(error))
        else:
            recorder.send(Ended(outcome=outcome))

    def _built(self, task: Task, recorder: ForwardingRecorder, cleanup: ExitStack) -> "WorkerRun":
        assignment, snapshot, remote = task
        told: list[Event] = []
        # Each run gets objects of its own, as they were when the sweep's process packed them.
        user = cloudpickle.loads(self._objects) if self._objects else UserObjects()
        setup = self._setup
        builder = Builder(remote.commands, told.append, user=user, trust_code=setup.trust_code, can_ask=setup.can_ask)
        opening: list[Recorded] = []
        if stored := assignment.stored:
            run = Run(stored.number, stored.header, stored.outcome, edits=stored.edits)
            built, caution = Launcher(builder).restored(run, Snapshot.from_bytes(snapshot), cleanup)
            opening += opening_notes(built, [caution])
        else:
            recipe = Recipe.model_validate(assignment.recipe)
            built = builder.build_new(recipe, cleanup, code=assignment.code)
            opening += opening_of_new(built, recipe)
        gpus = kind_of(built.trainer.device).count()
        recorder.send(Built(header=built.header, gpus=gpus, memory=psutil.Process().memory_info().rss))
        for item in [*(event for event in told if isinstance(event, Note)), *opening]:
            recorder.add(item)
        return WorkerRun(built, replace(builder, listener=lambda event: None), recorder, remote)


class WorkerRun(RunCourse):
    """A run in a worker. The sweep's process has the file, and tells viewers."""

    def __init__(self, built: BuiltRun, builder: Builder, recorder: ForwardingRecorder, remote: RemoteCommands) -> None:
        super().__init__(built, builder, recorder, remote)
        self._forwarding = recorder
        self._on_progress = builder.on_progress

    def train(self, assignment: Assignment) -> Outcome:
        """Train until the run ends, for whatever reason, and send what is to be kept with it."""
        with self._begun(is_new=assignment.stored is None):
            outcome = self._close(self._fit())
        if outcome.stop_reason == "stopped" and not self._commands.stops:  # by the user's code, so not to be resumed
            outcome = outcome.model_copy(update={"stop_reason": "finished"})
        if not assignment.keeps_results or outcome.went_wrong or outcome.stop_reason == "stopped":
            return outcome
        lacks_baselines = baselines_name(self.header, self.trainer.updater.fixes) not in assignment.stored_artifacts
        try:
            kept = artifacts_to_keep(self.built, self._on_progress, baselines=lacks_baselines)
        except Cancelled:  # resuming it then does only this
            return outcome.model_copy(update={"stop_reason": "stopped", "message": "The run was stopped as it closed."})
        except Exception as error:  # the model and its scores are sound all the same
            text = f"The run's answers and baselines could not be stored. {explain(error)}{logged(error)}"
            self._forwarding.add(Note(step=self.step, text=text, is_warning=True))
            return outcome
        for name, artifact in kept.items():
            self._forwarding.send(Kept(name=name), artifact.to_bytes())
        return outcome

    def _write_first_snapshot(self) -> tuple[Run, MetricBlock]:
        self.checkpoints.snapshot()
        return Run(0, self.header, self.checkpoints.outcome), MetricHistory().steps
