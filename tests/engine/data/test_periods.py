"""The period that is found in a series, and the history that is suggested for it."""

import numpy as np
import pytest

from trainreel.engine.data.prepare.series.suggesting import find_period, suggest_history
from trainreel.engine.data.timing import MONTH, Timing

PLAIN = Timing()
HOURLY, DAILY = Timing(kind="dates", step=3600), Timing(kind="dates", step=86400)
MONTHLY = Timing(kind="dates", step=MONTH, calendar="months")
WORKING = Timing(kind="dates", step=86400, calendar="working days")


def noise(rows, seed=0):
    return np.random.RandomState(seed).randn(rows, 1)


def wave(rows, period):
    return np.sin(2 * np.pi * np.arange(rows) / period)[:, None]


def line(rows):
    return np.arange(rows, dtype=float)[:, None]


PERIODIC = {
    "a wave": (wave(1000, 37) + noise(1000) / 2, PLAIN, 37),
    "pulses": (5.0 * (line(1000) % 20 == 0) + noise(1000) / 4, PLAIN, 20),
    "a stronger overtone": (wave(900, 30) + 1.5 * wave(900, 15) + noise(900) / 4, PLAIN, 30),
    "every other row": (line(200) % 2 + noise(200) / 9, PLAIN, 2),
    "on a random walk": (3 * wave(2000, 12) + noise(2000).cumsum(0), PLAIN, 12),
    "a faint day": (wave(5000, 24) / 4 + noise(5000), HOURLY, 24),
    "quiet weekends": (wave(2000, 24) - 2 * (line(2000) % 168 >= 120) + noise(2000) / 4, HOURLY, 168),
    "a machine's own cycle": (wave(1000, 10) + noise(1000) / 4, HOURLY, 10),
    "a year of days": (wave(3000, 365.25) + noise(3000) / 2, DAILY, 365),
    "four years of months": (line(50) / 10 + wave(50, 12) + noise(50) / 5, MONTHLY, 12),
    "Fridays": ((line(300) % 5 == 4) + noise(300) / 3, WORKING, 5),
}


@pytest.mark.parametrize("case", PERIODIC)
def test_a_period_is_found_and_the_history_holds_it(case):
    values, timing, period = PERIODIC[case]
    history = suggest_history(values, timing, 1, len(values) - 1)
    assert history % period == 0
    assert history <= len(values) / 3
    assert find_period(values, timing, history) == period


@pytest.mark.parametrize("fault", [np.nan, np.inf, 1e30])
def test_holes_and_a_wild_value_change_nothing(fault):
    values = wave(600, 25) + noise(600) / 3
    values[100:130], values[::17], values[301] = np.nan, np.nan, fault
    assert find_period(values, PLAIN, 100) == 25


@pytest.mark.parametrize("timing", [PLAIN, HOURLY, MONTHLY])
def test_noise_and_random_walks_have_no_period(timing):
    for seed, rows in enumerate([40, 150, 700, 3000] * 3):
        assert find_period(noise(rows, seed), timing, 500) is None
        assert find_period(noise(rows, seed).cumsum(0), timing, 500) is None


@pytest.mark.parametrize(
    "values", [line(500), line(500) ** 2, 0 * line(500), np.nan * line(500), line(500) > 250, line(1)]
)
def test_a_plain_shape_has_no_period(values):
    assert find_period(values, DAILY, 100) is None


def test_a_period_beyond_the_history_is_not_given():
    assert find_period(wave(1000, 24) + noise(1000) / 4, HOURLY, 20) is None


@pytest.mark.parametrize(("horizon", "room", "history"), [(1, 999, 32), (48, 999, 144), (48, 90, 30), (1, 1, 1)])
def test_without_a_period_the_history_goes_by_the_horizon_and_the_room(horizon, room, history):
    assert suggest_history(noise(1000), HOURLY, horizon, room) == history


def test_a_labelled_window_holds_two_cycles_of_an_input_or_two_seconds():
    assert suggest_history(np.hstack([noise(2000), wave(2000, 45)]), PLAIN, 0, 900) == 90
    assert suggest_history(noise(2000), Timing(kind="dates", step=0.02), 0, 900) == 100
