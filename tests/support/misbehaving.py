"""Model files that go wrong part of the way through a run."""

from pathlib import Path

_MODEL = """import sys
import time
from pathlib import Path

from torch import nn


class Net(nn.Linear):
    calls = 0

    def __init__(self):
        super().__init__(4, 3)

    def forward(self, x):
        self.calls += self.training
        if self.calls > {after} and not Path("mended").exists():
            {statement}
        return super().forward(x)


def loop():
    Path("stuck").touch()
    while not Path("mended").exists():
        try: time.sleep(0.01)
        except: pass
"""
LINE = "(line 17 of net.py)"
"""Where the statement is."""


def model_that(statement, after=12):
    """Return the settings for a model that runs this after so many training calls, until a file `mended` exists."""
    Path("net.py").write_text(_MODEL.format(statement=statement, after=after))
    return {
        "model.source": f"{Path('net.py').resolve()}:Net",
        "training.batch_size": 8,
        "training.snapshot_period": 5,
        "stop.max_steps": 30,
    }
