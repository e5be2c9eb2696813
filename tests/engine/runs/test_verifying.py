from pathlib import Path

import pytest
import torch
from samples import BUSY, EDITS, alter, blobs, npz
from torch import nn

from trainreel.engine import train, verify
from trainreel.engine.experiment import store
from trainreel.engine.experiment.reel import read_outcome, rewrite
from trainreel.engine.settings.recipe import Edit

RECIPE = BUSY | {"stop.max_steps": 30}


def test_a_steered_run_verifies_and_its_file_is_not_touched():
    run = train(npz(), "a.reel", RECIPE, edits=EDITS)
    content, verdict = Path("a.reel").read_bytes(), verify("a.reel")
    assert (verdict["verified"], verdict["replayed_sha256"]) == (True, run["weights_sha256"])
    assert Path("a.reel").read_bytes() == content


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE edits SET body = CAST(replace(body, '0.01', '0.02') AS BLOB)",
        "UPDATE edits SET step = 11 WHERE step = 10",
        "DELETE FROM edits WHERE step = 10",
    ],
)
def test_an_altered_edit_log_fails(statement):
    train(npz(), "a.reel", RECIPE, edits=EDITS)
    alter("a.reel", statement)
    verdict = verify("a.reel")
    assert not verdict["verified"]
    assert "edits" in verdict["message"]


@pytest.mark.parametrize(("step", "first_difference"), [(20, 22), (29, None)])
def test_an_edit_forged_with_its_checksums_fails_in_the_replay(step, first_difference):
    train(npz(), "a.reel", RECIPE, edits=EDITS)
    with store.transaction(Path("a.reel"), write=True) as rows:
        rows.put("edits", 1, step, Edit.read(step, "optimizer.learning_rate", 0.011).model_dump_json().encode())
        rewrite(rows, "outcomes", 1, read_outcome(rows, 1).model_copy(update={"tally": rows.tally(1)}))
    verdict = verify("a.reel")
    assert (verdict["verified"], verdict["first_difference"]) == (False, first_difference)


def test_altered_data_fails():
    train(npz(), "a.reel", RECIPE)
    x, y = blobs()
    x[17, 2] += 0.001
    npz(x=x, y=y)
    verdict = verify("a.reel")
    assert not verdict["verified"]
    assert "data has changed" in verdict["message"]


class Unseeded(nn.Linear):
    noise = torch.Generator().manual_seed(0)

    def forward(self, x):
        return super().forward(x + torch.randn(x.shape, generator=self.noise))


def test_code_that_is_not_deterministic_is_found_out():
    train(blobs(), "a.reel", {"stop.max_steps": 5}, model=Unseeded(4, 3))
    verdict = verify("a.reel", data=blobs(), model=Unseeded(4, 3))
    assert (verdict["verified"], verdict["first_difference"]) == (False, 1)
