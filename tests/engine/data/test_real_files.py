"""Files that other people made read as their descriptions say."""

import pytest
from samples import prepared, real

from trainreel.engine import InputError, train


@pytest.mark.parametrize(
    ("name", "rows", "inputs", "target", "classes"),
    [
        ("opennn/iris_plant_original.csv", 150, 4, ("iris_class",), 3),
        ("opennn/breast_cancer_with_missing_values.csv", 683, 9, ("diagnose",), 2),
        ("opennn/airfoil_self_noise.csv", 1503, 5, ("scaled_sound_pressure_level",), 0),
        ("opennn/mnist_folders", 120, 1, ("label",), 10),
        ("uci-wine", 1599, 11, ("quality",), 6),
        ("penguins/penguins.csv", 344, 7, ("species",), 3),
        ("uci-energy/ENB2012_data.xlsx", 768, 8, ("Y1", "Y2"), 0),
        ("nist-strd/Hahn1.dat", 236, 1, ("y",), 0),
        ("nist-strd/Chwirut1.dat", 214, 1, ("y",), 0),
    ],
)
def test_a_real_file_reads_with_nothing_named(name, rows, inputs, target, classes):
    description = prepared(real(name)).description
    preprocessing = description.preprocessing
    assert (
        sum(description.rows.values()),
        len(preprocessing.inputs),
        preprocessing.target,
        len(preprocessing.classes or ()),
    ) == (
        rows,
        inputs,
        target,
        classes,
    )


def test_optdigits_finds_its_test_file_and_scores_95_percent():
    description = prepared(path := real("uci-optdigits/optdigits.tra")).description
    assert (description.rows["train"] + description.rows["validation"], description.rows["test"]) == (3823, 1797)
    assert (
        description.preprocessing.input_shape,
        "c1 (constant) and c40 (constant)" in " ".join(description.warnings),
    ) == (
        (62,),
        True,
    )
    assert prepared(path, {"data.shape": [8, 8]}).description.preprocessing.input_shape == (1, 8, 8)
    assert train(path, "a.reel")["test"]["accuracy"] >= 0.95


def test_airfoil_is_fitted_in_a_hundred_epochs():
    assert train(real("opennn/airfoil_self_noise.csv"), "a.reel", {"stop.max_epochs": 100})["validation"]["rmse"] <= 2.6


def test_a_matlab_file_with_no_task_lists_its_variables_as_matlab_shows_them():
    with pytest.raises(InputError, match=r"M \(150×200\)"):
        prepared(real("matlab-mgcnn/synthetic_netflix.mat"))
