"""Telling a ruined run from a noisy one, by made-up losses."""

import numpy as np
import pytest

from trainreel.engine.experiment.metrics import MetricBlock, MetricHistory, Series
from trainreel.engine.experiment.records import ExternalHeader, Outcome, Run, now
from trainreel.engine.monitoring.ruin import find_ruin
from trainreel.engine.monitoring.timeline import Timeline

STEPS = np.arange(1.0, 1001)
LEARNING = 0.1 + 2 * np.exp(-STEPS / 50)
NOISE = np.random.RandomState(0).chisquare(1, len(STEPS))


def ruin_of(losses):
    count = len(losses)
    steps = MetricBlock(1, STEPS[:count] / 50, STEPS[:count], {"loss": Series(losses, np.full(count, 32.0))})
    run = Run(1, ExternalHeader(kind="watched", source="loop.py", started=now()), Outcome())
    return find_ruin(Timeline(run, MetricHistory([steps])))


@pytest.mark.parametrize(("step", "level"), [(407, 2.1), (407, 1e9), (1, 1e4)])
def test_a_loss_that_jumps_and_stays_is_a_ruin_from_that_step(step, level):
    assert ruin_of(np.where(step < STEPS, level, LEARNING)).calm_step == step


@pytest.mark.parametrize(
    "losses",
    [
        NOISE,
        LEARNING * NOISE,
        LEARNING - 5 + NOISE,
        np.where((STEPS > 400) & (STEPS < 430), 50, LEARNING),
        np.where(STEPS > 400, 0.01, 2 * np.exp(-STEPS / 20)),
    ],
    ids=["nothing learnt", "one sample a step", "below zero", "a spike", "a rise from next to nothing"],
)
def test_a_healthy_run_is_never_called_ruined(losses):
    assert not any(ruin_of(losses[:count]) for count in range(20, len(losses), 20))
