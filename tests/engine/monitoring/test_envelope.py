import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from trainreel.engine.experiment.metrics import Series
from trainreel.engine.monitoring.envelope import Envelope


@given(st.integers(0, 99), st.integers(0, 9_000), st.integers(2, 20_000), st.sampled_from([1, 5, 40]))
def test_any_stretch_keeps_its_ends_its_extremes_and_its_nan_in_few_steps(seed, start, length, buckets):
    random, stop = np.random.RandomState(seed), start + length
    values, weights = random.randn(30_000), (random.rand(30_000) > 0.1).astype(np.float32)
    values[weights == 0] = np.nan
    values[broken := random.randint(start, stop)], weights[broken] = np.inf, 1
    envelope = Envelope()
    for grown in (*sorted(random.randint(0, 30_000, 3)), 30_000):
        envelope.update(Series(values[:grown], weights[:grown]))
    chosen = np.arange(30_000)[envelope.indices(start, stop, buckets)]
    assert (chosen[0], chosen[-1], broken in chosen) == (start, stop - 1, True)
    assert (np.diff(chosen) >= 0).all()
    assert len(chosen) < 48 * buckets + 300
    kept, whole = (curve[np.isfinite(curve)] for curve in (values[chosen], values[start:stop]))
    assert (kept.min(initial=9), kept.max(initial=-9)) == (whole.min(initial=9), whole.max(initial=-9))
