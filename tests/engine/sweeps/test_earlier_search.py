from pathlib import Path

import pytest
from thread_worker import use_thread_worker

import trainreel
from trainreel.cli.main import main
from trainreel.engine.experiment.sweep_record import SweepRecord
from trainreel.engine.monitoring.earlier_search import USED_TEST_ROWS, earlier_search
from trainreel.engine.settings.sweeps import Sweep
from trainreel.engine.sweeps.sweeper import Sweeper

RATE = "optimizer.learning_rate"
SHARE = {"data.test_fraction": 0.2, "stop.max_epochs": 1}


@pytest.fixture
def search(table):
    return SweepRecord(sweep=Sweep.read(table(SHARE), {RATE: "0.5|1"}))


def test_a_search_counts_for_its_own_data_and_knows_the_settings_that_it_tried(table, search):
    def after(settings):
        return earlier_search(Sweep.read(table(SHARE | settings), folds=2), [search])

    assert after({RATE: 0.5}).tried_the_settings
    assert not after({RATE: 0.7}).tried_the_settings
    assert after({"data.path": "other.csv"}) is None


def test_test_rows_are_used_unless_the_search_set_the_very_same_aside(table, search):
    def is_used(settings, **counts):
        return earlier_search(Sweep.read(table(SHARE | settings), **counts), [search]).used_test_rows

    assert not is_used({}, folds=2, seeds=2)
    assert not is_used({"training.seed": 5, "data.split_seed": 0}, seeds=2)
    assert not is_used({"data.test_fraction": 0}, folds=2)
    assert is_used({"training.seed": 5}, folds=2)
    assert is_used({"data.test_fraction": 0.3}, folds=2)
    assert is_used({}, seeds=2)  # a repeat draws a test share for each seed


def test_a_single_run_is_told_and_so_is_the_reader_of_its_report(search, monkeypatch):
    use_thread_worker(monkeypatch)
    assert Sweeper(Path("a.reel"), lambda event: None).start(search.sweep).earlier_search is None
    runs = [trainreel.train("rows.csv", "a.reel", SHARE | {"training.seed": seed}) for seed in (0, 1)]
    assert [{"step": 0, "text": USED_TEST_ROWS} in run["notes"] for run in runs] == [False, True]
    assert main(["export", "a.reel", "report.html"]) == 0
    assert f"<th>Caution</th><td>{USED_TEST_ROWS}" in Path("report.html").read_text()
