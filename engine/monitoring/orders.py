"""What is asked of a live run from a terminal, and the checks that it must pass before any of it is sent."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from trainreel.engine.errors import InputError, listing
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring.overview import run_status
from trainreel.engine.settings.recipe import Edit

Command = Literal["pause", "proceed", "step", "stop"]
_SNAPSHOTS_LISTED = 12


@dataclass(frozen=True)
class Orders:
    """Changes of live settings, and a command. With `roll_back`, the changes are those of the new run."""

    changes: Mapping[str, Any] = field(default_factory=dict)
    command: Command | None = None
    roll_back: int | None = None

    def edits(self) -> list[Edit]:
        """Return the changes with their values read. Of two spellings of one key, the later counts."""
        edits = [Edit.read(0, key, value) for key, value in self.changes.items()]
        return list({edit.setting: edit for edit in edits}.values())


def choose_run(reel: Reel, number: int | None) -> Run:
    """Return the live run that is meant: the one named, or else the only one that can be steered."""
    live = reel.live_runs()
    if number is None:
        steerable = [run for run in live if not reel.run(run).why_not("steer")]
        if len(steerable) > 1:
            raise InputError(f"Runs {listing(steerable)} of {reel.path.name} are all training. Choose one with --run.")
        number = max(steerable or live, default=None)
    run = reel.run(number)
    if reason := run.why_not("steer"):
        raise InputError(reason)
    if run.id not in live:
        if live:
            way_out = f"Choose run {listing(live, 'or')}."
        else:
            way_out = "Start a new run." if run.why_not("resume") else "To go on with it, use trainreel resume."
        raise InputError(f"Run {run.id} of {reel.path.name} is not training. {run_status(run)} {way_out}")
    return run


def check_orders(reel: Reel, run: Run, orders: Orders) -> None:
    """Refuse what this run cannot do. The run itself has the last word, since only it can play its schedules ahead."""
    edits = orders.edits()
    absent = [edit.setting for edit in edits if edit.setting not in run.live_settings]
    if absent and run.metadata.kind == "watched":
        known = listing(run.live_settings, "or", most=40)
        raise InputError(f"{absent[0]} is not among the settings that run {run.id} can change. Choose from {known}.")
    run.settings_at(run.outcome.steps).edited(edits)
    if orders.roll_back is None:
        return
    if reason := run.why_not("roll_back"):
        raise InputError(reason)
    steps, wanted = reel.snapshot_steps(run.id), orders.roll_back
    if not steps:
        raise InputError(f"Run {run.id} has no snapshot yet. Wait for its first.")
    if wanted not in steps:
        nearest = sorted(sorted(steps, key=lambda step: abs(step - wanted))[:_SNAPSHOTS_LISTED])
        others = f", which are the nearest of its {len(steps):,}" if len(nearest) < len(steps) else ""
        raise InputError(f"Run {run.id} has no snapshot at step {wanted}. Choose {listing(nearest, 'or')}{others}.")
