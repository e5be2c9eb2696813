"""An address, or scp's spelling of one, where only a path of this machine will do."""

from pathlib import Path

import pytest
from samples import ROOT, npz

import trainreel
from trainreel.engine import InputError
from trainreel.engine.files import scp_as_address

ADDRESS = "ssh://gpu-box/~/runs/a.reel"


def csv_log():
    Path("metrics.csv").write_text("step,loss\n0,1\n1,0.5\n")
    return "metrics.csv"


@pytest.mark.parametrize(
    "call",
    [
        lambda: trainreel.read_runs(ADDRESS),
        lambda: trainreel.import_logs(ADDRESS, "a.reel"),
        lambda: trainreel.import_logs(csv_log(), ADDRESS),
        lambda: trainreel.train(npz(), ADDRESS),
        lambda: trainreel.train(ADDRESS.replace(".reel", ".csv"), "a.reel"),
        lambda: trainreel.export_weights(ROOT / "tests/formats/2/experiment.reel", ADDRESS + ".pt", run=1),
    ],
)
def test_an_address_is_refused_with_the_way_to_do_it_there(call):
    with pytest.raises(InputError, match=r"Only `trainreel open` takes .* path runs/a\..*`ssh gpu-box trainreel "):
        call()
    assert not Path("ssh:").exists()


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("gpu-box:runs/a.reel", ADDRESS),
        ("gpu-box:~/runs/a.reel", ADDRESS),
        ("ada@gpu-box:/data/a.reel", "ssh://ada@gpu-box/data/a.reel"),
        *[(text, None) for text in (ADDRESS, "C:/a.reel", "model.py:Net", "runs/12:30.reel", "https://a.b/c")],
    ],
)
def test_only_what_scp_would_take_is_respelled(text, address):
    assert scp_as_address(text) == address


def test_a_missing_file_in_scps_spelling_is_told_its_address():
    with pytest.raises(InputError, match=f"write it as {ADDRESS}"):
        trainreel.read_summary("gpu-box:runs/a.reel")
