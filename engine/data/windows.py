"""How a series is cut into the windows that a model reads, and how a window's missing values are filled."""

import numpy as np
from pydantic import BaseModel

from trainreel.engine.arrays import Values
from trainreel.engine.data.timing import Timing, counted


class Windows(BaseModel, frozen=True):
    """The form of a series' samples: `history` rows that follow each other, and the target that goes with them."""

    history: int
    horizon: int
    """The rows after a window that are forecast. With 0, the target is that of the window's last row."""
    stride: int = 1
    period: int | None = None
    """The rows after which the target tends to repeat, if a window holds that many."""
    timing: Timing = Timing()
    group: str | None = None
    """The column that tells a file's series apart."""
    is_split_by_time: bool = True
    """Otherwise whole series are held out."""

    @property
    def length(self) -> int:
        """The rows that a sample takes up, with those that are forecast."""
        return self.history + self.horizon

    @property
    def target_rows(self) -> range:
        """The rows of a sample's target, counted from its window's first."""
        return range(self.history, self.length) if self.horizon else range(self.history - 1, self.history)

    def rows_in_words(self, rows: int) -> str:
        """Return a number of rows with the time that they take, such as "48 rows (2 days)"."""
        text = counted(rows, "row")
        return f"{text} ({self.timing.steps_in_words(rows)})" if self.timing.kind == "dates" else text

    def as_json(self) -> dict[str, object]:
        return {
            "time": self.timing.columns,
            "step": self.timing.steps_in_words(),
            **self.model_dump(include={"history", "horizon", "stride", "period", "group"}),
        }


def filled(windows: Values) -> Values:
    """Return windows, with time on the last axis, in which a missing value is the last known one before it.

    Values before a window's first known one take that one. No row outside the window is used, so an export that is
    given only the window answers as the app does. A column with no known value in the window stays missing.

    Two other forms of this rule must give the same values: `WindowLoader`, which fills a series once for training, and
    `filled_tensor`, which uses only operations that ONNX has. Tests compare both with this one.
    """
    if windows.dtype.kind != "f" or (is_known := ~np.isnan(windows)).all():
        return windows
    places = np.where(is_known, np.arange(windows.shape[-1]), is_known.argmax(-1, keepdims=True))
    return np.take_along_axis(windows, np.maximum.accumulate(places, axis=-1), -1)
