"""How much a forecast's targets move within a window. The intervals of several series are scaled by it."""

from torch import Tensor

from trainreel.engine.data.description import Preprocessing
from trainreel.engine.data.windows import Windows


def change_lag(windows: Windows) -> int:
    """Return over how many rows a change is taken: a period if the window holds two, since a wave is no surprise."""
    return windows.period if windows.period and 2 * windows.period <= windows.history else 1


def mean_changes(inputs: Tensor, preprocessing: Preprocessing) -> Tensor:
    """Return each target's mean absolute change over `change_lag` rows, in its units, as (windows, targets).

    `inputs` are the windows as the model reads them, or their targets alone. ONNX has all the operations.
    """
    assert preprocessing.windows is not None
    targets, history, lag = len(preprocessing.target), preprocessing.windows.history, change_lag(preprocessing.windows)
    past = inputs[:, :targets]
    units = past.new_tensor(preprocessing.target_scaling.scale[:targets])
    return (past[..., lag:] - past[..., :-lag]).abs().sum(-1) * units / max(history - lag, 1)
