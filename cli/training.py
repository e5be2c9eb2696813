"""Training in the terminal."""

import shlex
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from functools import partial
from pathlib import Path

from trainreel.cli.printing import print_run, print_verdict
from trainreel.cli.progress import Terminal
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring.recovery import RATE, recovery
from trainreel.engine.runs.building import Builder
from trainreel.engine.runs.launch import Launcher
from trainreel.engine.runs.live import LiveRun
from trainreel.engine.runs.verifying import verify
from trainreel.engine.runs.worker_rank import run_worker_rank
from trainreel.engine.training.commands import CommandQueue, stopping_on_signals
from trainreel.engine.training.updaters.process_group import ProcessGroup, joined_process_group

Launch = Callable[[Launcher], AbstractContextManager[LiveRun]]


def run_in_terminal(launch: Launch, trust_code: bool, as_json: bool) -> int:
    """Returns the exit status."""
    return _as_a_rank(partial(_train, launch, trust_code, as_json))


def verify_in_terminal(path: Path, run: int | None, places: Mapping[str, str], trust_code: bool, as_json: bool) -> int:
    def check(process_group: ProcessGroup | None) -> int:
        with terminal_builder(trust_code, process_group) as builder:
            verdict = verify(builder, path, run, places)
        print_verdict(verdict, as_json)
        return 0 if verdict.verified else 1

    return _as_a_rank(check)


def _as_a_rank(lead: Callable[[ProcessGroup | None], int]) -> int:
    """Under torchrun, rank 0 does what was asked, and the others serve it."""
    with joined_process_group() as process_group:
        if process_group is None or process_group.rank == 0:
            return lead(process_group)
        with redirect_stdout(sys.stderr):
            run_worker_rank(process_group)
    return 0


def _train(launch: Launch, trust_code: bool, as_json: bool, process_group: ProcessGroup | None) -> int:
    commands = CommandQueue()
    with (
        redirect_stdout(sys.stderr),  # what a user's code prints must not spoil the JSON
        stopping_on_signals(commands),
        Terminal() as terminal,
        launch(
            Launcher(Builder(commands, terminal.report, trust_code=trust_code, process_group=process_group))
        ) as live,
    ):
        run = live.train()
        terminal.finish(run)
    print_run(run, reel := Reel(live.path), as_json)
    if as_json and run.outcome.went_wrong:
        print(run.outcome.message, file=sys.stderr)
    if way_back := recovery(run, reel.history(run.id).steps) if run.outcome.stop_reason == "diverged" else None:
        flags = f"--run {run.id} --step {way_back.step} --set {RATE}={way_back.learning_rate:g}"
        print(f"To go back: trainreel branch {shlex.quote(str(reel.path))} {flags}", file=sys.stderr)
    return 1 if run.outcome.went_wrong else 130 if commands.stops else 0


@contextmanager
def terminal_builder(trust_code: bool, process_group: ProcessGroup | None = None) -> Iterator[Builder]:
    """For work on a stored run that shows its progress, and that Ctrl+C cancels."""
    commands = CommandQueue()
    with redirect_stdout(sys.stderr), stopping_on_signals(commands), Terminal() as terminal:
        yield Builder(commands, terminal.report, trust_code=trust_code, process_group=process_group)
