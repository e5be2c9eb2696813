"""Batches, triggers and schedules against what the real Chainer gave."""

from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
import torch
from samples import blobs, reference

from trainreel.engine import Extension, read_metrics, resume, train
from trainreel.engine.settings.triggers import RunProgress, trigger

CHAINER = reference("chainer")
WRAPPING = {"training.last_batch": "wrap", "training.shuffle": False, "data.validation_fraction": 0}
SCHEDULES = {
    "ExponentialShift": lambda a: {"kind": "exponential", **a},
    "LinearShift": lambda a: {
        "kind": "linear",
        "to": a["value_range"][1],
        "start": a["time_range"][0],
        "end": a["time_range"][1],
    },
    "StepShift": lambda a: {"kind": "step", **a},
    "MultistepShift": lambda a: {"kind": "multistep", "gamma": a["gamma"], "points": a["step_value"]},
    "PolynomialShift": lambda a: {"kind": "polynomial", "power": a["rate"], "end": a["max_count"]},
    "InverseShift": lambda a: {"kind": "inverse", **a},
    "WarmupShift": lambda a: {"kind": "warmup", "start_value": a["warmup_start"], "end": a["warmup_iter"]},
}


class Firings(Extension):
    def __init__(self, period):
        self.period, self.steps = period, []

    def run(self, moment):
        self.steps.append(moment.step)

    def state(self):
        return self.steps

    def restore(self, state):
        self.steps = state


@pytest.mark.parametrize("case", CHAINER["iterator"])
def test_wrapped_batches_and_epochs(case):
    seen, ends = [], []
    model, rows = torch.nn.Linear(1, 1), torch.arange(float(case["rows"]))[:, None]
    model.register_forward_pre_hook(
        lambda layer, given: seen.append(given[0].ravel().tolist()) if layer.training else None
    )
    settings = WRAPPING | {"training.batch_size": case["batch_size"], "stop.max_steps": 6}
    train((rows, rows), "a.reel", settings, model=model, post_epoch=lambda epoch: ends.append(epoch["step"]))
    assert seen[-6:] == [batch["rows"] for batch in case["batches"]]
    assert read_metrics("a.reel")["epoch"] == pytest.approx([batch["epoch_detail"] for batch in case["batches"]])
    assert ends == [step for step, batch in enumerate(case["batches"], 1) if batch["is_new_epoch"]]


@pytest.mark.parametrize("stop_at", [20, 7])
@pytest.mark.parametrize("case", CHAINER["triggers"])
def test_triggers_fire_at_the_same_steps_resumed_or_not(case, stop_at):
    amounts = [f"{when} {case['unit'].replace('iteration', 'step')}" for when in np.atleast_1d(case["when"])]
    period = amounts if case["kind"] == "ManualScheduleTrigger" else amounts[0]
    data, settings = (
        blobs(case["rows"]),
        WRAPPING | {"training.batch_size": case["batch_size"], "stop.max_steps": stop_at},
    )
    train(data, "a.reel", settings, extensions=[firings := Firings(period)])
    if stop_at < case["steps"]:
        resume("a.reel", {"stop.max_steps": case["steps"]}, data=data, extensions=[firings := Firings(period)])
    assert firings.steps == case["fires_after_steps"]


@pytest.mark.parametrize("stop_at", [13, 5])
@pytest.mark.parametrize("case", CHAINER["shifts"])
def test_schedules_give_the_same_values_resumed_or_not(case, stop_at):
    schedule = SCHEDULES[case["kind"]](case["arguments"]) | {"every": 1}
    settings = {"optimizer.learning_rate": case["start"], "schedules": [schedule], "stop.max_steps": stop_at}
    train(blobs(), "a.reel", settings)
    if stop_at < 13:
        resume("a.reel", {"stop.max_steps": 13}, data=blobs())
    assert read_metrics("a.reel")["learning_rate"] == pytest.approx(case["value_after_n_firings"], rel=1e-12)


def test_a_tenth_of_an_epoch_misses_no_step():
    at = [RunProgress(step, Fraction(step, 10)) for step in range(101)]
    assert all(trigger("0.1 epoch").fires(before, now) for before, now in pairwise(at))


def test_a_period_can_start_after_an_offset():
    train(blobs(), "a.reel", {"stop.max_steps": 20}, extensions=[firings := Firings({"every": 4, "after": 9})])
    assert firings.steps == [9, 13, 17]


def test_a_time_trigger_fires_once_for_each_stretch_passed():
    fired = [
        trigger("2 s").fires(RunProgress(seconds=a), RunProgress(seconds=b)) for a, b in [(0, 1.9), (1.9, 7), (7, 7.9)]
    ]
    assert fired == [False, True, False]


def test_the_best_trigger_fires_with_each_new_best():
    bests = []
    settings = {"training.validation_period": 1, "stop.max_steps": 30}
    train(blobs(), "a.reel", settings, extensions=[firings := Firings("best")], post_best=bests.append)
    assert 0 < len(firings.steps) < 30
    assert firings.steps == [best["step"] for best in bests if best["step"]]
