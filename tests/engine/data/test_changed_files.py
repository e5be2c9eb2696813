"""A streamed file that changes during a run."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from samples import blobs, hdf5, image, image_folders, npz, prepared

from trainreel.engine import read_summary, resume, train
from trainreel.engine.data.prepare.opening import open_data
from trainreel.engine.data.watching import FileChanged
from trainreel.engine.progress import ignore_progress
from trainreel.engine.settings.recipe_files import recipe_for

X, Y = blobs(600)
STREAMED = {"data.memory_mb": 0.005}
RUN = STREAMED | {"model.hidden": [4], "training.batch_size": 16, "stop.max_steps": 60}


def one_file():
    return hdf5(x=X, y=Y), Path("data.h5")


def list_of_files():
    hdf5("a.h5", x=X[:300], y=Y[:300])
    hdf5("b.h5", x=X[300:], y=Y[300:])
    Path("list.txt").write_text("a.h5\nb.h5\n")
    return "list.txt", Path("b.h5")


def npy_files():
    np.save("x", X)
    np.save("y", Y)
    return "x.npy", Path("x.npy")


def images():
    image_folders(size=(6, 6))
    image("pictures/dark/3.bmp", np.zeros((6, 6, 3), np.uint8))
    return "pictures", Path("pictures/dark/3.bmp")


def rewrite(path):
    """In place, and with the same size and modification time."""
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(-12, os.SEEK_END)
        file.write(b"\x01")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def replace(path):
    rewrite(shutil.copy(path, Path("new")))
    Path("new").replace(path)


@pytest.mark.parametrize("change", [rewrite, replace, Path.unlink, lambda path: path.write_bytes(b"")])
@pytest.mark.parametrize("make", [one_file, list_of_files, npy_files, images])
def test_a_changed_file_is_not_read(make, change):
    source, path = make()
    concat = prepared(source, STREAMED).splits["train"].concat
    rows = concat.read_inputs(concat.chunks(2, 2))
    next(rows)
    change(path)
    with pytest.raises(FileChanged, match=rf"{path.name} was {'deleted' if change is Path.unlink else 'changed'}"):
        list(rows)


def test_an_array_that_is_loaded_only_at_the_end_of_a_run_is_watched_too():
    recipe = recipe_for(npz(x=X, y=Y), STREAMED)
    open_data(recipe).prepare(ignore_progress)
    concat = open_data(recipe).prepare(ignore_progress).splits["train"].concat  # the scan is cached, so nothing is read
    npz(x=X + 1, y=Y)
    with pytest.raises(FileChanged):
        list(concat.read_inputs(concat.chunks(600, 600)))


def interrupted(path, settings):
    """Train, replace a file after the first steps, and put it back once the run has ended."""
    content, changed = path.read_bytes(), []

    def replace_once(steps):
        if not changed:
            changed.append(replace(path))

    with pytest.raises(FileChanged, match="Put it back as it was and resume"):
        train("data.h5", "b.reel", settings, post_batch=replace_once)
    path.write_bytes(content)
    return read_summary("b.reel")


@pytest.mark.parametrize("workers", [0, 1])
def test_the_run_ends_saved_at_its_step_and_resumes_exactly(workers):
    settings = RUN | {"training.validation_period": "off", "training.workers": workers, "training.last_batch": "wrap"}
    whole = train(one_file()[0], "a.reel", settings)
    stopped = interrupted(Path("data.h5"), settings)
    assert stopped["stop_reason"] == "failed"
    assert 0 < stopped["steps"] < 60
    assert resume("b.reel")["weights_sha256"] == whole["weights_sha256"]


@pytest.mark.parametrize("key", ["data.validation_path", "data.test_path"])
def test_no_score_comes_from_a_changed_file(key):
    settings = RUN | {key: hdf5("held.h5", x=X[:99], y=Y[:99])}
    whole = train(one_file()[0], "a.reel", settings)
    split = key.removeprefix("data.").removesuffix("_path")
    assert not interrupted(Path("held.h5"), settings).get(split)
    resumed = resume("b.reel")
    assert (resumed["weights_sha256"], resumed[split]) == (whole["weights_sha256"], whole[split])
