"""Writing logs for tests, and reading back what was imported."""

from pathlib import Path

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from trainreel.engine.experiment.reel import Reel

VERSION = Event(wall_time=1000, file_version="brain.Event:2")


def scalars(step, values):
    listed = [{"tag": tag, "simple_value": value} for tag, value in values.items()]
    return Event(step=step, wall_time=1000 + abs(step) % 10**6, summary={"value": listed})


def restart(step):
    return Event(step=step, wall_time=1000, session_log={"status": "START"})


def append(folder, events, number=1, first=VERSION):
    """Add events to a folder's event file of this number, which starts with `first` if it is new."""
    path = Path(folder, f"events.out.tfevents.{number}")
    path.parent.mkdir(parents=True, exist_ok=True)
    events = events if path.exists() or first is None else [first, *events]
    with path.open("ab") as file:
        for event in events:
            RecordWriter(file).write(event.SerializeToString())
    return path


def losses(steps, tag="loss", scale=1.0):
    return [scalars(step, {tag: scale / (abs(step) + 1)}) for step in steps]


def epochs(numbers, loss=1.0, *, length=10, with_epoch=False):
    """Return a loss at each step, and after each epoch a lower validation loss against the epoch's number."""
    events = []
    for epoch in numbers:
        values = {"Loss/train": loss} | ({"epoch": epoch} if with_epoch else {})
        events += [scalars(step, values) for step in range(epoch * length, (epoch + 1) * length)]
        events.append(scalars(epoch, {"Loss/val": loss / 2**epoch}))
    return events


def imported(run=1, path="a.reel"):
    """Return each tag's steps and values, in order. They are text, so that NaN equals NaN."""
    metrics = Reel(Path(path)).history(run).steps.metrics
    return {
        tag: [
            (int(metrics["step"].values[row]), repr(float(series.values[row])))
            for row in np.flatnonzero(series.weights)
        ]
        for tag, series in metrics.items()
        if tag != "step"
    }
