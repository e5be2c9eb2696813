"""Training in the terminal."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, redirect_stdout

from trainreel.cli.printing import print_run
from trainreel.cli.progress import Terminal
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.training.controls import Controls, stopping_on_signals
from trainreel.engine.training.launch import Launcher
from trainreel.engine.training.live import LiveRun


def run_in_terminal(
    launch: Callable[[Launcher], AbstractContextManager[LiveRun]], trust_code: bool, as_json: bool
) -> int:
    """Returns the exit status."""
    controls = Controls()
    with (
        redirect_stdout(sys.stderr),  # what a user's code prints must not spoil the JSON
        stopping_on_signals(controls),
        Terminal() as terminal,
        launch(Launcher(controls, terminal.report, trust_code=trust_code)) as live,
    ):
        run = live.train()
        terminal.finish(run)
    print_run(run, Reel(live.recorder.path), as_json)
    if as_json and run.outcome.went_wrong:
        print(run.outcome.message, file=sys.stderr)
    return 1 if run.outcome.went_wrong else 130 if controls.stops else 0
