"""Bringing an open experiment up to date with what a sweep or another process has written to its file."""

from functools import partial

from trainreel.gui.state.experiment import Experiment, OpenRun
from trainreel.gui.worker.following import FileNews, look_around
from trainreel.gui.worker.job import Role
from trainreel.gui.worker.thread import Done, Failed


def catch_up_with_file(experiment: Experiment, done: Done[list[OpenRun]], failed: Failed) -> None:
    """Have the engine thread read what is new, and show it. `done` then gets the runs that have changed."""

    def take(news: FileNews) -> None:
        done([] if experiment.is_closed else _show(experiment, news))

    seen = {number: run.seen for number, run in experiment.runs.items()}
    experiment.submit(partial(look_around, seen, _followed(experiment)), take, failed, Role.REFRESH)


def _show(experiment: Experiment, news: FileNews) -> list[OpenRun]:
    runs = [experiment.catch_up(each.run, each.steps) for each in news.runs if each.run.id != _followed(experiment)]
    if runs or news.sweeps != experiment.sweeps.stored:
        experiment.sweeps.stored = news.sweeps
        experiment.show_new_runs()
    return runs


def _followed(experiment: Experiment) -> int | None:
    return experiment.live.id if experiment.live else None
