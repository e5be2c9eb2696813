"""Runs that the first release made of users' code still take their steps as they did."""

import runpy
import shutil

import pytest
from samples import ROOT

from trainreel import branch, read_metrics

FORMAT_1 = ROOT / "tests" / "formats" / "1"
made = runpy.run_path(str(FORMAT_1 / "own_code.py"))


@pytest.mark.parametrize(("number", "case"), list(enumerate(made["CASES"], 1)))
def test_a_stored_run_takes_the_steps_that_it_took(number, case):
    shutil.copy(FORMAT_1 / "own_code.reel", "a.reel")
    recorded = read_metrics("a.reel", run=number)["loss"]
    branch("a.reel", 0, run=number, trust_code=True, **made["objects"](case))
    assert read_metrics("a.reel")["loss"] == pytest.approx(recorded, rel=1e-4)
