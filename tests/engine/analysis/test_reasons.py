import json
from pathlib import Path

import numpy as np
import pytest
import torch
from cross_validated import cross_validate
from planted import ADAM, LEARNS, PATCH, STRETCH, doses, marked, patches, stretches
from samples import blobs, builder, npz, read_csv, table
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.utils.class_weight import compute_sample_weight
from torch import nn

from trainreel import calibrate, evaluate, train
from trainreel.cli.main import main
from trainreel.engine import InputError
from trainreel.engine.analysis.examining import rebuilt, stored_weights
from trainreel.engine.analysis.inspector import RunInspector
from trainreel.engine.analysis.reasons import choosing, importance
from trainreel.engine.analysis.reasons.explaining import explain
from trainreel.engine.analysis.reasons.records import CURVE_LIMIT, IMPORTANCE_LIMIT, MAP_LIMIT
from trainreel.engine.errors import Cancelled
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.export.answering import predict_rows, stored_task
from trainreel.engine.runs.building import Builder
from trainreel.engine.settings.recipe_files import recipe_for
from trainreel.engine.training.commands import CommandQueue

ALL_ROWS = LEARNS | {"data.validation_fraction": 0}


class Stored(RegressorMixin, BaseEstimator):
    """The model of a.reel as scikit-learn takes one. `encode` makes rows as they are stored."""

    def __init__(self, encode=np.asarray):
        self.encode = encode
        run = (reel := Reel(Path("a.reel"))).run()
        with rebuilt(run, stored_weights(reel, run, None).weights, trust_code=False) as self.model_:
            self.task_ = stored_task(run)

    def fit(self, x, y):
        return self

    def predict(self, x):
        return predict_rows(self.model_, self.task_, self.encode(x))


def report():
    assert main(["export", "a.reel", "report.html"]) == 0
    return Path("report.html").read_text("utf-8").replace("&#39;", "'")


def heat(entry, shape):
    """A map from JSON, for the answered class, with a value for each pixel."""
    cells = np.array(entry["values"][entry["predicted"]])
    return np.kron(cells, np.ones(entry["cell"]))[tuple(map(slice, shape))]


def assert_lit(entry, shape, place):
    values, inside = heat(entry, shape), np.zeros(shape, bool)
    inside[place] = True
    assert values[inside].max() == values.max()
    assert values[inside].mean() > 3 * np.abs(values[~inside]).mean()


def test_importance_names_the_two_planted_columns_everywhere(capsys):
    train(doses(), "a.reel", LEARNS)
    assert main(["evaluate", "a.reel", "--importance", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found == evaluate("a.reel", importance=True)
    assert "importance" not in evaluate("a.reel")
    for each in (found, evaluate("a.reel", doses("new.csv", seed=1), importance=True)):
        first, second, *others = each["importance"].items()
        assert {first[0], second[0]} == {"dose", "ward"}
        assert (len(others), second[1] > 10 * max(abs(value) for _, value in others)) == (3, True)
    assert 0 < found["importance_sd"]["dose"] < found["importance"]["dose"] / 3

    dose, ward = (found["response_curves"][name] for name in ("dose", "ward"))
    assert (dose["values"][0], dose["values"][-1]) == pytest.approx((100, 500), abs=15)
    assert dose["mean"]["ill"][0] < 0.1 < 0.9 < dose["mean"]["ill"][-1]
    assert (dose["low"]["ill"][10] < 0.2, dose["high"]["ill"][10] > 0.8) == (True, True)
    assert (ward["values"], np.argmax(ward["mean"]["ill"])) == (["east", "north", "west"], 0)
    assert (sum(dose["shares"]), sum(ward["shares"])) == pytest.approx((1, 1))

    assert main(["evaluate", "a.reel", "--importance", "--split", "train"]) == 0
    printed = capsys.readouterr().out
    assert printed.index("  dose\n") < printed.index("  age\n")
    assert (IMPORTANCE_LIMIT in printed, "only memorised" in printed) == (True, True)
    page = report()
    assert all(words in page for words in (IMPORTANCE_LIMIT, CURVE_LIMIT, "Probability of 'ill', by ward"))


def test_importance_of_classes_is_scikit_learns_with_a_category_moved_whole():
    train(doses(rows=150), "a.reel", ALL_ROWS | {"training.seed": 7})
    rows, preprocessing = read_csv("doses.csv"), Reel(Path("a.reel")).run().header.data.preprocessing
    names, categories = preprocessing.inputs, preprocessing.categories
    x = np.array([[categories[n].index(row[n]) if n in categories else float(row[n]) for n in names] for row in rows])
    y = np.array([preprocessing.classes.index(row["state"]) for row in rows])

    def one_hot(x):
        wide = [
            np.eye(len(categories[n]))[x[:, i].astype(int)] if n in categories else x[:, [i]]
            for i, n in enumerate(names)
        ]
        return np.hstack(wide)

    def score(model, x, y):
        return np.average(model.predict(x)[np.arange(len(y)), y], weights=compute_sample_weight("balanced", y))

    expected = permutation_importance(Stored(one_hot), x, y, scoring=score, random_state=7)
    found = evaluate("a.reel", importance=True)
    assert [found["importance"][name] for name in names] == pytest.approx(expected.importances_mean, abs=1e-6)
    assert [found["importance_sd"][name] for name in names] == pytest.approx(expected.importances_std, abs=1e-6)


def test_importance_and_curves_of_several_targets_are_scikit_learns():
    x = (50 + 10 * blobs(120)[0]).astype(float)
    y = np.column_stack([1000 * x[:, 3], x[:, 1] ** 2 / 1e3])
    train(npz(x=x, y=y), "a.reel", ALL_ROWS)
    found, names = evaluate("a.reel", importance=True), [f"x[{i}]" for i in range(4)]
    expected = permutation_importance(Stored(), x, y, random_state=0)
    assert [found["importance"][name] for name in names] == pytest.approx(expected.importances_mean, abs=1e-5)
    assert set(list(found["importance"])[:2]) == {"x[1]", "x[3]"}
    curve = found["response_curves"]["x[3]"]
    theirs = partial_dependence(Stored(), x, [3], custom_values={3: curve["values"]})["average"]
    assert np.array(list(curve["mean"].values())) == pytest.approx(theirs, rel=1e-5)


def test_curves_follow_the_calibration():
    train(doses(), "a.reel", LEARNS | {"stop.max_steps": 8})
    before = evaluate("a.reel", importance=True)["response_curves"]["dose"]["mean"]
    calibrate("a.reel", positive="well", probabilities=True)
    after = evaluate("a.reel", importance=True)["response_curves"]["dose"]["mean"]
    assert (list(before), list(after)) == (["ill"], ["well"])
    assert after["well"][0] > after["well"][-1]
    assert np.ptp(after["well"]) > np.ptp(before["ill"]) + 0.02  # so few steps leave a model too unsure


def test_a_sample_of_many_rows_keeps_a_rare_class_and_is_declared(monkeypatch, capsys):
    x = blobs(3000)[0]
    train(
        npz(x=x, y=(x[:, 2] > np.sort(x[:, 2])[-16]).astype(int)),
        "a.reel",
        ALL_ROWS | {"training.class_weights": "balanced"},
    )
    whole = evaluate("a.reel", importance=True)
    monkeypatch.setattr(importance, "_MOST_ROWS", 100)
    sampled = evaluate("a.reel", importance=True)
    assert (whole["importance_rows"], sampled["importance_rows"]) == (2000, 100)
    assert sampled["importance"]["x[2]"] == pytest.approx(whole["importance"]["x[2]"], abs=0.05)
    assert whole["importance"]["x[2]"] > 0.2
    assert main(["evaluate", "a.reel", "--importance"]) == 0
    assert "a sample of 100 of the 3,000 rows" in capsys.readouterr().out


def test_each_label_has_its_own_importance():
    x = blobs(200)[0]
    train(npz(x=x, y=(x[:, [0, 3]] > 0.3).astype(float)), "a.reel", LEARNS | {"data.task": "multilabel"})
    inspector = RunInspector(builder(), Reel(Path("a.reel")), 1)
    found = explain(inspector, inspector.results("validation", "last"), "last", columns=True).importance
    assert [found.ranked(label)[0].name for label in (0, 1)] == ["x[0]", "x[3]"]


def test_a_final_model_is_explained_by_its_folds_on_their_own_rows():
    x, y = marked((50,), np.s_[20:24], rows=90)
    cross_validate(recipe_for(npz(x=x, y=y), LEARNS | {"stop.max_steps": 15}))
    final, folds = evaluate("a.reel", importance=True), [evaluate("a.reel", run=n, importance=True) for n in (1, 2, 3)]
    assert (final["split"], final["importance_rows"], len(final["response_curves"])) == ("out-of-fold", 90, 50)
    assert final["importance"]["x[21]"] == pytest.approx(np.mean([fold["importance"]["x[21]"] for fold in folds]))
    of_folds = {each["sample"]: each for fold in folds for each in fold["maps"]}
    shared = [each for each in final["maps"] if each["sample"] in of_folds]
    assert len(shared) >= 6
    for each in shared:
        assert heat(each, (50,)) == pytest.approx(heat(of_folds[each["sample"]], (50,)), abs=1e-4)


@pytest.mark.parametrize(
    ("data", "shape", "place", "ranked"), [(patches, (16, 20), PATCH, []), (stretches, (100,), STRETCH, ["channel 2"])]
)
def test_the_map_lights_what_carries_the_class(data, shape, place, ranked, capsys):
    train(data(), "a.reel", LEARNS | {"model.kind": "mlp", "optimizer.learning_rate": 0.003, "model.dropout": 0.2})
    found = evaluate("a.reel", importance=True)
    surest = found["maps"][-6:]
    assert {each["predicted"] for each in surest} == {"0", "1"}
    for each in surest:
        assert_lit(each, shape, place)
    assert list(found["importance"])[:1] == ranked
    assert main(["evaluate", "a.reel", "--importance"]) == 0
    printed = capsys.readouterr().out
    assert (MAP_LIMIT in printed, "report.html" in printed) == (True, True)
    page = report()
    assert (MAP_LIMIT in page, page.count('class="map"')) == (True, len(found["maps"]))


def test_a_named_sample_is_mapped_whichever_others_are_excluded():
    x, y = marked((60,), np.s_[20:24], rows=40)
    train(npz(x=x, y=y), "a.reel", ALL_ROWS | {"stop.max_steps": 2, "samples.exclude": [3, 7]})
    inspector = RunInspector(builder(), Reel(Path("a.reel")), 1)
    found = inspector.results("train", "last")
    reasons = explain(inspector, found, "last", columns=False, mapped=[inspector.row_named(found, "Row 25")])
    [saliency] = reasons.maps
    assert (saliency.sample.name, saliency.sample.trace[0]) == ("row 25", pytest.approx(x[24], abs=1e-5))
    with pytest.raises(InputError, match="not among these rows"):
        inspector.row_named(found, "7")


class Awkward(nn.Module):
    """It finds a bright patch anywhere, with no gradient to its input, which it changes. It takes channels last."""

    def __init__(self):
        super().__init__()
        self.head = nn.Sequential(nn.BatchNorm1d(1), nn.Linear(1, 2))

    def forward(self, x):
        levels = x.mul_(10).round_().detach()[..., 0]
        return self.head(nn.functional.avg_pool2d(levels, 3, 1).flatten(1).amax(1, keepdim=True))


def test_the_map_follows_a_patch_that_moves_for_a_model_with_no_gradient():
    x, y = torch.randn(120, 32, 32, 2) / 3, torch.arange(120) % 2
    places = [np.s_[row : row + 4, column : column + 4] for row, column in torch.randint(28, (120, 2)).tolist()]
    for image, place in zip(x[1::2], places[1::2], strict=True):
        image[place] += 3
    own = {"data": (x, y), "model": Awkward()}
    train(own["data"], "a.reel", ADAM, model=own["model"])
    found = [each for each in evaluate("a.reel", importance=True, **own)["maps"] if each["predicted"] == "1"]
    assert len(found) >= 3
    for each in found:
        assert_lit(each, (32, 32), places[int(each["sample"].split()[1]) - 1])


def test_a_users_own_step_is_the_way_to_the_answers():
    def step(model, batch):
        output = model(batch[0].flip(1))
        return {"loss": nn.functional.cross_entropy(output, batch[1]), "output": output}

    x = torch.randn(200, 4)
    own = {"model": nn.Linear(4, 2), "training_step": step}
    settings = ADAM | {"data.task": "classification"}
    train(data := (x, (x[:, 0] > 0).long()), "a.reel", settings, **own)
    assert next(iter(evaluate("a.reel", data, importance=True, **own)["importance"])).endswith("[0]")


def test_it_shows_progress_and_can_be_cancelled():
    train(doses(), "a.reel", LEARNS | {"stop.max_steps": 1})
    commands, shares = CommandQueue(), []

    def listen(event):
        if getattr(event, "name", "") == "Shuffling the columns":
            shares.append(event.share)
            if event.share > 0.5:
                commands.stop()

    inspector = RunInspector(Builder(commands, listen), Reel(Path("a.reel")), 1)
    with pytest.raises(Cancelled):
        explain(inspector, inspector.results("validation", "last"), "last", columns=True)
    assert (shares == sorted(shares), shares[0], shares[-1] < 0.6) == (True, 0, True)


def test_what_cannot_be_explained_is_refused_and_left_out_of_the_report():
    x = blobs(40, columns=64)[0].reshape(40, 8, 8)
    train(npz(x=x, y=x), "a.reel", {"stop.max_steps": 1, "model.kind": "mlp"})
    with pytest.raises(InputError, match="answers with a class, labels or a few numbers"):
        evaluate("a.reel", importance=True)
    assert "Reasons" not in report()


def test_very_many_columns_are_left_out_of_the_report_and_then_refused(monkeypatch):
    x, y = blobs(30, columns=201)
    train(table(**{f"c{i}": x[:, i] for i in range(201)}, kind=y), "a.reel", {"stop.max_steps": 1})
    assert "The importance of 201 columns takes long" in report()
    monkeypatch.setattr(choosing, "MOST_COLUMNS", 200)
    assert "up to 200 columns" in report()
