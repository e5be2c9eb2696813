"""Writes a run into its file as it trains, from a thread that does not train."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from trainreel.engine.experiment import store
from trainreel.engine.experiment.records import Header, Measurement, Note, Outcome
from trainreel.engine.experiment.reel import Reel, mark_abandoned, rewrite, write_header
from trainreel.engine.experiment.steps import History, Steps
from trainreel.engine.experiment.store import Table, Transaction
from trainreel.engine.settings.recipe import Edit

_COMMIT_SECONDS = 1.0
_ALWAYS_KEPT = 3  # the first snapshot, the last, and one to fall back on if the last is damaged
_TABLES: dict[type, Table] = {Edit: "edits", Measurement: "measurements", Note: "notes"}

_Write = Callable[[Transaction], None]


class Recorder:
    """For the holder of the file's lock, on one thread. Everything reaches the file in the order given."""

    def __init__(self, path: Path, header: Header, run: int = 0) -> None:
        """With no `run`, the first commit adds one."""
        self.path = path
        self.run = run
        self._header = header
        self._outcome = Outcome()
        self._blocks: list[Steps] = []
        self._writes: list[_Write] = [self._begin]
        self._writer = ThreadPoolExecutor(1, "trainreel-writer")
        self._commit: Future[None] | None = None
        self._committing: list[_Write] = []
        self._committed_at = time.monotonic()

    def create(self) -> None:
        if not self.path.exists():
            store.create(self.path)

    def rewind(self, step: int) -> None:
        """Drops what came after this step, except the edits, which will be replayed."""

        def write(rows: Transaction) -> None:
            for table in ("metrics", "measurements", "snapshots"):
                rows.drop(table, self.run, step + 1)
            rows.drop("best", self.run)

        self._writes.append(write)

    def add(self, item: Steps | Edit | Measurement | Note) -> None:
        if isinstance(item, Steps):
            self._blocks.append(item)
            self._outcome = self._outcome.model_copy(update={"steps": item.last, "epochs": float(item.epoch[-1])})
        else:
            body = item.model_dump_json().encode()
            self._writes.append(lambda rows: rows.put(_TABLES[type(item)], self.run, item.step, body))

    def commit_if_due(self) -> None:
        idle = self._commit is None or self._commit.done()
        if (self._blocks or self._writes) and idle and time.monotonic() - self._committed_at >= _COMMIT_SECONDS:
            self.commit()

    def snapshot(self, outcome: Outcome, state: bytes, budget: float) -> None:
        def write(rows: Transaction) -> None:
            rows.drop("snapshots", self.run, outcome.saved_step)
            rows.put("snapshots", self.run, outcome.saved_step, state)
            for step in surplus(rows.sizes("snapshots", self.run), budget, {plan.step for plan in self._header.plans}):
                rows.drop("snapshots", self.run, step, step)

        self._writes.append(write)
        self._outcome = outcome
        self.commit()

    def end(self, outcome: Outcome, best: bytes | None) -> None:
        if best is not None and (step := outcome.best_step) is not None:
            self._writes.append(lambda rows: rows.put("best", self.run, step, best))
        self._outcome = outcome.model_copy(update={"steps": self._outcome.steps, "epochs": self._outcome.epochs})
        self.commit()
        self.wait()

    def commit(self) -> None:
        """Hands what has gathered to the writer, once it has finished with the last lot."""
        self.wait()
        if self._blocks:
            steps, self._blocks = History(self._blocks).steps, []
            self._writes.append(lambda rows: rows.put("metrics", self.run, steps.last, steps.to_bytes()))
        self._committing, self._writes = self._writes, []
        self._commit = self._writer.submit(self._write, self._committing, self._outcome)
        self._committed_at = time.monotonic()

    def wait(self) -> None:
        """Raises what the writer met. Its writes then wait for the next commit."""
        commit, self._commit = self._commit, None
        writes, self._committing = self._committing, []
        if commit is not None and (error := commit.exception()) is not None:
            self._writes[:0] = writes
            raise error

    def move_to(self, destination: Path) -> None:
        """Goes on in a copy. The caller holds its lock."""
        self.wait()
        Reel(self.path).save_as(destination)
        self.path = destination

    def close(self) -> None:
        self._writer.shutdown()

    def _write(self, writes: list[_Write], outcome: Outcome) -> None:
        with store.transaction(self.path, write=True) as rows:
            for write in writes:
                write(rows)
            rewrite(rows, "outcomes", self.run, outcome)

    def _begin(self, rows: Transaction) -> None:
        mark_abandoned(rows)
        rows.execute("DELETE FROM drafts")
        self.run = self.run or rows.execute("INSERT INTO runs DEFAULT VALUES").lastrowid or 0
        write_header(rows, self.run, self._header, self.path)


def surplus(sizes: dict[int, int], budget: float, kept: set[int]) -> list[int]:
    """The snapshots to drop to fit the budget: each time, the one whose neighbours are closest."""
    steps, total, dropped = list(sizes), sum(sizes.values()), []
    while total > budget and (free := [i for i in range(1, len(steps) - _ALWAYS_KEPT + 1) if steps[i] not in kept]):
        dropped.append(steps.pop(min(free, key=lambda i: steps[i + 1] - steps[i - 1])))
        total -= sizes[dropped[-1]]
    return dropped
