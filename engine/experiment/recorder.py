"""Writes a run into its file as it trains, from a thread that does not train."""

import json
import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from trainreel.engine.errors import InputError
from trainreel.engine.experiment import store
from trainreel.engine.experiment.anchor import FileGone
from trainreel.engine.experiment.following import Recorded, Request, read_requests
from trainreel.engine.experiment.lock import holding, moving_lock
from trainreel.engine.experiment.metrics import MetricBlock, joined
from trainreel.engine.experiment.records import AnyHeader, Header, Measurement, Note, Outcome
from trainreel.engine.experiment.reel import Reel, add_run, read_outcome, update_outcome, write_header
from trainreel.engine.experiment.run_file import RunFile, Write
from trainreel.engine.experiment.store import CannotWrite
from trainreel.engine.experiment.tables import Body, Table, Transaction
from trainreel.engine.files import stamp
from trainreel.engine.settings.recipe import Edit

_COMMIT_SECONDS = 1.0
_LOOK_SECONDS = 0.25
_CLOSER_LOOK_SECONDS = 2.0
"""The file is opened this often even if it seems unchanged, since some disks keep times only to the second."""
_ANSWER_SECONDS = 0.2
"""For this long after a request, commits come at once, so that its sender soon sees the effect."""
_BRIEF_SECONDS = 0.1
"""A snapshot waits for the commit before it until that has taken this long, and then queues behind it."""
_QUEUED_BYTES = 32 * 2**20
"""Once the queued snapshots take more than this, they are dropped in favour of the next."""
_COPIED_STEPS = 50_000
_LAST_KEPT = 2  # the last snapshot, and one to fall back on if that is damaged
_TABLES: dict[type, Table] = {Edit: "edits", Measurement: "measurements", Note: "notes"}


@dataclass(frozen=True, eq=False)
class _SnapshotWrite:
    """Stores a snapshot. With `hash_weights` it is the run's last one, and the outcome gets that hash."""

    file: RunFile
    step: int
    state: Body
    hash_weights: Callable[[], str] | None = None

    def __call__(self, transaction: Transaction) -> None:
        if self.hash_weights is not None:
            update_outcome(transaction, self.file.run, weights_sha256=self.hash_weights())
        transaction.drop("snapshots", self.file.run, self.step)
        transaction.put("snapshots", self.file.run, self.step, self.state)


class Recorder:
    """Records one run, which is live from the first commit until `close`. Everything is stored in the order given.

    The process that holds the file's lock may have several at once. Each is called from one thread.
    """

    def __init__(
        self,
        path: Path,
        header: AnyHeader,
        run: int = 0,
        name: str = "",
        *,
        on_request: Callable[[Request], None] | None = None,
        when_refused: Callable[["Recorder", CannotWrite], None] | None = None,
        writer: Executor | None = None,
    ) -> None:
        """Go on with a stored `run`, or else add one with this `name` at the first commit.

        `on_request` is given other processes' commands, on the writer's thread. `when_refused` is called when a
        commit after the first cannot be written; it calls `retry` until that holds, or raises. `writer` does the
        writes, in place of a thread of the recorder's own.
        """
        self.file = RunFile(path, run)
        self.problem: CannotWrite | None = None
        """Why the last commit could not be written."""
        self._on_request = on_request
        self._when_refused = when_refused
        self._is_urgent = False
        """Whether to commit as soon as the writer is free."""
        self._queue_lock = threading.RLock()
        """Lets `taken_over` find the queue in one piece."""
        self._header = header
        self._name = name
        self._is_new = not run
        self._run_lock = ExitStack()
        self._outcome = Outcome()
        self._blocks: list[MetricBlock] = []
        self._writes: list[Write] = [self._begin]
        self._writer = writer or ThreadPoolExecutor(1, "trainreel-writer")
        self._commit: Future[None] | None = None
        self._committing: list[Write] = []
        self._committed_at = self._looked_at = time.monotonic()
        self._asked_at = -math.inf
        self._seen: object = None

    @property
    def path(self) -> Path:
        return self.file.path

    @property
    def run(self) -> int:
        return self.file.run

    @property
    def outcome(self) -> Outcome:
        """Where the run stands, as the next commit will say."""
        return self._outcome

    @property
    def has_committed(self) -> bool:
        return self.file.anchor is not None

    @property
    def is_writing(self) -> bool:
        return self._commit is not None and not self._commit.done()

    def create(self) -> None:
        """Create the experiment's file, unless it exists."""
        if not self.path.exists():
            store.create(self.path)

    def rewind(self, step: int) -> None:
        """Drop what came after this step, except the edits, which will be replayed."""

        def write(transaction: Transaction) -> None:
            transaction.check_pages()
            _cut_metrics(transaction, self.run, step)
            for table in ("metrics", "measurements", "snapshots"):
                transaction.execute(f"DELETE FROM {table} WHERE run = ? AND step > ?", (self.run, step))

        self._writes.append(write)

    def add(self, item: Recorded) -> None:
        """Queue steps, an edit, a measurement or a note for the next commit."""
        if isinstance(item, MetricBlock):
            with self._queue_lock:
                self._blocks.append(item)
                self._outcome = self._outcome.model_copy(update={"steps": item.last, "epochs": float(item.epoch[-1])})
        else:
            body = item.model_dump_json().encode()
            self._writes.append(lambda transaction: transaction.put(_TABLES[type(item)], self.run, item.step, body))

    def end_block(self) -> None:
        """Make the steps so far one row of the file."""
        if self._blocks:
            steps, self._blocks = joined(self._blocks), []
            self._writes.append(lambda transaction: transaction.put("metrics", self.run, steps.last, steps.to_bytes()))

    def add_past(self, steps: MetricBlock, last: int) -> None:
        """Add another run's steps up to `last`, as a branch's own copy of them."""
        for start in range(0, last, _COPIED_STEPS):
            self.add(steps.between(start, min(start + _COPIED_STEPS, last)))
            self.end_block()

    def add_snapshot(self, step: int, state: Body) -> None:
        self._writes.append(_SnapshotWrite(self.file, step, state))

    def read_snapshot(self, step: int) -> bytes:
        """Return a snapshot that has been added, once all is written."""
        self.flush()
        return Reel(self.path).snapshot(self.run, step)

    def include(self, write: Write) -> None:
        """Make another change to the file as part of the next commit."""
        self._writes.append(write)

    def withdraw_snapshots(self) -> None:
        """Give up the snapshots that have not been written."""
        self._writes = [write for write in self._writes if not isinstance(write, _SnapshotWrite)]

    def amend(self, **changes: object) -> None:
        """Change fields of the outcome with the next commit."""
        self._outcome = self._outcome.model_copy(update=changes)
        self._writes.append(lambda transaction: None)

    def keep_in_touch(self, *, paused: bool) -> None:
        """Commit about once a second, and look for other processes' requests."""
        if paused != self._outcome.paused:
            self.amend(paused=paused)
        if self.is_writing:
            return
        self.wait()
        now = time.monotonic()
        is_due = now - self._committed_at >= _COMMIT_SECONDS or now - self._asked_at < _ANSWER_SECONDS
        if self._is_urgent or (is_due and (self._blocks or self._writes)):
            self.commit()
        elif self._on_request and now - self._looked_at >= _LOOK_SECONDS:
            self._looked_at = now
            self._writer.submit(self._look, self._on_request)

    def snapshot(self, outcome: Outcome, state: Body, hash_weights: Callable[[], str] | None = None) -> None:
        """Commit the newest snapshot once the writer is free, and thin the others to the budget.

        `state` must not change afterwards. `hash_weights` is called on the writer's thread.
        """
        header = self._header
        plans = header.plans if isinstance(header, Header) else ()
        budget = header.recipe.training.snapshot_budget_mb * 2**20
        kept = {outcome.best_step or 0, *(plan.step for plan in plans)}

        def thin(transaction: Transaction) -> None:
            for step in surplus(transaction.sizes("snapshots", self.run), budget, kept):
                transaction.drop("snapshots", self.run, step)

        with self._queue_lock:
            queued = [write for write in self._writes if isinstance(write, _SnapshotWrite) and write.step not in kept]
            if sum(len(write.state) for write in queued) > _QUEUED_BYTES:
                self._writes = [write for write in self._writes if write not in queued]
            self._writes += [_SnapshotWrite(self.file, outcome.saved_step, state, hash_weights), thin]
            self._outcome = outcome
            self._is_urgent = True
        if self._commit is not None:
            futures.wait([self._commit], max(self._committed_at + _BRIEF_SECONDS - time.monotonic(), 0))
        if not self.is_writing:
            self.commit()

    def end(self, outcome: Outcome) -> None:
        """Commit the run's final outcome, and wait until it is written."""
        self._stand_at_end(outcome)
        self.flush()

    @contextmanager
    def taken_over(self, outcome: Outcome) -> Iterator[None]:
        """End the run from another thread, which then calls `retry`. The run's own thread is shut out meanwhile."""
        with self._queue_lock:
            with suppress(CannotWrite):
                self._finish_commit()
            if self._outcome.stop_reason is None:
                self._stand_at_end(outcome)
            yield

    def commit(self) -> None:
        """Hand what has gathered to the writer, once it has finished with the last lot."""
        self.wait()
        self._submit()

    def flush(self) -> None:
        """Commit, and wait until that is written."""
        self.commit()
        self.wait()

    def wait(self) -> None:
        """Wait for the commit under way. If it failed, raise its error, and keep its writes for the next commit."""
        try:
            self._finish_commit()
        except CannotWrite as error:
            if self._when_refused is None or not self.has_committed:
                raise
            self._when_refused(self, error)

    def retry(self) -> None:
        """Commit again after a refusal, and wait. If the file still refuses, raise `CannotWrite`."""
        self._submit()
        self._finish_commit()

    def move_to(self, destination: Path) -> None:
        """Go on in a copy, which also gets what could not be written here. The caller holds the copy's lock."""
        with suppress(CannotWrite):
            self._finish_commit()
        with moving_lock(self._run_lock, self.file.home, destination, self.run):
            self._writer.submit(self.file.move_to, destination).result()

    def release(self) -> None:
        """Let go of the run's lock."""
        self._run_lock.close()

    def close(self) -> None:
        self._writer.shutdown()
        self.release()
        self.file.anchor = None  # Windows keeps a file that is open from being renamed or deleted

    def _stand_at_end(self, outcome: Outcome) -> None:
        self._outcome = outcome.model_copy(update={"steps": self._outcome.steps, "epochs": self._outcome.epochs})

    def _finish_commit(self) -> None:
        with self._queue_lock:
            if self._commit is None:
                return
            error, writes = self._commit.exception(), self._committing
            self._commit, self._committing = None, []
            self.problem = error if isinstance(error, CannotWrite) else None
            if error is not None:
                self._writes[:0] = writes
                raise error

    def _submit(self) -> None:
        with self._queue_lock:
            self.end_block()
            self._committing, self._writes = self._writes, []
            self._is_urgent = False
            self._commit = self._writer.submit(self._write, self._committing, self._outcome)
            self._committed_at = time.monotonic()

    def _write(self, writes: list[Write], outcome: Outcome) -> None:
        progress = {name: value for name, value in outcome if name not in ("tally", "artifacts", "resumes")}
        if outcome.weights_sha256 is None:  # a snapshot's write sets it
            del progress["weights_sha256"]

        def write_outcome(transaction: Transaction) -> None:
            update_outcome(transaction, self.run, **progress, tally=transaction.tally(self.run))

        try:
            self.file.commit(writes, write_outcome)
        finally:
            if not self.has_committed:  # the run's number is free again, for another recorder
                self._run_lock.close()

    def _look(self, on_request: Callable[[Request], None]) -> None:
        """Take the commands left for the run. An error is dropped, since an unusable file shows at the next commit."""
        with suppress(OSError):  # opening the file costs a hundred times as much, with the GIL held
            before, self._seen = self._seen, (stamp(self.path), time.monotonic() // _CLOSER_LOOK_SECONDS)
            if self._seen == before:
                return
        try:
            with self.file.transaction() as transaction:
                has_requests = bool(transaction.sizes("commands", self.run))
            is_in_place = self.file.anchor is None or self.file.anchor.is_in_place
        except FileGone:
            has_requests = is_in_place = False
        if not is_in_place:  # a commit deals with that, and a paused run would not make one
            self._is_urgent = True
        if not has_requests:
            return
        with self.file.transaction(write=True) as transaction:
            requests = read_requests(transaction, self.run)
            transaction.drop("commands", self.run)
        self._asked_at = time.monotonic()
        for request in requests:
            on_request(request)

    def _is_stored(self, transaction: Transaction) -> bool:
        """Return whether the file's run of this number is this run."""
        headers = transaction.get("headers", self.run)
        return any(json.loads(header)["started"] == self._header.started for header in headers)

    def _begin(self, transaction: Transaction) -> None:
        """Make the run live. If the first commit fails, this is done again from the start."""
        for run in transaction.unfinished():
            if not transaction.has_writer(run):
                with holding(self.path, run):  # which also clears away the dead writer's lock file
                    update_outcome(transaction, run, stop_reason="interrupted")
        if self._is_new:
            self.file.run = add_run(transaction, self._name, Outcome())
        elif not self._is_stored(transaction):
            raise InputError(f"Another file took the place of {self.path.name} while the run started. Try again.")
        else:
            update_outcome(transaction, self.run, resumes=read_outcome(transaction, self.run).resumes + 1)
        self._run_lock.enter_context(holding(self.path, self.run))
        transaction.execute("DELETE FROM drafts")
        transaction.drop("commands", self.run)
        write_header(transaction, self.run, self._header, self.path)


def _cut_metrics(transaction: Transaction, run: int, step: int) -> None:
    """Make a block end at this step."""
    query = "SELECT min(step) FROM metrics WHERE run = ? AND step >= ?"
    last = transaction.execute(query, (run, step)).fetchone()[0]
    if last in (None, step):
        return
    block = MetricBlock.from_bytes(transaction.get_one("metrics", run, last))
    if block.first <= step:
        transaction.drop("metrics", run, last)
        for piece in (block.between(0, step), block.between(step, last)):
            transaction.put("metrics", run, piece.last, piece.to_bytes())


def surplus(sizes: dict[int, int], budget: float, kept: set[int]) -> list[int]:
    """Return the snapshots to drop to fit the budget: each time, the one whose neighbours are closest."""
    steps = list(sizes)
    dropped = []
    total = sum(sizes.values())
    while total > budget and (free := [i for i in range(1, len(steps) - _LAST_KEPT) if steps[i] not in kept]):
        dropped.append(steps.pop(min(free, key=lambda i: steps[i + 1] - steps[i - 1])))
        total -= sizes[dropped[-1]]
    return dropped
