"""Training and verifying a run in the terminal, with its progress, its summary and its exit status."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import NoReturn

from trainreel.cli import FAILED, INTERRUPTED
from trainreel.cli.arguments import run_meant
from trainreel.cli.printing import print_result, print_run
from trainreel.cli.progress import Terminal
from trainreel.cli.streams import printing_to_log, say
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.files import quoted_for_shell, remove_scratch_files
from trainreel.engine.monitoring.recovery import RATE, recovery
from trainreel.engine.runs.building import Builder
from trainreel.engine.runs.launch import Launch, Launcher
from trainreel.engine.runs.live import LiveRun
from trainreel.engine.runs.signals import Stopper
from trainreel.engine.runs.verifying import verify
from trainreel.engine.runs.worker_rank import run_worker_rank
from trainreel.engine.training.commands import CommandQueue
from trainreel.engine.training.updaters.process_group import ProcessGroup, joined_process_group

_HOW_TO_TEST = (
    "The validation score is flattered, since those rows choose the weights and the settings. "
    "For a score to report, add --set data.test_fraction=0.2, or cross-validate with trainreel sweep --folds 5."
)


def run_in_terminal(launch: Launch, trust_code: bool, as_json: bool) -> int:
    """Train the run that `launch` starts, print its summary, and return the exit status."""
    return _as_a_rank(partial(_train, launch, trust_code, as_json))


def verify_in_terminal(path: Path, run: int | None, places: Mapping[str, str], trust_code: bool, as_json: bool) -> int:
    """Replay a run, print the verdict, and return the exit status. `places` say where its data has moved to."""

    def check(process_group: ProcessGroup | None) -> int:
        with terminal_builder(trust_code, process_group) as builder:
            verdict = verify(builder, path, run_meant(path, run), places)
        if as_json or verdict.verified:
            print_result(asdict(verdict), verdict.message, as_json)
        if not verdict.verified:
            say(verdict.message)
        return 0 if verdict.verified else FAILED

    return _as_a_rank(check)


def _as_a_rank(lead: Callable[[ProcessGroup | None], int]) -> int:
    """Call `lead`, or under torchrun have rank 0 call it while the other ranks work for it."""
    with joined_process_group() as process_group:
        if process_group is None or process_group.rank == 0:
            return lead(process_group)
        with printing_to_log():
            run_worker_rank(process_group)
    return 0


def _train(launch: Launch, trust_code: bool, as_json: bool, process_group: ProcessGroup | None) -> int:
    commands = CommandQueue()
    with _showing_progress(commands, as_json) as (terminal, stopper):
        builder = Builder(commands, terminal.report, trust_code=trust_code, process_group=process_group)
        with launch(Launcher(builder)) as live:
            stopper.live = live
            run = live.train()
            terminal.finish(run)
    reel = Reel(live.path)
    print_run(run, reel, as_json)
    if as_json and run.outcome.went_wrong:
        say(run.outcome.message)
    if run.outcome.stop_reason == "diverged" and (way_back := recovery(run, reel.history(run.id).steps)):
        flags = f"--run {run.id} --step {way_back.step} --set {RATE}={way_back.learning_rate:g}"
        say(f"To go back: trainreel branch {quoted_for_shell(str(reel.path))} {flags}")
    if run.outcome.went_wrong:
        return FAILED
    lacks_test = run.header.recipe.data.path and run.outcome.scores.keys() == {"train", "validation"}
    if lacks_test and not (as_json or commands.stops):
        say(_HOW_TO_TEST)
    return INTERRUPTED if commands.stops else 0


@contextmanager
def terminal_builder(trust_code: bool, process_group: ProcessGroup | None = None) -> Iterator[Builder]:
    """Yield a builder for work on a stored run, which shows its progress and which Ctrl+C cancels."""
    commands = CommandQueue()
    with _showing_progress(commands) as (terminal, _):
        yield Builder(commands, terminal.report, trust_code=trust_code, process_group=process_group)


@contextmanager
def _showing_progress(commands: CommandQueue, as_json: bool = False) -> Iterator[tuple[Terminal, Stopper]]:
    """Show progress, and stop the work on a signal or a closed pipe."""
    results = sys.stdout

    def quit_now(live: LiveRun | None) -> NoReturn:
        """End the process, since an endless loop may catch any exception."""
        try:
            terminal.close()
            remove_scratch_files()
            if live is not None and live.recorder.has_committed:
                reel = Reel(live.path)
                with redirect_stdout(results):
                    print_run(reel.run(live.number), reel, as_json)
                results.flush()
        finally:
            os._exit(INTERRUPTED)

    def stop_once() -> None:
        if not commands.stops:  # Ctrl+C also ends the reader of a pipe, and a second stop would skip the scores
            commands.stop()

    with printing_to_log(stop_once), Terminal() as terminal:
        stopper = Stopper(commands, terminal.say, quit_now)
        with stopper.handling_signals():
            yield terminal, stopper
