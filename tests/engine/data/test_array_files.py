"""HDF5 that is compressed or unfinished, and tensors saved by torch."""

from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest
import torch
from samples import blobs, hdf5, npz, prepared, rows_of

from trainreel.engine import InputError
from trainreel.engine.data.prepare.new_data import new_rows
from trainreel.engine.data.readers import identify, read_source
from trainreel.engine.data.reading import Reading

X, Y = blobs()
TX, TY = torch.from_numpy(X), torch.from_numpy(Y)
RAW = {"data.validation_fraction": 0, "data.scale": "none"}


@pytest.mark.parametrize("compression", [hdf5plugin.Zstd, hdf5plugin.Blosc, hdf5plugin.LZ4])
def test_hdf5_reads_with_other_compressions(compression):
    with h5py.File(hdf5(y=np.tile(Y, 20)), "a") as file:
        file.create_dataset("x", data=np.tile(X, (20, 1)), chunks=(600, 4), compression=compression())
        assert file["x"].id.get_storage_size() < file["x"].nbytes / 2
    np.testing.assert_equal(rows_of(prepared("data.h5", RAW))[0], np.tile(X, (20, 1)))


def test_an_unknown_compression_is_named():
    with h5py.File(hdf5(y=Y), "a") as file:
        dataset = file.create_dataset("x", X.shape, X.dtype, chunks=X.shape, compression=400, allow_unknown_filter=True)
        dataset.id.write_direct_chunk((0, 0), b"packed")
    with pytest.raises(InputError, match="compressed with HDF5 filter 400"):
        prepared("data.h5")


def unfinished(rows, written, *, name="x", chunks=(10, 4), path="data.h5"):
    with h5py.File(hdf5(path, y=Y, **({} if name == "x" else {"x": X})), "a") as file:
        dataset = file.create_dataset(name, (rows, 4), "f4", chunks=chunks)
        if written:
            dataset[:written] = X[:written]
    return path


def virtual(name, source, rows=60):
    layout = h5py.VirtualLayout(X.shape, X.dtype)
    layout[:rows] = h5py.VirtualSource(source, "x", X.shape)[:rows]
    with h5py.File(hdf5(name, y=Y), "a") as file:
        file.create_virtual_dataset("x", layout)
    return name


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (lambda: unfinished(10**12, 0), "^x in data.h5 was never written"),
        (lambda: unfinished(10**12, 60), "About 99% of x in data.h5 was never written"),
        (lambda: unfinished(60, 0, chunks=None), "^x in data.h5 was never written"),
        (lambda: unfinished(60, 20), "About 67% of x"),
        (lambda: virtual("v.h5", unfinished(60, 0)), "^x in v.h5 was never written"),
        (lambda: virtual("v.h5", hdf5(x=X).name, rows=15), "About 75% of x"),
        (lambda: virtual("v.h5", virtual("inner.h5", "gone.h5")), "gone.h5, which is missing"),
        (lambda: virtual("v.h5", "."), "nested over 8 deep"),
    ],
)
def test_a_dataset_whose_values_are_not_there_is_refused(source, words):
    with pytest.raises(InputError, match=words):
        prepared(source())


def test_unwritten_rows_are_warned_of_and_an_unwritten_extra_is_skipped():
    assert "About 17% of x in data.h5 was never written" in prepared(unfinished(60, 50)).description.warnings[0]
    warnings = prepared(unfinished(10**12, 0, name="spare")).description.warnings
    assert warnings == ["spare in data.h5 was never written, so it is skipped."]
    assert prepared(virtual("v.h5", hdf5(x=X).name)).description.warnings == []


def test_a_stored_run_still_reads_unwritten_rows_as_zeros():
    values = read_source(unfinished(60, 20), Reading(rules=1)).shards[0].arrays["x"].head()
    np.testing.assert_equal(values, np.pad(X[:20], [(0, 40), (0, 0)]))


@pytest.mark.parametrize("order", ["C", "F"])
def test_npy_rows_read_in_either_order(order):
    np.save("x", X.astype(">f4", order=order))
    rows = read_source("x.npy", Reading()).shards[0].arrays["x"].read([slice(50, 70), slice(3, 5)])
    np.testing.assert_equal(list(rows), [X[50:], X[3:5]])


@pytest.mark.parametrize("values", [np.float64(3), np.zeros(5, [("a", float), ("b", float)])], ids=["one", "records"])
def test_new_data_in_an_npy_file_with_no_plain_rows_is_refused(values):
    trained = prepared(npz(x=np.arange(80.0).reshape(40, 2), y=np.arange(40) % 2)).description.preprocessing
    np.save("new.npy", values)
    with pytest.raises(InputError, match="holds no rows of plain numbers"):
        new_rows("new.npy", trained, Reading(is_new_data=True))


def saved(contents, name="data.pt", **options):
    torch.save(contents, name, **options)
    return name


@pytest.mark.parametrize(
    "source",
    [
        lambda: saved({"x": TX, "y": TY, "version": 2, "note": "mine"}),
        lambda: saved((TX.clone().requires_grad_(), TY)),
        lambda: saved([TY, TX.to_sparse()], "data.pth"),
        lambda: saved((TX, TY), _use_new_zipfile_serialization=False),
        lambda: saved({"train": (TX, Y.tolist()), "test": (TX[:5], TY[:5])}),
        lambda: saved([(row, int(label)) for row, label in zip(TX, TY, strict=True)]),
        lambda: saved([{"image": row, "label": label} for row, label in zip(TX, TY, strict=True)]),
        lambda: saved(TY, "y.pt") and saved({"fc.weight": TX}, "model.pt") and saved(TX, "X.pt"),
    ],
)
def test_tensors_read_however_they_were_gathered(source):
    np.testing.assert_equal(rows_of(prepared(source(), RAW)), (X, Y))


def test_bfloat16_is_widened():
    inputs, _ = rows_of(prepared(saved((TX.bfloat16(), TY)), RAW))
    np.testing.assert_equal(inputs, TX.bfloat16().float().numpy())


class Touches:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def cut(name):
    Path(name).write_bytes(Path(name).read_bytes()[:-300])
    return name


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (lambda: saved(torch.nn.Linear(4, 4).state_dict()), "saved weights"),
        (
            lambda: saved({"epoch": 3, "model": dict(torch.nn.Sequential(torch.nn.Linear(4, 4)).state_dict())}),
            "weights",
        ),
        (lambda: saved({"x": TX, "y": Touches()}), "Python objects.*never opened"),
        (lambda: cut(saved((TX, TY))), "cut short"),
        (lambda: saved((torch.zeros(1).expand(10**7, 10**6), TY)), "more than the free memory"),
        (lambda: saved({str(number): number for number in range(10_001)}), "over 10,000 objects"),
        (lambda: saved([[[[[[[[[TX]]]]]]]]]), "over 8 deep"),
    ],
)
def test_a_pt_file_that_is_no_data_is_told_apart_and_runs_nothing(source, words):
    with pytest.raises(InputError, match=words):
        prepared(source())
    assert not Path("ran").exists()


def test_a_model_beside_a_folders_data_does_not_make_the_folder_ambiguous():
    saved(torch.nn.Linear(4, 4).state_dict(), "model.pt")
    assert identify(str(npz().parent), Reading()) == (npz(), "npz")
