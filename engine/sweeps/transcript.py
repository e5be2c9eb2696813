"""One run of a sweep as the process that writes the file has it: what its worker is sent, and what comes back."""

from contextlib import suppress
from functools import partial
from typing import Literal, Protocol

from trainreel.engine.experiment.following import Recorded, Request, read_requests
from trainreel.engine.experiment.metrics import MetricBlock
from trainreel.engine.experiment.recorder import Recorder
from trainreel.engine.experiment.records import Header, Measurement, Note, Outcome
from trainreel.engine.experiment.reel import put_artifact, read_run, rewrite
from trainreel.engine.experiment.tables import Body, Damaged, Transaction
from trainreel.engine.sweeps.agenda import Agenda, Turn
from trainreel.engine.sweeps.events import RunAdvanced, RunBegan, RunEnded, SweepListener
from trainreel.engine.sweeps.messages import Alive, Assignment, Kept, Logged, Message, Saved, Steps, Stored
from trainreel.engine.sweeps.sweep_file import SweepFile

_PRUNED = "The search gave up on the run, since it trailed most others at the same stage."


class _PassOn(Protocol):
    """Gives a command to the run's worker."""

    def __call__(self, request: Request, *, is_from_outside: bool) -> None: ...


class Transcript:
    """Has a `Recorder` write down what a worker says of its run, and tells the agenda and the sweep's listener."""

    def __init__(self, turn: Turn, agenda: Agenda, file: SweepFile, tell: SweepListener, pass_on: _PassOn) -> None:
        self.has_begun = False
        """Whether the run is live in the file."""
        self._turn = turn
        self._agenda = agenda
        self._file = file
        self._tell = tell
        self._pass_on = pass_on
        self._recorder: Recorder | None = None
        self._recipe = turn.recipe
        self._from_step = 0
        self._is_pruned = False
        self._is_judged_by_folds = False
        """Whether it is a forecast's final model with no held-out rows. The folds judge it, so it gets no verdict."""

    def assignment(self) -> Message:
        """Return the message that has a worker train the run, from its last sound snapshot if it is stored."""
        turn, stored, snapshot = self._turn, None, b""
        if run := turn.stored:
            stored = Stored(number=run.id, header=run.header, outcome=run.outcome, edits=run.edits)
            self._from_step, snapshot = self._last_snapshot(run.id, run.outcome.saved_step)
        assignment = Assignment(
            recipe=turn.recipe.model_dump(mode="json", exclude_unset=True),
            code=turn.code,
            stored=stored,
            keeps_results=turn.keeps_results,
            stored_artifacts=turn.artifacts,
        )
        return Message.of(assignment, snapshot)

    def open(self, header: Header) -> None:
        """Make ready to record a run that has been built. Nothing is written before its first snapshot."""
        turn = self._turn
        header = header.model_copy(update={"group": self._agenda.name, "place": turn.place.for_header()})
        self._agenda.admit(turn.place, header)
        self._recipe = header.recipe
        has_held_out = header.data.rows["validation"] or header.data.rows["test"]
        self._is_judged_by_folds = turn.place.final and bool(header.data.preprocessing.horizon) and not has_held_out
        number, obey = turn.stored.id if turn.stored else 0, partial(self._pass_on, is_from_outside=True)
        self._recorder = Recorder(self._file.reel.path, header, number, turn.title, on_request=obey)
        self._recorder.include(self._write_sweep)
        if turn.stored:
            self._recorder.rewind(self._from_step)
        elif turn.note:
            self._recorder.add(Note(step=0, text=turn.note))

    def record(self, content: object, payload: Body) -> None:
        """Take one of the messages that come between `Built` and the run's end."""
        recorder = self._recorder
        assert recorder is not None, "a worker first says that the run is built"
        match content:
            case Steps():
                self._add(recorder, MetricBlock.from_bytes(bytes(payload)))
            case Logged():
                self._add(recorder, content.item)
            case Alive():
                recorder.keep_in_touch(paused=content.paused)
            case Kept(name=name):
                recorder.include(lambda transaction: put_artifact(transaction, recorder.run, name, payload))
            case Saved(outcome=None):
                recorder.add_snapshot(content.step, payload)
            case Saved(outcome=Outcome() as outcome):
                self._save(recorder, outcome, payload)

    def end(self, outcome: Outcome) -> None:
        recorder = self._recorder
        assert recorder is not None, "only a run that was built can end"
        if self._is_pruned and outcome.stop_reason == "stopped":
            outcome = outcome.model_copy(update={"stop_reason": "pruned", "message": _PRUNED})
        recorder.end(outcome.model_copy(update={"verdict": ""}) if self._is_judged_by_folds else outcome)
        self.has_begun = False
        recorder.release()
        with self._file.reel.reading() as transaction:
            run, unread = read_run(transaction, recorder.run), read_requests(transaction, recorder.run)
        for request in unread:  # a short run ends before it looks, and a stop is for the whole sweep
            if request.command == "stop":
                self._pass_on(request, is_from_outside=True)
        self._agenda.ended(self._turn.place, run)
        self._tell(RunEnded(run))

    def cut_short(self, reason: Literal["stopped", "failed"], opening: str) -> None:
        """End a run that has begun, and whose worker will say no more."""
        if self._recorder is not None and self.has_begun:
            last = self._recorder.outcome
            message = f"{opening}, and goes on from its snapshot at step {last.saved_step:,} when resumed."
            self.end(last.model_copy(update={"stop_reason": reason, "message": message, "paused": False}))

    def close(self) -> None:
        if self._recorder is not None:
            self._recorder.close()

    def _add(self, recorder: Recorder, item: Recorded) -> None:
        recorder.add(item)
        if self.has_begun:  # what came before that comes with the run
            self._tell(RunAdvanced(recorder.run, item))
        if isinstance(item, Measurement) and not self._is_pruned:
            self._is_pruned = self._agenda.is_hopeless(self._turn.place, self._recipe, item)
            if self._is_pruned:
                self._pass_on(Request(command="stop"), is_from_outside=False)

    def _save(self, recorder: Recorder, outcome: Outcome, state: Body) -> None:
        if not self.has_begun:
            self._file.ready()
        # The hash goes with the snapshot, since the outcome that ends the run has none, and may come before a commit.
        recorder.snapshot(outcome, state, lambda: str(outcome.weights_sha256))
        if not self.has_begun:
            recorder.flush()
            self.has_begun = True
            run = self._file.reel.run(recorder.run)
            self._agenda.began(self._turn.place, run)
            self._tell(RunBegan(run))

    def _write_sweep(self, transaction: Transaction) -> None:
        """Store the sweep's record as it stands at this commit, so that the file knows the candidate of each run."""
        rewrite(transaction, "groups", 0, self._agenda.record.as_group(), self._agenda.name)

    def _last_snapshot(self, run: int, saved: int) -> tuple[int, bytes]:
        reel = self._file.reel
        for step in sorted((step for step in reel.snapshot_steps(run) if step <= saved), reverse=True):
            with suppress(Damaged):
                return step, reel.snapshot(run, step)
        raise Damaged(reel.path, f"run {run} has no sound snapshot", "Delete that run, and resume the sweep.")
