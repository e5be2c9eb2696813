"""The plan: what `auto` chooses before step 1, and what becomes of it on another machine."""

from importlib.metadata import version
from typing import Any

import torch

from trainreel.engine.data.budget import exceeds_budget, memory_budget
from trainreel.engine.data.dataset import ArrayData, Dataset, TextData
from trainreel.engine.data.windows import rows_per_window
from trainreel.engine.errors import InputError, byte_size
from trainreel.engine.experiment.records import Plan
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.training.devices import device_memory
from trainreel.engine.training.trial import Trial

_PRODUCTS_PER_THREAD = 50e6
"""In one forward pass. With less, a thread costs more in waiting than it saves."""
_PARAMETER_COPIES = 12
"""Weights, gradients, optimizer state, work space, the best weights, and a snapshot on its way to disk."""
_BACKWARD_COPIES = 2
_AUTO_SHARE = 0.25


def check_model_fits(parameters: int, device: torch.device) -> None:
    if (needed := 4 * _PARAMETER_COPIES * parameters) > device_memory(device):
        raise InputError(
            f"The model has {parameters:,} parameters and needs about {byte_size(needed)} to train, but the "
            f"{device.type.upper()} has {byte_size(device_memory(device))}. Lower the sizes in model.hidden."
        )


def new_plan(recipe: Recipe, data: Dataset, trial: Trial, parameters: int, device: torch.device) -> Plan:
    batch_size = _batch_size(recipe, data, trial, parameters, device)
    threads = recipe.training.threads
    if threads == "auto":
        rows = min(batch_size, data.report.rows["train"])
        worthwhile = 1 + int(trial.products * rows / _PRODUCTS_PER_THREAD) if device.type == "cpu" else 1
        threads = min(worthwhile, torch.get_num_threads())
    window_rows = None
    if isinstance(data, ArrayData) and exceeds_budget([split.stack for split in data.splits.values()], recipe.data):
        window_rows = rows_per_window(data.splits["train"].stack, memory_budget(recipe.data))
    return Plan(device=str(device), threads=threads, batch_size=batch_size, window_rows=window_rows, **_versions())


def inherited_plan(plan: Plan, device: torch.device, cores: int) -> tuple[Plan, str]:
    """The plan as far as it can be had here, and what had to change."""
    here = {"device": str(device), "threads": min(plan.threads, cores), **_versions()}
    changes = [
        f"{name} {getattr(plan, name)} → {value}" for name, value in here.items() if getattr(plan, name) != value
    ]
    return plan.model_copy(update=here), ", ".join(changes)


def _versions() -> dict[str, Any]:
    return {"torch": str(torch.__version__), "trainreel": version("trainreel")}


def _batch_size(recipe: Recipe, data: Dataset, trial: Trial, parameters: int, device: torch.device) -> int:
    rows = data.report.rows["train"]
    if isinstance(data, TextData):
        rows = (rows - 1) // recipe.data.window
    room = device_memory(device) - 4 * _PARAMETER_COPIES * parameters
    fitting = int(room / (_BACKWARD_COPIES * max(trial.activation_bytes, 1)))
    wanted = rows if recipe.method.full_batch else recipe.training.batch_size
    if wanted == "auto":
        comfortable = int(fitting * _AUTO_SHARE)
        if isinstance(data, ArrayData):  # a batch of streamed rows is memory too
            comfortable = min(comfortable, memory_budget(recipe.data) // (16 * data.splits["train"].stack.width))
        return rows if rows <= comfortable else 1 << max(comfortable.bit_length() - 1, 0)
    if (used := wanted if recipe.training.last_batch == "wrap" else min(wanted, rows)) > fitting:
        way_out = "Choose another optimizer" if recipe.method.full_batch else "Lower training.batch_size"
        raise InputError(
            f"A step over {used:,} rows needs about {byte_size(used * _BACKWARD_COPIES * trial.activation_bytes)}, "
            f"and memory has room for {fitting:,} rows. {way_out}."
        )
    return wanted
