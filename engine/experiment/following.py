"""Following a run that another process trains: reading what is new in the file, and leaving commands there."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal

from pydantic import Field

from trainreel.engine.errors import InputError
from trainreel.engine.experiment import store
from trainreel.engine.experiment.metrics import MetricBlock, MetricHistory
from trainreel.engine.experiment.records import Measurement, Note, Outcome, Record
from trainreel.engine.experiment.reel import Reel, read_blocks, read_outcome, read_run
from trainreel.engine.experiment.tables import Table, Transaction
from trainreel.engine.settings.recipe import Edit

Recorded = MetricBlock | Edit | Measurement | Note
_LOGS: dict[Table, type[Measurement | Note]] = {"measurements": Measurement, "notes": Note}


class Request(Record):
    """A command for a live run, from another process."""

    command: Literal["edit", "pause", "proceed", "step", "stop", "roll_back"]
    setting: str = ""
    value: Any = None
    step: int = 0
    """For `roll_back`: the snapshot that a watched loop goes on from, as a new run."""
    changes: dict[str, Any] = Field(default_factory=dict)
    """For `roll_back`: the edits that the new run begins with."""


class Cursor(Record):
    """How much of a run a reader has. It is plain JSON, so a reader can keep it across connections."""

    resumes: int | None = None
    step: int = 0
    edits: int = 0
    last_ids: dict[Table, int] = dict.fromkeys(_LOGS, 0)


def read_news(transaction: Transaction, run: int, cursor: Cursor) -> tuple[list[Recorded], Outcome, Cursor]:
    """Return what was recorded after the cursor, where the run stands, and the cursor for the next call."""
    outcome = read_outcome(transaction, run)
    if cursor.resumes not in (None, outcome.resumes):
        raise InputError(f"Run {run} has been resumed, which may have replaced its latest steps. Open it again.")
    applied = transaction.get("edits", run, 0, outcome.steps)
    items: list[Recorded] = [Edit.model_validate_json(body) for body in applied[cursor.edits :]]
    items += read_blocks(transaction, run, cursor.step)
    last_ids = {}
    for table, kind in _LOGS.items():
        items += map(kind.model_validate_json, transaction.get(table, run, after_id=cursor.last_ids[table]))
        last_ids[table] = transaction.execute(f"SELECT max(id) FROM {table} WHERE run = ?", (run,)).fetchone()[0] or 0
    return items, outcome, Cursor(resumes=outcome.resumes, step=outcome.steps, edits=len(applied), last_ids=last_ids)


def read_requests(transaction: Transaction, run: int) -> list[Request]:
    return [Request.model_validate_json(body) for body in transaction.get("commands", run)]


def put_requests(transaction: Transaction, run: int, requests: Iterable[Request]) -> None:
    for request in requests:
        transaction.put("commands", run, 0, request.model_dump_json().encode())


class Follower:
    """Reads a run as it grows, and sends it commands. `run` and `earlier` are the run and its steps as first found."""

    def __init__(self, reel: Reel, number: int, known: Cursor | None = None) -> None:
        """Read the run so far. `earlier` leaves out the steps that are `known`, unless it has been resumed since."""
        self._reel = reel
        with reel.reading() as transaction:
            self.run = read_run(transaction, number)
            after = known.step if known and known.resumes == self.run.outcome.resumes else 0
            items, self.outcome, self._cursor = read_news(transaction, number, Cursor(step=after))
        steps = MetricHistory(item for item in items if isinstance(item, MetricBlock)).steps
        self.earlier = replace(steps, first=after + 1)

    @property
    def is_training(self) -> bool:
        return self.run.id in self._reel.live_runs()

    def send(self, request: Request) -> None:
        """Leave a command in the file. It is among `waiting()` until the run's writer has taken it."""
        self.run.require("roll_back" if request.command == "roll_back" else "steer")
        if request.command == "edit" and request.setting not in self.run.live_settings:
            raise InputError(f"{request.setting} cannot change during this run. Start a new run to change it.")
        with store.transaction(self._reel.path, write=True) as transaction:
            put_requests(transaction, self.run.id, [request])

    def waiting(self) -> list[Request]:
        with self._reel.reading() as transaction:
            return read_requests(transaction, self.run.id)

    def news(self) -> list[Recorded]:
        """Return what has been committed since the last call, and bring `outcome` up to date."""
        with self._reel.reading() as transaction:
            items, self.outcome, self._cursor = read_news(transaction, self.run.id, self._cursor)
        return items
