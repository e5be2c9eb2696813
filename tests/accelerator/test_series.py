"""A series' windows, on the accelerator."""

import numpy as np
from samples import rebuilt_run, rows_of
from series import FORECAST, log_columns, write

from trainreel.engine import train


def test_windows_are_cut_and_filled_on_the_device_as_on_the_host(device):
    columns = log_columns(120)
    columns["heat"][30:70] = np.nan
    run = train(write(**columns), "a.reel", FORECAST | {"stop.max_steps": 2})
    assert run["plan"]["device"].startswith(device.type)
    with rebuilt_run() as built:
        [batch] = built.trainer.loader.batches("train", 1000)
        for tensor, expected in zip(batch.tensors, rows_of(built.data), strict=True):
            assert tensor.device.type == device.type
            assert np.array_equal(tensor.cpu().numpy(), expected)
