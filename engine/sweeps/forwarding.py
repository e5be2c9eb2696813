"""A worker's stand-in for the `Recorder`, which is in the process that writes the file."""

import time
from collections.abc import Callable
from typing import IO

from trainreel.engine.experiment.following import Recorded
from trainreel.engine.experiment.metrics import MetricBlock, joined
from trainreel.engine.experiment.records import Outcome
from trainreel.engine.experiment.tables import Body
from trainreel.engine.sweeps.messages import Alive, FromWorker, Logged, Message, Saved, Steps, write_message

_SENDING_SECONDS = 0.1
"""Each sending wakes the sweep's process, which takes a core from some worker."""


class ForwardingRecorder:
    """A `RunRecorder` that passes each call on, in order. Steps are gathered, and sent ten times a second."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._blocks: list[MetricBlock] = []
        self._sent_at = time.monotonic()
        self._last_state: Body | None = None

    @property
    def has_committed(self) -> bool:
        return self._last_state is not None

    def add(self, item: Recorded) -> None:
        if isinstance(item, MetricBlock):
            self._blocks.append(item)
        else:
            self._write(Logged(item=item))

    def add_snapshot(self, step: int, state: Body) -> None:
        self.send(Saved(step=step), state)

    def snapshot(self, outcome: Outcome, state: Body, hash_weights: Callable[[], str]) -> None:
        self._last_state = state
        hashed = outcome.model_copy(update={"weights_sha256": hash_weights()})
        self.send(Saved(step=outcome.saved_step, outcome=hashed), state)

    def read_snapshot(self, step: int) -> bytes:
        assert self._last_state is not None, "a run falls back only on its last snapshot"
        return bytes(self._last_state)

    def keep_in_touch(self, *, paused: bool) -> None:
        if time.monotonic() - self._sent_at >= _SENDING_SECONDS:
            self.send(Alive(paused=paused))

    def commit(self) -> None:
        self.send(Alive(paused=False))

    def send(self, content: FromWorker, payload: Body = b"") -> None:
        """Send a message now, after all that has gathered."""
        self._write(content, payload)
        self._stream.flush()
        self._sent_at = time.monotonic()

    def _write(self, content: FromWorker, payload: Body = b"") -> None:
        if self._blocks:
            steps, self._blocks = joined(self._blocks), []
            write_message(self._stream, Message.of(Steps(), steps.to_bytes()))
        write_message(self._stream, Message.of(content, payload))
