"""`data.scale = "robust"`: medians, interquartile ranges and knots, from the training rows alone."""

import numpy as np
import pytest
from samples import finding, npz, prepared, table

from trainreel.engine.data.prepare import quantiles

ROBUST = {"data.scale": "robust", "data.target": "y", "data.task": "regression", "data.validation_fraction": 0.0}
COUNT = np.arange(101.0)


def scaling(path, settings=None):
    return prepared(path, ROBUST | (settings or {})).description.preprocessing.input_scaling


def test_a_far_value_moves_neither_the_offset_nor_the_scale():
    found = scaling(npz(x=np.column_stack([COUNT, np.where(COUNT == 100, 1e12, COUNT)]), y=COUNT))
    assert (found.offset, found.scale) == ((50, 50), (50, 50))
    assert found.knots[0] == pytest.approx(np.linspace(-1, 1, quantiles.BINS + 1), abs=1e-4)


def test_columns_that_are_sparse_constant_or_empty_get_a_usable_scale():
    sparse = np.where(COUNT > 90, 1000 * (COUNT - 90), 0)
    found = scaling(npz(x=np.column_stack([sparse, COUNT == 7, 0 * COUNT + 5, np.nan * COUNT]), y=COUNT))
    assert (found.offset, found.scale) == ((0, 0, 5, 0), (5500, 1, 1, 1))
    assert np.isfinite(found.knots).all()
    assert np.count_nonzero(np.array(found.knots[0]) > 1000 / 5500) > quantiles.BINS / 2


def test_the_median_fills_a_gap_and_categories_and_the_target_are_scaled_as_usual():
    path = table(size=["", 1, 2, 90] * 10, soil=["clay", "sand"] * 20, y=[0.5, 1.5, 2.5, 11.5] * 10)
    found = prepared(path, ROBUST).description
    inputs, target = found.preprocessing.input_scaling, found.preprocessing.target_scaling
    assert (inputs.fill[0], inputs.offset[1:], inputs.scale[1:], len(inputs.knots)) == (2, (0, 0), (1, 1), 1)
    assert target.offset == (4,)
    assert "the training median" in finding(found, "filled").text


def test_held_out_rows_have_no_say():
    held_out = {"data.split": "ordered", "data.validation_fraction": 0.2}
    usual, changed = (npz(f"{last}.npz", x=np.where(COUNT > 85, last, COUNT)[:, None], y=COUNT) for last in (90, -90))
    assert scaling(usual, held_out) == scaling(changed, held_out)


def test_many_rows_are_sampled_alike_whether_streamed_or_not(monkeypatch):
    monkeypatch.setattr(quantiles, "_MOST_ROWS", 500)
    path = npz(x=np.arange(20_000.0).reshape(-1, 4), y=np.arange(5000.0))
    found, streamed = scaling(path), scaling(path, {"data.memory_mb": 0.05})
    assert found == streamed
    assert (found.offset[0], found.scale[0]) == pytest.approx((10_000, 10_000), rel=0.1)


def test_images_are_scaled_by_channel():
    pixels = np.random.RandomState(0).rand(20, 3, 8, 8) + np.arange(3)[:, None, None]
    found = scaling(npz(x=pixels, y=COUNT[:20]))
    assert (found.offset, found.knots) == (pytest.approx([0.5, 1.5, 2.5], abs=0.05), ())
