"""A watched run that the test itself writes, as its script would."""

from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from trainreel.engine.experiment.lock import holding
from trainreel.engine.experiment.metrics import MetricBlock, Series
from trainreel.engine.experiment.recorder import Recorder
from trainreel.engine.experiment.records import ExternalHeader, Measurement, Outcome, now


class OutsideRun:
    def __init__(self, recorder):
        self.recorder, self.steps = recorder, 0

    def add_steps(self, columns):
        """Each column is a list, with None where a step has no value. There are no epochs, and a step takes 1 s."""
        metrics = {
            name: Series(np.array(values, float), np.array([value is not None for value in values], np.float32))
            for name, values in columns.items()
        }
        numbers = self.steps + 1.0 + np.arange(len(next(iter(columns.values()))))
        self.add(MetricBlock(self.steps + 1, numbers * np.nan, numbers, metrics))
        self.steps += len(numbers)

    def measure(self, source, **values):
        self.add(Measurement(step=self.steps, epoch=np.nan, seconds=self.steps, source=source, values=values))

    def add(self, item):
        self.recorder.add(item)
        self.recorder.flush()

    def end(self, reason="finished", message=""):
        self.recorder.end(Outcome(stop_reason=reason, message=message))


@contextmanager
def outside_run(name="", path=Path("a.reel"), period=2, *, abilities=("steer",), header=None):
    settings = {"training.display_period": period}
    header = header or ExternalHeader(
        kind="watched", source="loop.py", started=now(), abilities=abilities, settings=settings
    )
    with holding(path), closing(Recorder(path, header, name=name)) as recorder:
        recorder.create()
        recorder.flush()
        yield OutsideRun(recorder)
