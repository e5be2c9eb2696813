"""The layers of a watched loop, as far as its snapshots tell: Trainreel cannot run its model."""

import numpy as np
import torch

from trainreel.engine.analysis.layers import Layer, Reading, histogram, joined
from trainreel.engine.experiment.reel import Reel
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.watched.snapshot import LayerState, LoopSnapshot

_POINTS = 40
_MOST_BYTES = 2 * 2**30
"""The most bytes of snapshots to read for one history."""
_NO_GRADIENTS = "Gradient norms show if your loop clears its gradients before backward, rather than after its step."


def watched_layers(reel: Reel, run: int, on_progress: ProgressCallback, *, with_history: bool) -> list[Reading]:
    """Return a reading of the last snapshot or, with history, of snapshots all over the run."""
    with reel.reading() as transaction:
        sizes = transaction.sizes("snapshots", run)
    steps = list(sizes)
    count = min(len(steps), _POINTS, max(_MOST_BYTES // max(sizes.values(), default=1), 2)) if with_history else 1
    chosen = [steps[place] for place in sorted(np.linspace(len(steps) - 1, 0, count, dtype=int))] if steps else []
    readings = []
    for done, step in enumerate(chosen):
        on_progress("Reading the layers", done / len(chosen))
        if step in reel.snapshot_steps(run):  # a live run thins them
            snapshot = LoopSnapshot.read(reel, run, step)
            layers = tuple(_layer(name, state, snapshot) for name, state in snapshot.layers.items())
            has_gradients = not step or any("gradient_norm" in layer.measures for layer in layers)
            readings.append(Reading(step, layers, "" if has_gradients else _NO_GRADIENTS))
    return readings or [Reading(0, (), "The run has no snapshot yet.")]


def _layer(name: str, state: LayerState, snapshot: LoopSnapshot) -> Layer:
    tensors = [snapshot.weights[key] for key in state["parameters"] if key in snapshot.weights]
    weights = joined(
        [(tensor.abs() if tensor.is_complex() else tensor).float() for tensor in tensors] or [torch.empty(0)]
    )
    measures = {"weight_norm": float(weights.norm()), "gradient_norm": state["gradient_norm"]}
    return Layer(
        name=name or "model",
        kind=state["kind"],
        output=None,
        parameters=sum(tensor.numel() for tensor in tensors),
        measures={key: value for key, value in measures.items() if value is not None},
        weights=histogram(weights) if len(weights) else None,
        gradients=None,
    )
