import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
from samples import SMALL, blobs, hdf5, image, image_folders, npz, plants, read_csv

import trainreel
from trainreel.cli.main import main
from trainreel.engine import train
from trainreel.engine.experiment.reel import Reel

ALL_ROWS = SMALL | {"data.validation_fraction": 0, "stop.max_epochs": 10}
ONE_STEP = SMALL | {"stop.max_steps": 1, "stop.restore_best": False}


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
    Path("new/sub/cut.png").write_bytes(b"x")
    with pytest.raises(trainreel.InputError, match=r"cut\.png cannot be read as an image.*take it out of the folder"):
        trainreel.predict("a.reel", "new", "p.csv")
    assert len(read_csv("p.csv")) == 2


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


def masses(name, factor=1.0, rows=40):
    x, y = blobs(rows)
    lines = [f"{a:.3f},{factor * (5 + b):.4g},{label}\n" for (a, b), label in zip(x[:, :2], y, strict=True)]
    Path(name).write_text("x,mass,label\n" + "".join(lines))
    return name


def warnings_for(data, capsys, *options):
    capsys.readouterr()
    predict(data, "--json", *options)
    document = json.loads(capsys.readouterr().out)
    assert list(document) == ["run", "weights", "step", "rows", "warnings"]
    return document["warnings"]


@pytest.fixture
def as_released(monkeypatch):
    """Once called, a run is read as one that the first release stored: with no ranges, and with the first rules."""
    read = Reel.run

    def released(reel, number=None):
        run = read(reel, number)
        data = run.header.data.model_copy(update={"input_ranges": None})
        plans = tuple(plan.model_copy(update={"data_rules": 1}) for plan in run.header.plans)
        return replace(run, metadata=run.header.model_copy(update={"data": data, "plans": plans}))

    return lambda: monkeypatch.setattr(Reel, "run", released)


@pytest.mark.parametrize("scale", ["standard", "unit"])
def test_new_data_in_other_units_is_named_by_column_even_for_a_released_run(scale, capsys, as_released):
    train(masses("t.csv"), "a.reel", ONE_STEP | {"data.scale": scale})
    for _ in range(2):
        assert warnings_for(masses("new.csv", rows=70), capsys) == []
        for factor in (1000, 0.001):
            [warning] = warnings_for(masses("new.csv", factor), capsys)
            assert ("outside the training range" in warning, ": mass (" in warning, " x (" in warning) == (1, 1, 0)
        as_released()


def test_one_wild_value_and_a_code_in_new_data_are_named_by_line(capsys):
    train(masses("t.csv"), "a.reel", ONE_STEP)
    rows = Path("t.csv").read_text()
    Path("new.csv").write_text(rows + "0.1,4730,0\n")
    assert "mass (4730 in line 42 of new.csv; in training about" in warnings_for("new.csv", capsys)[0]
    Path("new.csv").write_text(rows + "0.1,-200,0\n" * 3)
    assert "-200 in mass looks like a missing-value code" in warnings_for("new.csv", capsys)[-1]
    assert warnings_for("new.csv", capsys, "--set", "data.missing={mass = [-200]}") == [
        "Missing inputs were filled with the training mean: 3 in all."
    ]


def test_images_from_0_to_1_after_0_to_255_are_pointed_out(capsys, as_released):
    x = np.random.RandomState(0).randint(0, 256, (20, 8, 8), np.uint8)
    train(npz(x=x, y=np.arange(20) % 2), "a.reel", ONE_STEP)
    for _ in range(2):
        assert warnings_for(npz("new.npz", x=x[::-1].astype(float)), capsys) == []
        assert "x (0 to 1; in training about 0 to 255)" in warnings_for(npz("new.npz", x=x / 255), capsys)[0]
        as_released()


def test_other_spellings_are_noted_and_what_stays_unseen_is_counted(capsys):
    train(plants(), "a.reel", ONE_STEP)
    Path("new.csv").write_text("height,width,soil\n900,1,Clay\n900,1,peat\n900,1,peat\n900,1,clay\n")
    spelling, unseen = warnings_for("new.csv", capsys)
    assert "Clay as clay" in spelling
    assert "soil has peat, which training never saw, in 2 rows of new.csv" in unseen


def test_a_last_row_that_equals_the_sums_is_predicted():
    train(masses("t.csv"), "a.reel", ONE_STEP)
    Path("new.csv").write_text("x,mass\n1,1\n2,1\n3,1\n4,1\n5,1\n15,5\n")
    assert len(predict("new.csv")) == 6


def keeping_columns(data):
    predict(data, "--keep-columns")
    with Path("p.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def test_kept_columns_follow_the_answers_as_written_and_line_them_up():
    train(masses("t.csv"), "a.reel", ONE_STEP | {"data.task": "regression"})
    lines = ["id;line;line_2;prediction;=sum;X;mass", "007;a;b;c;=1+1;-0,50;NA", ";;;;;;", '010;d;e;f;"x;y";1e-1;5,0']
    Path("new.csv").write_text("\n".join(lines))
    first, second = (row["prediction"] for row in predict("new.csv"))
    assert keeping_columns("new.csv") == [
        ["prediction", "line", "id", "line_3", "line_2", "prediction_2", "'=sum", "X", "mass"],
        [first, "2", "007", "a", "b", "c", "'=1+1", "-0,50", "NA"],
        [second, "4", "010", "d", "e", "f", "x;y", "1e-1", "5,0"],
    ]
    pyarrow.parquet.write_table(pyarrow.table({"x": [0.5, 1], "mass": [4, 6]}), "new.parquet")
    assert [row[1:] for row in keeping_columns("new.parquet")[1:]] == [["1", "0.5", "4"], ["2", "1", "6"]]


def test_python_predicts_too_and_names_an_empty_row_by_its_line():
    train(masses("t.csv"), "a.reel", ONE_STEP)
    Path("new.csv").write_text("x|mass\n1|5\n|\n2|4\n")
    summary = trainreel.predict("a.reel", Path("new.csv"), "p.csv", {"data.separator": "|"}, keep_columns=True)
    assert [(row["line"], row["x"]) for row in read_csv("p.csv")] == [("2", "1"), ("4", "2")]
    [warning] = summary["warnings"]
    assert (summary["rows"], "(line 3) have no prediction" in warning) == (2, True)


def test_only_a_table_has_columns_to_keep(capsys):
    train(npz(), "a.reel", ONE_STEP)
    assert main(["predict", "a.reel", "data.npz", "--out", "p.csv", "--keep-columns"]) == 2
    assert "data.npz is not a table" in capsys.readouterr().err


def test_a_large_prediction_keeps_its_decimals():
    x, _ = blobs()
    train(npz(x=x, y=1e9 + 0.01 * x[:, 0].astype(float)), "a.reel", ONE_STEP)
    assert len({row["prediction"] for row in predict("data.npz")}) > 30
