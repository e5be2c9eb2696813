"""Checking that the runs of a sweep have the same data and code, though each reads them for itself."""

import json

from trainreel.engine.experiment.records import Code, Header
from trainreel.engine.settings.sweeps import Values
from trainreel.engine.sweeps.refusals import SweepChanged


class Sameness:
    """Keeps the first header of each set of runs that should have read the same."""

    def __init__(self) -> None:
        self._first: dict[str, Header] = {}

    def remember(self, values: Values, header: Header) -> Header:
        """Take the header of a run with these values, and return the first that is like it."""
        return self._first.setdefault(_reading_of(values), header)

    def check(self, values: Values, header: Header) -> None:
        """Raise `SweepChanged` if a new run has read other data than the first like it, or has other code."""
        first = self.remember(values, header)
        if header.data.fingerprint != first.data.fingerprint:
            raise SweepChanged("The data")
        if header.code != first.code:
            raise SweepChanged("The model's code")
        if header.given != first.given:
            raise SweepChanged("What is handed over in Python")

    def code_for(self, values: Values) -> Code | None:
        """Return the source that earlier runs had, so that the model file can be edited while the sweep goes on."""
        first = self._first.get(_reading_of(values))
        return first.code if first else None


def _reading_of(values: Values) -> str:
    """Return those of a candidate's values that may change what is read. A preset may choose the images' size."""
    reading = ("data.", "model.source", "training.preset")
    return json.dumps({key: value for key, value in values.items() if key.startswith(reading)}, sort_keys=True)
