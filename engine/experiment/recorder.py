"""Writes a run into its file as it trains, from a thread that does not train."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from trainreel.engine.experiment import store
from trainreel.engine.experiment.following import Request, take_requests
from trainreel.engine.experiment.metrics import MetricBlock, MetricHistory
from trainreel.engine.experiment.records import Header, Label, Measurement, Note, Outcome
from trainreel.engine.experiment.reel import Reel, mark_abandoned, rewrite, write_header
from trainreel.engine.experiment.store import CannotWrite, Table, Transaction
from trainreel.engine.settings.recipe import Edit

_COMMIT_SECONDS, _LOOK_SECONDS = 1.0, 0.25
_ANSWER_SECONDS = 0.2
"""After a request, commits come at once for this long."""
_LAST_KEPT = 2  # the last snapshot, and one to fall back on if that is damaged
_TABLES: dict[type, Table] = {Edit: "edits", Measurement: "measurements", Note: "notes"}

_Write = Callable[[Transaction], None]


class Recorder:
    """For the holder of the file's lock, on one thread. Everything reaches the file in the order given."""

    def __init__(
        self,
        path: Path,
        header: Header,
        run: int = 0,
        name: str = "",
        *,
        on_request: Callable[[Request], None] | None = None,
        when_full: Callable[["Recorder", CannotWrite], None] | None = None,
    ) -> None:
        """With no `run`, the first commit adds one, with this name.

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
        """Drops what came after this step, except the edits, which will be replayed."""

        def write(rows: Transaction) -> None:
            _cut_metrics(rows, self.run, step)
            for table in ("metrics", "measurements", "snapshots"):
                rows.drop(table, self.run, step + 1)

        self._writes.append(write)

    def add(self, item: MetricBlock | Edit | Measurement | Note) -> None:
        if isinstance(item, MetricBlock):
            self._blocks.append(item)
            self._outcome = self._outcome.model_copy(update={"steps": item.last, "epochs": float(item.epoch[-1])})
        else:
            body = item.model_dump_json().encode()
            self._writes.append(lambda rows: rows.put(_TABLES[type(item)], self.run, item.step, body))

    def end_block(self) -> None:
        """The steps so far become one row of the file."""
        if self._blocks:
            steps, self._blocks = MetricHistory(self._blocks).steps, []
            self._writes.append(lambda rows: rows.put("metrics", self.run, steps.last, steps.to_bytes()))

    def add_snapshot(self, step: int, state: bytes) -> None:
        def write(rows: Transaction) -> None:
            rows.drop("snapshots", self.run, step, step)
            rows.put("snapshots", self.run, step, state)

        self._writes.append(write)

    def keep_in_touch(self, *, paused: bool) -> None:
        """Commits about once a second, and looks for other processes' requests."""
        if paused != self._outcome.paused:
            self._outcome = self._outcome.model_copy(update={"paused": paused})
            self._writes.append(lambda rows: None)
        now, idle = time.monotonic(), self._commit is None or self._commit.done()
        is_due = now - self._committed_at >= _COMMIT_SECONDS or now - self._asked_at < _ANSWER_SECONDS
        if idle and is_due and (self._blocks or self._writes):
            self.commit()
        elif idle and self._on_request and now - self._looked_at >= _LOOK_SECONDS:
            self._looked_at = now
            self._writer.submit(self._look, self._on_request)

    def snapshot(self, outcome: Outcome, state: bytes) -> None:
        """Adds the newest, and thins the others to the budget."""
        budget = self._header.recipe.training.snapshot_budget_mb * 2**20
        kept = {outcome.best_step or 0, *(plan.step for plan in self._header.plans)}

        def thin(rows: Transaction) -> None:
            for step in surplus(rows.sizes("snapshots", self.run), budget, kept):
                rows.drop("snapshots", self.run, step, step)

        self.add_snapshot(outcome.saved_step, state)
        self._writes.append(thin)
        self._outcome = outcome
        self.commit()

    def end(self, outcome: Outcome) -> None:
        self._outcome = outcome.model_copy(update={"steps": self._outcome.steps, "epochs": self._outcome.epochs})
        self.flush()

    def commit(self) -> None:
        """Hands what has gathered to the writer, once it has finished with the last lot."""
        self.wait()
        self._submit()

    def flush(self) -> None:
        self.commit()
        self.wait()

    def wait(self) -> None:
        """Raises what the writer met. Its writes then wait for the next commit."""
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
        """Goes on in a copy, which also gets what could not be written here. The caller holds its lock."""
        self.wait()
        Reel(self.path).save_as(destination)
        self.path = destination

    def close(self) -> None:
        self._writer.shutdown()

    def _finish_commit(self) -> None:
        if self._commit is not None:
            error, writes = self._commit.exception(), self._committing
            self._commit, self._committing, self.is_behind = None, [], error is not None
            if error is not None:
                self._writes[:0] = writes
                raise error
            self._has_committed = True

    def _submit(self) -> None:
        self.end_block()
        self._committing, self._writes = self._writes, []
        self._commit = self._writer.submit(self._write, self._committing, self._outcome)
        self._committed_at = time.monotonic()

    def _write(self, writes: list[_Write], outcome: Outcome) -> None:
        with store.transaction(self.path, write=True) as rows:
            for write in writes:
                write(rows)
            rewrite(rows, "outcomes", self.run, outcome.model_copy(update={"tally": rows.tally(self.run)}))

    def _look(self, on_request: Callable[[Request], None]) -> None:
        """If this fails, nobody is told: a file that cannot be used shows at the next commit."""
        with store.transaction(self.path) as rows:
            if not rows.sizes("commands", self.run):
                return
        with store.transaction(self.path, write=True) as rows:
            requests = take_requests(rows, self.run)
        self._asked_at = time.monotonic()
        for request in requests:
            on_request(request)

    def _begin(self, rows: Transaction) -> None:
        mark_abandoned(rows)
        rows.execute("DELETE FROM drafts")
        rows.execute("DELETE FROM commands")
        if not self.run:
            self.run = rows.execute("INSERT INTO runs DEFAULT VALUES").lastrowid or 0
            rewrite(rows, "labels", self.run, Label(name=self._name))
        write_header(rows, self.run, self._header, self.path)


def _cut_metrics(rows: Transaction, run: int, step: int) -> None:
    """Makes a block end at this step."""
    query = "SELECT min(step) FROM metrics WHERE run = ? AND step >= ?"
    if (last := rows.execute(query, (run, step)).fetchone()[0]) in (None, step):
        return
    if (block := MetricBlock.from_bytes(rows.one("metrics", run, last))).first <= step:
        rows.drop("metrics", run, last, last)
        for piece in (block.between(0, step), block.between(step, last)):
            rows.put("metrics", run, piece.last, piece.to_bytes())


def surplus(sizes: dict[int, int], budget: float, kept: set[int]) -> list[int]:
    """The snapshots to drop to fit the budget: each time, the one whose neighbours are closest. The first stays."""
    steps, total, dropped = list(sizes), sum(sizes.values()), []
    while total > budget and (free := [i for i in range(1, len(steps) - _LAST_KEPT) if steps[i] not in kept]):
        dropped.append(steps.pop(min(free, key=lambda i: steps[i + 1] - steps[i - 1])))
        total -= sizes[dropped[-1]]
    return dropped
