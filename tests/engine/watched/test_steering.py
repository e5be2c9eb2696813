"""Edits, pauses, stops and roll backs reach a watched loop between its steps."""

import copy
import threading

import pytest
import torch
from loops import REEL, digest, edit, hand, learn, network, send, wait_until
from torch import optim
from torch.optim import lr_scheduler as schedulers

import trainreel
from trainreel.engine.experiment.following import Request

RATE = "optimizer.learning_rate"


def spy_on(optimizer, read=lambda groups: groups[0]["lr"]):
    """Return a list that gets what each step of the optimizer really used. Call it after `watch`."""
    used = []
    optimizer.register_step_pre_hook(lambda *_: used.append(read(optimizer.param_groups)))
    return used


def notes(run=None):
    return [(note.step, note.command or note.refused, note.text) for note in REEL.run(run).notes]


@pytest.mark.parametrize(
    ("make", "setting", "key", "expected"),
    [
        (optim.Adam, "momentum", "betas", (0.5, 0.999)),
        (optim.AdamW, "rho", "betas", (0.9, 0.5)),
        (optim.AdamW, "weight_decay", "weight_decay", 0.5),
        (optim.Adadelta, "rho", "rho", 0.5),
        (optim.Adagrad, "epsilon", "eps", 0.5),
        (optim.RMSprop, "rho", "alpha", 0.5),
        (optim.RMSprop, "momentum", "momentum", 0.5),
        (optim.SGD, "momentum", "momentum", 0.5),
        (optim.SGD, "weight_decay", "weight_decay", 0.5),
        (optim.SGD, "learning_rate", "lr", 0.5),
    ],
)
def test_an_edit_is_in_the_optimizer_under_its_own_name_from_the_logged_step(make, setting, key, expected):
    model = network()
    optimizer = make(model.parameters())
    first, seen = optimizer.param_groups[0][key], []
    with trainreel.watch("run.reel", model, optimizer) as run:
        used = spy_on(optimizer, lambda groups: groups[0][key])
        for step in range(1, 5):
            seen.append(optimizer.param_groups[0][key])
            loss = learn(model, optimizer)
            assert optimizer.state_dict()["param_groups"][0][key] == used[-1]
            hand(run, *[edit(f"optimizer.{setting}", 0.5)] * (step == 2))
            run.step(loss)
    assert used == seen == [first, first, expected, expected]
    assert optimizer.param_groups[0][key] == expected
    assert trainreel.read_summary("run.reel")["edits"] == [{"step": 2, "setting": f"optimizer.{setting}", "value": 0.5}]


SCHEDULERS = {
    "from the last rate": lambda each: schedulers.ExponentialLR(each, 0.9),
    "from the first rate": lambda each: schedulers.LambdaLR(each, lambda step: 1 / (1 + step)),
    "cosine with a floor": lambda each: schedulers.CosineAnnealingLR(each, 12, 0.01),
    "one cycle": lambda each: schedulers.OneCycleLR(each, 0.1, total_steps=13),
    "warm restarts": lambda each: schedulers.CosineAnnealingWarmRestarts(each, 6),
    "warm-up, then decay": lambda each: schedulers.SequentialLR(
        each, [schedulers.LinearLR(each, 0.5, total_iters=6), schedulers.StepLR(each, 2, 0.5)], [6]
    ),
}


@pytest.mark.parametrize("steps_first", [True, False])
@pytest.mark.parametrize("kind", SCHEDULERS)
def test_a_scheduler_goes_on_from_an_edited_rate_wherever_it_is_stepped(kind, steps_first):
    def rates(edited):
        model = network()
        optimizer = optim.SGD(model.parameters(), 0.1)
        scheduler, seen = SCHEDULERS[kind](optimizer), []
        with trainreel.watch("run.reel", None, optimizer) as run:
            used = spy_on(optimizer)
            for step in range(1, 13):
                seen.append((optimizer.param_groups[0]["lr"], scheduler.get_last_lr()[0]))
                learn(model, optimizer)
                hand(run, *[edit(RATE, 0.007)] * (edited and step == 3))
                for call in [scheduler.step, run.step][:: 1 if steps_first else -1]:
                    assert optimizer.param_groups[0]["lr"] == scheduler.get_last_lr()[0] or step < 5
                    call()
        assert seen[4:] == [(rate, rate) for rate in used[4:]]
        assert trainreel.read_metrics("run.reel")["learning_rate"].tolist() == used
        return used

    own = rates(False)
    assert rates(True) == pytest.approx(own[:3] + [0.007 * rate / own[3] for rate in own[3:]], rel=1e-12)


@pytest.mark.parametrize(
    ("write", "expected"),
    [
        (lambda step, rate: 1 / step, [1, 1 / 2, 1 / 3, 0.01, 0.008, 0.04 / 6]),
        (lambda step, rate: rate / 2, [0.05, 0.025, 0.0125, 0.01, 0.005, 0.0025]),
        (lambda step, rate: 0.1, [0.1, 0.1, 0.1, 0.01, 0.01, 0.01]),
    ],
)
@pytest.mark.parametrize("in_closure", [False, True])
def test_an_edit_scales_a_rate_that_the_loop_writes_at_each_step(write, expected, in_closure):
    weight = torch.zeros(1, dtype=torch.float64, requires_grad=True)
    weight.grad = -torch.ones_like(weight)  # so that each step adds its rate
    optimizer, used = optim.SGD([weight], 0.1), []

    def set_rate():
        optimizer.param_groups[0]["lr"] = write(len(used) + 1, optimizer.param_groups[0]["lr"])

    with trainreel.watch("run.reel", None, optimizer) as run:
        for step in range(1, 7):
            optimizer.step(closure=set_rate if in_closure else set_rate())
            used.append(weight.item() - sum(used))
            hand(run, *[edit(RATE, 0.01)] * (step == 3))
            run.step()
    assert used == pytest.approx(expected)
    assert trainreel.read_metrics("run.reel")["learning_rate"] == pytest.approx(expected)


@pytest.mark.parametrize(("write", "expected"), [(lambda rate: rate / 10, 0.1), (lambda rate: 0.03, 0.03)])
def test_the_loops_first_write_after_an_edit_holds_and_is_logged(write, expected):
    model = network()
    optimizer = optim.SGD(model.parameters(), 0.1)
    with trainreel.watch("run.reel", None, optimizer) as run:
        used = spy_on(optimizer)
        for step in range(1, 5):
            if step == 3:
                optimizer.param_groups[0]["lr"] = write(optimizer.param_groups[0]["lr"])
            learn(model, optimizer)
            hand(run, *[edit(RATE, 1.0)] * (step == 1))
            run.step()
    assert used == [0.1, 1.0, expected, expected]
    assert [(each.step, each.value) for each in REEL.run().edits] == [(1, 1.0), (2, expected)]
    assert "replaces your edit" in notes()[-1][2]


@pytest.mark.parametrize(("step", "is_warned"), [(3, True), (6, False)])
def test_an_edit_during_a_warm_up_says_that_the_rate_goes_on_rising(step, is_warned):
    model = network()
    optimizer = optim.SGD(model.parameters(), 0.4)
    scheduler = schedulers.LambdaLR(optimizer, lambda done: min((done + 1) / 4, 1))
    with trainreel.watch("run.reel", model, optimizer) as run:
        for done in range(1, 8):
            learn(model, optimizer)
            scheduler.step()
            hand(run, *[edit(RATE, 0.6)] * (done == step))
            run.step()
    assert ["rising from 0.6: each later rate is about 2 times" in text for _, _, text in notes()] == [True] * is_warned


def test_several_optimizers_and_groups_keep_their_ratios_and_a_rate_comes_back_from_zero():
    model = network()
    first = optim.SGD([{"params": model[0].parameters()}, {"params": model[1].parameters(), "lr": 0.2}], 0.1)
    second = optim.Adam(model[4].parameters(), torch.tensor(0.4))
    with trainreel.watch("run.reel", model, [first, second]) as run:
        used = [spy_on(each, lambda groups: [float(group["lr"]) for group in groups]) for each in (first, second)]
        for rate in (0.0, 0.05, 0.05):
            learn(model, first)
            second.step()
            hand(run, edit(RATE, rate), edit("optimizer.rho", 0.5))
            run.step()
    assert used[0] == [[0.1, 0.2], [0, 0], [0.05, 0.1]]
    assert [rates[0] for rates in used[1]] == pytest.approx([0.4, 0, 0.2])
    assert second.param_groups[0]["betas"] == (0.9, 0.5)
    assert REEL.run().metadata.optimizer == "SGD and Adam"


def test_a_knob_is_edited_and_what_the_loop_lacks_is_refused():
    with trainreel.watch("run.reel", None, optim.SGD(network().parameters()), knobs={"Beta": 1, "k": 3}) as run:
        hand(
            run, edit("knobs.beta", "0.25"), edit("optimizer.rho", 0.5), edit(RATE, -1), edit("training.shuffle", False)
        )
        run.step()
        assert repr(run.knobs) == "{'Beta': 0.25, 'k': 3}"
    assert [key for _, key, _ in notes()[1:]] == ["optimizer.rho", RATE, "training.shuffle"]
    assert [each.setting for each in REEL.run().edits] == ["knobs.beta"]


def test_pause_step_and_stop_come_through_the_file_and_are_logged():
    model, ready = network(), threading.Event()
    optimizer = optim.SGD(model.parameters())

    def script():
        with trainreel.watch("run.reel", model, optimizer) as run:
            ready.set()
            while not run.stopping:
                run.step(learn(model, optimizer))

    thread = threading.Thread(target=script, daemon=True)
    thread.start()
    ready.wait()
    send("pause")
    held = wait_until(
        lambda: (outcome := REEL.run().outcome).paused and outcome.saved_step == outcome.steps and outcome
    )
    assert held.weights_sha256 == digest(model)
    send("step", "step")
    wait_until(lambda: REEL.run().outcome.saved_step == held.steps + 2)
    send("stop")
    thread.join()
    outcome = REEL.run().outcome
    assert (outcome.steps, outcome.stop_reason, outcome.paused) == (held.steps + 2, "stopped", False)
    assert [command for _, command, _ in notes()] == ["pause", "step", "step", "stop"]


@pytest.mark.parametrize(("has_model", "steps"), [(True, 2), (False, 4)])
def test_a_loop_that_never_looks_for_a_stop_is_left_unless_that_would_lose_its_weights(has_model, steps, caplog):
    with trainreel.watch("run.reel", network() if has_model else None) as run:
        for step in range(1, 10):
            hand(run, *["stop"] * (step % 2 == 0))
            run.step()
    assert (step, REEL.run().outcome.steps, REEL.run().outcome.stop_reason) == (steps, steps, "stopped")
    assert f"stopped from outside after step {steps}" in caplog.text


def test_a_stop_ends_a_script_that_has_no_with_block_as_interrupted():
    run = trainreel.watch("run.reel", network())
    hand(run, "stop")
    with pytest.raises(SystemExit, match="130"):
        run.step()
    assert REEL.run().outcome.saved_step == 1


def test_rolling_back_puts_the_weights_the_optimizer_and_the_settings_back_as_a_branch():
    model = network()
    optimizer = optim.Adam(model.parameters(), 0.01)
    group = optimizer.param_groups[0]
    with trainreel.watch("run.reel", model, optimizer, knobs={"beta": 1.0}, name="mine") as run:
        for step in range(1, 7):
            loss = learn(model, optimizer)
            if step == 2:
                hand(run, edit(RATE, 0.02))
            if step == 3:
                weights, state = digest(model), copy.deepcopy(optimizer.state_dict()["state"])
                hand(run, edit(RATE, 5.0), edit("knobs.beta", 9), edit("optimizer.momentum", 0.1))
            if step == 6:
                ruined = digest(model)
                hand(run, Request(command="roll_back", step=3, changes={"optimizer.epsilon": 0.001}))
            run.step(loss)
            if step in (1, 5):
                run.validation(-step)
        assert digest(model) == weights
        torch.testing.assert_close(optimizer.state_dict()["state"], state, rtol=0, atol=0)
        assert (group["lr"], group["betas"], group["eps"], run.knobs) == (0.02, (0.9, 0.999), 0.001, {"beta": 1.0})
        assert REEL.live_runs() == [2]
        run.step(learn(model, optimizer))
        run.validation(-2.0)
    old, new = (trainreel.read_summary("run.reel", run=number) for number in (1, 2))
    assert (old["steps"], old["stop_reason"], old["weights_sha256"], old["best_step"]) == (6, "stopped", ruined, 5)
    assert (new["parent"], new["branch_step"], new["steps"], new["best_step"], new["name"]) == (1, 3, 4, 4, "mine")
    assert [(each["step"], each["value"]) for each in new["edits"]] == [(2, 0.02), (3, 0.001)]
    before, after = (trainreel.read_metrics("run.reel", run=number) for number in (1, 2))
    assert after["loss"][:3].tolist() == before["loss"][:3].tolist()
    assert after["learning_rate"].tolist() == [0.01, 0.01, 0.02, 0.02]
    assert "not an exact replay" in notes(2)[-1][2]
    assert REEL.snapshot_steps(2) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("step", "changes", "grows", "words"),
    [
        (7, {}, False, "no snapshot at step 7. Choose 0 or 1."),
        (0, {RATE: -1}, False, RATE),
        (0, {}, True, "other param"),
    ],
)
def test_a_roll_back_that_cannot_be_done_changes_nothing(step, changes, grows, words):
    model = network()
    optimizer = optim.SGD(model[0].parameters(), 0.1)
    with trainreel.watch("run.reel", model, optimizer) as run:
        learn(model, optimizer)
        if grows:
            optimizer.add_param_group({"params": model[4].parameters()})
        weights = digest(model)
        hand(run, Request(command="roll_back", step=step, changes=changes))
        run.step()
    assert (digest(model), REEL.run_ids(), notes()[0][1]) == (weights, [1], "roll_back")
    assert words in notes()[0][2]
