"""The progress bar and the tables of a notebook, in a real IPython shell whose outputs are kept."""

import builtins
import copy
import json
import pickle  # noqa: TID251  (as a user would, on their own summary)
import re
import sys
from contextlib import closing
from html import escape
from pathlib import Path
from xml.etree import ElementTree

import IPython
import numpy as np
import pytest
from IPython.core.displaypub import CapturingDisplayPublisher
from IPython.core.interactiveshell import InteractiveShell
from samples import SMALL, npz
from thread_worker import use_thread_worker
from traitlets.config import Config

from trainreel import branch, read_runs, read_summary, resume, sweep, train
from trainreel.engine.experiment.lock import holding
from trainreel.engine.experiment.metrics import MetricBlock, Series
from trainreel.engine.experiment.recorder import Recorder
from trainreel.engine.experiment.records import ExternalHeader, Measurement, Outcome, now
from trainreel.engine.export.charts import Chart
from trainreel.engine.monitoring import notebook
from trainreel.engine.sweeps import narrator

SHORT = SMALL | {"stop.max_steps": 20, "model.dropout": 0.2}
MARKUP = '<script>"&'


@pytest.fixture
def shell(monkeypatch, tmp_path):
    # A shell sets all of these, and by some of them other libraries tell that they are in one.
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    for module, names in ((sys, ("ps1", "ps2", "ps3")), (builtins, ("__IPYTHON__", "display"))):
        for name in names:
            monkeypatch.setattr(module, name, None, raising=False)
    config = Config({"HistoryManager": {"enabled": False}})
    shell = InteractiveShell(config=config, ipython_dir=str(tmp_path))
    shell.display_pub = CapturingDisplayPublisher()
    monkeypatch.setattr(IPython, "get_ipython", lambda: shell)
    monkeypatch.setattr(notebook, "REFRESH_SECONDS", 0)
    return shell


def html_of(shell, value):
    return shell.display_formatter.format(value)[0]["text/html"]


def charts_in(html):
    drawings = map(ElementTree.fromstring, re.findall(r"<svg.*?</svg>", html, re.DOTALL))
    return {drawing.get("aria-label"): drawing for drawing in drawings}


def test_one_bar_is_updated_in_place_and_changes_no_weight(shell, capsys):
    watched = train(npz(), "a.reel", SHORT, name=MARKUP)
    outputs = list(shell.display_pub.outputs)
    assert [output["update"] for output in outputs] == [False] + [True] * (len(outputs) - 1)
    assert len({output["transient"]["display_id"] for output in outputs}) == 1
    bars = [output["data"]["text/html"] for output in outputs]
    assert any(re.search(r'value="0\.\d*[1-9].*step \d+ of 20.*loss.*validation loss', bar) for bar in bars)
    assert re.search(f'value="1.0000".*{escape(MARKUP)}: {watched["message"]}', bars[-1])
    shell.display_formatter.active_types = ["text/plain"]  # as in a terminal
    plain = train(npz(), "a.reel", SHORT)
    assert (plain["weights_sha256"], type(plain), type(read_runs("a.reel"))) == (watched["weights_sha256"], dict, list)
    assert (shell.display_pub.outputs, capsys.readouterr().out) == (outputs, "")


def test_a_resume_and_a_branch_have_bars_and_so_has_a_run_that_fails(shell):
    train(npz(), "a.reel", SHORT)
    resume("a.reel", {"stop.max_steps": 22})
    branch("a.reel", 3)
    with pytest.raises(ZeroDivisionError):
        train(npz(), "a.reel", SHORT, post_epoch=lambda facts: 1 / 0)
    last = {output["transient"]["display_id"]: output["data"]["text/plain"] for output in shell.display_pub.outputs}
    _, resumed, branched, failed = last.values()
    assert resumed == "Run 1: The run reached its limit of 22 steps."
    assert branched.startswith("Run 2: The run reached")
    assert "ZeroDivisionError" in failed


def test_a_summary_shows_its_scores_and_curves_and_is_still_a_dict(shell):
    summary = train(npz(), "a.reel", SHORT, name=MARKUP, metrics=lambda output, target: {"<b>": output.mean()})
    html = html_of(shell, summary)
    assert f"accuracy {summary['validation']['accuracy']:.2%}" in html
    assert list(charts_in(html))[:3] == ["Loss", "Accuracy", "<b>"]
    assert "<script>" not in html
    assert "<b>" not in html.partition("<table>")[2]
    assert isinstance(summary, dict)
    assert json.loads(json.dumps(summary))["name"] == MARKUP
    for duplicate in (summary.copy(), copy.copy(summary), copy.deepcopy(summary), pickle.loads(pickle.dumps(summary))):
        assert (type(duplicate), duplicate) == (dict, summary)
    assert html_of(shell, read_summary("a.reel")) == html


def test_a_summary_keeps_to_its_own_steps_and_outlasts_its_file(shell, monkeypatch):
    summary = train(npz(), "a.reel", SHORT)
    html, path = html_of(shell, summary), Path("a.reel").resolve()
    resume("a.reel", {"stop.max_steps": 40})
    monkeypatch.chdir("..")
    assert html_of(shell, summary) == html
    path.unlink()
    without = html_of(shell, summary)
    assert (charts_in(without), "The curves cannot be shown" in without, "Validation" in without) == ({}, True, True)


def test_a_list_of_runs_shows_as_a_table(shell):
    train(npz(), "a.reel", SHORT, name=MARKUP)
    branch("a.reel", 3, name="second")
    runs = read_runs("a.reel")
    runs.reverse()
    rows = ElementTree.fromstring(re.search("<table>.*</table>", html_of(shell, runs), re.DOTALL)[0]).findall("tr")
    assert [[cell.text for cell in row[:2]] for row in rows] == [["2", "second"], ["1", MARKUP]]
    assert b"trainreel.engine" not in pickle.dumps(runs)


def test_a_million_steps_make_a_small_page_that_keeps_a_spike_and_a_logs_own_steps(shell):
    count, path = 10**6, Path("a.reel")
    loss = np.random.default_rng(0).random(count)
    loss[654_321] = 50
    metrics = {"loss": Series(loss, np.ones(count)), "step": Series(10.0 * np.arange(count), np.ones(count))}
    header = ExternalHeader(kind="imported", source="logs", started=now())
    with holding(path), closing(Recorder(path, header)) as recorder:
        recorder.create()
        recorder.add(MetricBlock(1, np.full(count, np.nan), np.zeros(count), metrics))
        for step in range(1, count, 200):
            recorder.add(Measurement(step=step, epoch=0, seconds=0, source="validation", values={"loss": loss[step]}))
        recorder.end(Outcome(stop_reason="finished"))
    html = html_of(shell, read_summary(path))
    [chart] = charts_in(html).values()
    assert len(html) < 40_000
    assert "8,000,000" in [text.text for text in chart.iter("text")]
    points = re.findall(
        r"[ML](\S+) ([\d.]+)", " ".join(line.get("d") for line in chart if line.get("class") == "steps")
    )
    x, y = min(((float(x), float(y)) for x, y in points), key=lambda point: point[1])
    assert ((x - Chart.LEFT) / (Chart.RIGHT - Chart.LEFT), y < 25) == (pytest.approx(0.654, abs=0.01), True)


def test_a_sweep_has_one_bar_and_shows_as_a_table(shell, monkeypatch):
    use_thread_worker(monkeypatch)
    monkeypatch.setattr(narrator, "REFRESH_SECONDS", 0)
    names = [str(npz(name)) for name in ("a&b.npz", "c.npz")]
    result = sweep(names[0], "a.reel", SHORT, vary={"data.path": names})
    outputs = shell.display_pub.outputs
    assert len({output["transient"]["display_id"] for output in outputs}) == 1
    assert any(" of 2 runs" in output["data"]["text/plain"] for output in outputs)
    assert outputs[-1]["data"]["text/plain"] == "The sweep has finished."
    html = html_of(shell, result)
    assert "a&amp;b.npz</td>" in html
    assert f">{result['best']['mean']['accuracy']:.2%}</td>" in html
    assert type(copy.copy(result)) is dict
