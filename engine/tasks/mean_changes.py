"""How much a forecast's targets move within a window. The intervals of several series are scaled by it."""

from torch import Tensor

from trainreel.engine.data.description import Preprocessing


def mean_changes(inputs: Tensor, preprocessing: Preprocessing) -> Tensor:
    """Return each target's mean absolute change from row to row, in its units, as (windows, targets).

    `inputs` are the windows as the model reads them. This takes only operations that ONNX has too.
    """
    targets, history = len(preprocessing.target), preprocessing.input_shape[-1]
    past = inputs.reshape(-1, *preprocessing.input_shape)[:, :targets]
    units = past.new_tensor(preprocessing.target_scaling.scale[:targets])
    return (past[..., 1:] - past[..., :-1]).abs().sum(-1) * units / max(history - 1, 1)
