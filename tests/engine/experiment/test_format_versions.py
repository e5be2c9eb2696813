"""A file of each format version, as that version wrote it, opens whole. These files are never made again."""

import json
import shutil
from pathlib import Path

import pytest
from samples import ROOT, untimed_metrics

from trainreel.engine import branch, export_weights, read_summary, resume
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.experiment.store import FORMAT_VERSION


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_it_opens_exports_resumes_and_branches(version):
    shutil.copytree(ROOT / "tests" / "formats" / str(version), ".", dirs_exist_ok=True)
    expected = json.loads(Path("expected.json").read_text())
    assert Reel(Path("experiment.reel")).run_ids() == [run["run"] for run in expected]
    for run in expected:
        summary, number = read_summary("experiment.reel", run=run["run"]), run["run"]
        assert untimed_metrics("experiment.reel", run=number)["loss"].tolist() == run.pop("losses")
        assert {key: summary[key] for key in run} == run
        exported = export_weights("experiment.reel", "w.safetensors", weights="last", run=number)
        assert exported["weights_sha256"] == run["weights_sha256"]
        again = branch("experiment.reel", 5, keep_edits=True, run=number)
        assert again["train"] == pytest.approx(run["train"], rel=1e-4)  # another machine may round otherwise
        assert resume("experiment.reel", {"stop.max_steps": 20}, run=number)["steps"] == 20
