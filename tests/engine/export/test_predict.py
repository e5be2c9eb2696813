from pathlib import Path

import numpy as np
import pytest
from samples import SMALL, blobs, hdf5, image, image_folders, npz, plants, read_csv

from trainreel.cli.main import main
from trainreel.engine import train

ALL_ROWS = SMALL | {"data.validation_fraction": 0, "stop.max_epochs": 10}


def predict(data, *options):
    assert main(["predict", "a.reel", str(data), "--out", "p.csv", *options]) == 0
    return read_csv("p.csv")


def test_predictions_are_in_order_and_give_the_runs_own_score():
    run = train(plants(), "a.reel", ALL_ROWS)
    rows, truth = predict("plants.csv"), [row["kind"] for row in read_csv("plants.csv")]
    assert list(rows[0]) == ["prediction", "probability_fern", "probability_moss", "probability_vine"]
    assert (
        np.mean([row["prediction"] == kind for row, kind in zip(rows, truth, strict=True)]) == run["train"]["accuracy"]
    )
    chances = [float(row[f"probability_{kind}"]) for row, kind in zip(rows, truth, strict=True)]
    assert -np.log(chances).mean() == pytest.approx(run["train"]["loss"], rel=1e-5)


def test_columns_are_matched_by_name_and_no_target_is_needed(capsys):
    train(plants(), "a.reel", ALL_ROWS)
    expected, first = predict("plants.csv"), read_csv("plants.csv")[0]
    numbers = [first[name].replace(".", ",") for name in ("width", "height")]
    Path("one.csv").write_text(f"note;Width;HEIGHT;soil\nhello;{';'.join(numbers)};clay\n")
    assert float(predict("one.csv")[0]["probability_fern"]) == pytest.approx(
        float(expected[0]["probability_fern"]), rel=1e-5
    )
    Path("two.csv").write_text("height,width,soil\n900,1,peat\n900,1,\n")
    unseen, empty = predict("two.csv")
    assert unseen == empty
    assert "soil has peat, which training never saw" in capsys.readouterr().out


def test_empty_lines_and_filled_inputs_are_pointed_out(capsys):
    train(plants(), "a.reel", SMALL | {"stop.max_steps": 1})
    Path("new.csv").write_text("height,width,soil\n900,1,clay\n,,\n800,,clay\n")
    assert len(predict("new.csv")) == 2
    assert "no prediction: 1 in all. Missing inputs were filled with the training mean: 1 in" in capsys.readouterr().out


def test_categories_that_look_like_numbers_in_new_data_are_still_matched():
    Path("t.csv").write_text("size,label\n" + "1.50,a\nbig,b\n2.0,c\n" * 9)
    train("t.csv", "a.reel", ALL_ROWS | {"stop.max_epochs": 60})
    Path("new.csv").write_text("size\n2.0\n1.50\n")
    assert [row["prediction"] for row in predict("new.csv")] == ["c", "a"]


def test_several_targets_come_in_their_own_units():
    x, _ = blobs()
    run = train(npz(x=x, y=(y := x[:, :2] * [1000, 0.01] + 7)), "a.reel", ALL_ROWS)
    rows = predict(hdf5(anything=x))
    for column, name in enumerate(("y_0", "y_1")):
        errors = [float(row[f"prediction_{name}"]) for row in rows] - y[:, column]
        assert np.sqrt(np.mean(errors**2)) == pytest.approx(run["train"]["rmse_by_target"][name], rel=1e-4)


def test_images_of_any_size_are_named_by_file():
    train(image_folders(), "a.reel", {"training.batch_size": 4, "stop.max_epochs": 15})
    image("new/=b.jpg", np.full((50, 80), 130, np.uint8))
    image("new/sub/a.bmp", np.full((5, 8, 3), 40, np.uint8))
    assert [(row["file"], row["prediction"]) for row in predict("new")] == [("'=b.jpg", "light"), ("sub/a.bmp", "dark")]


def test_a_model_that_squeezes_its_output_gives_a_lone_row_one_prediction():
    Path("net.py").write_text(
        "import torch\n"
        "class Net(torch.nn.Module):\n"
        "    def __init__(self):\n"
        "        super().__init__()\n"
        "        self.linear = torch.nn.Linear(4, 2)\n"
        "    def forward(self, x):\n"
        "        return self.linear(x).squeeze()\n"
    )
    x, y = blobs(classes=2)
    train(npz(x=x, y=y), "a.reel", {"model.source": "net.py:Net", "training.batch_size": 8, "stop.max_steps": 1})
    [alone] = predict(npz("lone.npz", x=x[:1]))
    assert float(alone["probability_1"]) == pytest.approx(float(predict("data.npz")[0]["probability_1"]), rel=1e-5)


def test_a_class_name_stays_text_in_a_spreadsheet():
    train(plants(classes=("=1+1", "-1", "@x")), "a.reel", ALL_ROWS)
    assert {row["prediction"] for row in predict("plants.csv")} == {"'=1+1", "-1", "'@x"}


@pytest.mark.parametrize(
    ("content", "out", "words"),
    [
        ("height,soil\n1,clay\n", "p.csv", "has no column width"),
        ("height,width,soil\n1,2,clay\ntall,2,clay\n3,2,clay\n", "p.csv", "'tall' in line 3"),
        ("height,width,soil\n1,inf,clay\n", "p.csv", "infinite"),
        ("height,width,soil\n1,2,clay\n", "new.csv", "own data or input"),
    ],
)
def test_new_data_that_does_not_fit_is_refused(content, out, words, capsys):
    train(plants(), "a.reel", SMALL | {"stop.max_steps": 1})
    Path("new.csv").write_text(content)
    assert main(["predict", "a.reel", "new.csv", "--out", out]) == 2
    assert words in capsys.readouterr().err
    assert (Path("new.csv").read_text(), Path("p.csv").exists()) == (content, False)
