import threading
import tracemalloc
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
from samples import hdf5

from trainreel.engine import InputError, read_summary, train
from trainreel.engine.data.concat import memory_budget
from trainreel.engine.data.loaders.base import concatenate
from trainreel.engine.data.loaders.buffers import rows_per_buffer
from trainreel.engine.data.loaders.sampler import Span
from trainreel.engine.data.loaders.streaming import StreamingLoader
from trainreel.engine.data.prepare.opening import open_data
from trainreel.engine.errors import Cancelled
from trainreel.engine.progress import ignore_progress
from trainreel.engine.settings.recipe_files import recipe_for

STREAMED = {"data.memory_mb": 0.025, "data.scale": "none"}


@pytest.fixture
def two_files():
    """One class in each, and each row holds its own number."""
    for label, rows in enumerate([np.arange(4000), np.arange(4000, 7003)]):
        hdf5(
            f"{label}.h5", chunk=10, data=np.tile(rows[:, None], 8).astype(np.float32), label=np.full(len(rows), label)
        )
    Path("list.txt").write_text("0.h5\n1.h5\n")
    return "list.txt"


def feed_for(source, settings, workers=1):
    recipe = recipe_for(source, settings)
    data = open_data(recipe).prepare(ignore_progress)
    rows = rows_per_buffer(data.splits["train"].concat, memory_budget(recipe.data))
    return closing(StreamingLoader(data, 0, torch.device("cpu"), rows, workers))


def epoch(loader, number, shuffled=True, first=0):
    rows = loader.rows("train")
    return [loader.get_batch(Span(number, shuffled, start, min(start + 64, rows))) for start in range(first, rows, 64)]


def numbers(batches):
    return concatenate(batches).tensors[0][:, 0].int().tolist()


def test_each_row_comes_once_an_epoch_and_files_are_mixed_throughout(two_files):
    with feed_for(two_files, STREAMED) as loader:
        first, second = epoch(loader, 0), epoch(loader, 1)
        held = numbers(list(loader.batches("validation", 50)))
    assert sorted(numbers(first) + held) == sorted(numbers(second) + held) == list(range(7003))
    assert numbers(first) != numbers(second)
    assert held == sorted(held)
    for batch in first + second:
        assert batch.tensors[1].tolist() == (batch.tensors[0][:, 0] >= 4000).tolist()
        assert 0.15 < batch.tensors[1].float().mean() < 0.75


@pytest.mark.parametrize("workers", [0, 3])
def test_batches_depend_on_position_alone(two_files, workers):
    with feed_for(two_files, STREAMED) as loader:
        expected = numbers(epoch(loader, 0) + epoch(loader, 1, shuffled=False))
    with feed_for(two_files, STREAMED, workers) as loader:
        assert numbers(epoch(loader, 0, first=3200) + epoch(loader, 1, shuffled=False)) == expected[3200:]
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("trainreel")]


def test_unshuffled_streaming_trains_the_same_weights_as_resident_data(two_files):
    settings = {"training.shuffle": False, "stop.max_epochs": 1.2, "model.hidden": [4], "training.batch_size": 500}
    resident, streamed = (train(two_files, "a.reel", settings | more) for more in ({}, {"data.memory_mb": 0.025}))
    assert (resident["plan"]["window_rows"], bool(streamed["plan"]["window_rows"])) == (None, True)
    assert [streamed[key] for key in ("weights_sha256", "validation")] == [
        resident[key] for key in ("weights_sha256", "validation")
    ]


def test_scanning_training_and_validating_keep_to_the_budget():
    path = hdf5(chunk=32, x=np.ones((10_000, 1024), np.float32), y=np.arange(10_000) % 2)
    tracemalloc.start()
    with feed_for(path, {"data.memory_mb": 4}) as loader:
        rows = sum(len(loader.get_batch(Span(0, True, start, start + 50)).tensors[1]) for start in range(0, 9000, 50))
        rows += sum(len(batch.tensors[1]) for batch in loader.batches("validation", 50))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows == 10_000
    assert peak < 8 * 2**20


def test_the_scan_reports_can_be_cancelled_and_is_not_repeated(two_files):
    def scan(on_progress):
        return open_data(recipe_for(two_files, STREAMED)).prepare(on_progress).description

    def cancel(job, share):
        raise Cancelled

    with pytest.raises(Cancelled):
        scan(cancel)
    shares = []
    report = scan(lambda job, share: shares.append(share))
    assert max(shares) > 0.5
    assert scan(cancel) == report
    hdf5("1.h5", data=np.zeros((3003, 8), np.float32), label=np.ones(3003))
    assert scan(ignore_progress).fingerprint != report.fingerprint


def test_opening_reads_no_rows():
    path = hdf5(chunk=100, x=np.random.rand(2000, 8), y=np.arange(2000) % 2)
    content = bytearray(path.read_bytes())
    content[30_000:31_000] = bytes(1000)
    path.write_bytes(content)
    opened = open_data(recipe_for(path, STREAMED))
    assert opened.streamed
    with pytest.raises(InputError, match="damaged"):
        opened.prepare(ignore_progress)


def test_a_workers_error_surfaces_in_the_run(two_files):
    def break_the_file(steps):
        Path("1.h5").write_bytes(b"gone")

    with pytest.raises(InputError, match=r"1\.h5 was changed"):
        train(two_files, "a.reel", STREAMED | {"training.validation_period": "off"}, post_batch=break_the_file)
    assert read_summary("a.reel")["stop_reason"] == "failed"
