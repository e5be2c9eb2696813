"""Runs whose samples are excluded and relabelled."""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import torch
from cross_validated import cross_validate
from samples import BUSY, SMALL, blobs, builder, npz, plants, prepared, read_csv, rebuilt_run, untimed_metrics
from torch.utils.data import DataLoader, Dataset, WeightedRandomSampler, default_collate

import trainreel
from trainreel.cli.main import main
from trainreel.engine import InputError, branch, evaluate, read_fixes, read_summary, resume, train, verify
from trainreel.engine.analysis.inspector import RunInspector
from trainreel.engine.analysis.remarks import remarks_on
from trainreel.engine.experiment.events import Refused
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring.baselines import baselines_name, baselines_of
from trainreel.engine.monitoring.fixes import fixes_at, steps_that_changed, why_not_excluded, why_not_relabelled
from trainreel.engine.monitoring.sweep_notes import caution_text
from trainreel.engine.monitoring.sweeps import read_sweep
from trainreel.engine.progress import ignore_progress
from trainreel.engine.runs.branch_request import BranchRequest
from trainreel.engine.runs.building import Builder
from trainreel.engine.runs.calling import builder_for
from trainreel.engine.runs.launch import Launcher
from trainreel.engine.runs.trials import try_edit
from trainreel.engine.settings.fixes import EXCLUDE, RELABEL, Fixes
from trainreel.engine.settings.recipe_files import recipe_for
from trainreel.engine.training.commands import Change, CommandQueue
from trainreel.engine.training.snapshot import Snapshot
from trainreel.engine.training.updaters import compiling, fused
from trainreel.engine.training.updaters.base import Updater

REEL = Reel(Path("a.reel"))
RUN = SMALL | {"stop.max_steps": 20, "training.device": "cpu"}
HELD_OUT = RUN | {"data.validation_fraction": 0.2, "data.test_fraction": 0.2, "training.validation_period": 4}
AS_IT_IS = RUN | {"data.scale": "none", "data.split": "ordered"}
"""Neither the scaling nor the split then depends on a sample's values or label."""
FUSED = {"training.compile": True}
STREAMED = {"data.memory_mb": 0.001}


@pytest.fixture(autouse=True)
def _uncompiled(monkeypatch):
    """The fused step stands in for its own compiled form."""
    monkeypatch.setattr(compiling, "cpp_loop", lambda step, on_wait: step.advance)
    monkeypatch.setattr(fused, "why_not_compilable", lambda device: "")


class Pairs(Dataset):
    def __init__(self, x, y):
        self.x, self.y = torch.from_numpy(x), torch.from_numpy(y)

    def __len__(self):
        return len(self.x)

    def __getitem__(self, index):
        return self.x[index], self.y[index]


def handed(x, y):
    """A Dataset with a model of the user's, since for a built-in one it would be read into arrays."""
    torch.manual_seed(0)
    return {"data": Pairs(x, y), "model": torch.nn.Linear(4, len(set(y)))}


def train_on(x, y, settings, *, is_dataset, **options):
    if not is_dataset:
        return train(npz(x=x, y=y), "a.reel", settings, **options)
    given = handed(x, y)
    return train(given["data"], "a.reel", settings | {"model.hidden": None}, model=given["model"], **options)


def ids_in(split, path="data.npz", settings=HELD_OUT):
    found = prepared(path, settings).splits[split]
    return [found.ids.id_of(row) for row in np.flatnonzero(found.assignment == found.side)]


def texts(summary):
    return " ".join(note["text"] for note in summary["notes"])


@pytest.mark.parametrize(
    "settings",
    [
        BUSY | {"training.class_weights": "balanced"},
        FUSED | {"training.class_weights": "balanced", "training.last_batch": "drop"},
        FUSED | STREAMED | {"training.last_batch": "wrap"},
        {"training.accumulate": 2, "data.shape": [1, 2, 2], "data.augment": ["flip"], "model.kind": "mlp"},
        {"optimizer.kind": "quasi_newton", "stop.max_steps": 3},
        {"dataset": True},
    ],
)
def test_an_excluded_samples_values_and_a_relabelled_ones_old_label_do_not_reach_the_weights(settings):
    settings = AS_IT_IS | settings
    is_dataset = settings.pop("dataset", False)
    x, y = blobs()
    wild, wrong = x.copy(), y.copy()
    wild[[0, 6, 30]], wrong[[0, 1, 2, 9]] = 1e3, 1

    def weights(x, y, fixes):
        return train_on(x, y, settings | fixes, is_dataset=is_dataset)["weights_sha256"]

    excluded = {EXCLUDE: [1, 7, 31]}
    mended = weights(wild, wrong, excluded | {RELABEL: {3: 2, 10: 0}})
    plan = REEL.run().header.plans[0]
    assert (plan.compiled, plan.window_rows is not None) == (
        "training.compile" in settings,
        "data.memory_mb" in settings,
    )
    assert mended == weights(x, y, excluded) != weights(x, y, {})


@pytest.mark.parametrize("source", ["memory", "streamed", "dataset"])
def test_an_edit_applies_from_its_step_and_each_epoch_has_each_sample_that_is_left_once(source, monkeypatch):
    seen, forward = [], Updater.forward

    def noting(self, batch, metrics):
        seen.append(list(zip(batch.tensors[0][:, 0].int().tolist(), batch.tensors[1].tolist(), strict=True)))
        return forward(self, batch, metrics)

    monkeypatch.setattr(Updater, "forward", noting)
    x, y = np.arange(1, 41, dtype=np.float32)[:, None].repeat(4, 1), np.arange(40) % 2
    settings = SMALL | {"data.scale": "none", "data.validation_fraction": 0, "stop.max_epochs": 3}
    settings |= {"data.memory_mb": 0.0005} if source == "streamed" else {}
    gone = range(1, 17)
    run = train_on(x, y, settings, is_dataset=source == "dataset", edits=[(2, EXCLUDE, gone), (2, RELABEL, {39: 1})])
    epochs = untimed_metrics("a.reel")["epoch"]
    first, second, third = (
        [row for step in np.flatnonzero(np.ceil(epochs) == n) for row in seen[step]] for n in (1, 2, 3)
    )
    left = [(row, 1 if row == 39 else (row - 1) % 2) for row in range(17, 41)]
    assert sorted(second) == sorted(third) == left
    assert second != third
    assert sorted(row for row, _ in first if row > 16) == [*range(17, 41)]
    assert any(row in gone for row, _ in first[:16])
    assert not any(row in gone for row, _ in first[16:])
    assert (run["epochs"], [len(batch) for batch in seen[-6:]]) == (3, [8] * 6)


@pytest.mark.parametrize("settings", [BUSY, FUSED | {"training.class_weights": "balanced"}, FUSED | STREAMED])
def test_a_run_with_fixes_verifies_resumes_rewinds_and_comes_back_from_its_recipe(settings):
    settings = HELD_OUT | settings | {EXCLUDE: "5,6", "training.snapshot_period": 3}
    edits = [(3, EXCLUDE, range(1, 20)), (7, RELABEL, dict.fromkeys(range(15, 40), 0)), (13, EXCLUDE, [])]
    whole = train(npz(), "a.reel", settings, edits=[*edits, (20, EXCLUDE, ids_in("test")[:2])])
    assert verify("a.reel")["verified"]
    assert main(["export", "a.reel", "run.toml"]) == 0
    again = [train("run.toml", "b.reel"), branch("a.reel", 9, keep_edits=True)]
    train("data.npz", "c.reel", settings | {"stop.max_steps": 7}, edits=edits[:1])
    resume("c.reel", {RELABEL: edits[1][2], "stop.max_steps": 13})
    resumed = resume("c.reel", {EXCLUDE: [], "stop.max_steps": 20})
    for run in again:
        assert [run[key] for key in ("weights_sha256", "best_step", "test", "fixed")] == [
            whole[key] for key in ("weights_sha256", "best_step", "test", "fixed")
        ]
    assert [resumed[key] for key in ("weights_sha256", "validation")] == [whole["weights_sha256"], whole["validation"]]
    assert branch("a.reel", 3, {"stop.max_steps": 20}, run=1)["weights_sha256"] != whole["weights_sha256"]
    assert not {EXCLUDE, RELABEL} & Snapshot.from_bytes(REEL.snapshot(1, 20)).settings["live"].keys()


def test_fused_steps_agree_with_eager_ones_through_fixes():
    edits = [(2, EXCLUDE, range(1, 25)), (5, RELABEL, dict.fromkeys(range(30, 45), 0)), (11, EXCLUDE, range(1, 52))]
    for compiles in (False, True):
        settings = AS_IT_IS | {"training.compile": compiles, "training.class_weights": "balanced"}
        train(npz(), "a.reel", settings | {"training.validation_period": "0.3 epoch"}, edits=edits)
    for name, values in untimed_metrics("a.reel", run=1).items():
        np.testing.assert_allclose(untimed_metrics("a.reel", run=2)[name], values, rtol=2e-3, atol=1e-5, err_msg=name)


def test_fixes_that_are_undone_at_once_or_touch_only_test_rows_change_no_weights_and_no_choice():
    plain = train(npz(), "a.reel", HELD_OUT | {"optimizer.learning_rate": 0})
    edits = [(17, EXCLUDE, range(1, 30)), (17, EXCLUDE, ids_in("test")[:3])]
    fixed = train("data.npz", "a.reel", HELD_OUT | {"optimizer.learning_rate": 0}, edits=edits)
    assert (fixed["weights_sha256"], fixed["best_step"]) == (plain["weights_sha256"], plain["best_step"])
    assert plain["best_step"] < 17
    assert fixed["test"] != plain["test"]
    assert [steps_that_changed(split, REEL.run(2).notes) for split in ("validation", "test")] == [[], [17]]


def test_new_validation_rows_restart_the_best_weights_patience_and_a_plateau():
    plateau = {"kind": "plateau", "setting": "optimizer.weight_decay", "patience": 2, "every": 4}
    still = HELD_OUT | {"optimizer.learning_rate": 0, "optimizer.weight_decay": 0.1, "schedules": [plateau]}
    ended = train(npz(), "a.reel", still | {"stop.patience": 2, "stop.max_steps": 99})
    assert (ended["steps"], ended["best_step"]) == (8, 0)
    inspector = RunInspector(builder(), REEL, 1)
    easiest = ids_in("validation")[inspector.results("validation", "best").losses.argmin()]
    run = resume("a.reel", {EXCLUDE: easiest})
    assert run["validation"]["loss"] > ended["validation"]["loss"]
    assert (run["steps"], run["best_step"], run["stop_reason"]) == (20, 12, "patience")
    assert set(untimed_metrics("a.reel")["weight_decay"]) == {0.1}
    assert "1 validation row excluded. Earlier validations were on other rows, so the choice" in texts(run)
    assert steps_that_changed("validation", REEL.run(1).notes) == [8]
    assert branch("a.reel", 8, {"stop.patience": 3})["best_step"] == 0
    last = train("data.npz", "b.reel", still, edits=[(20, EXCLUDE, easiest)])
    assert (last["best_step"], last["validation"]) == (20, run["validation"])
    assert texts(resume("b.reel", {"stop.max_steps": 21})).count("From step 20 on") == 1


def test_best_weights_from_before_the_fixes_to_the_training_rows_are_said_to_be():
    still = HELD_OUT | {"optimizer.learning_rate": 0}
    npz()
    warning = "The best weights are from step 0, before the last fixes"
    for split, is_warned in {"train": True, "test": False}.items():
        run = train(
            "data.npz",
            "a.reel",
            still | {EXCLUDE: ids_in("train")[1]},
            edits=[(6, EXCLUDE, [ids_in("train")[1], ids_in(split)[0]])],
        )
        assert (warning in texts(run), warning in texts(resume("a.reel", {"stop.max_steps": 21}))) == (is_warned,) * 2


def test_class_weights_and_balanced_accuracy_follow_the_classes_that_are_left():
    _, y = blobs()
    settings = HELD_OUT | {"training.class_weights": "balanced"}
    npz()
    rare = [id_ for split in ("train", "validation") for id_ in [i for i in ids_in(split) if y[int(i) - 1] == 0][1:]]
    run = train("data.npz", "a.reel", settings, edits=[(5, EXCLUDE, rare), (5, RELABEL, {ids_in("train")[0]: 2})])
    inspector = RunInspector(builder(), REEL, 1)
    confusion = inspector.results("validation", "best").answers.confusion
    recalls = [np.mean(confusion.predicted[confusion.actual == code] == code) for code in range(3)]
    assert run["validation"]["balanced_accuracy"] == pytest.approx(np.mean(recalls))
    with rebuilt_run() as built:
        [batch] = built.trainer.loader.batches("train", 99)
        target = batch.tensors[1]
        weights = built.trainer.task.loss(torch.zeros(len(target), 3), target, each=True) / np.log(3)
    present = [float(weights[target == code].sum()) for code in target.unique()]
    assert present == pytest.approx([len(target) / len(present)] * len(present))


@pytest.mark.parametrize(("key", "value"), [(EXCLUDE, [61]), (RELABEL, {1: "cat"}), (EXCLUDE, range(1, 61))])
def test_a_bad_fix_changes_nothing_however_it_comes(key, value):
    class Fixing(trainreel.Extension):
        period, stage = [5], "change"

        def run(self, moment):
            moment.edit(key, value)

    for bad in ({"settings": RUN | {key: value}}, {"settings": RUN, "edits": [(900, key, value)]}):
        with pytest.raises(InputError, match=key):
            train(npz(), "a.reel", **bad)
    assert not REEL.path.exists()
    plain, before = train("data.npz", "a.reel", RUN), REEL.path.read_bytes()
    request = BranchRequest(20, {key: value}, steps=2)
    for attempt in (
        lambda: resume("a.reel", {"stop.max_steps": 30, key: value}),
        lambda: branch("a.reel", 3, {key: value}),
        lambda: try_edit(Launcher(builder()), REEL.path, 1, request),
    ):
        with pytest.raises(InputError, match=key):
            attempt()
    assert REEL.path.read_bytes() == before
    extended = train("data.npz", "a.reel", RUN, extensions=[Fixing()])
    assert f"An extension's edit is refused. {key}" in texts(extended)
    commands, events = CommandQueue(), []
    commands.send(Change(key, value))
    with Launcher(Builder(commands, events.append)).start(recipe_for("data.npz", RUN), REEL.path) as live:
        steered = live.train().as_json()
    assert [event.setting for event in events if isinstance(event, Refused)] == [key]
    for run in (extended, steered):
        assert (run["weights_sha256"], run["edits"]) == (plain["weights_sha256"], [])


def test_an_extension_adds_to_the_fixes_and_its_run_verifies():
    class Adding(trainreel.Extension):
        period, stage = 8, "change"

        def run(self, moment):
            ids = moment.setting(EXCLUDE)
            ids.append(moment.step)
            moment.edit(EXCLUDE, ids)

    run = train(npz(), "a.reel", RUN, extensions=[Adding()])
    assert [edit["value"] for edit in run["edits"]] == [[8], [8, 16]]
    assert verify("a.reel", extensions=[Adding()])["verified"]


def test_datasets_say_what_they_cannot_take():
    pairs, model = handed(*blobs()).values()
    short = {"stop.max_steps": 1}
    sampled = DataLoader(pairs, 8, sampler=WeightedRandomSampler([1] * 60, 60))
    train(sampled, "a.reel", short, model=model)
    train(pairs, "a.reel", short | {EXCLUDE: 3}, model=model, collate_fn=lambda some: default_collate(some[::-1]))
    assert "no ids" in why_not_excluded(REEL.run(1))
    assert (why_not_excluded(REEL.run(2)), why_not_relabelled(REEL.run(2))[:15]) == ("", "Your collate_fn")
    for own in (model, None):  # for a built-in network, the samples are read into arrays in the sampler's order
        with pytest.raises(InputError, match="no ids"):
            train(sampled, "a.reel", short | {EXCLUDE: 3}, model=own)


def test_a_trial_scores_both_branches_on_the_same_validation_rows():
    train(npz(), "a.reel", HELD_OUT | {"stop.restore_best": False})
    request = BranchRequest(20, {EXCLUDE: ids_in("validation")[:4]}, steps=5)
    trial = try_edit(Launcher(builder()), REEL.path, 1, request)
    assert trial.control.outcome.scores["validation"] != trial.changed.outcome.scores["validation"]
    assert (trial.difference.low, trial.difference.high) == (0, 0)
    assert trial.message.startswith("The fixes reached no training step")
    assert trial.changed.label.name == "the new fixes"
    assert "both were scored with 4 validation rows excluded" in trial.message


@pytest.mark.parametrize("is_dataset", [False, True])
def test_results_name_each_rows_own_sample_also_after_later_fixes(is_dataset):
    x, y = blobs()
    x[:, 0] = np.arange(1, 61)
    settings = RUN | {"data.scale": "none", "data.validation_fraction": 0}
    train_on(x, y, settings, is_dataset=is_dataset, edits=[(4, EXCLUDE, range(1, 60, 3)), (4, RELABEL, {2: 0})])
    given = handed(x, y) if is_dataset else {}
    inspector = RunInspector(builder_for(defaultdict(lambda: None, given | {"extensions": ()})), REEL, 1)
    found = inspector.results("train", "last")
    resume("a.reel", {EXCLUDE: [60], "stop.max_steps": 21}, **given)
    samples = inspector.samples(found, np.arange(len(found.losses)))
    assert [int(sample.id) for sample in samples] == [row for row in range(1, 61) if row % 3 != 1]
    assert all(sample.columns[0][1].split()[0] == sample.id for sample in (*samples, *found.worst))
    assert [sample.actual for sample in samples[:3]] == ["0", "2", "1"]
    assert [(each.sample.actual, each.split) for each in inspector.samples_by_id(["60", "2"])] == [
        ("2", "train"),
        ("1", "train"),
    ]
    spike = inspector.explain_step(10).samples
    assert all(sample.columns[0][1].split()[0] == sample.id and int(sample.id) % 3 != 1 for sample in spike)


def test_baselines_are_of_the_fixed_rows():
    _, y = blobs()
    npz()
    others = [id_ for id_ in ids_in("validation") + ids_in("train")[:9] if y[int(id_) - 1] != 2]
    train("data.npz", "a.reel", HELD_OUT, edits=[(3, EXCLUDE, others)])
    inspector, run = RunInspector(builder(), REEL, 1), REEL.run(1)
    assert inspector.baselines_to_fit()(ignore_progress)["validation"]["majority"]["accuracy"] == 1
    assert inspector.baselines_to_fit(Fixes())(ignore_progress)["validation"]["majority"]["accuracy"] < 0.5
    assert baselines_name(run.header, fixes_at(run)) != baselines_name(run.header, fixes_at(run, 2))


def test_a_cross_validation_leaves_the_samples_out_of_every_fold_and_says_so():
    fixes = {EXCLUDE: range(2, 12), RELABEL: {12: "vine", 13: "vine"}, "data.test_fraction": 0.2}
    cross_validate(recipe_for(plants(), RUN | fixes | {"stop.max_steps": 2}))
    inspector, tested = RunInspector(builder(), REEL, 4), ids_in("test", "plants.csv", {"data.test_fraction": 0.2})
    found = inspector.pooled_results([1, 2, 3])
    ids = [sample.id for sample in inspector.samples(found, np.arange(len(found.losses)))]
    assert sorted(map(int, ids)) == [line for line in range(12, 62) if str(line) not in tested]
    caveat = f"with {48 - len(ids)} out-of-fold rows excluded"
    assert caveat in remarks_on(found, {}).trust
    assert caveat in caution_text(read_sweep(REEL, None))
    assert REEL.run(4).outcome.test_caveat in caution_text(read_sweep(REEL, None))
    assert baselines_of(REEL, [1, 2, 3], "test")


def test_changed_test_rows_are_declared_and_fixes_are_saved_and_taken_over(capsys):
    def printed(*arguments):
        assert main([*arguments]) == 0
        return capsys.readouterr().out

    data = plants(classes=("=fern", "moss", "vine"))
    content, (trained, checked, tested) = (
        data.read_bytes(),
        (ids_in(s, data)[0] for s in ("train", "validation", "test")),
    )
    old = {id_: ("=fern", "moss", "vine")[(int(id_) - 2) % 3] for id_ in (trained, checked, tested)}
    new = "moss" if old[trained] == "=fern" else "=fern"
    edits = [(5, EXCLUDE, checked), (9, EXCLUDE, f"{checked} {tested}"), (7, RELABEL, {trained: new.upper()})]
    run = train(data, "a.reel", HELD_OUT, edits=edits)
    caveat = "The test score is with 1 test row excluded"
    assert run["fixed"]["test"] == {"excluded": 1, "relabelled": 0}
    assert caveat in texts(run)
    assert caveat in printed("show", "a.reel")
    assert "1 test row excluded" in printed("runs", "a.reel")
    scored = evaluate("a.reel")
    assert (scored["rows"], scored["loss"]) == (11, pytest.approx(run["test"]["loss"]))
    assert caveat in " ".join(scored["warnings"])
    assert (evaluate("a.reel", data)["rows"], caveat in str(evaluate("a.reel", data))) == (60, False)
    printed("predict", "a.reel", "--split", "train", "--out", "p.csv")
    assert [row["actual"].lstrip("'") for row in read_csv("p.csv") if row["id"] == trained] == [new]
    printed("export", "a.reel", "a.html")
    page = Path("a.html").read_text()
    assert all(part in page for part in (caveat, 'class="new-rows"', "validation rows changed", "Fixes to the data"))

    printed("export", "a.reel", "fixes.csv")
    rows = [list(row.values()) for row in read_csv("fixes.csv")]
    safe = {"=fern": "'=fern"}
    assert sorted(rows) == sorted(
        [
            [trained, "train", "relabel", safe.get(old[trained], old[trained]), safe.get(new, new), "7"],
            [checked, "validation", "exclude", safe.get(old[checked], old[checked]), "", "5"],
            [tested, "test", "exclude", safe.get(old[tested], old[tested]), "", "9"],
        ]
    )
    Path("excel.csv").write_text(Path("fixes.csv").read_text("utf-8").replace(",", ";"), "utf-16")
    titled = "My fixes, May\n\n" + Path("fixes.csv").read_text("utf-8").replace(f"\n{trained},", f"\n{trained}.0,")
    Path("titled.csv").write_text(titled, "utf-8")
    assert read_fixes("titled.csv") == read_fixes("fixes.csv") == read_fixes("excel.csv") == read_fixes("a.reel")
    assert data.read_bytes() == content

    data.write_bytes(content.replace(b"clay", b"loam"))
    flags = ["--set", "stop.max_steps=1", "--fixes", "fixes.csv", "--json"]
    taken = json.loads(printed("train", str(data), "--out", "a.reel", *flags))
    assert fixes_at(REEL.run(2)) == fixes_at(REEL.run(1))
    assert "The run starts with" in texts(taken)
    assert "on data that was not the same" in texts(read_summary("a.reel"))
    assert "left empty" in trainreel.export_fixes("a.reel", "old.csv", run=1)["warnings"][0]
    header, _, *shifted = content.splitlines(keepends=True)
    data.write_bytes(b"".join([header, *shifted, *shifted[:2]]))
    assert "no longer has the old_label" in texts(json.loads(printed("train", str(data), "--out", "b.reel", *flags)))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("x,y\n1,2\n", "no table of fixes"),
        ("id,action\n3,exclude\n4,drop\n", "Line 3 of f.csv: the action is drop"),
        ("id,action,new_label\n3,relabel,\n", "its new_label is empty"),
        ("id,action,new_label\n3,relabel,a\n3,relabel,b\n", "on an earlier line"),
    ],
)
def test_a_table_that_is_not_one_of_fixes_is_refused(content, words):
    Path("f.csv").write_text(content)
    with pytest.raises(InputError, match=words):
        read_fixes("f.csv")
