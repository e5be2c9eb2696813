"""Finding a batch size that fits, by trying smaller ones after memory has run out."""

import traceback

from trainreel.engine.data.loaders.sampler import Span
from trainreel.engine.errors import is_out_of_memory
from trainreel.engine.tasks.metrics import Metrics
from trainreel.engine.tasks.step import StepContext
from trainreel.engine.training.updaters.base import Updater


def batch_size_advice(updater: Updater, error: BaseException) -> str:
    """Return a sentence that names a size that fits. It spoils the model's buffers, so it is for a failed run."""
    traceback.clear_frames(error.__traceback__)  # they hold the tensors of the step that failed
    if updater.task.traits.carries_state or updater.sampler.full_batch:
        return ""
    size = updater.sampler.rows_at_once
    while size := min(size // 2, updater.sampler.rows):
        try:
            batch = updater.loader.get_batch(Span(0, False, 0, size))
            updater.parameters.backward(updater.task.training_step(updater.model, batch, Metrics(), StepContext()).loss)
        except Exception as other:
            if not is_out_of_memory(other):
                break
        else:
            return f" A batch of {size:,} fits: branch with training.batch_size = {size}."
    return ""
