"""On the other machine: finding the rows of an experiment that the window's mirror lacks."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from trainreel.engine.errors import InputError, byte_size
from trainreel.engine.experiment import store
from trainreel.engine.experiment.tables import Damaged, StepTable, Transaction, row_checksum
from trainreel.engine.remote.protocol import LOGS, MOST_PAYLOAD_BYTES, RECORDS, TABLES, Head, Row, pack_rows

_BATCH_BYTES = 32 * 2**20
"""An answer takes no further run once it is this large, since a reader holds up the trainer's next commit."""


@dataclass
class _Mirrored:
    """What the mirror has of one run."""

    checksums: dict[StepTable, list[int]] = field(default_factory=lambda: defaultdict(list))
    """Those of each table's rows, in the order in which they were written."""
    stamp: object = None
    """A value that changes whenever anything in the run does."""
    lineage: object = None
    """While this stays the same, the run's logs are only added to."""
    last_ids: dict[StepTable, int] = field(default_factory=dict)
    snapshots: list[int] | None = None


class NewsFinder:
    """Compares a file with what the mirror has, by the rows' checksums.

    So it need not know what has happened to the file: a resume, a deleted run, or another file under its name.
    """

    def __init__(self, path: Path, held: list[tuple[int, int, list[int]]]) -> None:
        """`held` lists a run, the place of a table in `TABLES`, and the checksums of the rows that the mirror has."""
        self.path = path
        self._runs: dict[int, _Mirrored] = defaultdict(_Mirrored)
        self._groups: dict[str, bytes] = {}
        """The groups as they were last sent."""
        for run, table, checksums in held:
            self._runs[run].checksums[TABLES[table]] = checksums

    def news(self) -> tuple[Head, bytearray]:
        """Return what has changed, and its rows. After an error, make a new finder: this one may count them as sent."""
        changed: list[Head] = []
        payload = bytearray()
        with store.transaction(self.path) as transaction:
            stamps = _stamps(transaction)
            removed = sorted(self._runs.keys() - stamps.keys())
            # The newest goes first, so that a run that has rolled back is never seen to end before its branch begins.
            due = [run for run in sorted(stamps, reverse=True) if stamps[run] != self._runs[run].stamp]
            while due and len(payload) < _BATCH_BYTES:
                run = due.pop(0)
                changed.append(self._changes(transaction, run, payload) | {"is_live": stamps[run][0]})
                self._runs[run].stamp = stamps[run]
            groups = self._changed_groups(transaction)
        for run in removed:
            del self._runs[run]
        return {"changed": changed, "removed": removed, "groups": groups, "has_more": bool(due)}, payload

    def _changed_groups(self, transaction: Transaction) -> dict[str, str]:
        """Return the JSON of each group that is new or has changed, such as a sweep's, by its name."""
        sent = self._groups
        self._groups = {name: transaction.get_one("groups", 0, name) for name in transaction.sizes("groups", 0)}
        return {name: body.decode() for name, body in self._groups.items() if body != sent.get(name)}

    def _changes(self, transaction: Transaction, run: int, payload: bytearray) -> Head:
        mirrored, kept = self._runs[run], []
        for table in RECORDS:
            body = transaction.get_one(table, run)  # which also upgrades a header of format 1
            row = Row(0, 0, row_checksum(table, run, 0, 0, body), body)
            is_known = mirrored.checksums[table] == [row.checksum]
            kept.append(int(is_known))
            pack_rows(payload, run, table, [] if is_known else [row])
            mirrored.checksums[table] = [row.checksum]
        lineage = self.path.stat().st_ino, run_identity(transaction, run)
        if lineage != mirrored.lineage:
            mirrored.lineage, mirrored.last_ids = lineage, {}
        kept += [_pack_log(transaction, run, table, mirrored, payload) for table in LOGS]
        query = "SELECT DISTINCT step FROM snapshots WHERE run = ? ORDER BY step"
        snapshots = [step for (step,) in transaction.execute(query, (run,))]
        is_same, mirrored.snapshots = snapshots == mirrored.snapshots, snapshots
        return {"run": run, "kept": kept, "snapshots": None if is_same else snapshots}


def run_identity(transaction: Transaction, run: int) -> tuple[str, int]:
    """Return when a run started and how often it has been resumed, which tell it from another of its number."""
    try:
        header, outcome = (json.loads(transaction.get_one(table, run)) for table in RECORDS[:2])
        return header["started"], outcome.get("resumes", 0)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise Damaged(transaction.path, "a record in it cannot be understood") from error


def _stamps(transaction: Transaction) -> dict[int, list[int]]:
    """Return for each run whether it is live, and then its records' checksums. Every commit changes its outcome."""
    live = {run for run in transaction.unfinished() if transaction.has_writer(run)}
    stamps: dict[int, list[int]] = {run: [run in live] for run in transaction.runs()}
    for table in RECORDS:
        for run, checksum in transaction.execute(f"SELECT run, checksum FROM {table} ORDER BY id"):
            stamps.get(run, []).append(checksum)
    return stamps


def _pack_log(transaction: Transaction, run: int, table: StepTable, mirrored: _Mirrored, payload: bytearray) -> int:
    """Add the rows that the mirror lacks to the payload, and return how many of its own rows it is to keep."""
    checksums, after = mirrored.checksums[table], mirrored.last_ids.get(table, 0)
    last = transaction.execute(f"SELECT checksum FROM {table} WHERE id = ?", (after,)).fetchone()
    if not (checksums and last == (checksums[-1],)):  # else the log has only grown, and need not be read again
        after = _keep_common_rows(transaction, run, table, checksums)
    kept = len(checksums)
    mirrored.last_ids[table] = after
    of_run = "+run" if after else "run"  # the plus has SQLite start from the id, and not go through the run's index
    query = f"SELECT id, step, part, checksum, body FROM {table} WHERE {of_run} = ? AND id > ? ORDER BY id"
    for number, *columns in transaction.execute(query, (run, after)):
        row = Row(*columns)
        pack_rows(payload, run, table, [row])
        checksums.append(row.checksum)
        mirrored.last_ids[table] = number
        if len(payload) > MOST_PAYLOAD_BYTES:
            raise InputError(f"Run {run} has more than {byte_size(MOST_PAYLOAD_BYTES)} of curves. Copy its file here.")
    return kept


def _keep_common_rows(transaction: Transaction, run: int, table: StepTable, checksums: list[int]) -> int:
    """Cut `checksums` to the whole bodies with which the file's log also begins. Return the last one's id there."""
    query = f"SELECT id, part, checksum FROM {table} WHERE run = ? ORDER BY id LIMIT ?"
    rows = transaction.execute(query, (run, len(checksums) + 1)).fetchall()
    common = 0
    while common < min(len(rows), len(checksums)) and rows[common][2] == checksums[common]:
        common += 1
    while 0 < common < len(rows) and rows[common][1]:
        common -= 1
    del checksums[common:]
    return rows[common - 1][0] if common else 0
