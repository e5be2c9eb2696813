"""Why one step's loss was what it was: its batch replayed, with each sample's loss."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from trainreel.engine.analysis.examining import examined, some_rows
from trainreel.engine.analysis.results import as_answers, in_units
from trainreel.engine.analysis.samples import Sample, read_samples, worst_first
from trainreel.engine.arrays import Values
from trainreel.engine.data.loaders.memory import Batch, joined
from trainreel.engine.data.loaders.sampler import Span
from trainreel.engine.data.prepare.text import join_tokens
from trainreel.engine.errors import InputError, listing
from trainreel.engine.experiment.metrics import MetricBlock
from trainreel.engine.experiment.records import Run
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.monitoring.wording import edit_text, metric_text
from trainreel.engine.runs.building import Builder
from trainreel.engine.runs.replay import nearest_state, replay
from trainreel.engine.runs.rig import Rig
from trainreel.engine.tasks.metrics import Metrics
from trainreel.engine.training.devices import preserve_rng_and_modes

_USUAL_STEPS, _LEVEL_STEPS = 50, 15
_FEW = 0.1
"""Of a batch."""
_SHOWN = 60
_OTHER_ROWS = 256
_SHARED = 0.25
"""If other rows show this much of a batch's excess loss, the weights are to blame."""
_JOLT = 5

Cause = Literal["none", "samples", "batch", "weights"]


@dataclass(frozen=True)
class Explanation:
    step: int
    cause: Cause
    verdict: str
    usual: float
    losses: Values
    """Of each sample, the worst first."""
    samples: tuple[Sample, ...]
    """The first of those."""
    culprits: int
    broken_layer: str
    """Where a value first stopped being finite, if one did."""


def explain_step(builder: Builder, reel: Reel, run: Run, step: int) -> Explanation:
    recorded = reel.history(run.id).steps
    if not 1 <= step <= len(recorded):
        raise InputError(f"Run {run.id} has no step {step:,}. Choose one from 1 to {len(recorded):,}.")
    history, before = recorded.metrics["loss"].values, slice(max(step - 1 - _USUAL_STEPS, 0), max(step - 1, 1))
    sizes = recorded.metrics["loss"].weights
    shortness = float(sizes[before].max() / sizes[step - 1])
    usual, high = _usual(history[before], shortness)
    with examined(builder, run, step - 1) as rig:
        state, notes = nearest_state(reel, run, step - 1)
        rig.restore(state, run.edits)
        if left_at := replay(rig, recorded, step - 1, builder.on_progress).first_difference:
            notes.append(f"The replay left the run's path at step {left_at:,}, so the weights are only near its own.")
        rig.trainer.apply_edits()
        updater = rig.trainer.updater
        spans, _ = updater.order.take(updater.position, rig.trainer.steering.now.recipe.training.shuffle)
        batch = joined([updater.stages.loader.take(span) for span in spans])
        # Without batch norm's statistics of the batch, one wild sample cannot drag the others with it.
        alone, _, _ = _tried(rig, batch, training=False)
        others = some_rows(updater, max(_OTHER_ROWS, len(batch.target)), updater.order.batch_size)
        elsewhere = _robust_mean(np.concatenate([_tried(rig, other, training=False)[0] for other in others]))
        losses, output, broken = _tried(rig, batch, training=True)
        if (
            not (culprits := _culprits(losses, high))
            and updater.stages.has_batch_norm
            and (culprits := _culprits(alone, high))
        ):
            losses = alone
        order = worst_first(losses)
        samples = _samples(rig, spans, batch, output, losses, order[:_SHOWN])
        broken = broken or _broken_by_update(rig, step)
    loss = float(history[step - 1])
    is_local = elsewhere - usual <= min(_SHARED * (_robust_mean(alone) - usual), 3 * (high - usual))
    cause: Cause = "none" if loss <= high else "samples" if culprits else "batch" if is_local else "weights"
    culprits = culprits if cause == "samples" else 0
    verdict = _verdict(cause, loss, usual, samples[:culprits], len(losses), _lead(run, recorded, step))
    notes += [f"This was a short batch, of {len(losses):,}."] if shortness >= 2 else []
    text = " ".join([verdict, *([f"The first value that is not finite is in {broken}."] if broken else []), *notes])
    return Explanation(step, cause, text, usual, losses[order], samples, culprits, broken)


def _usual(losses: Values, shortness: float) -> tuple[float, float]:
    """The recent level, and the most that is still just the luck of the batch, of which a short one has more."""
    # While the loss is falling fast, only the last steps give its level, and only their differences its noise.
    middle = float(np.median(losses[-_LEVEL_STEPS:]))
    noise = float(np.median(np.abs(np.diff(losses)))) if len(losses) > 1 else 0.0
    return middle, middle + max(7 * noise, abs(middle)) * math.sqrt(max(shortness, 1))


def _robust_mean(losses: Values) -> float:
    return float(np.sort(losses)[: len(losses) - len(losses) // 20].mean())


def _tried(rig: Rig, batch: Batch, *, training: bool) -> tuple[Values, Any, str]:
    """Each sample's loss, the output, and where that or its gradient first broke. The rig stays as it was."""
    updater = rig.trainer.updater
    model, objective, outputs = updater.model, updater.stages.objective, list[Any]()
    buffers = [buffer.clone() for buffer in model.buffers()]

    def forward(*inputs: Any) -> Any:
        outputs.append(model(*inputs))
        return outputs[-1]

    with preserve_rng_and_modes(model, rig.device), _first_broken(model) as broken, torch.set_grad_enabled(training):
        model.train(training)
        own = batch._replace(inputs=batch.inputs.clone())
        loss, _ = objective.training_step(forward, own, updater.state()["memory"], Metrics())
        if training and not loss.isfinite():
            broken.append("the loss")
        elif training:
            updater.flat.backward(loss)
            parts = zip(updater.flat.names, updater.flat.split(updater.flat.gradient), strict=True)
            broken += [f"the gradient of {name}" for name, part in parts if not part.isfinite().all()][::-1]
    with torch.no_grad():
        for buffer, before in zip(model.buffers(), buffers, strict=True):
            buffer.copy_(before)
        if updater.stages.data.task == "language":
            each = objective.row_losses(outputs[0][0].flatten(0, 1).float(), batch.target.flatten().long())
            losses = each.view_as(batch.target).mean(0)
        else:
            losses = objective.row_losses(
                outputs[0].float() if isinstance(outputs[0], Tensor) else outputs[0], batch.target
            )
    return losses.cpu().double().numpy(), outputs[0], next(iter(broken), "")


@contextmanager
def _first_broken(model: nn.Module) -> Iterator[list[str]]:
    """A layer finishes before any that holds it, so the first named is the innermost."""
    broken: list[str] = []

    def ran(name: str, layer: nn.Module, inputs: object, output: Any) -> None:
        first = output[0] if isinstance(output, tuple) else output
        if isinstance(first, Tensor) and not first.isfinite().all():
            broken.append(f"the output of {f'layer {name}' if name else 'the model'} ({type(layer).__name__})")

    with ExitStack() as hooks:
        for name, layer in model.named_modules():
            hooks.enter_context(layer.register_forward_hook(partial(ran, name)))
        yield broken


def _broken_by_update(rig: Rig, step: int) -> str:
    rig.trainer.replay_block(step)
    named = rig.trainer.updater.model.named_parameters()
    return next((f"{name}, after the update" for name, value in named if not value.isfinite().all()), "")


def _culprits(losses: Values, high: float) -> int:
    """The fewest samples without which the batch is ordinary; 0 if that takes more than a few, or none."""
    rising = np.sort(losses)
    for count in range(min(max(int(_FEW * len(losses)), 1), len(losses) - 1) + 1):
        if rising[: len(losses) - count].mean() <= high:
            return count
    return 0


def _samples(
    rig: Rig, spans: list[Span], batch: Batch, output: Any, losses: Values, chosen: Values
) -> tuple[Sample, ...]:
    data, steps = rig.parts.data, rig.header.data.preprocessing
    if not data.splits:
        texts = [
            join_tokens([(steps.vocabulary or ())[token] for token in batch.target[:, own].tolist()], steps)
            for own in chosen
        ]
        return tuple(
            Sample(name := f"stream {own + 1}", name, float(losses[own]), columns=(("Text", " ".join(text.split())),))
            for own, text in zip(chosen.tolist(), texts, strict=True)
        )
    try:
        answers = as_answers(steps, *in_units(output, batch.target, steps))
        said = [answers.in_words(own) for own in chosen]
    except InputError:  # under a user's own loss, the output may be anything
        said = [("", "")] * len(chosen)
    rows = np.concatenate([rig.trainer.updater.stages.loader.numbers(span) for span in spans])
    return read_samples(data.splits["train"], rows[chosen], losses[chosen].tolist(), said)


def _lead(run: Run, recorded: MetricBlock, step: int) -> str:
    """What came shortly before, and may have put the weights off."""
    for edit in [edit for edit in run.edits if edit.steers and step - _USUAL_STEPS <= edit.step < step][-1:]:
        return f", after {edit_text(edit)} at step {edit.step:,}"
    first = max(step - 1 - _USUAL_STEPS, 0)
    norms = recorded.metrics["gradient_norm"].values[first : step - 1]
    if len(norms) and (jolts := np.flatnonzero(norms > _JOLT * np.median(norms))).size:
        return f", after a very large gradient at step {first + jolts[0] + 1:,}, which is worth explaining too"
    return ""


def _verdict(cause: Cause, loss: float, usual: float, culprits: tuple[Sample, ...], rows: int, lead: str) -> str:
    level = f"The loss was {metric_text('loss', loss)}, where about {usual:.2g} was usual."
    who = "One bad sample" if len(culprits) == 1 else f"{len(culprits)} of the {rows:,} samples"
    return {
        "none": f"{level} That is no spike, just the luck of the batch.",
        "samples": f"{who} caused it: {listing((sample.place for sample in culprits), most=3)}. {level} "
        "The rest of the batch is ordinary. Check the values and the label, or set optimizer.clip_norm.",
        "batch": f"The whole batch went wrong, though other rows were fine. {level} "
        "Look at what its rows share, and check that shuffle is on.",
        "weights": f"The whole batch went wrong, and so did other rows: the weights were already off{lead}. {level} "
        "Rewind to before the climb, with a lower learning rate.",
    }[cause]
