"""Predictions for a run's own splits and for a typed case, and the flags for the training range."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from cross_validated import cross_validate
from own_code import Rows
from samples import SMALL, blobs, builder, image_folders, npz, plants, prepared, read_csv, table

import trainreel
from trainreel import InputError, evaluate, train
from trainreel.cli.main import main
from trainreel.engine.data.prepare.case_fields import CaseField, case_fields
from trainreel.engine.data.prepare.new_data import new_reading
from trainreel.engine.data.prepare.typed_case import typed_case
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.export.predict import Predictor
from trainreel.engine.export.row_sources import NewRows
from trainreel.engine.export.sheets import sheet_of_split

SHORT = SMALL | {"stop.max_epochs": 3}


def predicted(reel, data=None, **options):
    summary = trainreel.predict(reel, data, "p.csv", **options)
    return read_csv("p.csv"), " ".join(summary["warnings"])


def accuracy(rows):
    return np.mean([row["prediction"] == row["actual"] for row in rows])


@pytest.fixture(scope="module")
def garden(tmp_path_factory):
    folder = tmp_path_factory.mktemp("garden")
    data = plants(folder / "plants.csv", 120)
    train(data, folder / "a.reel", SHORT | {"data.test_fraction": 0.2, "data.missing": {"width": [-99]}})
    return folder / "a.reel", data


def test_the_splits_hold_each_row_once_with_its_line_and_its_actual_answer(garden):
    reel, data = garden
    whole, _ = predicted(reel, data, keep_columns=True)
    by_line = {row["line"]: row for row in whole}
    for split in ("train", "validation", "test"):
        assert main(["predict", str(reel), "--split", split, "--out", "p.csv"]) == 0
        rows = read_csv("p.csv")
        assert list(rows[0]) == ["id", *list(whole[0])[:4], "actual"]
        assert accuracy(rows) == pytest.approx(evaluate(reel, split=split)["accuracy"])
        for row in rows:
            same = by_line.pop(row["id"])
            assert (row["actual"], row["prediction"]) == (same["kind"], same["prediction"])
    assert not by_line


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Nothing is named to predict"),
        (["new.csv", "--split", "test"], "Either new data or a split"),
        (["--split", "test", "--set", "data.decimal=,"], "Settings say how to read new data"),
        (["--split", "out-of-fold"], "belongs to no cross-validation"),
    ],
)
def test_an_unclear_choice_of_rows_writes_nothing(garden, arguments, message, capsys):
    assert main(["predict", str(garden[0]), *arguments, "--out", "p.csv"]) == 2
    assert message in capsys.readouterr().err
    assert not list(Path().iterdir())


def test_out_of_fold_predictions_give_the_pooled_score_under_the_final_models_threshold():
    cross_validate()
    trainreel.calibrate("a.reel", threshold=0.45)
    rows, _ = predicted("a.reel", split="out-of-fold", keep_columns=True)
    assert sorted(int(row["id"]) for row in rows) == list(range(2, 202))
    assert ({row["fold"] for row in rows}, all(row["actual"] == row["kind"] for row in rows)) == ({"1", "2", "3"}, True)
    assert accuracy(rows) == pytest.approx(evaluate("a.reel")["accuracy"])


def test_a_regressions_split_has_its_stored_targets_and_its_bounds():
    x, _ = blobs(200)
    y = np.round(1e5 + 100 * x[:, :2].astype(float), 2)
    train(npz(x=x[:150], y=y[:150], x_val=x[150:], y_val=y[150:]), "a.reel", SHORT)
    trainreel.calibrate("a.reel", coverage=0.8)
    rows, _ = predicted("a.reel", split="validation")
    assert [float(row["actual_y_1"]) for row in rows] == y[150:, 1].tolist()
    assert (rows[0]["id"], "lower_y_0" in rows[0]) == ("validation:1", True)
    with pytest.raises(InputError, match="has no test rows"):
        predicted("a.reel", split="test")


def test_images_and_a_users_dataset_are_named_by_their_ids():
    train(image_folders(), "a.reel", SHORT | {"model.kind": "mlp"})
    assert all(row["id"].startswith(row["actual"] + "/") for row in predicted("a.reel", split="validation")[0])
    model, data = torch.nn.Linear(4, 3), Rows()
    run = train(data, "b.reel", {"stop.max_epochs": 2}, model=model, loss=torch.nn.CrossEntropyLoss())
    rows, _ = predicted("b.reel", data, split="validation", model=model)
    assert [int(row["actual"]) for row in rows] == [int(data[int(row["id"]) - 1][1]) for row in rows]
    assert accuracy(rows) == pytest.approx(run["validation"]["accuracy"])


def test_rows_outside_the_training_range_are_counted_and_flagged_only_on_request(garden, capsys):
    reel, _ = garden
    low, high = case_fields(Reel(reel).run().header.data)[0].span
    heights = [1000] * 20 + [high + 0.05 * (high - low), high + 0.2 * (high - low), low - 0.2 * (high - low), ""]
    soils = ["peat", *["clay"] * 21, "peat", ""]
    new = table("new.csv", height=heights, width=np.linspace(0, 1, 24), soil=soils, kind=["fern"] * 24)
    rows, said = predicted(reel, new)
    assert "outside_training_range" not in rows[0]
    assert "outside the training range in 2 of 24 rows (line 23 and line 24): height (" in said
    assert "in 2 rows of new.csv (line 2 and line 24)" in said
    assert "in 2 of 24 rows (line 23 and line 24)" in " ".join(evaluate(reel, new)["warnings"])
    assert main(["predict", str(reel), str(new), "--out", "p.csv", "--flag-outside", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["rows"] == 24
    flags = [row["outside_training_range"] for row in read_csv("p.csv")]
    assert flags == ["soil unseen", *[""] * 20, "height too high", "height too low and soil unseen", ""]


def test_no_training_row_is_flagged_where_the_checks_see_only_a_sample():
    x = np.random.RandomState(0).lognormal(0, 2, (3000, 30)).astype(np.float32)
    settings = {"data.test_fraction": 0.1, "data.memory_mb": 1, "stop.max_steps": 1, "training.batch_size": 256}
    train(npz(x=x, y=np.arange(3000) % 2), "a.reel", SMALL | settings)
    assert {row["outside_training_range"] for row in predicted("a.reel", split="train", flag_outside=True)[0]} == {""}


def test_a_typical_value_is_not_rounded_out_of_its_range():
    rare = np.where(np.arange(4000) % 2000, -0.0614, 17.3)
    path = table("rare.csv", rare=rare, width=np.linspace(0, 1, 4000), size=np.arange(4000) % 37 / 2)
    field = case_fields(prepared(path).description)[0]
    assert field.span[0] <= float(field.typical) < -0.03


def test_a_typed_case_gets_the_answer_of_the_same_row_in_a_file(garden):
    reel, _ = garden
    predictor = Predictor(builder(), Reel(reel), None)
    header = predictor.run.header
    assert [(each.name, each.categories) for each in case_fields(header.data)][1:] == [
        ("width", ()),
        ("soil", ("clay", "löss", "sand")),
    ]
    expected = predicted(reel, table("new.csv", height=[1200.5] * 2, width=["", 0.5], soil=["sand", ""]))[0]
    typed = [("1.200,5", " ", "SAND"), ("1200,5", "-99", "sand"), ("1,200.5", ",5", "")]
    for texts, row in zip(typed, [expected[0], *expected], strict=True):
        case = typed_case(
            header.data, dict(zip(("height", "width", "soil"), texts, strict=True)), new_reading(header.recipe, {})
        )
        [found] = predictor.of_rows(NewRows(case, header.data))
        assert dict(found.answers)["probability_fern"] == pytest.approx([float(row["probability_fern"])], rel=1e-5)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        *[("3,5 KG", 3.5), ("0,125", 0.125), ("1.234", 1.234), ("1 234,5", 1234.5), ("1,234,567", 1234567)],
        *[("\N{MINUS SIGN}2e3", -2000), ("1,234", "could be 1.234 or 1234"), ("3 g", "takes a number")],
        *[("1,2,3", "takes a number"), ("inf", "takes a number"), ("1_0", "takes a number")],
    ],
)
def test_a_typed_number_is_read_as_it_is_meant_or_not_at_all(text, meant):
    field = CaseField(name="mass", typical="", unit="kg")
    if isinstance(meant, str):
        with pytest.raises(InputError, match=meant):
            field.number(text)
    else:
        assert field.number(text) == meant


def test_fixed_test_rows_are_declared_beside_their_scores_and_new_data_knows_nothing_of_them():
    data, test = plants(), plants("other.csv", 30)
    fixes = {"samples.exclude": ["test:2", 2], "samples.relabel": {"test:3": "vine"}}
    train(data, "a.reel", SHORT | {"data.test_path": str(test)} | fixes)
    sheet = sheet_of_split(Predictor(builder(), Reel(Path("a.reel")), None), "test")
    first = {column.heading: column.text(0) for column in sheet.columns}
    assert (sheet.rows, first["Line"], first["Actual"], first["kind"]) == (29, "test:3", "vine", "moss")
    assert sheet.results.caveat in sheet.warnings
    found = evaluate("a.reel", test)
    assert (found["rows"], sheet.results.caveat in found["warnings"]) == (30, False)
