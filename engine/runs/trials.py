"""An edit tried against a control: two branches from one state, on the same batches and dropout masks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.special import stdtrit

from trainreel.engine.arrays import Values
from trainreel.engine.data.timing import counted
from trainreel.engine.errors import Cancelled, InputError
from trainreel.engine.experiment.records import FixedRows, Note, Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring.wording import edit_text
from trainreel.engine.runs.branch_request import BranchRequest
from trainreel.engine.runs.branching import as_branch
from trainreel.engine.runs.launch import Launcher
from trainreel.engine.runs.live import LiveRun
from trainreel.engine.settings.fixes import FIX_KEYS
from trainreel.engine.settings.recipe import Edit
from trainreel.engine.training.serialization import Weights


@dataclass(frozen=True)
class Difference:
    """The changed run's loss minus the control's, with its 95% interval over the validation rows."""

    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class Trial:
    """The result of trying an edit."""

    control: Run
    changed: Run
    difference: Difference | None
    """The difference in validation loss, or None if either branch did not reach the end."""
    message: str


def try_edit(
    launcher: Launcher, path: Path, number: int, request: BranchRequest, train: Callable[[LiveRun], Run] = LiveRun.train
) -> Trial:
    """Train a control, and then the branch that `request` asks for with its `steps`. That run notes the result."""
    edits = _checked(Reel(path).run(number), request)
    with launcher.branch(path, number, BranchRequest(request.step, steps=request.steps, name="control")) as live:
        _check_fixes(live, edits)
        control = train(live)
        control_weights = _last_weights(live)
        path = live.path  # it may have been saved under another name meanwhile
    if launcher.builder.commands.stops:
        raise Cancelled
    name = _name(edits)
    with launcher.branch(path, number, replace(request, keep_edits=False, name=name)) as live:
        changed = train(live)
        difference = _difference(live, control_weights, _last_weights(live))
        message = _in_words(control, changed, name, request, difference)
        live.recorder.add(Note(step=changed.outcome.steps, text=message))
        live.recorder.flush()
        return Trial(control, Reel(live.path).run(changed.id), difference, message)


def paired_difference(differences: Values, weights: Values) -> Difference:
    """Return the weighted mean of the samples' differences, with Student's interval."""
    count, mean = len(differences), float(np.average(differences, weights=weights))
    spread = np.sqrt(np.sum((weights * (differences - mean)) ** 2) * count / (count - 1)) / np.sum(weights)
    half = float(stdtrit(count - 1, 0.975) * spread)
    return Difference(mean, mean - half, mean + half)


def _checked(parent: Run, request: BranchRequest) -> list[Edit]:
    if parent.header.data.rows["validation"] < 2:
        raise InputError("A trial compares validation losses, and this run has too few rows for that. Branch instead.")
    edits = [Edit.read(request.step, key, value, branching=True) for key, value in request.changes.items()]
    for edit in edits:
        if not edit.setting.startswith("optimizer.") and edit.setting not in FIX_KEYS:
            raise InputError(
                f"A trial keeps the batches the same, and the loss, so it cannot change {edit.setting}. Branch instead."
            )
    branch = as_branch(parent, request)
    branch.header.recipe.model_copy(update={"edits": branch.edits}).check()
    return edits


def _name(edits: list[Edit]) -> str:
    """Return the words for what a trial tries. Its fixes go together, since each edit has all of its kind."""
    words = [edit_text(edit) for edit in edits if edit.setting not in FIX_KEYS]
    if fixes := [edit.value for edit in edits if edit.setting in FIX_KEYS]:
        words.append("the new fixes" if any(fixes) else "the fixes undone")
    return ", ".join(words) or "no change"


def _check_fixes(control: LiveRun, edits: list[Edit]) -> None:
    """Refuse fixes that the changed branch could not take, before the control has trained or been stored."""
    updater = control.trainer.updater
    fixes = control.trainer.settings.now.recipe.edited(map(updater.checked, edits)).fixes
    if updater.fixer.fixed(fixes).description.rows["validation"] < 2:
        raise InputError("A trial compares validation losses, and the fixes leave too few rows for that. Keep more.")


def _last_weights(live: LiveRun) -> Weights | None:
    """Return a branch's last weights, if it got to its end."""
    state = live.checkpoints.last_sound_state()
    return state.scored_weights if state.step == live.header.until and live.error is None else None


def _difference(changed: LiveRun, control: Weights | None, own: Weights | None) -> Difference | None:
    """Score both branches' weights in the changed one, so that its fixes give both the same rows and class weights."""
    if control is None or own is None:
        return None
    trainer, found = changed.trainer, []
    for weights in (control, own):
        trainer.parts.load_weights(weights)
        on_progress = changed.relay.on_progress
        found.append(trainer.evaluator.evaluate("validation", on_progress, keep=trainer.task.sample_losses).kept)
    (before, sample_weights), (after, _) = found
    return paired_difference(after - before, sample_weights)


def _in_words(control: Run, changed: Run, name: str, request: BranchRequest, difference: Difference | None) -> str:
    if difference is None:
        short = changed if changed.outcome.saved_step != changed.header.until else control
        return f"The trial has no result, since run {short.id} did not finish. {short.outcome.message}"
    low, high = difference.low, difference.high
    reading = "lower" if high < 0 else "higher" if low > 0 else "not clearly different"
    has_only_fixes = bool(request.changes) and all(key in FIX_KEYS for key in request.changes)
    remarks = [] if has_only_fixes else ["Short trials favour low rates."]
    rows, of_control = (run.outcome.fixed.get("validation", FixedRows()) for run in (changed, control))
    if rows != of_control:
        remarks.append(
            f"For this both were scored with {rows.text('validation')}. Their own curves and scores are on "
            "different rows."
        )
    steps = counted(request.steps or 0, "step")
    result = (
        f"After {steps} with {name}, the validation loss is {reading}: run {changed.id} minus its "
        f"control, run {control.id}, is {difference.mean:+.3g} (95% interval {low:+.3g} to {high:+.3g})."
    )
    if has_only_fixes and changed.outcome.weights_sha256 == control.outcome.weights_sha256:
        result = f"The fixes reached no training step, so runs {changed.id} and {control.id} have the same weights."
    return " ".join([result, *remarks])
