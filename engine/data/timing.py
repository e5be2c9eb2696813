"""How a series tells the time. It is stored with a run, so that new data is read alike and can be continued."""

from typing import Literal

import numpy as np
from pydantic import BaseModel

from trainreel.engine.arrays import Values


class Timing(BaseModel, frozen=True):
    """The columns that hold a series' times, and the step from one row to the next.

    A time is a float64: for dates the seconds since 1970, and for anything else the number itself.
    """

    columns: tuple[str, ...] = ()
    """With none, the rows are in the file's order, and a time is a row's number from 1."""
    kind: Literal["dates", "numbers"] = "numbers"
    step: float = 1.0
    """The usual distance between two rows, in the unit of a time. For calendar months it is their mean length."""

    def steps_in_words(self, count: int = 1) -> str:
        """Return the length of this many steps, such as "1 hour", "14 days" or "30 rows"."""
        return f"{count * self.step:g} seconds" if self.kind == "dates" else f"{count:,} rows"

    def later(self, time: float, count: int) -> Values:
        """Return the times of the next `count` rows after one at `time`."""
        return time + self.step * np.arange(1, count + 1)

    def texts(self, times: Values) -> Values:
        """Return times as they are written for people and in a predictions file, as an array of str."""
        if self.kind == "dates":
            return np.datetime_as_string(times.astype("datetime64[s]")).astype(object)
        return np.array([f"{time:.15g}" for time in times.tolist()], object)
