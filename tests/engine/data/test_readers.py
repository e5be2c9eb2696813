import pickle  # noqa: TID251 - to make a file that must be refused
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from samples import blobs, hdf5, idx, npz, prepared, real, rows_of
from scipy.io import savemat

from trainreel.engine import InputError
from trainreel.engine.data.loaders.memory import in_memory_loader
from trainreel.engine.data.loaders.sampler import BatchSampler, Position
from trainreel.engine.data.readers import read_source
from trainreel.engine.data.reading import Reading
from trainreel.engine.progress import ignore_progress

X, Y = blobs()
RAW = {"data.validation_fraction": 0, "data.scale": "none"}


def caffes_own_data():
    for name, kind in (("sample_data.h5", np.float32), ("sample_data_2_gzip.h5", np.uint8)):
        data = np.arange(2400, dtype=np.float32).reshape(10, 8, 6, 5) + 2400 * ("2" in name)
        label = np.arange(1, 11, dtype=kind)[:, None]
        hdf5(f"caffe/{name}", data=data, label=label, label2=label + 1)
    Path("caffe/list.txt").write_text("src/test_data/sample_data.h5\nsrc/test_data/sample_data_2_gzip.h5\n")
    return "caffe/list.txt"


@pytest.mark.parametrize("source", [caffes_own_data, lambda: real("caffe/sample_data_list.txt")])
def test_caffes_own_test_values_hold(source):
    data = prepared(source(), RAW | {"data.target": ["label", "label2"], "data.task": "regression"})
    loader, order, position = (
        in_memory_loader(data, 0, torch.device("cpu"), ignore_progress),
        BatchSampler(20, 5),
        Position(),
    )
    for k in range(10):
        [span], position = order.next_batch(position, shuffle=False)
        inputs, target = loader.get_batch(span).tensors
        assert inputs.shape == (5, 8, 6, 5)
        assert inputs.ravel().tolist() == list(range(1200 * (k % 4), 1200 * (k % 4 + 1)))
        assert target.tolist() == [[1 + 5 * (k % 2) + i, 2 + 5 * (k % 2) + i] for i in range(5)]
    guessed = prepared(source()).description
    assert guessed.preprocessing.classes == tuple(map(str, range(1, 11)))
    assert guessed.rows == {"train": 18, "validation": 2, "test": 0}


def test_caffes_solver_data_is_a_regression():
    description = prepared(real("caffe/solver_data_list.txt")).description
    assert (description.preprocessing.task, description.preprocessing.target, sum(description.rows.values())) == (
        "regression",
        ("targets",),
        8,
    )


def test_cardio_is_stratified_though_sorted():
    description = prepared(real("adbench/6_cardio.npz")).description
    assert description.class_rows == {"train": (1490, 158), "validation": (165, 18), "test": (0, 0)}


@pytest.mark.parametrize(
    "names",
    [
        ("x_train", "y_train", "x_test", "y_test"),
        ("train/images", "train/labels", "test/images", "test/labels"),
        ("X", "y", "X_test", "y_test"),
        ("trainX", "trainY", "testX", "testY"),
        ("Xtrain", "ytrain", "Xtest", "ytest"),
        ("train_set_x", "train_set_y", "test_set_x", "test_set_y"),
        ("train_spectra", "train_kind", "test_spectra", "test_kind"),
    ],
)
def test_splits_are_found_by_name(names):
    description = prepared(hdf5(**dict(zip(names, (X, Y, X[:9], Y[:9]), strict=True)))).description
    assert (description.preprocessing.inputs, description.preprocessing.target) == (names[:1], names[1:2])
    assert description.rows == {"train": 54, "validation": 6, "test": 9}


def test_splits_can_be_files_of_their_own():
    paths = {"data.validation_path": npz("v.npz", x=X[:7], y=Y[:7]), "data.test_path": hdf5(x_test=X[:5], y_test=Y[:5])}
    assert prepared(npz(), paths).description.rows == {"train": 60, "validation": 7, "test": 5}


@pytest.mark.parametrize("source", ["idx", "idx/train-images-idx3-ubyte.gz"])
def test_a_folder_of_idx_files_has_its_test_split(source):
    images = np.arange(60 * 36).reshape(60, 6, 6) % 251
    for name, values in {"train-images-idx3-ubyte.gz": images, "train-labels-idx1-ubyte": Y}.items():
        idx(f"idx/{name}", values)
        idx(f"idx/{name.replace('train', 't10k').replace('-idx', '.idx')}", values[:8])
    data = prepared(source, RAW | {"data.axes": "hw"})
    [batch] = in_memory_loader(data, 0, torch.device("cpu"), ignore_progress).batches("test", 99)
    assert batch.tensors[0].tolist() == images[:8, None].tolist()
    assert batch.tensors[1].tolist() == Y[:8].tolist()


@pytest.mark.parametrize(
    "listing",
    [
        b"d/a.h5\nd/b.h5",
        b'\xef\xbb\xbf# mine\r\n\r\n  lists\\d\\a.h5 \r\n"d/b.h5"\r\n',
        "d/a.h5\nd/b.h5\n".encode("utf-16"),
    ],
)
def test_a_list_file_reads_however_it_was_typed(listing):
    hdf5("lists/d/a.h5", data=X[:30], label=Y[:30])
    hdf5("lists/d/b.h5", data=X[30:], label=Y[30:].astype(np.float32)[:, None])
    Path("lists/train.txt").write_bytes(listing)
    assert prepared("lists/train.txt").description.fingerprint == prepared(npz()).description.fingerprint


def listing(*lines):
    hdf5("a.h5", data=X, label=Y)
    hdf5("narrow.h5", data=X[:, :3], label=Y)
    hdf5("unlabelled.h5", data=X)
    return written("list.txt", "\n".join(lines).encode())


def written(name, content):
    Path(name).write_bytes(content)
    return name


def cut(path):
    return written(path, Path(path).read_bytes()[:-300])


def cut_idx():
    idx("i/train-images-idx3-ubyte", np.zeros((60, 9, 9)))
    idx("i/train-labels-idx1-ubyte", Y)
    return Path(cut("i/train-images-idx3-ubyte")).parent


def virtual():
    layout = h5py.VirtualLayout(X.shape, X.dtype)
    layout[:] = h5py.VirtualSource("gone.h5", "x", X.shape)
    with h5py.File(hdf5(y=Y), "a") as file:
        file.create_virtual_dataset("x", layout)
    return "data.h5"


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (lambda: "nowhere.h5", "no file or folder"),
        (lambda: "example:digit", "Did you mean digits"),
        (lambda: written("a.npz", b""), "is empty"),
        (lambda: written("a.h5", b"not at all"), "not an HDF5 file"),
        (lambda: written("a.h5", b"version https://git-lfs.github.com/spec/v1\n"), "Git LFS pointer"),
        (lambda: written("a.txt", b"\n<!DOCTYPE html><html>"), "web page"),
        (lambda: written("a.npz", pickle.dumps([1])), "pickle"),
        (lambda: cut(hdf5(x=X, y=Y)), "cut short"),
        (lambda: cut(npz()), "cut short"),
        (cut_idx, "cut short"),
        (virtual, "gone.h5, which is missing"),
        (lambda: npz(x=X, y=Y.astype(object)), "pickled Python objects"),
        (lambda: npz(x=X), "both the inputs and a target"),
        (lambda: npz(a=X, b=Y, c=Y), r"a \(60×4\), b \(60\) and c \(60\).*data.target"),
        (lambda: npz(x=X, y=Y[:50]), "60 rows but y has 50"),
        (lambda: npz(x=X[:0], y=Y[:0]), "no rows"),
        (lambda: npz(x=np.where(X[7, 1] == X, np.inf, X), y=Y), "infinite.*row 8 "),
        (lambda: npz(x=X, y=Y * 0), "only 1 different value"),
        (lambda: npz(x=X, y=Y, x_test=X[:, :2], y_test=Y), "A test row has x_test 2"),
        (lambda: listing("a.h5", "", "b.h5"), r"b.h5 \(line 3 of list.txt\) was not found"),
        (lambda: listing("a.h5", "narrow.h5"), r"3 in narrow.h5 \(line 2 of list.txt\), but 4"),
        (lambda: listing("a.h5", "unlabelled.h5"), r"\(line 2 of list.txt\) has no label"),
    ],
)
def test_bad_data_gets_a_message_that_names_the_cause(source, words):
    with pytest.raises(InputError, match=words):
        prepared(source())


def test_npy_files_in_a_folder_are_one_source():
    for name, values in {"X_train": X, "y_train": Y, "X_test": X[:9] + 1, "y_test": Y[:9]}.items():
        np.save(name, values)
    assert (
        prepared("X_train.npy").description.rows
        == prepared(".").description.rows
        == {"train": 54, "validation": 6, "test": 9}
    )


def matlab_v73(name, variables):
    """As MATLAB writes it: HDF5 after a 512-byte header, with axes reversed and cells as references."""
    with h5py.File(name, "w", userblock_size=512) as file:
        for key, values in variables.items():
            if values.dtype == object:
                cells = [
                    file.create_dataset(f"#refs#/{n}", data=[[ord(c)] for c in text], dtype="u2")
                    for n, text in enumerate(values.flat)
                ]
                for cell in cells:
                    cell.attrs["MATLAB_class"] = np.bytes_("char")
                file.create_dataset(key, data=[[cell.ref for cell in cells]], dtype=h5py.ref_dtype).attrs[
                    "MATLAB_class"
                ] = np.bytes_("cell")
            else:
                file.create_dataset(key, data=values.T).attrs["MATLAB_class"] = np.bytes_("double")
    with Path(name).open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


PICTURES = np.arange(60 * 9 * 12 * 3.0).reshape(60, 9, 12, 3)


@pytest.mark.parametrize("save", [savemat, matlab_v73])
@pytest.mark.parametrize(
    ("variables", "inputs"),
    [
        ({"X": X, "y": Y[:, None]}, X),
        ({"inputs": X.T, "targets": np.eye(3)[Y].T}, X),
        ({"meas": X, "species": np.array(["a", "bb", "ccc"], object)[Y][:, None]}, X),
        ({"X": np.moveaxis(PICTURES, 0, -1), "y": Y[None]}, PICTURES.transpose(0, 3, 1, 2)),
    ],
)
def test_matlab_files_read_with_samples_first_or_last(save, variables, inputs):
    save("m.mat", variables)
    np.testing.assert_equal(rows_of(prepared("m.mat", RAW)), (inputs, Y))


def test_an_empty_matlab_array_is_no_data_though_it_is_stored_as_its_shape():
    matlab_v73("m.mat", {"X": X, "y": np.array(["a", "bb", "ccc"], object)[Y][:, None]})
    with h5py.File("m.mat", "a") as file:
        for name, kind in (("unused", "double"), ("#refs#/empty", "canonical empty")):
            file[name] = np.zeros(2, np.uint64)
            file[name].attrs.update(MATLAB_class=np.bytes_(kind), MATLAB_empty=np.uint8(1))
        file["y"][0, 1] = file["#refs#/empty"].ref
    arrays = read_source("m.mat", Reading()).shards[0].arrays
    assert (list(arrays), arrays["y"].head(3).tolist()) == (["X", "y"], ["a", "", "ccc"])
    assert list(read_source("m.mat", Reading(rules=1)).shards[0].arrays) == ["X", "unused"]


@pytest.mark.parametrize("shards", [1, 2])
def test_single_rows_are_found_in_every_shard_and_in_a_files_short_last_chunk(shards):
    for shard in range(shards):
        hdf5(f"{shard}.h5", chunk=8, x=np.arange(30.0) + 30 * shard, y=np.arange(30) % 2)
    Path("list.txt").write_text("".join(f"{shard}.h5\n" for shard in range(shards)))
    concat = prepared("list.txt").splits["train"].concat
    rows = list(range(30 * shards))
    assert np.concatenate(list(concat.read_inputs(concat.single_rows(rows)))).ravel().tolist() == rows
