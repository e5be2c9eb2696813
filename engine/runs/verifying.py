"""Replaying a whole run, to check that its recipe, data and edits give its weights."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any

from trainreel.engine.data.timing import counted
from trainreel.engine.errors import DataChanged, InputError, listing
from trainreel.engine.experiment.records import Note, Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.experiment.store import Damaged
from trainreel.engine.runs.building import Builder, relocated
from trainreel.engine.runs.planning import inexact, plan_here
from trainreel.engine.runs.replay import replay
from trainreel.engine.training.serialization import weights_sha256
from trainreel.engine.training.snapshot import Snapshot


@dataclass(frozen=True)
class Verdict:
    """Whether a replay gave a run's stored weights."""

    verified: bool
    message: str
    run: int | None = None
    steps: int | None = None
    _: KW_ONLY
    weights_sha256: str | None = None
    replayed_sha256: str | None = None
    first_difference: int | None = None


def verify(builder: Builder, path: Path, number: int | None, places: Mapping[str, Any]) -> Verdict:
    """Replay a run, and write nothing. `places` say where data has moved to."""
    reel = Reel(path)
    try:
        stored = reel.run(number)
        stored.require("verify")
        run, others = relocated(stored, places)
        if others:
            raise InputError(f"verify replays the run as it was, so it cannot set {listing(others)}. Use branch.")
        return _replayed(replace(builder, user=replace(builder.user, are_left_alone=True)), reel, run)
    except (Damaged, DataChanged) as error:
        return Verdict(False, f"Not verified. {error}", number)


def _replayed(builder: Builder, reel: Reel, run: Run) -> Verdict:
    """Replay each stretch under one plan from the snapshot at its beginning, since exactness holds only within one."""
    last = run.outcome.saved_step
    recorded = reel.history(run.id).steps
    plans = [plan for plan in run.header.plans if plan.step < last or not plan.step]
    ranks = builder.process_group.size if builder.process_group else 1
    cautions = list(dict.fromkeys(filter(None, (inexact(plan, plan_here(plan, ranks), "the run") for plan in plans))))
    cautions += filter(None, [builder.user.code_change(run)])
    for text in cautions:
        builder.listener(Note(step=0, text=text))
    for plan, end in zip(plans, [*(plan.step for plan in plans[1:]), last], strict=True):
        expected = weights_sha256(Snapshot.from_bytes(reel.snapshot(run.id, end)).weights)
        with ExitStack() as cleanup:
            trainer = builder.build_stored(run, plan_here(plan), cleanup).trainer
            trainer.load_state_dict(Snapshot.from_bytes(reel.snapshot(run.id, plan.step)), run.edits)
            differs_at = replay(trainer, recorded, end, builder.on_progress, give_up=True).first_difference
            found = None if differs_at else weights_sha256(trainer.parts.weights())
        hashes: dict[str, Any] = {"weights_sha256": run.outcome.weights_sha256, "replayed_sha256": found}
        if found != expected or (end == last and expected != run.outcome.weights_sha256):
            what = f"the loss differs at step {differs_at:,}" if differs_at else f"the weights differ at step {end:,}"
            cause = " ".join(cautions) or "Its edits or its code have been altered, or its code is not deterministic."
            message = f"Run {run.id} is not verified: in the replay, {what}. {cause}"
            return Verdict(False, message, run.id, last, **hashes, first_difference=differs_at)
    edits = sum(edit.step < last for edit in run.edits)
    message = f"Run {run.id} is verified: {counted(last, 'step')} and {counted(edits, 'edit')} gave the same weights."
    return Verdict(True, message, run.id, last, **hashes)
