"""After memory has run out: the batch size that would fit, found by trying."""

import traceback

from trainreel.engine.data.loaders.sampler import Span
from trainreel.engine.errors import is_out_of_memory
from trainreel.engine.tasks.metrics import Metrics
from trainreel.engine.training.updaters.eager import Updater


def advice(updater: Updater, error: Exception) -> str:
    """It spoils the model's buffers and the generators, so it is for a run that has failed."""
    traceback.clear_frames(error.__traceback__)  # they hold the tensors of the step that failed
    stages, size = updater.stages, updater.order.batch_size
    if stages.data.task == "language" or updater.order.full_batch:
        return ""
    while size := min(size // 2, updater.order.rows):
        try:
            batch = stages.loader.take(Span(0, False, 0, size))
            stages.flat.backward(stages.objective.training_step(stages.model, batch, None, Metrics())[0])
        except Exception as other:
            if not is_out_of_memory(other):
                break
        else:
            return f" A batch of {size:,} fits: branch with training.batch_size = {size}."
    return ""
