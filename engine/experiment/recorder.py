"""Writes a run into its file as it trains, from a thread that does not train."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from trainreel.engine.experiment import store
from trainreel.engine.experiment.following import Recorded, Request, read_requests
from trainreel.engine.experiment.lock import holding
from trainreel.engine.experiment.metrics import MetricBlock, MetricHistory
from trainreel.engine.experiment.records import AnyHeader, Group, Header, Label, Measurement, Note, Outcome
from trainreel.engine.experiment.reel import Reel, read_outcome, rewrite, update_outcome, write_header
from trainreel.engine.experiment.store import CannotWrite
from trainreel.engine.experiment.tables import Table, Transaction
from trainreel.engine.settings.recipe import Edit, Recipe

_COMMIT_SECONDS = 1.0
_LOOK_SECONDS = 0.25
_ANSWER_SECONDS = 0.2
"""For this long after a request, commits come at once, so that its sender soon sees the effect."""
_LAST_KEPT = 2  # the last snapshot, and one to fall back on if that is damaged
_TABLES: dict[type, Table] = {Edit: "edits", Measurement: "measurements", Note: "notes"}

_Write = Callable[[Transaction], None]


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
        when_full: Callable[["Recorder", CannotWrite], None] | None = None,
    ) -> None:
        """Go on with a stored `run`, or else add one with this `name` at the first commit.

        `on_request` is given other processes' commands, on the writer's thread. `when_full` is called when the disk
        refuses a commit after the first; it calls `retry` until that holds, or raises.
        """
        self.path = path
        self.run = run
        self._on_request = on_request
        self._when_full = when_full
        self._has_committed = False
        self.is_behind = False
        """Whether the last commit failed."""
        self._header = header
        self._name = name
        self._is_new = not run
        self._run_lock = ExitStack()
        self._outcome = Outcome()
        self._blocks: list[MetricBlock] = []
        self._writes: list[_Write] = [self._begin]
        self._writer = ThreadPoolExecutor(1, "trainreel-writer")
        self._commit: Future[None] | None = None
        self._committing: list[_Write] = []
        self._committed_at = self._looked_at = time.monotonic()
        self._asked_at = -math.inf

    def create(self) -> None:
        if not self.path.exists():
            store.create(self.path)

    def rewind(self, step: int) -> None:
        """Drop what came after this step, except the edits, which will be replayed."""

        def write(transaction: Transaction) -> None:
            _cut_metrics(transaction, self.run, step)
            for table in ("metrics", "measurements", "snapshots"):
                transaction.execute(f"DELETE FROM {table} WHERE run = ? AND step > ?", (self.run, step))

        self._writes.append(write)

    def add(self, item: Recorded) -> None:
        if isinstance(item, MetricBlock):
            self._blocks.append(item)
            self._outcome = self._outcome.model_copy(update={"steps": item.last, "epochs": float(item.epoch[-1])})
        else:
            body = item.model_dump_json().encode()
            self._writes.append(lambda transaction: transaction.put(_TABLES[type(item)], self.run, item.step, body))

    def end_block(self) -> None:
        """Make the steps so far one row of the file."""
        if self._blocks:
            steps, self._blocks = MetricHistory(self._blocks).steps, []
            self._writes.append(lambda transaction: transaction.put("metrics", self.run, steps.last, steps.to_bytes()))

    def add_snapshot(self, step: int, state: bytes) -> None:
        def write(transaction: Transaction) -> None:
            transaction.drop("snapshots", self.run, step)
            transaction.put("snapshots", self.run, step, state)

        self._writes.append(write)

    def keep_in_touch(self, *, paused: bool) -> None:
        """Commit about once a second, and look for other processes' requests."""
        if paused != self._outcome.paused:
            self._outcome = self._outcome.model_copy(update={"paused": paused})
            self._writes.append(lambda transaction: None)
        now = time.monotonic()
        idle = self._commit is None or self._commit.done()
        is_due = now - self._committed_at >= _COMMIT_SECONDS or now - self._asked_at < _ANSWER_SECONDS
        if idle and is_due and (self._blocks or self._writes):
            self.commit()
        elif idle and self._on_request and now - self._looked_at >= _LOOK_SECONDS:
            self._looked_at = now
            self._writer.submit(self._look, self._on_request)

    def snapshot(self, outcome: Outcome, state: bytes) -> None:
        """Commit the newest snapshot, and thin the others to the budget."""
        header = self._header
        recipe, plans = (header.recipe, header.plans) if isinstance(header, Header) else (Recipe(), ())
        budget = recipe.training.snapshot_budget_mb * 2**20
        kept = {outcome.best_step or 0, *(plan.step for plan in plans)}

        def thin(transaction: Transaction) -> None:
            for step in surplus(transaction.sizes("snapshots", self.run), budget, kept):
                transaction.drop("snapshots", self.run, step)

        self.add_snapshot(outcome.saved_step, state)
        self._writes.append(thin)
        self._outcome = outcome
        self.commit()

    def end(self, outcome: Outcome) -> None:
        self._outcome = outcome.model_copy(update={"steps": self._outcome.steps, "epochs": self._outcome.epochs})
        self.flush()

    def commit(self) -> None:
        """Hand what has gathered to the writer, once it has finished with the last lot."""
        self.wait()
        self._submit()

    def flush(self) -> None:
        self.commit()
        self.wait()

    def wait(self) -> None:
        """Wait for the commit under way. If it failed, raise its error, and keep its writes for the next commit."""
        try:
            self._finish_commit()
        except CannotWrite as error:
            if self._when_full is None or not self._has_committed:
                raise
            self._when_full(self, error)

    def retry(self) -> None:
        self._submit()
        self._finish_commit()

    def move_to(self, destination: Path) -> None:
        """Go on in a copy, which also gets what could not be written here. The caller holds the copy's lock."""
        self.wait()
        with ExitStack() as run_lock:
            run_lock.enter_context(holding(destination, self.run))
            Reel(self.path).save_as(destination)
            self._run_lock.close()
            self._run_lock = run_lock.pop_all()
        self.path = destination

    def close(self) -> None:
        self._writer.shutdown()
        self._run_lock.close()

    def _finish_commit(self) -> None:
        if self._commit is not None:
            error, writes = self._commit.exception(), self._committing
            self._commit, self._committing = None, []
            self.is_behind = error is not None
            if error is not None:
                self._writes[:0] = writes
                raise error

    def _submit(self) -> None:
        self.end_block()
        self._committing, self._writes = self._writes, []
        self._commit = self._writer.submit(self._write, self._committing, self._outcome)
        self._committed_at = time.monotonic()

    def _write(self, writes: list[_Write], outcome: Outcome) -> None:
        progress = {name: value for name, value in outcome if name not in ("tally", "artifacts", "resumes")}
        try:
            with store.transaction(self.path, write=True) as transaction:
                for write in writes:
                    write(transaction)
                update_outcome(transaction, self.run, **progress, tally=transaction.tally(self.run))
            self._has_committed = True
        finally:
            if not self._has_committed:  # the run's number is free again, for another recorder
                self._run_lock.close()

    def _look(self, on_request: Callable[[Request], None]) -> None:
        """Take the commands left for the run. An error is dropped, since an unusable file shows at the next commit."""
        with store.transaction(self.path) as transaction:
            if not transaction.sizes("commands", self.run):
                return
        with store.transaction(self.path, write=True) as transaction:
            requests = read_requests(transaction, self.run)
            transaction.drop("commands", self.run)
        self._asked_at = time.monotonic()
        for request in requests:
            on_request(request)

    def _begin(self, transaction: Transaction) -> None:
        """Make the run live. If the first commit fails, this is done again from the start."""
        for run in transaction.unfinished():
            if not transaction.has_writer(run):
                with holding(self.path, run):  # which also clears away the dead writer's lock file
                    update_outcome(transaction, run, stop_reason="interrupted")
        if self._is_new:
            self.run = transaction.execute("INSERT INTO runs DEFAULT VALUES").lastrowid or 0
            rewrite(transaction, "labels", self.run, Label(name=self._name))
            rewrite(transaction, "outcomes", self.run, Outcome())
        else:
            update_outcome(transaction, self.run, resumes=read_outcome(transaction, self.run).resumes + 1)
        self._run_lock.enter_context(holding(self.path, self.run))
        transaction.execute("DELETE FROM drafts")
        transaction.drop("commands", self.run)
        header = self._header
        if header.group is None:
            header = header.model_copy(update={"place": {}})
        elif isinstance(header, Header) and not header.place:  # a repeat over seeds only names its group
            rewrite(transaction, "groups", 0, Group(kind="seeds"), header.group)
            header = header.model_copy(update={"place": {"seed": header.recipe.training.seed}})
        write_header(transaction, self.run, header, self.path)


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
