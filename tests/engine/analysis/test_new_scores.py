import json
from pathlib import Path

import numpy as np
import pytest
import torch
from samples import SMALL, blobs, image, image_folders, npz, plants, read_csv, table

import trainreel
from trainreel import InputError, evaluate, train
from trainreel.cli.main import main

SHORT = SMALL | {"stop.max_epochs": 3}


def scores(found):
    return {name: value for name, value in found.items() if name not in ("split", "warnings")}


def rewritten(rows, name="new.csv", **changed):
    return table(name, **{column: [row[column] for row in rows] for column in rows[0]} | changed)


@pytest.fixture(scope="module")
def screening(tmp_path_factory):
    """A run on two uneven classes, with its test rows and their scores. The training file is gone."""
    folder = tmp_path_factory.mktemp("screening")
    rows = read_csv(plants(folder / "all.csv", 210, classes=("well", "ill", "well")))
    data, test = rewritten(rows[:160], folder / "a.csv"), rewritten(rows[160:], folder / "b.csv")
    settings = {"data.test_path": str(test), "stop.monitor": "balanced_accuracy", "model.batch_norm": True}
    train(data, reel := folder / "a.reel", SHORT | settings)
    trainreel.calibrate(reel, positive="ill", threshold=0.3)
    expected = scores(evaluate(reel, split="test"))
    data.unlink()
    return reel, rows[160:], expected


def test_a_copy_of_the_test_rows_gets_the_test_scores_without_the_training_data(screening, capsys):
    reel, rows, expected = screening
    assert main(["evaluate", str(reel), str(rewritten(rows)), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (scores(found), found["split"]) == (expected, "new")
    assert (found["threshold"], found["rows"]) == (0.3, 50)
    assert evaluate(reel, rewritten(rows[:1]))["rows"] == 1


def test_the_target_is_matched_as_people_write_it(screening):
    reel, rows, expected = screening
    written = [{"Kind ": f" {row['kind'].upper()}"} | {k: v for k, v in row.items() if k != "kind"} for row in rows]
    found = evaluate(reel, rewritten(written))
    assert scores(found) == expected
    assert "read ILL as ill and WELL as well" in " ".join(found["warnings"])
    renamed = rewritten([{key.replace("kind", "diagnosis"): value for key, value in row.items()} for row in rows])
    with pytest.raises(InputError, match=r"new.csv has no kind, so there is nothing to score.*data.target.*predict"):
        evaluate(reel, renamed)
    assert scores(evaluate(reel, renamed, {"data.target": "Diagnosis"})) == expected


def test_rows_with_no_target_or_an_unknown_class_are_named_and_not_scored(screening):
    reel, rows, _ = screening
    kinds = ["", "unsure", "NA", "unsure", *(row["kind"] for row in rows[4:])]
    found = evaluate(reel, rewritten(rows, kind=kinds))
    assert scores(found) == scores(evaluate(reel, rewritten(rows[4:])))
    said = " ".join(found["warnings"])
    assert "no target are not scored: 2 in all (line 2 and line 4)" in said
    assert "never saw, 'unsure', are not scored: 2 in all (line 3 and line 5). The model knows 'ill' and 'well'" in said


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("", {}, "No row of new.csv has a value for kind"),
        ("1", {}, "has only the classes '1'.*knows 'ill' and 'well'"),
        ("ill", {"split": "test"}, "Either new data or a split"),
        ("ill", {"settings": {"optimizer.rho": 0.5}}, "does not apply to new data"),
    ],
)
def test_what_cannot_be_scored_is_refused(screening, kind, options, message):
    reel, rows, _ = screening
    with pytest.raises(InputError, match=message):
        evaluate(reel, rewritten(rows, kind=[kind] * len(rows)), **options)


def test_numbers_as_classes_match_however_they_are_written_and_training_rows_are_pointed_out():
    x, y = blobs(classes=2)
    train(table(a=x[:, 0], b=x[:, 1], label=y), "a.reel", SHORT | {"data.validation_fraction": 0})
    expected = evaluate("a.reel", split="train")
    for labels in (y.astype(float), y.astype(bool), [f"{each}.00" for each in y]):
        found = evaluate("a.reel", table("new.csv", label=labels, b=x[:, 1], a=x[:, 0]))
        assert scores(found) == scores(expected)
    assert "flatter the scores: 60 of 60 (line 2, line 3," in " ".join(found["warnings"])
    found = evaluate("a.reel", table("new.csv", a=x[:, 0] + 0.01, b=x[:, 1], label=["pending", *y[1:]]))
    assert (found["rows"], "flatter" in " ".join(found["warnings"])) == (59, False)


@pytest.mark.parametrize(
    "target",
    [lambda x: 100 * x[:, :2], lambda x: (x[:, :3] > 0.3).astype(int), lambda x: np.eye(3)[x[:, :3].argmax(1)]],
    ids=["numbers", "labels", "one-hot"],
)
def test_arrays_are_scored_as_their_test_split_is(target):
    x, _ = blobs(80)
    y = target(x)
    train(npz(x=x[:60], y=y[:60], x_test=x[60:], y_test=y[60:]), "a.reel", SHORT)
    expected = scores(evaluate("a.reel"))
    assert scores(evaluate("a.reel", npz("new.npz", features=x[60:], labels=y[60:]))) == expected
    assert scores(evaluate("a.reel", "data.npz", {"data.inputs": "x_test"})) == expected
    with pytest.raises(InputError, match="has 7 values, but the target had"):
        evaluate("a.reel", npz("new.npz", x=x, y=np.zeros((80, 7))))


def test_tags_and_a_regressions_cells_are_read_as_in_training():
    x, _ = blobs()
    tags = [";".join(name for name, value in zip("pqr", row, strict=False) if value > 0) or "r" for row in x]
    data = table(a=x[:, 0], b=x[:, 1], cost=[f"{value:.2f} kg" for value in x[:, 2]], tags=tags)
    whole = SHORT | {"data.validation_fraction": 0, "data.inputs": ["a", "b"]}
    for settings in ({"data.target": "tags", "data.task": "multilabel"}, {"data.target": "cost"}):
        train(data, "a.reel", whole | settings)
        assert scores(evaluate("a.reel", data)) == scores(evaluate("a.reel", split="train"))
    with pytest.raises(InputError, match=r"cost is in g in new\.csv, but in kg in training"):
        evaluate("a.reel", table("new.csv", a=x[:, 0], b=x[:, 1], cost=[f"{n} g" for n in range(60)]))


def test_images_are_scored_by_their_folders_or_by_a_table():
    train(image_folders(), "a.reel", SHORT | {"data.validation_fraction": 0, "model.kind": "mlp"})
    expected = scores(evaluate("a.reel", split="train"))
    new = image_folders("new", classes=("Dark", "LIGHT"))
    image("new/stray.png", np.zeros((10, 16, 3), np.uint8))
    found = evaluate("a.reel", new)
    assert scores(found) == expected
    assert "no target are not scored: 1 in all (stray.png)" in " ".join(found["warnings"])
    files = sorted(path.relative_to(new).as_posix() for path in new.glob("*/*.png"))
    listed = table("new/truth.csv", file=files, shade=[name.split("/")[0] for name in files])
    assert scores(evaluate("a.reel", listed)) == expected
    for unlabelled in ("pictures/dark", "pictures/dark/0.png"):
        with pytest.raises(InputError, match=r"have no labels.*predict"):
            evaluate("a.reel", unlabelled)


def test_a_run_that_was_handed_its_data_scores_a_file_without_it():
    x, y = blobs()
    model, rows = torch.nn.Linear(4, 3), torch.utils.data.TensorDataset(torch.tensor(x), torch.tensor(y))
    train(rows, "a.reel", {"stop.max_epochs": 2, "data.validation_fraction": 0}, model=model)
    expected = scores(evaluate("a.reel", rows, model=model))
    assert scores(evaluate("a.reel", Path(npz(x=x, y=y)), model=model)) == expected
    with pytest.raises(InputError, match=r"trained with \(model\), and got none"):
        evaluate("a.reel", "data.npz")


def test_a_row_of_totals_is_not_scored_and_a_gap_in_the_first_row_makes_no_header():
    x = np.random.RandomState(0).uniform(1, 2, (30, 4)).round(2) * [1, 10, 100, 1000]
    data = table(site=["northern", "southern"] * 15, **dict(zip("abcd", x.T, strict=True)))
    train(data, "a.reel", SHORT | {"data.validation_fraction": 0, "data.task": "regression"})
    Path("new.csv").write_text(data.read_text() + ",".join(["Total", *map(str, x.sum(0))]) + "\n")
    found = evaluate("a.reel", "new.csv")
    assert scores(found) == scores(evaluate("a.reel", split="train"))
    assert "Rows that sum up the table are not scored: line 32." in found["warnings"]
    assert evaluate("a.reel", rewritten(read_csv(data), a=["n/a", *x[1:, 0]]))["rows"] == 30
