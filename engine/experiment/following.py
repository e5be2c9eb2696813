"""A run that another process is training: its news from the file, and commands left there for it."""

from collections.abc import Iterator
from typing import Any, Literal

from trainreel.engine.experiment import store
from trainreel.engine.experiment.lock import is_held
from trainreel.engine.experiment.metrics import MetricBlock
from trainreel.engine.experiment.records import Measurement, Note, Outcome, Record, Run
from trainreel.engine.experiment.reel import Reel, read_outcome
from trainreel.engine.experiment.store import Transaction
from trainreel.engine.settings.recipe import Edit


class Request(Record):
    command: Literal["edit", "pause", "proceed", "step", "stop"]
    setting: str = ""
    value: Any = None


def take_requests(rows: Transaction, run: int) -> list[Request]:
    """For the trainer."""
    requests = [Request.model_validate_json(body) for body in rows.get("commands", run)]
    rows.drop("commands", run)
    return requests


class Follower:
    def __init__(self, reel: Reel, number: int) -> None:
        self._reel = reel
        self.earlier = reel.history(number).steps
        found, self._step = reel.run(number), len(self.earlier)
        self._measured = [one for one in found.measurements if one.step <= self._step]
        self.run = Run(
            number, found.header, found.outcome, found.edits, tuple(self._measured), found.notes, found.label
        )
        """As far as `earlier` goes."""
        self.outcome: Outcome = found.outcome
        self._edits, self._notes = sum(edit.step <= self._step for edit in found.edits), len(found.notes)

    @property
    def is_training(self) -> bool:
        return self.outcome.stop_reason is None and is_held(self._reel.path)

    def send(self, request: Request) -> None:
        with store.transaction(self._reel.path, write=True) as rows:
            rows.put("commands", self.run.id, 0, request.model_dump_json().encode())

    def news(self) -> Iterator[MetricBlock | Edit | Measurement | Note]:
        """What has been committed since the last call, at a cost that does not grow with the run."""
        number, since = self.run.id, self._measured[-1].step if self._measured else 0
        with self._reel.reading() as rows:
            self.outcome = read_outcome(rows, number)
            blocks = [MetricBlock.from_bytes(body) for body in rows.get("metrics", number, self._step + 1)]
            measured = [Measurement.model_validate_json(body) for body in rows.get("measurements", number, since)]
            applied = rows.get("edits", number, 0, self.outcome.steps)
            edits = [Edit.model_validate_json(body) for body in applied[self._edits :]]
            notes = [Note.model_validate_json(body) for body in rows.get("notes", number)[self._notes :]]
        fresh = measured[sum(one.step == since for one in self._measured) :]
        self._step, self._measured = self.outcome.steps, measured
        self._edits, self._notes = self._edits + len(edits), self._notes + len(notes)
        yield from edits
        yield from blocks
        yield from fresh
        yield from notes
