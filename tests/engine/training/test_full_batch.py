import numpy as np
import pytest
import torch
from samples import blobs, hdf5, npz, prose, real
from sklearn.datasets import load_iris

from trainreel.engine import InputError, read_metrics, train

MARQUARDT = {"optimizer.kind": "levenberg_marquardt", "data.validation_fraction": 0}
TEN_TANH = MARQUARDT | {"model.hidden": [10], "model.activation": "tanh"}


def test_levenberg_marquardt_fits_hahn1_to_the_certified_residual():
    y, x = np.loadtxt(real("nist-strd/Hahn1.dat"), skiprows=60).T
    run = train((x, y), "a.reel", TEN_TANH | {"stop.max_epochs": 500})
    assert len(x) == 236
    assert run["train"]["rmse"] <= 0.082


def test_levenberg_marquardt_takes_the_damped_step():
    x, _ = blobs(30)
    y, model = x[:, :2] ** 2, torch.nn.Linear(4, 2, bias=False)
    start = model.weight.detach().numpy().T.astype(float)
    train((x, y), "a.reel", MARQUARDT | {"stop.max_steps": 1}, model=model)
    move = np.linalg.solve(x.T @ x / 30 + 1e-3 * np.eye(4), -x.T @ (x @ start - y) / 30)
    np.testing.assert_allclose(model.weight.detach().cpu().T, start + move, atol=1e-5)


def test_levenberg_marquardt_never_raises_the_loss_and_bounds_its_damping():
    x = np.linspace(-3, 3, 40)
    run = train((x, np.sin(x)), "a.reel", TEN_TANH | {"stop.max_epochs": 60})
    metrics = read_metrics("a.reel")
    assert run["train"]["rmse"] < 0.005
    assert (np.diff(metrics["loss"]) <= 0).all()
    assert metrics["lambda"].min() == 1e-6
    assert metrics["epoch"].tolist() == list(range(1, 61))


def test_levenberg_marquardt_stands_still_at_an_optimum():
    x, _ = blobs(30)
    train((x, x[:, :1] ** 2), "a.reel", MARQUARDT | {"model.hidden": [], "stop.max_epochs": 12})
    assert read_metrics("a.reel")["lambda"][-1] == 1e6


def test_quasi_newton_classifies_iris():
    run = train(load_iris(return_X_y=True), "a.reel", {"optimizer.kind": "quasi_newton", "stop.restore_best": False})
    assert run["train"]["accuracy"] >= 0.95
    assert (np.diff(read_metrics("a.reel")["loss"]) <= 0).all()


@pytest.mark.parametrize(
    ("source", "settings", "words"),
    [
        (
            lambda: "example:diabetes",
            MARQUARDT | {"model.hidden": [128, 64]},
            "9,729 parameters.*442 rows.*at most 5,000",
        ),
        (npz, TEN_TANH, "squared error only"),
        (npz, {"optimizer.kind": "quasi_newton", "model.dropout": 0.1}, "dropout and batch norm"),
        (prose, {"optimizer.kind": "quasi_newton", "data.window": 4}, "in one batch"),
        (
            lambda: hdf5(x=blobs()[0], y=blobs()[1]),
            {"optimizer.kind": "quasi_newton", "data.memory_mb": 0.001},
            "in one batch",
        ),
    ],
)
def test_what_a_full_batch_optimizer_cannot_do_is_refused(source, settings, words):
    with pytest.raises(InputError, match=words):
        train(source(), "a.reel", settings)
