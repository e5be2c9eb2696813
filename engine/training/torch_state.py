"""The process-wide torch state that a run depends on: generators, threads and determinism."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn

from trainreel.engine.devices.choosing import kind_of
from trainreel.engine.training.determinism import NO_KERNEL, ONLY_WHEN_STRICT


def random_state(device: torch.device) -> dict[str, Tensor]:
    state = {"cpu": torch.get_rng_state()}
    if device.type != "cpu":
        state[device.type] = torch.get_device_module(device).get_rng_state(device)
    return state


def restore_random(state: dict[str, Tensor], device: torch.device) -> None:
    torch.set_rng_state(state["cpu"])
    if device.type != "cpu" and device.type in state:
        torch.get_device_module(device).set_rng_state(state[device.type], device)


@contextmanager
def preserve_rng_and_modes(model: nn.Module, device: torch.device) -> Iterator[None]:
    """Put back the generators and the layers' modes afterwards, so that looking changes nothing."""
    random = random_state(device)
    modes = [(layer, layer.training) for layer in model.modules()]
    try:
        yield
    finally:
        restore_random(random, device)
        restore_modes(modes)


@contextmanager
def preserve_buffers(model: nn.Module) -> Iterator[None]:
    """Put back the model's buffers afterwards, whether a pass has changed them in place or replaced them."""
    held = [(layer._buffers, dict(layer._buffers)) for layer in model.modules() if layer._buffers]
    values = [(buffer, buffer.clone()) for buffer in model.buffers()]
    try:
        yield
    finally:
        for buffers, before in held:
            buffers.update(before)
        for buffer, saved in values:
            buffer.detach().copy_(saved)


def restore_modes(modes: list[tuple[nn.Module, bool]]) -> None:
    """Put layers, the outermost first, back in their modes. It goes through `train`, which a layer may override."""
    for layer, mode in modes:
        if layer.training != mode:
            layer.train(mode)
            layer.training = mode


@contextmanager
def torch_run_context(device: torch.device, seed: int, *, deterministic: bool) -> Iterator[None]:
    """Set this thread up for a run, and afterwards give the caller's torch back as it was."""
    with ExitStack() as undo:
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        undo.callback(restore_random, random_state(device), device)
        # torch cannot be asked whether it flushes, as it does inside another run.
        undo.callback(torch.set_flush_denormal, sys.float_info.min / 2 == 0)
        # The state of a dead unit decays into denormal numbers, which are many times slower.
        torch.set_flush_denormal(True)
        # MKL sets up its vector functions at first use, and can get them wrong if that use is parallel.
        torch.ones(1).sqrt()
        if deterministic and not torch.are_deterministic_algorithms_enabled():
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            undo.callback(torch.use_deterministic_algorithms, False)
            torch.use_deterministic_algorithms(True, warn_only=True)
            _set(undo, torch.utils.deterministic, "fill_uninitialized_memory", False)  # a kernel for each allocation
            warnings.filterwarnings("ignore", f"{NO_KERNEL}|{ONLY_WHEN_STRICT}")  # the run notes it once
        undo.enter_context(kind_of(device).run_context(device, deterministic=deterministic))
        torch.manual_seed(seed)
        with torch.enable_grad():
            yield


def _set(undo: ExitStack, module: object, name: str, value: bool) -> None:
    undo.callback(setattr, module, name, getattr(module, name))
    setattr(module, name, value)
