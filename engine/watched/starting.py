"""Starting to watch a loop. Wrong arguments are refused; a file that cannot be written only gives a warning."""

import subprocess
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from trainreel.engine.errors import InputError, listing
from trainreel.engine.experiment.abilities import WITH_SNAPSHOTS
from trainreel.engine.experiment.records import ExternalHeader, Note, check_run_name, now
from trainreel.engine.experiment.reel import check_experiment_name
from trainreel.engine.experiment.viewers import is_shown
from trainreel.engine.monitoring.load import LoadGauge
from trainreel.engine.settings.catalog import find_setting
from trainreel.engine.settings.knobs import checked_knobs, knob_key
from trainreel.engine.settings.monitor import monitor_sign
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.watched.control import LoopControl
from trainreel.engine.watched.data_wait import DataWait
from trainreel.engine.watched.parts import LoopParts
from trainreel.engine.watched.ranks import Ranks
from trainreel.engine.watched.recording import Recording
from trainreel.engine.watched.run import WatchedRun
from trainreel.engine.watched.writer import Writer

_LIVE_KEYS = ("training.display_period", "training.snapshot_period")
_FIXED_KEYS = ("training.snapshot_budget_mb", "stop.monitor", "stop.direction", "stop.restore_best")


@dataclass(frozen=True, kw_only=True)
class WatchOptions:
    """The arguments of `watch`, besides the model and the optimizer. They are checked when this is made."""

    path: str | PathLike[str]
    knobs: Mapping[str, float] | None = None
    settings: Mapping[str, Any] | None = None
    name: str = ""
    window: bool = False
    recipe: Recipe = field(init=False)

    def __post_init__(self) -> None:
        if not isinstance(self.path, str | PathLike):
            raise InputError(
                f'watch takes the file first, not a {type(self.path).__name__}. Write watch("run.reel", …).'
            )
        check_experiment_name(Path(self.path))
        check_run_name(self.name)
        checked_knobs(self.knobs or {})
        for key in (find_setting(key).key for key in self.settings or ()):
            if key not in (*_LIVE_KEYS, *_FIXED_KEYS):
                raise InputError(f"A watched loop takes no {key}. It takes {listing([*_LIVE_KEYS, *_FIXED_KEYS])}.")
        object.__setattr__(self, "recipe", Recipe().changed(self.settings or {}))
        monitor_sign(self.recipe.stop)


def start_watching(options: WatchOptions, model: Any, optimizer: Any, expected_steps: int | None = None) -> WatchedRun:
    """Add a run to the file, hook into the optimizers, and return the run for the loop to call."""
    parts = LoopParts(model, optimizer)
    knobs = checked_knobs({} if options.knobs is None else options.knobs)
    no_snapshots = parts.why_no_snapshots(options.recipe.training)
    with ExitStack() as cleanup:
        writer = Writer()
        cleanup.callback(writer.close)
        control = LoopControl(parts, knobs, writer, cleanup)
        try:
            control.ranks = Ranks.joined()
            writer.is_leading = control.ranks is None or not control.ranks.rank
        except Exception as error:
            writer.report_fault(error)
        live = {f"optimizer.{name}": value for name, value in control.steering.found.items()}
        live |= {knob_key(name): float(value) for name, value in knobs.items()}
        header = ExternalHeader(
            kind="watched",
            source=_script(),
            started=now(),
            abilities=("steer", *(() if no_snapshots else WITH_SNAPSHOTS)),
            settings=live | {key: options.recipe[key] for key in _LIVE_KEYS},
            fixed={key: options.recipe[key] for key in _FIXED_KEYS},
            model=parts.description(),
            model_names=parts.model_names,
            optimizer=parts.optimizer_title,
            device=parts.device,
            ranks=control.ranks.count if control.ranks else 1,
            expected_steps=expected_steps,
        )
        control.begin(header)
        if writer.is_leading:
            _start_recording(options, control, writer, cleanup)
        if no_snapshots:
            control.log(Note(step=0, text=f"This run has no snapshots, since {no_snapshots}"))
        if parts.is_mismatched:
            control.remark(
                "parts",
                "The optimizer trains none of this model's parameters. Give watch the model that it does train.",
            )
        control.take_snapshot()
        control.clock.set_running(True)
        return WatchedRun(control, writer, knobs, cleanup.pop_all())


def _start_recording(options: WatchOptions, control: LoopControl, writer: Writer, cleanup: ExitStack) -> None:
    try:
        path = Path(options.path).expanduser().absolute()  # the script may change its working folder
        recording = Recording(path, control.header, options.name, control.requests.put, writer.warn)
        writer.start(recording, LoadGauge(control.header.device or "cpu"), DataWait(cleanup))
        if options.window and not is_shown(path):
            _open_window(path)
    except Exception as error:
        writer.report_fault(error)


def _script() -> str:
    """Return the path of the script that is running, or a word for where the code came from."""
    file = getattr(sys.modules.get("__main__"), "__file__", None)
    return str(Path(file).absolute()) if file else "a notebook or a console"


def _open_window(path: Path) -> None:
    """Open the app in a process of its own, which outlives the script and takes none of its signals."""
    window = subprocess.Popen(
        [sys.executable, "-m", "trainreel", "open", str(path)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
    )
    window.returncode = 0  # nobody waits for it, and Python would otherwise warn that it is still running
