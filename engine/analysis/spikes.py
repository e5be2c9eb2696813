"""Why one step's loss was what it was: its batch replayed, with each sample's loss."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from trainreel.engine.analysis.batch_samples import judged, sample_in_batch
from trainreel.engine.analysis.examining import examined, some_batches, watching_outputs
from trainreel.engine.analysis.judging import answer_columns
from trainreel.engine.analysis.samples import Sample, read_samples, worst_first
from trainreel.engine.arrays import Values
from trainreel.engine.data.loaders.base import Batch
from trainreel.engine.errors import InputError, listing
from trainreel.engine.experiment.metrics import MetricBlock
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring.wording import edit_text, metric_text
from trainreel.engine.progress import ignore_progress
from trainreel.engine.runs.building import Builder, BuiltRun
from trainreel.engine.runs.replay import nearest_snapshot, replay
from trainreel.engine.settings.labels import in_labels
from trainreel.engine.tasks.answers import Answers
from trainreel.engine.tasks.metrics import Metrics
from trainreel.engine.tasks.step import StepResult
from trainreel.engine.training.torch_state import preserve_buffers, preserve_rng_and_modes
from trainreel.engine.training.trainer import Trainer

_USUAL_STEPS, _LEVEL_STEPS = 50, 15
_FEW = 0.1
"""The largest share of a batch that can be blamed."""
_SHOWN = 60
_OTHER_ROWS = 256
_SHARED = 0.25
"""If other rows show this much of a batch's excess loss, the weights are to blame."""
_JOLT = 5
"""A gradient this many times the usual size counts as very large."""
_FOR_BAD_SAMPLES = in_labels("Check the values and the label, or set optimizer.clip_norm.")  # only the window shows it

Cause = Literal["none", "samples", "batch", "weights"]


@dataclass(frozen=True)
class Explanation:
    """What caused one step's loss."""

    step: int
    cause: Cause
    verdict: str
    usual: float
    losses: Values
    """Each sample's loss, the worst first."""
    _: KW_ONLY
    samples: tuple[Sample, ...]
    """The worst samples, of which the first `culprits` are to blame."""
    culprits: int


def explain_step(builder: Builder, reel: Reel, run: Run, step: int) -> Explanation:
    """Replay a run to just before a step, and say whether some samples, the batch or the weights caused its loss."""
    recorded = reel.history(run.id).steps
    if not 1 <= step <= len(recorded):
        raise InputError(f"Run {run.id} has no step {step:,}. Choose one from 1 to {len(recorded):,}.")
    history, sizes = recorded.metrics["loss"].values, recorded.metrics["loss"].weights
    before = slice(max(step - 1 - _USUAL_STEPS, 0), max(step - 1, 1))
    shortness = float(sizes[before].max() / sizes[step - 1])
    usual, high = _usual(history[before], shortness)
    with examined(builder, run, step - 1) as built:
        trainer, updater = built.trainer, built.trainer.updater
        state, notes = nearest_snapshot(reel, run, step - 1)
        trainer.load_state_dict(state, run.edits)
        if left_at := replay(trainer, recorded, step - 1, builder.on_progress).first_difference:
            notes.append(f"The replay left the run's path at step {left_at:,}, so the weights are only near its own.")
        trainer.apply_edits()
        spans, _ = updater.sampler.next_batch(updater.position, trainer.settings.now.recipe.training.shuffle)
        batch = trainer.loader.batch_of(spans)
        # Without batch norm's statistics of the batch, one wild sample cannot drag the others with it.
        alone = _try_batch(trainer, batch, training=False)[0]
        others = some_batches(built, max(_OTHER_ROWS, batch.size), updater.sampler.rows_at_once)
        elsewhere = _robust_mean(np.concatenate([_try_batch(trainer, other, training=False)[0] for other in others]))
        losses, result, broken = _try_batch(trainer, batch, training=True)
        if updater.has_batch_norm and not _culprits(losses, high) and _culprits(alone, high):
            losses = alone
        order = worst_first(losses)
        samples = _samples(built, batch, result, losses, order[:_SHOWN])
        if not broken:
            replay(trainer, recorded, step, ignore_progress)
            updated = trainer.model.named_parameters()
            broken = next((f"{name}, after the update" for name, value in updated if not value.isfinite().all()), "")
    loss = float(history[step - 1])
    culprits = 0 if loss <= high else _culprits(losses, high)
    is_local = elsewhere - usual <= min(_SHARED * (_robust_mean(alone) - usual), 3 * (high - usual))
    cause: Cause = "none" if loss <= high else "samples" if culprits else "batch" if is_local else "weights"
    level = f"The loss was {metric_text('loss', loss)}, where about {usual:.2g} was usual."
    sentences = [_verdict(cause, level, samples[:culprits], len(losses), _earlier_event(run, recorded, step))]
    if broken:
        sentences.append(f"The first value that is not finite is in {broken}.")
    if shortness >= 2:
        notes.append(f"This was a short batch, of {len(losses):,}.")
    verdict = " ".join(sentences + notes)
    return Explanation(step, cause, verdict, usual, losses[order], samples=samples, culprits=culprits)


def _usual(losses: Values, shortness: float) -> tuple[float, float]:
    """Return the recent level, and the highest loss that is still only luck. A short batch has more luck."""
    # While the loss is falling fast, only the last steps give its level, and only their differences its noise.
    middle = float(np.median(losses[-_LEVEL_STEPS:]))
    noise = float(np.median(np.abs(np.diff(losses)))) if len(losses) > 1 else 0.0
    return middle, middle + max(7 * noise, abs(middle)) * math.sqrt(max(shortness, 1))


def _robust_mean(losses: Values) -> float:
    """Return the mean without the worst twentieth."""
    return float(np.sort(losses)[: len(losses) - len(losses) // 20].mean())


def _try_batch(trainer: Trainer, batch: Batch, *, training: bool) -> tuple[Values, StepResult, str]:
    """Return each sample's loss, the step's result, and where a value first broke. The trainer stays as it was."""
    model, parameters = trainer.model, trainer.updater.parameters
    layers = dict(model.named_modules())
    broken: list[str] = []

    def check(name: str, output: Tensor) -> None:
        if not output.isfinite().all():
            broken.append(f"the output of {f'layer {name}' if name else 'the model'} ({type(layers[name]).__name__})")

    context = replace(trainer.updater.context)
    watching = watching_outputs(layers, check)
    with (
        preserve_rng_and_modes(model, trainer.device),
        preserve_buffers(trainer.parts),
        watching,
        torch.set_grad_enabled(training),
    ):
        if not training:
            model.eval()
        result = trainer.task.training_step(model, batch.clone(), Metrics(), context)
        if training and not result.loss.isfinite():
            broken.append("the loss")
        elif training:
            parameters.backward(result.loss)
            gradients = zip(parameters.names, parameters.gradients, strict=True)
            broken += [f"the gradient of {name}" for name, gradient in gradients if not gradient.isfinite().all()][::-1]
    with torch.no_grad():
        in_float32 = result._replace(output=result.output.float()) if isinstance(result.output, Tensor) else result
        losses, _ = trainer.task.sample_losses(in_float32)
        if abs(losses.sum() - result.loss) < abs(losses.mean() - result.loss) and result.each_loss is not None:
            losses = losses * len(losses)  # the user's step adds its samples' losses up
    return losses.cpu().double().numpy(), result, next(iter(broken), "")


def _culprits(losses: Values, high: float) -> int:
    """Return the fewest samples without which the batch is ordinary; 0 if that takes more than a few, or none."""
    rising = np.sort(losses)
    for count in range(min(max(int(_FEW * len(losses)), 1), len(losses) - 1) + 1):
        if rising[: len(losses) - count].mean() <= high:
            return count
    return 0


def _samples(built: BuiltRun, batch: Batch, result: StepResult, losses: Values, chosen: Values) -> tuple[Sample, ...]:
    task = built.trainer.task
    if texts := task.sample_texts(result):
        names = {row: f"stream {row + 1}" for row in chosen.tolist()}
        return tuple(
            Sample(name, name, float(losses[row]), columns=(("Text", " ".join(texts[row].split())),))
            for row, name in names.items()
        )
    try:
        answers = task.answers(*answer_columns(task, result.output, result.target))
    except InputError:  # under a user's own loss, the output may be anything
        answers = Answers()
    if "train" not in built.data.splits:
        found = {row: sample_in_batch(built.data, "train", batch, result, row) for row in chosen.tolist()}
        return tuple(judged(sample, row, losses, answers) for row, sample in found.items())
    return read_samples(built.data.splits["train"], chosen, losses, answers, batch.ids.cpu().numpy())


def _earlier_event(run: Run, recorded: MetricBlock, step: int) -> str:
    """Return a clause on what came shortly before, and may have put the weights off."""
    if edits := [edit for edit in run.edits if edit.steers and step - _USUAL_STEPS <= edit.step < step]:
        return f", after {edit_text(edits[-1])} at step {edits[-1].step:,}"
    first = max(step - 1 - _USUAL_STEPS, 0)
    norms = recorded.metrics["gradient_norm"].values[first : step - 1]
    if len(norms) and norms.max() > _JOLT * np.median(norms):
        jolt = first + np.argmax(norms > _JOLT * np.median(norms)) + 1
        return f", after a very large gradient at step {jolt:,}, which is worth explaining too"
    return ""


def _verdict(cause: Cause, level: str, culprits: tuple[Sample, ...], rows: int, earlier: str) -> str:
    who = "One bad sample" if len(culprits) == 1 else f"{len(culprits)} of the {rows:,} samples"
    return {
        "none": f"{level} That is no spike, just the luck of the batch.",
        "samples": f"{who} caused it: {listing((sample.place for sample in culprits), most=3)}. {level} "
        f"The rest of the batch is ordinary. {_FOR_BAD_SAMPLES}",
        "batch": f"The whole batch went wrong, though other rows were fine. {level} "
        "Look at what its rows share, and check that shuffle is on.",
        "weights": f"The whole batch went wrong, and so did other rows: the weights were already off{earlier}. {level} "
        "Rewind to before the climb, with a lower learning rate.",
    }[cause]
