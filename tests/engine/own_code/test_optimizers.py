"""A user's own optimizer and scheduler, their knobs, and accumulation and averaging for any run."""

import math

import pytest
import torch
from own_code import Rows, cross_entropy_step, linear, rows, texts
from safetensors.torch import load_file
from samples import SMALL, npz
from torch import nn, optim
from torch.optim import lr_scheduler as schedulers
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.data import DataLoader

from trainreel import Extension, InputError, branch, export_weights, read_metrics, resume, train, verify

IN_ORDER = {"training.batch_size": 8, "training.shuffle": False, "data.validation_fraction": 0}
STEPS_PER_EPOCH = 8


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Tanh(), nn.Linear(6, 3))


def two_groups(model, kind=optim.AdamW, **options):
    groups = [{"params": model[0].parameters()}, {"params": model[1:].parameters(), "lr": 0.002, "weight_decay": 0}]
    return kind(groups, lr=0.02, weight_decay=0.1, **options)


def scheduled(make, interval=None, **options):
    def configure(model):
        optimizer = two_groups(model, **options)
        return optimizer, {"scheduler": make(optimizer), "interval": interval} if interval else make(optimizer)

    return configure


def warm_then_cosine(optimizer):
    parts = [schedulers.LambdaLR(optimizer, lambda step: step / 5), schedulers.CosineAnnealingLR(optimizer, 30)]
    return schedulers.SequentialLR(optimizer, parts, [5])


def one_cycle(optimizer):
    return schedulers.OneCycleLR(optimizer, [0.1, 0.01], total_steps=40)


CASES = {
    "steps": (scheduled(warm_then_cosine, "step"), "step"),
    "epochs": (scheduled(lambda o: schedulers.MultiStepLR(o, [1, 2], 0.5), kind=optim.SGD, momentum=0.9), "epoch"),
    "one cycle": (scheduled(one_cycle), "step"),
}


def plain_loop(configure, interval, epochs, accumulate=1):
    model = network()
    optimizer, scheduler = configure(model)
    scheduler = scheduler["scheduler"] if isinstance(scheduler, dict) else scheduler
    for _ in range(epochs):
        for number, batch in enumerate(DataLoader(Rows(count=64), batch_size=8), 1):
            (cross_entropy_step(model, batch) / accumulate).backward()
            if number % accumulate == 0:
                nn.utils.clip_grad_norm_(model.parameters(), 0.7)
                optimizer.step()
                optimizer.zero_grad()
                if interval == "step":
                    scheduler.step()
        if interval == "epoch":
            scheduler.step()
    return model


def objects(configure):
    return {"model": network(), "training_step": cross_entropy_step, "configure_optimizers": configure}


def assert_same_weights(model, other, tolerance=1e-5):
    torch.testing.assert_close(model.state_dict(), other.state_dict(), atol=tolerance, rtol=0)


@pytest.mark.parametrize("accumulate", [1, 4])
@pytest.mark.parametrize("case", CASES)
def test_a_step_an_optimizer_and_a_scheduler_match_their_plain_loop_across_a_resume(case, accumulate):
    configure, interval = CASES[case]
    settings = IN_ORDER | {"optimizer.clip_norm": 0.7, "training.accumulate": accumulate, "stop.max_epochs": 1.5}
    settings["training.threads"] = torch.get_num_threads()  # as the plain loop has, since they round otherwise
    first = train(Rows(count=64), "a.reel", settings, **objects(configure))
    resume("a.reel", {"stop.max_epochs": 4}, data=Rows(count=64), **(resumed := objects(configure)))
    assert_same_weights(resumed["model"], plain_loop(configure, interval, 4, accumulate))
    assert ("is stepped after each epoch" in texts(first)) == (case == "epochs")


def groups_at_each_step(configure, edits, settings=None, steps=24):
    """Return the parameter groups as the optimizer had them in each step."""
    seen = []

    def watched(model):
        optimizer, *rest = given if isinstance(given := configure(model), tuple) else [given]
        optimizer.register_step_pre_hook(lambda *_: seen.append([dict(group) for group in optimizer.param_groups]))
        return optimizer, *rest

    settings = IN_ORDER | {"stop.max_steps": steps} | (settings or {})
    train(Rows(count=64), "a.reel", settings, edits=edits, **objects(watched))
    return seen


@pytest.mark.parametrize("case", CASES)
def test_a_rate_edit_goes_on_from_its_value_scales_all_groups_alike_and_holds_under_the_scheduler(case):
    control = groups_at_each_step(CASES[case][0], [])
    edited = groups_at_each_step(CASES[case][0], [(10, "optimizer.learning_rate", 0.003)])
    rates = [[group["lr"] for group in groups] for groups in edited]
    factor = 0.003 / control[10][0]["lr"]
    for step, groups in enumerate(control):
        assert rates[step] == pytest.approx([group["lr"] * (factor if step >= 10 else 1) for group in groups])
    assert read_metrics("a.reel")["learning_rate"].tolist() == pytest.approx([first for first, _ in rates])
    assert verify("a.reel", data=Rows(count=64), **objects(CASES[case][0]))["verified"]


def test_a_branch_at_an_edit_is_free_of_it():
    configure, settings = CASES["steps"][0], IN_ORDER | {"stop.max_steps": 20, "training.snapshot_period": 10}
    control = train(Rows(), "a.reel", settings, **objects(configure))
    train(Rows(), "a.reel", settings, edits=[(10, "optimizer.learning_rate", 0.1)], **objects(configure))
    assert branch("a.reel", 10, data=Rows(), **objects(configure))["weights_sha256"] == control["weights_sha256"]
    other = branch("a.reel", 10, {"optimizer.kind": "sgd"}, run=1, data=Rows(), **objects(configure))
    assert read_metrics("a.reel", run=other["run"])["learning_rate"][10:].tolist() == [0.01] * 10


@pytest.mark.parametrize(
    ("kind", "setting", "key", "expected"),
    [
        (optim.AdamW, "rho", "betas", [(0.9, 0.5)] * 2),
        (optim.AdamW, "momentum", "betas", [(0.5, 0.999)] * 2),
        (optim.AdamW, "epsilon", "eps", [0.5] * 2),
        (optim.AdamW, "weight_decay", "weight_decay", [0.5, 0]),
        (optim.Adadelta, "rho", "rho", [0.5] * 2),
        (optim.RMSprop, "rho", "alpha", [0.5] * 2),
        (optim.RMSprop, "momentum", "momentum", [0.5] * 2),
        (optim.SGD, "momentum", "momentum", [0.5] * 2),
    ],
)
def test_a_setting_reaches_the_optimizer_under_its_own_name_from_its_step(kind, setting, key, expected):
    seen = groups_at_each_step(lambda model: two_groups(model, kind), [(2, f"optimizer.{setting}", 0.5)], steps=4)
    assert [[group[key] for group in groups] == expected for groups in seen] == [False, False, True, True]


def test_a_momentum_edit_holds_under_a_scheduler_that_cycles_it():
    seen = groups_at_each_step(scheduled(one_cycle), [(3, "optimizer.momentum", 0.5)], steps=6)
    assert [groups[0]["betas"][0] == 0.5 for groups in seen] == [False] * 3 + [True] * 3


def test_a_setting_and_a_schedule_from_the_start_scale_the_codes_rates():
    halving = {"kind": "exponential", "rate": 0.5, "every": 1}
    seen = groups_at_each_step(two_groups, [], {"optimizer.learning_rate": 0.04, "schedules": [halving]}, steps=3)
    assert [group["lr"] for groups in seen for group in groups] == pytest.approx(
        [0.04, 0.004, 0.02, 0.002, 0.01, 0.001]
    )


def test_an_extension_reads_the_rate_as_the_scheduler_has_it():
    class Halver(Extension):
        period, stage = 16, "change"

        def run(self, moment):
            moment.edit("optimizer.learning_rate", moment.setting("optimizer.learning_rate") / 2)

    train(
        Rows(count=64),
        "a.reel",
        IN_ORDER | {"stop.max_steps": 17},
        extensions=[Halver()],
        **objects(CASES["epochs"][0]),
    )
    assert read_metrics("a.reel")["learning_rate"][[0, 8, 16]].tolist() == pytest.approx([0.02, 0.01, 0.0025])


def test_what_the_optimizer_lacks_is_refused_and_another_optimizer_too():
    def sgd(model):
        return optim.SGD(model.parameters(), 0.1)

    with pytest.raises(InputError, match="its SGD has no rho"):
        train(Rows(), "a.reel", {"optimizer.rho": 0.9}, **objects(sgd))
    run = train(Rows(), "a.reel", {"stop.max_steps": 2}, **objects(sgd))
    assert run["recipe"]["optimizer"].keys().isdisjoint({"rho", "epsilon"})
    with pytest.raises(InputError, match="Your optimizer does not use epsilon"):
        resume("a.reel", {"stop.max_steps": 4, "optimizer.epsilon": 0.1}, data=Rows(), **objects(sgd))
    with pytest.raises(InputError, match="trained with SGD over 6 tensors, but configure_optimizers gives AdamW"):
        resume("a.reel", {"stop.max_steps": 4}, data=Rows(), **objects(two_groups))


def test_a_named_kind_wins_over_configure_optimizers_with_a_note():
    run = train(Rows(), "a.reel", {"optimizer.kind": "sgd", "stop.max_steps": 2}, **objects(two_groups))
    assert "configure_optimizers is not used, since optimizer.kind is set to sgd" in texts(run)


def sparse():
    torch.manual_seed(0)
    return nn.Sequential(nn.EmbeddingBag(9, 4, sparse=True), linear())


@pytest.mark.parametrize(
    "configure",
    [
        None,
        lambda model: [optim.SparseAdam(model[0].parameters()), optim.Adam(model[1].parameters())],
        lambda model: optim.SGD(model.parameters(), 0.1, momentum=0.9),
        lambda model: optim.LBFGS(model.parameters(), max_iter=2),
    ],
    ids=["built in", "two optimizers", "sparse velocity", "closure"],
)
def test_sparse_gradients_and_unusual_optimizers_train_and_resume(configure):
    data = torch.arange(120).view(40, 3) % 9, torch.arange(40) % 3
    settings = IN_ORDER | {"optimizer.clip_norm": 5, "stop.max_steps": 7}
    whole = train(data, "whole.reel", settings, model=(model := sparse()), configure_optimizers=configure)
    assert not any(map(torch.equal, model.parameters(), sparse().parameters()))
    train(data, "a.reel", settings | {"stop.max_steps": 3}, model=sparse(), configure_optimizers=configure)
    run = resume("a.reel", {"stop.max_steps": 7}, data=data, model=sparse(), configure_optimizers=configure)
    assert run["weights_sha256"] == whole["weights_sha256"]


def test_a_plateau_scheduler_is_given_the_validation_loss():
    def configure(model):
        optimizer = optim.SGD(model.parameters(), 0.1)
        return optimizer, schedulers.ReduceLROnPlateau(optimizer, mode="max", factor=0.5, patience=0)

    train(Rows(), "a.reel", {"stop.max_epochs": 4}, validation=Rows(), **objects(configure))
    assert read_metrics("a.reel")["learning_rate"].tolist() == [0.1, 0.1, 0.05, 0.025]  # the loss only falls


def test_a_knob_is_edited_and_scheduled_whether_the_step_takes_it_or_closes_over_it():
    knobs = {"Beta": 2.0, "ramp": 0}

    def step(model, batch, knobs):
        return {"loss": cross_entropy_step(model, batch), "beta": knobs["Beta"], "closed": closed["ramp"]}

    closed = knobs
    ramp = {"setting": "knobs.ramp", "kind": "linear", "to": 1, "end": 4, "every": 1}
    given = {"model": linear(), "training_step": step, "knobs": knobs}
    settings = IN_ORDER | {"knobs.beta": 3, "schedules": [ramp], "stop.max_steps": 3}
    train(rows(), "a.reel", settings, edits=[(2, "knobs.Beta", -1)], **given)
    resume("a.reel", {"stop.max_steps": 6, "knobs.beta": 7}, data=rows(), **given)
    metrics = read_metrics("a.reel")
    assert metrics["beta"].tolist() == [3, 3, -1, 7, 7, 7]
    assert metrics["closed"].tolist() == metrics["knobs.ramp"].tolist() == [0, 0.25, 0.5, 0.75, 1, 1]
    assert knobs == {"Beta": 2.0, "ramp": 0}


@pytest.mark.parametrize(
    "how",
    [
        {"settings": {"knobs.betta": 1}},
        {"edits": [(3, "knobs.betta", 1)]},
        {"settings": {"schedules": [{"setting": "knobs.betta", "kind": "cosine", "end": 3}]}},
    ],
)
def test_a_knob_that_the_code_lacks_is_refused_with_the_nearest(how):
    with pytest.raises(InputError, match=r"no knobs.betta. Did you mean knobs.beta\?"):
        train(rows(), "a.reel", model=linear(), knobs={"beta": 1.0}, **how)


@pytest.mark.parametrize("last_batch", ["keep", "wrap"])
def test_accumulating_a_presets_batches_equals_one_large_batch(last_batch):
    found = []
    for size, accumulate in ((20, 1), (5, 4)):
        settings = {"training.batch_size": size, "training.accumulate": accumulate, "training.last_batch": last_batch}
        train(npz(), "a.reel", SMALL | settings | {"stop.max_steps": 9})
        export_weights("a.reel", "w.pt", weights="last")
        found.append((torch.load("w.pt"), read_metrics("a.reel")))
    torch.testing.assert_close(found[0][0], found[1][0], atol=1e-5, rtol=0)
    for name in ("loss", "accuracy", "gradient_norm", "epoch"):
        assert found[0][1][name] == pytest.approx(found[1][1][name], rel=1e-4)


def test_the_average_is_torchs_and_is_what_is_scored_handed_back_and_exported():
    model, (x, y) = network(), rows(64)
    average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(0.8), use_buffers=True)
    optimizer = optim.SGD(model.parameters(), 0.3)
    for start in [*range(0, 64, 8)] * 2:
        optimizer.zero_grad()
        cross_entropy_step(model, (x[start : start + 8], y[start : start + 8])).backward()
        optimizer.step()
        average.update_parameters(model)
    average.module[1].num_batches_tracked.fill_(16)  # which is no average
    settings = IN_ORDER | {"optimizer.kind": "sgd", "optimizer.learning_rate": 0.3, "training.ema": 0.8}
    train((x, y), "a.reel", settings | {"stop.max_steps": 5}, validation=(x, y), model=network())
    run = resume("a.reel", {"stop.max_steps": 16}, data=(x, y), validation=(x, y), model=(trained := network()))
    assert_same_weights(trained, average.module)
    expected = cross_entropy_step(average.eval(), (x, y)).item()
    assert run["validation"]["loss"] == pytest.approx(expected, rel=1e-5)
    assert read_metrics("a.reel")["validation_loss"][-1] == pytest.approx(expected, rel=1e-5)
    assert not math.isclose(cross_entropy_step(model.eval(), (x, y)).item(), expected, rel_tol=0.01)
    for which in ("best", "last"):
        export_weights("a.reel", "w.safetensors", weights=which)
        torch.testing.assert_close(load_file("w.safetensors"), dict(trained.state_dict()), atol=0, rtol=0)


def test_averaging_changes_no_step_of_a_preset():
    settings = SMALL | {"stop.max_steps": 9, "training.validation_period": 2}
    averaged = train(npz(), "a.reel", settings | {"training.ema": 0.9})
    plain = train(npz(), "b.reel", settings)
    assert averaged["weights_sha256"] == plain["weights_sha256"]
    assert averaged["validation"] != plain["validation"]


def test_a_branch_cannot_take_up_the_users_optimizer():
    train(npz(), "a.reel", SMALL | {"stop.max_steps": 2})
    with pytest.raises(InputError, match="own only from the start"):
        branch("a.reel", 1, {"optimizer.kind": "own"})


def test_a_gradient_that_is_not_finite_ends_the_run_at_its_step():
    def step(model, batch, knobs):
        return cross_entropy_step(model, batch) + (0 * model[0].bias.sum() + knobs["root"]).sqrt()

    given = objects(two_groups) | {"training_step": step, "knobs": {"root": 1.0}}
    run = train(Rows(), "a.reel", IN_ORDER, edits=[(2, "knobs.root", 0)], **given)
    assert (run["stop_reason"], run["steps"]) == ("diverged", 3)
