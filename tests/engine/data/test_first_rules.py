"""A stored run goes on reading its table as it did, even where that was wrong."""

from pathlib import Path

import pytest
from misread import MISREAD
from samples import prepared

from trainreel.engine.data.prepare.opening import open_data
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.progress import ignore_progress
from trainreel.engine.settings.recipe_files import recipe_for

STORED = Path(__file__).parents[2] / "formats" / "1" / "experiment.reel"
FINGERPRINTS = {
    "ARFF": "8da8600475851c51",
    "Orange": "9a11b7d18414aa8d",
    "two forms of a letter": "cb9fc62f810fe3fd",
    "a unit": "494201eb4d39ceb8",
    "a row of dashes": "9fc5d94cfde85104",
    "libsvm": "6ae2d6ffafe9a67e",
    "a hidden sheet": "f2e6246f97dfeeb8",
}
"""The start of each fingerprint that format 1's release stored."""


@pytest.mark.parametrize("case", MISREAD)
def test_a_plan_of_the_first_release_reads_what_that_release_read(case):
    name = MISREAD[case]()
    Path("old.reel").write_bytes(STORED.read_bytes())
    recipe = recipe_for(name, {}).model_copy(update={"plan": Reel(Path("old.reel")).run().header.plans[0]})
    assert open_data(recipe).prepare(ignore_progress).description.fingerprint.startswith(FINGERPRINTS[case])
    assert not prepared(name).description.fingerprint.startswith(FINGERPRINTS[case])
