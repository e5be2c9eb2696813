"""The plan: what `auto` chooses before step 1, and what becomes of it on another machine."""

import math
import os
from fractions import Fraction
from importlib.metadata import version
from typing import Any

import torch

from trainreel.engine.data.concat import exceeds_budget, memory_budget
from trainreel.engine.data.loaders.buffers import rows_per_buffer
from trainreel.engine.data.prepare.prepared import PreparedData
from trainreel.engine.data.reading import Reading
from trainreel.engine.devices.choosing import Choice, choose_device, kind_of, why_not_for_ranks, why_unusable
from trainreel.engine.errors import InputError, byte_size, listing
from trainreel.engine.models.products import has_onednn
from trainreel.engine.settings.plan import NEWEST_STEP_RULES, Plan
from trainreel.engine.settings.recipe import Recipe
from trainreel.engine.settings.scheduling import FOREVER, steps_left
from trainreel.engine.settings.triggers import RunProgress
from trainreel.engine.tasks.base import Task
from trainreel.engine.training.dry_run import DryRun
from trainreel.engine.training.updaters.compiling import why_not_compilable

_PRODUCTS_PER_THREAD = 25e6
"""The multiplications in a forward pass that each thread needs. With fewer, it waits more than it saves."""
_PARAMETER_COPIES = 12
"""The copies of each parameter: weights, gradients, optimizer state, work space, the best weights, a snapshot."""
_BACKWARD_COPIES = 2
_AUTO_SHARE = 0.25
_COMPILE_SECONDS, _SAVED_PER_STEP, _SAVED_PER_PARAMETER = 40, 0.5e-3, 5e-9
"""What compiling costs and saves on a CPU, in seconds. Convolutions gain nothing there."""
_GRAPH_STEPS = 200


def check_model_fits(parameters: int, device: torch.device) -> None:
    needed, memory = 4 * _PARAMETER_COPIES * parameters, kind_of(device).memory(device)
    if needed > memory:
        raise InputError(
            f"The model has {parameters:,} parameters and needs about {byte_size(needed)} to train, but the "
            f"{device.type.upper()} has {byte_size(memory)}. Lower the sizes in model.hidden."
        )


def first_device(recipe: Recipe, *, has_ranks: bool) -> Choice:
    """Return the device that a new run is first tried on. A recipe that was saved from a run asks for that run's."""

    def objection(device: torch.device) -> str:
        reason = why_not_for_ranks(device) if has_ranks else ""
        return reason and f"{device.type.upper()} is not used, since {reason}."

    wanted, plan = recipe.training.device, recipe.plan
    if wanted == "auto" and plan and not why_unusable(plan.device) and not objection(torch.device(plan.device)):
        wanted = plan.device
    return choose_device(wanted, objection)


def is_too_small(recipe: Recipe, task: Task, found: DryRun) -> bool:
    """Say whether a step is so little work that the CPU takes it faster than the task's device."""
    size, rows = recipe.training.batch_size, task.largest_batch_size
    rows = rows if size == "auto" or recipe.method.full_batch else min(size, rows)
    return found.products * rows < kind_of(task.device).least_products


def earlier_plan(recipe: Recipe, data: PreparedData) -> Plan | None:
    """Return the plan of the run that the recipe was saved from, if the data is the same. Its choices then hold."""
    return recipe.plan if recipe.plan and recipe.plan.data == data.description.fingerprint else None


def new_plan(recipe: Recipe, data: PreparedData, task: Task, found: DryRun, *, may_compile: bool) -> Plan:
    """Choose all that is auto, but for the kernels and the layout, which need the model itself."""
    device, earlier = task.device, earlier_plan(recipe, data)
    if earlier and recipe.training.batch_size == "auto":
        recipe = recipe.changed({"training.batch_size": earlier.batch_size})
    batch_size = checked_batch_size(recipe, data, task, found)
    threads = recipe.training.threads
    if threads == "auto":
        rows = min(batch_size, data.description.rows["train"])
        worthwhile = 1 + int(found.products * rows / _PRODUCTS_PER_THREAD) if device.type == "cpu" else 1
        threads = min(earlier.threads, os.cpu_count() or 1) if earlier else min(worthwhile, torch.get_num_threads())
    window_rows = None
    if earlier and recipe.data.memory_mb == "auto":
        window_rows = earlier.window_rows
    elif data.splits and exceeds_budget([split.concat for split in data.splits.values()], recipe.data):
        window_rows = rows_per_buffer(data.splits["train"].concat, memory_budget(recipe.data))
    compiled = recipe.training.compile
    if compiled == "auto" and earlier:
        compiled = earlier.compiled
    elif compiled == "auto":  # a user's code may do what a trace cannot see, so only they can ask for it
        compiled = may_compile and _compiling_pays(recipe, task, batch_size, found)
    return Plan(
        threads=threads,
        batch_size=batch_size,
        window_rows=window_rows,
        compiled=compiled,
        exact=not found.nondeterministic and (recipe.training.deterministic or device.type == "cpu"),
        data=data.description.fingerprint,
        data_rules=Reading.of(recipe).rules,
        step_rules=earlier.step_rules if earlier else NEWEST_STEP_RULES,
        code_rules=recipe.code_rules,
        **_machine(device),
    )


def plan_here(plan: Plan, ranks: int = 1) -> Plan:
    """Return the plan as far as this machine can follow it."""

    def objection(device: torch.device) -> str:
        fits = plan.channels_last is False or kind_of(device).takes_channels_last
        return "" if fits else "The optimizer's state may be laid out with the channels last."

    device = choose_device("auto", objection).device if why_unusable(plan.device) else torch.device(plan.device)
    # What paid as a CUDA graph may take minutes to compile for a CPU, and gain nothing.
    compiled = plan.compiled and device.type == torch.device(plan.device).type and not why_not_compilable(device)
    here = {"threads": min(plan.threads, os.cpu_count() or 1), "compiled": compiled, "ranks": ranks}
    return plan.model_copy(update=here | _machine(device) | ({} if has_onednn() else {"kernels": "torch"}))


def inexact(plan: Plan, here: Plan, other: str) -> str:
    """Return a warning if `here` differs from `plan`, so that the weights may not equal those of `other`."""
    differences = plan.differences(here)
    return f"The weights may not match {other} exactly: {listing(differences)}." if differences else ""


def _compiling_pays(recipe: Recipe, task: Task, batch_size: int, found: DryRun) -> bool:
    """Say whether compiling should save more than it costs. It is estimated, not timed, so a recipe plans alike."""
    device = task.device
    is_eager = recipe.training.ema != "off" or recipe.training.accumulate > 1
    if task.traits.carries_state or recipe.method.full_batch or is_eager:
        return False
    epochs_per_step = Fraction(1, math.ceil(task.data.rows["train"] / batch_size))
    steps, seconds = steps_left(recipe, RunProgress(), epochs_per_step), recipe.stop.max_seconds
    if device.type != "cpu":
        return kind_of(device).captures_graphs and steps >= _GRAPH_STEPS
    if recipe.training.max_steps_per_second != "off":
        return False
    # At best half of a timed run is saved. One with no end is there to be watched, and should start at once.
    by_steps = steps * (_SAVED_PER_STEP + found.parameters * _SAVED_PER_PARAMETER) if steps < FOREVER else math.inf
    saved = min(by_steps, seconds / 2 if isinstance(seconds, float) else math.inf)
    return not found.convolves and _COMPILE_SECONDS < saved < math.inf


def _machine(device: torch.device) -> dict[str, Any]:
    versions = {"torch": str(torch.__version__), "trainreel": version("trainreel")}
    return {"device": str(device), "processor": kind_of(device).processor(device), **versions}


def checked_batch_size(recipe: Recipe, data: PreparedData, task: Task, found: DryRun) -> int:
    """Return the recipe's batch size if memory has room for it, or for auto choose one."""
    rows, device = task.largest_batch_size, task.device
    room = kind_of(device).memory(device) - 4 * _PARAMETER_COPIES * found.parameters
    fitting = int(room / (_BACKWARD_COPIES * max(found.activation_bytes, 1)))
    wanted = rows if recipe.method.full_batch else recipe.training.batch_size
    if wanted == "auto":
        comfortable = int(fitting * _AUTO_SHARE)
        if data.splits:  # a batch of streamed rows is memory too
            comfortable = min(comfortable, memory_budget(recipe.data) // (16 * data.splits["train"].concat.width))
        return rows if rows <= comfortable else 1 << max(comfortable.bit_length() - 1, 0)
    used = wanted if recipe.training.last_batch == "wrap" else min(wanted, rows)
    if used > fitting:
        way_out = "Choose another optimizer" if recipe.method.full_batch else "Lower training.batch_size"
        raise InputError(
            f"A step over {used:,} rows needs about {byte_size(used * _BACKWARD_COPIES * found.activation_bytes)}, "
            f"and memory has room for {fitting:,} rows. {way_out}."
        )
    return wanted
