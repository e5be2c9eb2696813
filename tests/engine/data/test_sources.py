from pathlib import Path

import numpy as np
import pytest

from trainreel.engine.data.prepare.opening import open_data
from trainreel.engine.progress import ignore_progress
from trainreel.engine.settings.recipe_files import recipe_for


def write(name, spelling, sources):
    random = np.random.default_rng(0)
    rows = [f"{spelling.format(row % sources)},{random.normal():.3f},{random.normal():.3f}" for row in range(60)]
    Path("a.csv").write_text("\n".join([f"{name},x,target", *rows]))


def remedies(settings):
    findings = open_data(recipe_for("a.csv", settings)).prepare(ignore_progress).description.findings
    return [finding.remedies[0].changes for finding in findings if finding.kind == "sources"]


@pytest.mark.parametrize(("name", "spelling"), [("patient", "P{}"), ("Subject ID", "{}")])
def test_a_column_of_sources_is_offered_as_the_group_and_that_ends_the_warning(name, spelling):
    write(name, spelling, 15)
    (changes,) = remedies({})
    assert changes["data.group"] == name
    assert remedies(changes) == []


@pytest.mark.parametrize(("name", "sources"), [("ward", 15), ("patient", 60), ("patient", 3)])
def test_other_columns_are_not(name, sources):
    write(name, "P{}", sources)
    assert remedies({}) == []
