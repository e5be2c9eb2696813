"""A stand-in for the ssh process, whose other end is a thread of this one, and a run for that end to serve."""

import os
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial

import numpy as np

from trainreel.engine.experiment.lock import holding
from trainreel.engine.experiment.metrics import MetricBlock, Series
from trainreel.engine.experiment.recorder import Recorder
from trainreel.engine.experiment.records import ExternalHeader, now
from trainreel.engine.remote import connection
from trainreel.engine.remote.serving import serve

RATE = "optimizer.learning_rate"


class PipedSsh:
    """Takes the place of ssh. `other_side(read, out)` answers each connection, and `received` counts its bytes."""

    def __init__(self, monkeypatch):
        self.other_side = serve
        self.is_down = False
        self.loses_answer_to = None
        """The next answer to a message with these bytes in it is lost, along with its connection."""
        self.received = self.connections = 0
        monkeypatch.setattr(connection, "_start_ssh", lambda arguments, has_terminal: _Process(self))


class _Process:
    def __init__(self, ssh):
        ssh.connections += 1
        self._ssh, self._is_cut = ssh, False
        (self._far_in, near_in), (near_out, self._far_out) = os.pipe(), os.pipe()
        self.stdin, self.stdout = os.fdopen(near_in, "wb", 0), os.fdopen(near_out, "rb", 0)
        self.stderr = open(os.devnull, "rb")  # noqa: PTH123, SIM115
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self):
        with ExitStack() as stack, suppress(OSError, EOFError):
            for end in (self._far_in, self._far_out):
                stack.callback(os.close, end)
            self._ssh.other_side(self._read, self)

    def _read(self, most):
        piece = os.read(self._far_in, most)
        if self._ssh.loses_answer_to and self._ssh.loses_answer_to in piece:
            self._ssh.loses_answer_to, self._is_cut = None, True
        return b"" if self._ssh.is_down else piece

    def write(self, content):
        if self._is_cut or self._ssh.is_down:
            raise BrokenPipeError
        self._ssh.received += len(content)
        with open(self._far_out, "wb", closefd=False) as out:
            out.write(content)

    def flush(self):
        pass

    def terminate(self):
        self.stdin.close()

    def wait(self, timeout=None):
        return 255


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def watched_header(**changes):
    fields = {"source": "loop.py", "started": now(), "abilities": ("steer",), "settings": {RATE: 0.1}}
    return ExternalHeader(kind="watched", **fields | changes)


@contextmanager
def recording(path, header=None, run=0, step=0):
    """Yield the recorder of a live run, and a function that adds steps to it. A stored `run` goes on from `step`."""
    with holding(path), closing(Recorder(path, header or watched_header(), run)) as recorder:
        recorder.create()
        if run:
            recorder.rewind(step)
        if step:
            add_steps(recorder, step + 1, 1)
        recorder.flush()
        yield recorder, partial(add_steps, recorder)


def add_steps(recorder, first, count):
    steps = np.arange(first, first + count, dtype=float)
    recorder.add(MetricBlock(first, steps / 10, steps, {"loss": Series(1 / steps, np.ones(count, np.float32))}))
    recorder.flush()
