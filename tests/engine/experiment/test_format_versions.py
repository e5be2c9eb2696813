"""A file of each format version, as that version wrote it, opens whole. These files are never made again."""

import json
import shutil
from pathlib import Path

import pytest
from samples import ROOT, untimed_metrics

from trainreel.engine import branch, export_weights, read_summary, resume
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.experiment.tables import FORMAT_VERSION


def copy_format(version):
    for name in ("experiment.reel", "data.csv", "expected.json"):
        shutil.copy(ROOT / "tests" / "formats" / str(version) / name, ".")


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_it_opens_exports_resumes_and_branches(version):
    copy_format(version)
    expected = json.loads(Path("expected.json").read_text())
    assert Reel(Path("experiment.reel")).run_ids() == [run["run"] for run in expected]
    for run in expected:
        summary, number = read_summary("experiment.reel", run=run["run"]), run["run"]
        assert untimed_metrics("experiment.reel", run=number)["loss"].tolist() == run.pop("losses")
        assert {key: summary[key] for key in run} == run
        if summary["recipe"] is None:  # a watched loop or an imported log
            continue
        exported = export_weights("experiment.reel", "w.safetensors", weights="last", run=number)
        assert exported["weights_sha256"] == run["weights_sha256"]
        again = branch("experiment.reel", 5, keep_edits=True, run=number)
        assert again["train"] == pytest.approx(run["train"], rel=1e-4)  # another machine may round otherwise
        assert resume("experiment.reel", {"stop.max_steps": 20}, run=number)["steps"] == 20


def test_what_format_2_added_is_read_back():
    copy_format(2)
    reel = Reel(Path("experiment.reel"))
    artifact, watched = reel.artifact(1, "example"), reel.run(3)
    assert (artifact.values, artifact.arrays["ids"].tolist()) == ({"threshold": 0.25}, [2, 5])
    assert reel.groups()["two loops"].definition == {"vary": {"knobs.beta": [1, 2]}}
    assert (watched.metadata.group, watched.metadata.place) == ("two loops", {"candidate": 0})
    assert (watched.why_not("steer"), watched.live_settings) == ("", ["knobs.beta"])
    assert watched.measurements[0].source == "machine"
    assert untimed_metrics(reel.path, run=4)["step"].tolist() == [0, 50, 900]
    assert reel.draft()["model.hidden"] == (3,)
