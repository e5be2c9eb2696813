"""Replaying a whole run, to check that its recipe, data and edits give its weights."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trainreel.engine.errors import DataChanged, InputError, listing
from trainreel.engine.experiment.records import Note, Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.experiment.store import Damaged
from trainreel.engine.runs.building import Builder, relocated
from trainreel.engine.runs.planning import inexact, plan_here
from trainreel.engine.runs.replay import replay
from trainreel.engine.training.state import unpack, weights_sha256


@dataclass(frozen=True)
class Verdict:
    verified: bool
    message: str
    run: int | None = None
    steps: int | None = None
    weights_sha256: str | None = None
    replayed_sha256: str | None = None
    first_difference: int | None = None


def verify(builder: Builder, path: Path, number: int | None, places: Mapping[str, Any]) -> Verdict:
    """It writes nothing. `places` say where data has moved to."""
    reel = Reel(path)
    try:
        run, others = relocated(reel.run(number), places)
        if others:
            raise InputError(f"verify replays the run as it was, so it cannot set {listing(others)}. Use branch.")
        return _replayed(builder, reel, run)
    except (Damaged, DataChanged) as error:
        return Verdict(False, f"Not verified. {error}", number)


def _replayed(builder: Builder, reel: Reel, run: Run) -> Verdict:
    """Exactness holds between changes of plan, so each stretch starts from the snapshot at its own beginning."""
    last, recorded = run.outcome.saved_step, reel.history(run.id).steps
    plans = [plan for plan in run.header.plans if plan.step < last or not plan.step]
    ranks = builder.process_group.size if builder.process_group else 1
    cautions = list(dict.fromkeys(filter(None, (inexact(plan, plan_here(plan, ranks), "the run") for plan in plans))))
    for text in cautions:
        builder.report(Note(step=0, text=text))
    for plan, end in zip(plans, [*(plan.step for plan in plans[1:]), last], strict=True):
        expected = weights_sha256(unpack(reel.snapshot(run.id, end))["updater"]["weights"])
        with ExitStack() as cleanup:
            rig = builder.stored_rig(run, plan_here(plan), cleanup)
            rig.restore(unpack(reel.snapshot(run.id, plan.step)), run.edits)
            differs_at = replay(rig, recorded, end, builder.on_progress, give_up=True).first_difference
            found = None if differs_at else weights_sha256(rig.trainer.updater.model.state_dict())
        if found != expected or (end == last and expected != run.outcome.weights_sha256):
            what = f"the loss differs at step {differs_at:,}" if differs_at else f"the weights differ at step {end:,}"
            cause = " ".join(cautions) or "Its edits or its code have been altered, or its code is not deterministic."
            message = f"Run {run.id} is not verified: in the replay, {what}. {cause}"
            return Verdict(False, message, run.id, last, run.outcome.weights_sha256, found, differs_at)
    edits = sum(edit.step < last for edit in run.edits)
    message = f"Run {run.id} is verified: {last:,} steps and {edits:,} edit{'s' * (edits != 1)} gave the same weights."
    return Verdict(True, message, run.id, last, run.outcome.weights_sha256, found)
