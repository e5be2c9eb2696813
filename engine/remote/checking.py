"""Checking what the other side sends, which is as untrusted as any file, before the mirror takes it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from struct import error as StructError
from typing import Annotated, get_args

from pydantic import Field, Json
from safetensors import SafetensorError

from trainreel.engine.experiment.metrics import Mean, MetricBlock
from trainreel.engine.experiment.records import Group, Label, Measurement, Note, Outcome, Record, parse_header
from trainreel.engine.experiment.tables import StepTable, row_checksum
from trainreel.engine.remote.protocol import TABLES, Malformed, Payload, Row, unpack_rows
from trainreel.engine.settings.recipe import Edit

MOST_RUNS = 10_000
MOST_FILE_BYTES = 2**40
Count = Annotated[int, Field(ge=0, lt=2**62)]
RunNumber = Annotated[int, Field(gt=0, lt=2**31)]

_PARSERS: dict[StepTable, Callable[[bytes], object]] = {
    "headers": lambda body: parse_header(body).recipe,
    "outcomes": Outcome.model_validate_json,
    "labels": Label.model_validate_json,
    "edits": Edit.model_validate_json,
    "measurements": Measurement.model_validate_json,
    "notes": Note.model_validate_json,
}


class RunChange(Record):
    """How one run differs from the mirror's. Its new rows are in the message's payload."""

    run: RunNumber
    is_live: bool
    kept: Annotated[list[Count], Field(min_length=len(TABLES), max_length=len(TABLES))]
    """For each of `TABLES`, how many of the mirror's rows still hold."""
    snapshots: Annotated[list[Count], Field(max_length=100_000)] | None
    """Their steps, unless those are as before."""


class News(Record):
    """The other side's answer to "what is new?"."""

    changed: Annotated[list[RunChange], Field(max_length=MOST_RUNS)]
    removed: Annotated[list[RunNumber], Field(max_length=MOST_RUNS)]
    groups: Annotated[dict[str, Json[Group]], Field(max_length=MOST_RUNS, default_factory=dict)]
    has_more: bool
    refusal: str = ""
    """Why the commands that went with the question could not be stored."""


class Parcel(Record):
    """A copy or an export on the other side: one file, and perhaps its description. No names come with them."""

    sizes: Annotated[tuple[Annotated[int, Field(gt=0, le=MOST_FILE_BYTES)], ...], Field(max_length=2)] = ()
    """Empty until it has been made."""
    verdict: str = ""
    usage: str = ""


@contextmanager
def parsing(what: str) -> Iterator[None]:
    """Turn any failure to parse in the block into `Malformed`."""
    try:
        yield
    except (ValueError, LookupError, TypeError, RecursionError, SafetensorError, StructError) as error:
        raise Malformed(f"{what} that cannot be understood") from error


def rows_by_run(news: News, payload: Payload) -> dict[int, dict[StepTable, list[Row]]]:
    """Return the payload's rows, once each has passed its checksum."""
    runs: dict[int, dict[StepTable, list[Row]]] = {change.run: defaultdict(list) for change in news.changed}
    if len(runs) != len(news.changed):
        raise Malformed("one run twice")
    for run, table, row in unpack_rows(payload):
        if run not in runs:
            raise Malformed("a row of a run that it did not announce")
        if row.checksum != row_checksum(table, run, row.step, row.part, row.body):
            raise Malformed(f"{table} of run {run} that fail their checksum")
        runs[run][table].append(row)
    return runs


def check_records(run: int, table: StepTable, rows: list[Row]) -> None:
    """Raise `Malformed` unless each body can be parsed as a record of its table."""
    for _, body in _bodies(rows):
        with parsing(f"{table} of run {run}"):
            _PARSERS[table](body)


def check_steps(run: int, rows: list[Row], reached: int) -> int:
    """Check that these blocks of metrics go on from step `reached` with no gap, and return their last step."""
    for step, body in _bodies(sorted(rows, key=lambda row: row.step)):
        with parsing(f"metrics of run {run}"):
            block = MetricBlock.from_bytes(body)
            series = block.metrics.values()
            arrays = [block.epoch, block.seconds, *(part for own in series for part in (own.values, own.weights))]
            is_even = all(array.shape == (step - reached,) and array.dtype.kind in "fiub" for array in arrays)
            if not is_even or any(own.mean not in get_args(Mean) for own in series):
                raise Malformed(f"metrics of run {run} that do not fit their steps")
        if type(block.first) is not int or block.first != reached + 1 or step == reached:
            raise Malformed(f"run {run} with a gap in its steps")
        reached = step
    return reached


def _bodies(rows: list[Row]) -> Iterator[tuple[int, bytes]]:
    """Yield each body with its step, joined from its parts."""
    bodies: list[list[Row]] = []
    for row in rows:
        if row.part == 0:
            bodies.append([])
        elif not bodies or (row.step, row.part) != (bodies[-1][0].step, len(bodies[-1])):
            raise Malformed("the parts of a row out of order")
        bodies[-1].append(row)
    for parts in bodies:
        yield parts[0].step, b"".join(part.body for part in parts)
