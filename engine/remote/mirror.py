"""A copy, in the cache folder, of an experiment on another machine: all but its snapshots and artifacts.

It is an ordinary experiment file, and the locks of its live runs are held, so the window follows it as it follows any
other process.
"""

import hashlib
import json
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from platformdirs import user_cache_path

from trainreel.engine.errors import InputError, as_input_error, byte_size
from trainreel.engine.experiment import store
from trainreel.engine.experiment.journal import remove_journals
from trainreel.engine.experiment.lock import holding, is_held
from trainreel.engine.experiment.records import Label
from trainreel.engine.experiment.reel import Reel, read_outcome, rewrite
from trainreel.engine.experiment.tables import Damaged, StepTable, Transaction
from trainreel.engine.remote.address import Address
from trainreel.engine.remote.checking import MOST_RUNS, News, RunChange, check_records, check_steps, rows_by_run
from trainreel.engine.remote.news import run_identity
from trainreel.engine.remote.protocol import LOGS, RECORDS, TABLES, Malformed, Payload, Row

MOST_BYTES = 16 * 2**30
MOST_LIVE_RUNS = 128  # each takes an open file
_SUFFIX = ".mirror"
_KEPT_SECONDS = 30 * 24 * 3600
_ELSEWHERE = b"elsewhere"
"""Stored in place of each snapshot, so that the mirror can list their steps."""


@dataclass(frozen=True)
class Standing:
    """Where a mirrored run stands."""

    started: str
    resumes: int
    steps: int
    is_live: bool
    label: Label


class Mirror:
    """One address's mirror, which this object holds until `close`. One thread uses it, and others read its file."""

    def __init__(self, address: Address) -> None:
        self.runs: dict[int, Standing] = {}
        """The runs that have come since it was opened. It is replaced, and never changed."""
        self._lock = ExitStack()
        self._run_locks: dict[int, ExitStack] = {}
        folder = user_cache_path("trainreel", appauthor=False) / "remote"
        with as_input_error(f"Cannot use {folder}", "Check its permissions.", OSError):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            name = hashlib.sha256(str(address).encode()).hexdigest()[:24]
            # Another window may have the same address open.
            self.path = next(path for n in count(1) if not is_held(path := folder / f"{name}-{n}{_SUFFIX}"))
            self._lock.enter_context(holding(self.path))
            _remove_unused(folder)

    def prepare(self) -> None:
        """Keep the rows from the last time if they are sound, and otherwise start afresh."""
        try:
            with store.transaction(self.path, write=True) as transaction:
                transaction.execute("DELETE FROM commands")  # they were meant for an earlier connection
                for run in Reel(self.path).run_ids():
                    for table in TABLES:
                        transaction.get(table, run)
            self.path.touch()
        except InputError:
            store.create(self.path)

    def contents(self) -> bytes:
        """Return the checksums of its rows, as a `NewsFinder` takes them."""
        held: dict[tuple[int, int], list[int]] = {}
        with store.transaction(self.path) as transaction:
            for place, table in enumerate(TABLES):
                for run, checksum in transaction.execute(f"SELECT run, checksum FROM {table} ORDER BY id"):
                    held.setdefault((run, place), []).append(checksum)
        return json.dumps([[*key, checksums] for key, checksums in held.items()], separators=(",", ":")).encode()

    def commands(self) -> list[str]:
        """Return the commands that the window has left, without taking them out."""
        with store.transaction(self.path) as transaction:
            return [body.decode() for run in self.runs for body in transaction.get("commands", run)]

    def take_commands(self) -> list[tuple[int, str]]:
        """Take out the commands that the window has left, and return each with its run."""
        with store.transaction(self.path) as transaction:
            if not transaction.execute("SELECT 1 FROM commands").fetchone():
                return []
        with store.transaction(self.path, write=True) as transaction:
            commands = [(run, body.decode()) for run in self.runs for body in transaction.get("commands", run)]
            transaction.execute("DELETE FROM commands")
        return commands

    def take(self, news: News, payload: Payload) -> bool:
        """Store the news, whole or not at all. Return whether it took back anything that a reader may have."""
        rows = rows_by_run(news, payload)
        if not (news.changed or news.removed or news.groups):
            return False
        if self.path.stat().st_size + len(payload) > MOST_BYTES:
            raise Malformed(f"more than {byte_size(MOST_BYTES)} of curves")
        runs = {run: standing for run, standing in self.runs.items() if run not in news.removed}
        is_rewritten = bool(news.removed)
        try:
            with store.transaction(self.path, write=True) as transaction:
                for run in news.removed:
                    transaction.drop_run(run)
                for name, group in news.groups.items():
                    rewrite(transaction, "groups", 0, group, name)
                for change in news.changed:
                    is_cut = _store(transaction, change, rows[change.run])
                    now = runs[change.run] = _standing(transaction, change)
                    before = self.runs.get(change.run, now)
                    if is_cut or (before.started, before.resumes) != (now.started, now.resumes):
                        is_rewritten = True
                        transaction.drop("commands", change.run)
                self._hold_locks(runs)  # before the commit, or a reader would take a new run for an interrupted one
            self.runs = runs
        finally:
            for run in [run for run in self._run_locks if not (run in self.runs and self.runs[run].is_live)]:
                self._run_locks.pop(run).close()
        return is_rewritten

    def close(self) -> None:
        for lock in (*self._run_locks.values(), self._lock):
            lock.close()

    def _hold_locks(self, runs: dict[int, Standing]) -> None:
        live = {run for run, standing in runs.items() if standing.is_live}
        if len(runs) > MOST_RUNS or len(live) > MOST_LIVE_RUNS:
            raise Malformed(f"more than {MOST_RUNS:,} runs, or more than {MOST_LIVE_RUNS} live ones")
        for run in live - self._run_locks.keys():
            self._run_locks.setdefault(run, ExitStack()).enter_context(holding(self.path, run))


def _store(transaction: Transaction, change: RunChange, rows: dict[StepTable, list[Row]]) -> bool:
    """Check and store one run's change. Return whether any of its logs was cut."""
    run, is_cut = change.run, False
    transaction.execute("INSERT OR IGNORE INTO runs VALUES (?)", (run,))
    for table, kept in zip(TABLES, change.kept, strict=True):
        surplus = transaction.execute(f"SELECT count(*) FROM {table} WHERE run = ?", (run,)).fetchone()[0] - kept
        if surplus < 0:
            raise Malformed(f"run {run} without some of its {table}")
        if surplus:
            last = f"SELECT id FROM {table} WHERE run = ? ORDER BY id DESC LIMIT ?"
            transaction.execute(f"DELETE FROM {table} WHERE id IN ({last})", (run, surplus))
            is_cut = is_cut or table in LOGS
        if table in RECORDS and (kept + len(rows[table]) != 1 or any(row.step for row in rows[table])):
            raise Malformed(f"run {run} with other than one row of {table}")
        if table == "metrics":
            check_steps(run, rows[table], _last_step(transaction, run))
        else:
            check_records(run, table, rows[table])
        for row in rows[table]:
            transaction.execute(f"INSERT INTO {table} VALUES (NULL, ?, ?, ?, ?, ?)", (run, *row))
    if change.snapshots is not None:
        transaction.drop("snapshots", run)
        for step in set(change.snapshots):
            transaction.put("snapshots", run, step, _ELSEWHERE)
    return is_cut


def _standing(transaction: Transaction, change: RunChange) -> Standing:
    """Check that a stored run agrees with its outcome, and return where it stands."""
    run = change.run
    try:
        outcome = read_outcome(transaction, run)
        is_whole = (outcome.steps, outcome.tally) == (_last_step(transaction, run), transaction.tally(run))
    except Damaged:
        is_whole = False
    if not is_whole:
        raise Malformed(f"run {run} with other steps, edits, measurements or notes than it says it has")
    transaction.mark_unfinished(run, outcome.stop_reason is None)
    label = Label.model_validate_json(transaction.get_one("labels", run))
    return Standing(*run_identity(transaction, run), outcome.steps, change.is_live and not outcome.stop_reason, label)


def _last_step(transaction: Transaction, run: int) -> int:
    return transaction.execute("SELECT max(step) FROM metrics WHERE run = ?", (run,)).fetchone()[0] or 0


def _remove_unused(folder: Path) -> None:
    for path in folder.glob(f"*{_SUFFIX}"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _KEPT_SECONDS and not is_held(path):
                path.unlink()
                remove_journals(path)
