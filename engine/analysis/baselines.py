"""The scores that a model has to beat, which are those of the simple models that its task lists.

The task's own step scores them. They touch no trainer, so any thread may fit them while a run trains.
"""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch

from trainreel.engine.data.description import SplitName
from trainreel.engine.data.prepare.prepared import PreparedData, Split
from trainreel.engine.experiment.records import Header
from trainreel.engine.monitoring.baselines import BaselineScores, has_same_loss
from trainreel.engine.monitoring.wording import FAIR_TO_RARE_CLASSES
from trainreel.engine.progress import ProgressCallback
from trainreel.engine.tasks.base import Task, make_task
from trainreel.engine.tasks.metrics import Metrics
from trainreel.engine.tasks.step import StepContext
from trainreel.engine.tasks.thread_pools import on_one_thread
from trainreel.engine.tasks.usual_baselines import BaselineModel, chunks_to_read


def baselines(data: PreparedData, header: Header, on_progress: ProgressCallback) -> BaselineScores:
    """Fit the task's baselines to the training rows, and score them on the rows that the run is scored on.

    A loss is given only if it means the same as the run's.
    """
    task = make_task(data.as_given.description, header.recipe)  # as the run's was, so that it has the same metrics
    task.follow(data.description)
    if not task.traits.answers_rows or not data.splits:  # a Dataset is not read through for them
        return {}
    shown = {*task.traits.metrics, *task.traits.held_out_metrics, *FAIR_TO_RARE_CLASSES}
    if has_same_loss(header):
        shown.add("loss")
    scored: tuple[SplitName, ...] = ("validation" if "validation" in data.splits else "train", "test")
    with _in_the_background():
        models = task.baselines(data.splits["train"], on_progress)
        return {
            split: {
                name: {metric: value for metric, value in metrics.means().items() if metric in shown}
                for name, metrics in _score(models, task, data.splits[split], split, on_progress).items()
            }
            for split in scored
            if models and split in data.splits
        }


@contextmanager
def _in_the_background() -> Iterator[None]:
    """Limit scikit-learn to one thread, so that it does not compete with a run, and silence its warnings."""
    import sklearn.ensemble  # noqa: F401 - only thread pools that are loaded can be limited

    # On another thread, putting the filters back would undo what a run has done to them meanwhile.
    filters = warnings.catch_warnings() if threading.current_thread() is threading.main_thread() else nullcontext()
    with on_one_thread(with_openmp=True), filters:
        warnings.filterwarnings("ignore", module=r"sklearn\.")  # a fit may stop short, or be ill-conditioned
        yield


def _score(
    models: dict[str, BaselineModel], task: Task, split: Split, name: SplitName, on_progress: ProgressCallback
) -> dict[str, Metrics]:
    metrics = {model: Metrics() for model in models}
    for stored, target in split.read(chunks_to_read(split, whole=name != "train")):
        on_progress("Scoring the baselines", 0)
        inputs = split.model_inputs(stored).reshape(len(stored), -1)
        for model, predict in models.items():
            output = torch.tensor(predict(inputs).reshape(len(stored), -1), dtype=torch.float64)
            task.score(output, torch.tensor(target), metrics[model], StepContext("score", name))
            metrics[model].end_step()
    return metrics
