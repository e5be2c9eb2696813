"""A user's Dataset or DataLoader, read batch by batch."""

import multiprocessing
import os
import random
from contextlib import ExitStack
from dataclasses import replace
from itertools import count, islice
from pathlib import Path

import numpy as np
import pytest
import torch
from own_code import Rows, cross_entropy_step, linear, rows, texts
from samples import builder
from torch.utils.data import DataLoader, IterableDataset, SubsetRandomSampler, TensorDataset, WeightedRandomSampler

from trainreel import InputError, branch, resume, train, verify
from trainreel.engine.data.datasets import streams
from trainreel.engine.data.datasets.workers import Workers
from trainreel.engine.data.loaders.sampler import Span
from trainreel.engine.models import trust
from trainreel.engine.settings.recipe_files import recipe_for

SHORT = {"stop.max_steps": 20, "training.batch_size": 8}
ALL_ROWS = {"data.validation_fraction": 0}
NOISES = {
    "torch": lambda: torch.randn(()).item(),
    "numpy": lambda: np.random.randn(),
    "python": lambda: random.gauss(0, 1),
}


def noisy(x, y):
    return x + 0.1 * sum(draw() for draw in NOISES.values()), y


def recording(seen):
    """Return a model, and a step that keeps the training batches. The dry run's come first."""

    def step(model, batch):
        if model.training:
            seen.append(batch)
        return model(batch[0][:, :4].float()).sum()

    return {"model": linear(), "training_step": step}


@pytest.mark.parametrize("noise", NOISES)
def test_each_generator_is_fresh_for_each_sample_and_epoch_whatever_the_batch_size(noise):
    def draws(size):
        seen = []
        settings = ALL_ROWS | {"stop.max_epochs": 2, "training.batch_size": size, "training.shuffle": False}
        # Only some samples draw, so that it is noticed in the middle of the run.
        data = Rows(lambda x, y: (x, NOISES[noise]() if x[0] > 1 else 0.0), count=120)
        train(data, "a.reel", settings, **recording(seen))
        return torch.cat([batch[1] for batch in seen])[-240:].tolist()

    drawn = draws(8)
    assert len(set(drawn) - {0}) == 2 * (rows(120)[0][:, 0] > 1).sum() > 20
    assert draws(5) == drawn


@pytest.mark.parametrize("step", [None, cross_entropy_step])
@pytest.mark.parametrize("more", [{}, {"training.last_batch": "wrap", "training.accumulate": 2}])
def test_the_weights_are_the_same_with_0_and_2_workers_and_resume_and_rewind(step, more):
    def objects():
        return {"model": torch.nn.Sequential(torch.nn.Dropout(0.2), linear()), "training_step": step}

    edits = [(9, "training.shuffle", False)]
    alone = train(Rows(noisy), "alone.reel", SHORT | more, edits=edits, **objects())
    settings = SHORT | more | {"training.workers": 2, "stop.max_steps": 11}
    train(Rows(noisy), "a.reel", settings, edits=edits, **objects())
    run = resume("a.reel", {"stop.max_steps": 20}, data=Rows(noisy), **objects())
    assert (run["weights_sha256"], run["validation"]) == (alone["weights_sha256"], alone["validation"])
    rewound = branch("alone.reel", 4, keep_edits=True, data=Rows(noisy), **objects())
    assert rewound["weights_sha256"] == alone["weights_sha256"]
    assert not multiprocessing.active_children()


def test_a_dataloader_gives_its_batch_size_collate_function_and_workers_which_do_all_the_reading():
    seen = []

    def collate(samples):
        return torch.stack([x for x, _ in samples]), os.getpid(), random.random()

    loader = DataLoader(Rows(), batch_size=7, shuffle=True, collate_fn=collate, num_workers=2, drop_last=True)
    run = train(loader, "a.reel", ALL_ROWS | {"stop.max_epochs": 2}, **recording(seen))
    assert (run["steps"], run["notes"]) == (16, [])
    assert {len(x) for x, _, _ in seen} == {7}
    assert len({process for _, process, _ in seen} - {os.getpid()}) == len({process for _, process, _ in seen}) == 2
    assert len({draw for _, _, draw in seen[-16:]}) == 16


def test_a_setting_overrides_the_dataloader_and_its_lack_of_shuffling_is_pointed_out():
    run = train(DataLoader(TensorDataset(*rows()), batch_size=7), "a.reel", SHORT, model=linear())
    assert run["plan"]["batch_size"] == 8
    assert "does not shuffle, but this run does" in texts(run)


def test_a_model_files_dataset_reaches_workers_that_are_not_forked():
    Path("net.py").write_text(
        "import os, torch\n"
        "class Net(torch.nn.Linear):\n"
        "    def __init__(self): super().__init__(1, 1)\n"
        "class Rows(torch.utils.data.Dataset):\n"
        "    def __len__(self): return 9\n"
        "    def __getitem__(self, index): return torch.rand(1)\n"
        "def datasets(): return Rows()\n"
        "def training_step(model, batch): return model(batch).sum()\n"
    )
    batches = []
    for workers in (0, 1):
        trust.choose(recipe := recipe_for("net.py", {"training.workers": workers}))
        with ExitStack() as cleanup:
            built = replace(builder(), workers=Workers(start_method="spawn")).build_new(recipe, cleanup)
            batches.append(built.trainer.loader.get_batch(Span(1, True, 2, 6)).tensors)
            assert len(multiprocessing.active_children()) == workers
    assert torch.equal(*batches)


@pytest.mark.parametrize("workers", [0, 1])
def test_an_error_in_a_dataset_names_its_line(workers):
    with pytest.raises(InputError, match=r"Reading the Dataset failed: KeyError: 'absent' \(line \d+ of test_datasets"):
        train(Rows(lambda x, y: {}["absent"]), "a.reel", {"training.workers": workers}, model=linear())
    assert not multiprocessing.active_children()


def test_a_steps_dataset_is_not_read_through_before_training():
    reads = count()
    data, seen = Rows(lambda x, y: (x, y + 0 * next(reads)), count=3000), []
    objects = {"model": linear(), "training_step": cross_entropy_step}
    settings = ALL_ROWS | {"stop.max_steps": 1, "training.batch_size": 100}
    train(data, "a.reel", settings, post_batch=lambda facts: seen.append(next(reads)), **objects)
    assert seen[0] < 300


@pytest.mark.parametrize(
    "pair", [lambda x, y: (x, y), lambda x, y: (x.double(), x[0].item())], ids=["classes", "numbers"]
)
def test_a_dataset_of_pairs_trains_as_its_tensors_would(pair):
    data = Rows(pair)
    tensors = tuple(torch.utils.data.default_collate([data[index] for index in range(60)]))
    width = 3 if tensors[1].dtype == torch.int64 else 1
    runs = []
    for given in (data, tensors):
        torch.manual_seed(0)
        runs.append(train(given, "a.reel", SHORT, model=torch.nn.Linear(4, width)))
    assert runs[0]["weights_sha256"] == runs[1]["weights_sha256"]
    assert runs[0]["validation"] == runs[1]["validation"]


def test_a_preset_reads_a_dataset_once_and_says_so():
    run = train(Rows(noisy), "a.reel", SHORT)
    assert "its random transforms are drawn once" in texts(run)
    assert verify("a.reel", data=Rows(noisy))["verified"]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (TensorDataset(rows()[0], *rows()), r"A batch is \[3×4, 3×4, 3\].*Give a training_step"),
        (TensorDataset(rows()[0]), "Give a training_step"),
        (Rows(lambda x, y: ((x, x), y)), r"A batch is \[\[3×4, 3×4\], 3\]"),
        (Rows(lambda x, y: {"x": x, "y": y}), "A batch is {'x': 3×4, 'y': 3}"),
        (Rows(lambda x, y: (x[: 1 + y], y)), "Give a collate_fn"),
        (Rows(count=0), "has no samples"),
        ({"x": torch.ones(5, 4), "y": torch.ones(4)}, "the same number of rows"),
    ],
)
def test_batches_that_need_more_said_are_refused_with_the_way_out(data, words):
    with pytest.raises(InputError, match=words):
        train(data, "a.reel", SHORT, model=linear())


def test_other_data_is_refused_on_resume():
    objects = {"model": linear(), "training_step": cross_entropy_step}
    train(Rows(), "a.reel", SHORT, **objects)
    for other in (Rows(count=61), Rows(lambda x, y: (2 * x, y))):
        with pytest.raises(InputError, match="data has changed"):
            resume("a.reel", {"stop.max_steps": 30}, data=other, **objects)


def test_a_dataset_with_a_generator_of_its_own_is_said_not_to_repeat_and_still_resumes(caplog):
    own = np.random.default_rng()
    data = Rows(lambda x, y: (x + own.random(), y))
    train(data, "a.reel", SHORT, model=linear())
    assert "will not resume, rewind or verify exactly" in caplog.text
    assert resume("a.reel", {"stop.max_steps": 25}, data=data, model=linear())["steps"] == 25


def numbered():
    return TensorDataset(rows()[0], torch.arange(60))


@pytest.mark.parametrize(
    ("options", "allowed", "sizes"),
    [
        ({"batch_size": 5, "sampler": SubsetRandomSampler(range(10, 30))}, range(10, 30), [5] * 4),
        (
            {"batch_size": 5, "sampler": WeightedRandomSampler([1] * 7 + [0] * 53, 12, generator=torch.Generator())},
            range(7),
            [5, 5, 2],
        ),
        ({"batch_sampler": [[3, 1], [4, 5, 9], [2]]}, [1, 2, 3, 4, 5, 9], [2, 3, 1]),
    ],
    ids=["subset", "weighted", "batches"],
)
def test_a_sampler_of_the_users_own_picks_the_samples_and_replays(options, allowed, sizes):
    seen = []
    run = train(DataLoader(numbered(), **options), "a.reel", {"stop.max_epochs": 2}, **recording(seen))
    taken = [numbers.tolist() for _, numbers in seen[-2 * len(sizes) :]]
    assert list(map(len, taken)) == sizes * 2
    assert {number for batch in taken for number in batch} <= set(allowed)
    assert (taken[: len(sizes)] != taken[len(sizes) :]) == ("sampler" in options)
    assert "there is no validation" in texts(run)
    assert verify("a.reel", data=DataLoader(numbered(), **options), **recording([]))["verified"]


class Stream(IterableDataset):
    def __init__(self, length):
        self.length = length

    def __iter__(self):
        return ((torch.randn(4), number) for number in islice(count(), self.length))


@pytest.mark.parametrize(("length", "numbers"), [(10, [*range(10)] * 2), (None, [*range(20)])])
def test_a_stream_trains_in_its_order_with_a_note_and_resumes(length, numbers, monkeypatch):
    monkeypatch.setattr(streams, "LONGEST_PASS", 10)
    seen, settings = [], {"training.batch_size": 4, "stop.max_epochs": 2}
    whole = train(Stream(length), "whole.reel", settings, **recording(seen))
    assert torch.cat([batch[1] for batch in seen])[-20:].tolist() == numbers
    assert "exact only if it gives the same samples each time" in texts(whole)
    train(Stream(length), "a.reel", settings | {"stop.max_steps": 4}, **recording([]))
    run = resume("a.reel", {"stop.max_steps": 99}, data=Stream(length), **recording([]))
    assert run["weights_sha256"] == whole["weights_sha256"]


def test_a_stream_that_can_be_read_only_once_is_refused():
    class Once(IterableDataset):
        samples = iter(Stream(9))

        def __iter__(self):
            return self.samples

    with pytest.raises(InputError, match="gives its samples only once"):
        train(Once(), "a.reel", **recording([]))


def test_the_training_scores_of_a_long_dataset_are_of_samples_from_all_over_it(monkeypatch):
    for module in ("prepare", "loaders"):
        monkeypatch.setattr(f"trainreel.engine.data.{module}.datasets.SCORED_SAMPLES", 20)
    measure = {"split_metrics": lambda output, target: {"rows": len(target), "last": target.max()}}
    run = train(numbered(), "a.reel", SHORT | ALL_ROWS | {"training.batch_size": 5}, **recording([]), **measure)
    assert (run["train"]["rows"], run["train"]["last"]) == (20, 49)
    assert "scores and results are of about 20" in texts(run)


def test_a_dataset_past_the_limit_is_refused_at_once():
    huge = type("Huge", (Rows,), {"__len__": lambda self: 10**10})
    with pytest.raises(InputError, match="10,000,000,000 samples, and the limit is"):
        train(huge(), "a.reel", **recording([]))


def test_a_collate_function_may_fill_the_same_memory_each_time():
    room, seen = torch.zeros(6, dtype=torch.int64), []

    def step(model, batch):
        seen.extend(batch.tolist() if model.training else [])
        return model.bias.sum()

    def collate(samples):
        return room[: len(samples)].copy_(torch.stack([number for _, number in samples]))

    settings = ALL_ROWS | {"training.batch_size": 6, "training.shuffle": False, "stop.max_epochs": 1}
    train(numbered(), "a.reel", settings, model=linear(), training_step=step, collate_fn=collate)
    assert seen[-60:] == list(range(60))


def test_reading_ahead_never_holds_a_block_past_its_time(monkeypatch):
    monkeypatch.setattr("trainreel.engine.training.updaters.base.BLOCK_SECONDS", 0)
    blocks, settings = [], ALL_ROWS | {"training.batch_size": 2, "training.accumulate": 2, "stop.max_epochs": 1}
    train(Rows(), "a.reel", settings, post_batch=lambda facts: blocks.append(len(facts["step"])), **recording([]))
    assert blocks == [1] * 15
