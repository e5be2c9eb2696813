"""The reasons for the answers in some results, from the model or the folds' models that gave them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np

from trainreel.engine.analysis.examining import Which
from trainreel.engine.analysis.inspector import RunInspector
from trainreel.engine.analysis.out_of_fold import scored_weights
from trainreel.engine.analysis.reasons.choosing import (
    EXTREMES,
    MOST_COLUMNS,
    extreme_rows,
    why_no_reasons,
    why_too_many,
)
from trainreel.engine.analysis.reasons.curves import response_curves
from trainreel.engine.analysis.reasons.importance import permutation_importance, pooled_importance
from trainreel.engine.analysis.reasons.occlusion import saliency_maps
from trainreel.engine.analysis.reasons.probe import Probe, probing
from trainreel.engine.analysis.reasons.records import Reasons, SaliencyMap
from trainreel.engine.analysis.results import Results, samples_of
from trainreel.engine.arrays import Values
from trainreel.engine.data.prepare.input_form import input_form
from trainreel.engine.errors import InputError
from trainreel.engine.experiment.calibration import UNCALIBRATED
from trainreel.engine.tasks.responses import responses_of

_TRAINING_NOTE = "The model learnt from these rows, so a column that it has only memorised looks important too."


def usual_reasons(
    inspector: RunInspector, found: Results, which: Which | None, *, most_columns: int = MOST_COLUMNS
) -> Reasons:
    """Work out what a report or the terminal gives: all that suits the data, with maps of the worst and the surest."""
    form = input_form(inspector.reel.run(inspector.number).header.data.preprocessing)
    if reason := why_no_reasons(found.answers, form):
        raise InputError(reason)
    too_many = why_too_many(form, most_columns)
    if too_many and not form.extent:
        raise InputError(too_many)
    mapped = []
    for extreme in EXTREMES if form.extent else ():
        rows = extreme_rows(found, form, extreme)
        mapped += rows[: (len(rows) + 1) // 2]
    reasons = explain(inspector, found, which, columns=bool(form.columns) and not too_many, mapped=mapped)
    return replace(reasons, note=too_many) if too_many else reasons


def explain(
    inspector: RunInspector, found: Results, which: Which | None, *, columns: bool, mapped: Sequence[int] = ()
) -> Reasons:
    """Work out the importance and the curves of the `columns`, and the maps of the `mapped` rows of the results.

    Each fold's rows are explained by that fold's own model. The curves are always those of the inspector's run.
    """
    responses = responses_of(found.answers)
    assert responses is not None, "the caller has asked `why_no_reasons`"
    models, rows = _models(inspector, found, which), np.unique(np.array(mapped, np.int64))
    folds, maps, curves = [], dict[int, SaliencyMap](), {}
    for model, weights, own in models:
        with _probed(model, weights, found) as (probe, step):
            maps |= _maps(probe, found, rows, own)
            if columns:
                folds.append(permutation_importance(probe, found.split, responses.strata[own], len(models)))
            if columns and not found.pooled:
                curves = response_curves(probe, found.split, own.stop, [each.name for each in folds[0].ranked()])
    importance = pooled_importance(folds) if folds else None
    note = _TRAINING_NOTE if importance and found.split == "train" else ""
    if importance and found.pooled:
        with _probed(inspector, which, found) as (probe, _):
            ranked = [each.name for each in importance.ranked()]
            curves = response_curves(probe, "train", probe.built.trainer.loader.rows("train"), ranked)
        note = f"The curves are those of run {inspector.number}'s model, on its training rows." if curves else ""
    in_order = tuple(maps[row] for row in dict.fromkeys(mapped))
    return Reasons(step=step, responses=responses, importance=importance, curves=curves, maps=in_order, note=note)


def _models(
    inspector: RunInspector, found: Results, which: Which | None
) -> list[tuple[RunInspector, Which | None, slice]]:
    """Return each run that answered some of the results' rows, with its weights and those rows."""
    if found.pooled is None:
        return [(inspector, which, slice(0, len(found.losses)))]
    builder, reel = inspector.builder, inspector.reel
    ends = pairwise(accumulate(found.pooled.sizes, initial=0))
    return [
        (RunInspector(builder, reel, number), scored_weights(reel.run(number)), slice(*span))
        for number, span in zip(found.pooled.runs, ends, strict=True)
    ]


@contextmanager
def _probed(inspector: RunInspector, which: Which | None, found: Results) -> Iterator[tuple[Probe, int]]:
    """Yield a probe, and the step of the weights that it stands for. A live run's have moved on since the results."""

    def on_progress(job: str, share: float) -> None:
        inspector.builder.on_progress(f"{job} of run {inspector.number}" if found.pooled else job, share)

    with inspector.with_weights(which) as (built, step):
        step = found.step if found.pooled else step
        calibration = found.calibration if found.calibration.holds_for(step) else UNCALIBRATED
        with probing(built, calibration, on_progress) as probe:
            yield probe, step


def _maps(probe: Probe, found: Results, rows: Values, own: slice) -> dict[int, SaliencyMap]:
    """Map those of these rows of the results that are among the probe's `own`."""
    rows = rows[(own.start <= rows) & (rows < own.stop)]
    if not len(rows):
        return {}
    samples = samples_of(probe.built.data, found, rows)
    maps = saliency_maps(probe, found.split, own.stop - own.start, rows - own.start, samples)
    return dict(zip(rows.tolist(), maps, strict=True))
