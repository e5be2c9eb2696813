"""What a sweep and its workers say to each other.

A message is a JSON object and a payload of bytes. Nothing that a worker sends is unpickled.
"""

import struct
from typing import IO, Annotated, Any, Literal, NamedTuple

from pydantic import Field, TypeAdapter

from trainreel.engine.experiment.following import Request
from trainreel.engine.experiment.records import Code, Header, Measurement, Note, Outcome, Record
from trainreel.engine.experiment.tables import Body
from trainreel.engine.runs.remote_commands import RemoteCommands
from trainreel.engine.settings.recipe import Edit

_SIZES = struct.Struct(">QQ")


class Setup(Record):
    """To a worker, first of all. The payload is the user's objects, if there are any, as cloudpickle wrote them."""

    kind: Literal["setup"] = "setup"
    trust_code: bool
    can_ask: bool
    slot: int
    """The worker's number on its machine, from 0. It picks the GPU."""
    search_path: list[str] = Field(default_factory=list)
    """Where the modules that those objects come from are found."""


class Stored(Record):
    """As much of a stored run as it takes to go on with it."""

    number: int
    header: Header
    outcome: Outcome
    edits: tuple[Edit, ...]


class Assignment(Record):
    """To a worker: train this run. With a `stored` run, the payload is the snapshot to go on from."""

    kind: Literal["assignment"] = "assignment"
    recipe: dict[str, Any]
    """The recipe as JSON, with only the settings that have been set."""
    code: Code | None = None
    """The model's source as the sweep's earlier runs had it."""
    stored: Stored | None = None
    keeps_results: bool = False
    stored_artifacts: tuple[str, ...] = ()


class Order(Record):
    """To a worker: a command for its present run."""

    kind: Literal["order"] = "order"
    request: Request


class Built(Record):
    """From a worker: the run has been built, and its record follows."""

    kind: Literal["built"] = "built"
    header: Header
    gpus: int
    """The number of devices of the run's kind that the worker's machine has."""
    memory: int
    """The bytes that the worker takes."""


class Steps(Record):
    """From a worker: the payload is a `MetricBlock`."""

    kind: Literal["steps"] = "steps"


class Logged(Record):
    """From a worker: something for the run's log."""

    kind: Literal["logged"] = "logged"
    item: Edit | Measurement | Note


class Saved(Record):
    """From a worker: the payload is a snapshot. It comes with an outcome if it is the newest."""

    kind: Literal["saved"] = "saved"
    step: int
    outcome: Outcome | None = None


class Alive(Record):
    """From a worker, many times a second while it trains or is paused."""

    kind: Literal["alive"] = "alive"
    paused: bool


class Kept(Record):
    """From a worker: the payload is an `Artifact` to store with the run."""

    kind: Literal["kept"] = "kept"
    name: str


class Ended(Record):
    """From a worker: the run has ended, and the worker is free."""

    kind: Literal["ended"] = "ended"
    outcome: Outcome


class Refusal(Record):
    """From a worker: the run could not be built, and the worker is free. The fields say which error it was."""

    kind: Literal["refusal"] = "refusal"
    text: str
    cause: Literal["input", "error", "cancelled", "code", "download", "moved", "changed"]
    details: tuple[str, ...] = ()
    code: Code | None = None


class Gone(Record):
    """In place of a worker's next message: its process has ended. `how` is a phrase."""

    kind: Literal["gone"] = "gone"
    how: str


ToWorker = Setup | Assignment | Order
FromWorker = Built | Steps | Logged | Saved | Alive | Kept | Ended | Refusal | Gone
_HEAD: TypeAdapter[ToWorker | FromWorker] = TypeAdapter(Annotated[ToWorker | FromWorker, Field(discriminator="kind")])


class Task(NamedTuple):
    """An assignment, with its payload and the commands that have come for it."""

    assignment: Assignment
    snapshot: bytes
    remote: RemoteCommands


class Message(NamedTuple):
    """A message as it travels. A rank passes it on without reading it."""

    head: bytes
    payload: Body = b""

    @classmethod
    def of(cls, content: ToWorker | FromWorker, payload: Body = b"") -> "Message":
        return cls(content.model_dump_json().encode(), payload)

    def content(self) -> ToWorker | FromWorker:
        return _HEAD.validate_json(self.head)


def write_message(stream: IO[bytes], message: Message) -> None:
    """Write a message, which the caller then flushes."""
    stream.write(_SIZES.pack(len(message.head), len(message.payload)) + message.head)
    stream.write(message.payload)


def read_message(stream: IO[bytes]) -> Message:
    """Return the next message on a buffered stream, or raise `EOFError`."""
    head, payload = _SIZES.unpack(_read(stream, _SIZES.size))
    return Message(_read(stream, head), _read(stream, payload))


def _read(stream: IO[bytes], size: int) -> bytes:
    if len(content := stream.read(size)) < size:
        raise EOFError
    return content
