"""The plan: what `auto` chooses before step 1, and what becomes of it on another machine."""

import math
import os
from fractions import Fraction
from importlib.metadata import version
from typing import Any

import torch

from trainreel.engine.data.budget import exceeds_budget, memory_budget
from trainreel.engine.data.loaders.buffers import rows_per_window
from trainreel.engine.data.prepare.prepared import PreparedData
from trainreel.engine.errors import InputError, byte_size, listing
from trainreel.engine.settings.plan import Plan
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.scheduling import FOREVER, steps_left
from trainreel.engine.settings.triggers import Progress
from trainreel.engine.training.devices import choose_device, device_memory, is_available, processor
from trainreel.engine.training.dry_run import DryRun
from trainreel.engine.training.updaters.compiling import why_not_compilable

_PRODUCTS_PER_THREAD = 25e6
"""In one forward pass. With less, a thread costs more in waiting than it saves."""
_PARAMETER_COPIES = 12
"""Weights, gradients, optimizer state, work space, the best weights, and a snapshot on its way to disk."""
_BACKWARD_COPIES = 2
_AUTO_SHARE = 0.25
_COMPILE_SECONDS, _SAVED_PER_STEP, _SAVED_PER_PARAMETER = 40, 0.5e-3, 5e-9
"""On a CPU, in seconds. Convolutions gain nothing there."""
_GRAPH_STEPS = 200


def check_model_fits(parameters: int, device: torch.device) -> None:
    if (needed := 4 * _PARAMETER_COPIES * parameters) > device_memory(device):
        raise InputError(
            f"The model has {parameters:,} parameters and needs about {byte_size(needed)} to train, but the "
            f"{device.type.upper()} has {byte_size(device_memory(device))}. Lower the sizes in model.hidden."
        )


def first_device(recipe: Recipe) -> torch.device:
    wanted, plan = recipe.training.device, recipe.plan
    return choose_device(plan.device if wanted == "auto" and plan and is_available(plan.device) else wanted)


def new_plan(
    recipe: Recipe, data: PreparedData, probe: DryRun, parameters: int, device: torch.device, *, is_preset: bool
) -> Plan:
    """A recipe that was saved from a run takes that run's choices, as long as the data is the same."""
    earlier = recipe.plan if recipe.plan and recipe.plan.data == data.description.fingerprint else None
    if earlier and recipe.training.batch_size == "auto":
        recipe = recipe.changed({"training.batch_size": earlier.batch_size})
    batch_size = checked_batch_size(recipe, data, probe, parameters, device)
    threads = recipe.training.threads
    if threads == "auto":
        rows = min(batch_size, data.description.rows["train"])
        worthwhile = 1 + int(probe.products * rows / _PRODUCTS_PER_THREAD) if device.type == "cpu" else 1
        threads = min(earlier.threads, os.cpu_count() or 1) if earlier else min(worthwhile, torch.get_num_threads())
    window_rows = None
    if earlier and recipe.data.memory_mb == "auto":
        window_rows = earlier.window_rows
    elif data.splits and exceeds_budget([split.stack for split in data.splits.values()], recipe.data):
        window_rows = rows_per_window(data.splits["train"].stack, memory_budget(recipe.data))
    compiled = recipe.training.compile
    if compiled == "auto":  # a user's code may do what a trace cannot see, so only they can ask for it
        compiled = (
            earlier.compiled if earlier else is_preset and _gains(recipe, data, batch_size, parameters, probe, device)
        )
    return Plan(
        threads=threads,
        batch_size=batch_size,
        window_rows=window_rows,
        compiled=compiled,
        exact=not probe.drifting and (recipe.training.deterministic or device.type == "cpu"),
        data=data.description.fingerprint,
        **_machine(device),
    )


def plan_here(plan: Plan, ranks: int = 1) -> Plan:
    """The plan as far as it can be had on this machine."""
    device = torch.device(plan.device) if is_available(plan.device) else choose_device("auto")
    # What paid as a CUDA graph may take minutes to compile for a CPU, and gain nothing.
    compiled = plan.compiled and device.type == torch.device(plan.device).type and not why_not_compilable(device)
    here = {"threads": min(plan.threads, os.cpu_count() or 1), "compiled": compiled, "ranks": ranks}
    return plan.model_copy(update=here | _machine(device))


def inexact(plan: Plan, here: Plan, other: str) -> str:
    """A warning that the weights may not equal those of `other`, which had `plan`; empty if they will."""
    differences = plan.differences(here)
    return f"The weights may not match {other} exactly: {listing(differences)}." if differences else ""


def _gains(
    recipe: Recipe, data: PreparedData, batch_size: int, parameters: int, probe: DryRun, device: torch.device
) -> bool:
    """Whether compiling should save more than it costs. It is reckoned, not timed, so a recipe always plans alike."""
    if bool(data.tokens) or recipe.method.full_batch or device.type == "mps":
        return False
    epochs_per_step = Fraction(1, math.ceil(data.description.rows["train"] / batch_size))
    steps, seconds = steps_left(recipe, Progress(), epochs_per_step), recipe.stop.max_seconds
    if device.type == "cuda":
        return steps >= _GRAPH_STEPS
    if recipe.training.max_steps_per_second != "off":
        return False
    # At best half of a timed run is saved. One with no end is there to be watched, and should start at once.
    by_steps = steps * (_SAVED_PER_STEP + parameters * _SAVED_PER_PARAMETER) if steps < FOREVER else math.inf
    saved = min(by_steps, seconds / 2 if isinstance(seconds, float) else math.inf)
    return not probe.convolves and _COMPILE_SECONDS < saved < math.inf


def _machine(device: torch.device) -> dict[str, Any]:
    versions = {"torch": str(torch.__version__), "trainreel": version("trainreel")}
    return {"device": str(device), "processor": processor(device), **versions}


def checked_batch_size(recipe: Recipe, data: PreparedData, probe: DryRun, parameters: int, device: torch.device) -> int:
    rows = data.description.rows["train"]
    if bool(data.tokens):
        rows = (rows - 1) // recipe.data.window
    room = device_memory(device) - 4 * _PARAMETER_COPIES * parameters
    fitting = int(room / (_BACKWARD_COPIES * max(probe.activation_bytes, 1)))
    wanted = rows if recipe.method.full_batch else recipe.training.batch_size
    if wanted == "auto":
        comfortable = int(fitting * _AUTO_SHARE)
        if data.splits:  # a batch of streamed rows is memory too
            comfortable = min(comfortable, memory_budget(recipe.data) // (16 * data.splits["train"].stack.width))
        return rows if rows <= comfortable else 1 << max(comfortable.bit_length() - 1, 0)
    if (used := wanted if recipe.training.last_batch == "wrap" else min(wanted, rows)) > fitting:
        way_out = "Choose another optimizer" if recipe.method.full_batch else "Lower training.batch_size"
        raise InputError(
            f"A step over {used:,} rows needs about {byte_size(used * _BACKWARD_COPIES * probe.activation_bytes)}, "
            f"and memory has room for {fitting:,} rows. {way_out}."
        )
    return wanted
