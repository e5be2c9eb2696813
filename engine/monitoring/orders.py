"""What `steer` asks of a live run, the checks that this must pass before any of it is sent, and what came of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from trainreel.engine.errors import InputError, listing
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring.overview import run_status
from trainreel.engine.settings.recipe import Edit

Command = Literal["pause", "proceed", "step", "stop"]
Ending = Literal["done", "refused", "ended", "interrupted"]
"""`ended` means that the run ended or died before all had taken effect, and `interrupted` is Ctrl+C."""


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


@dataclass(kw_only=True)
class Steered:
    """What came of the orders, and where the run then stood."""

    run: Run
    ending: Ending = "done"
    edits: list[Edit] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)
    """The reason, by setting. A roll back has the key `roll_back`."""
    effects: list[str] = field(default_factory=list)
    """A sentence for each thing that took effect."""
    problem: str = ""
    """Why the rest did not."""

    def as_json(self) -> dict[str, Any]:
        outcome = self.run.outcome
        return {
            "run": self.run.id,
            "done": self.ending == "done",
            "steps": outcome.steps,
            "paused": outcome.paused,
            "stop_reason": outcome.stop_reason,
            "edits": [edit.model_dump(mode="json") for edit in self.edits],
            "refused": self.refused,
            "message": " ".join(filter(None, [*self.effects, self.problem])),
        }


def choose_run(reel: Reel, number: int | None) -> Run:
    """Return the live run that is meant: the one named, or else the only one."""
    live = reel.live_runs()
    if number is None and len(live) > 1:
        raise InputError(f"Runs {listing(live)} of {reel.path.name} are all training. Choose one with --run.")
    run = reel.run(live[0] if number is None and live else number)
    run.require("steer")
    if run.id not in live:
        if live:
            way_out = f"Choose run {listing(live, 'or')}."
        elif run.metadata.kind == "watched":
            way_out = "Run its script again."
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
    run.require("roll_back")
    reel.check_snapshot(run.id, orders.roll_back)
