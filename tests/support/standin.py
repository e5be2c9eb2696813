"""A stand-in accelerator, as a pytest plugin: `pytest -p standin tests/accelerator`. `auto` then takes it.

It computes on the CPU, under the rules of CUDA and MPS together: no mixing of devices, no float64, no `.numpy()`, and
a generator of its own. Like a CUDA graph, a capture refuses to wait for the device, and its replay repeats the recorded
operations on the recorded memory, with no Python of the step's. Its RNNs move their weights as cuDNN's do.

It has no streams, cuDNN or autocast, so passing on it says nothing about those. It uses torch's experimental support
for backends in Python, and cannot be unloaded, so it needs a process of its own.
"""

from contextlib import contextmanager, nullcontext
from functools import cache, partial
from importlib import import_module
from types import ModuleType
from unittest.mock import patch

import pydantic
import torch
from cuda_habits import flatten_as_cudnn_does
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

NAME = "standin"
aten = torch.ops.aten
_ON_CPU = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_READS_VALUES = {"_local_scalar_dense", "nonzero", "equal", "masked_select", "_unique2", "bincount"}
_TAKES_HOST_INDICES = {"index", "index_put_", "_index_put_impl_"}
_generator = torch.Generator()
_captures = []
"""While a capture is under way, the list of what it has recorded."""


# A tensor on the device is a second view of a tensor on the host.


def _is_own(value):
    return isinstance(value, torch.Tensor) and not value.is_cpu and value.device.type == NAME


def _own_storage(host):
    storage = torch._C._construct_storage_from_data_pointer(host.data_ptr(), _DEVICE, host.nbytes())
    storage.host = host  # torch keeps a storage's Python object alive with it
    return storage


def _point(tensor, like, storage=None):
    storage = _own_storage(like.untyped_storage()) if storage is None else storage
    set_storage = aten.set_.source_Storage_storage_offset
    return set_storage.redispatch(_ON_CPU, tensor, storage, like.storage_offset(), like.shape, like.stride())


def _to_device(host):
    if host.dtype in (torch.float64, torch.complex128):
        raise TypeError("The stand-in has no float64, as MPS has none")
    return _point(torch._C._acc.create_empty_tensor((0,), host.dtype), host)


def _to_host(tensor):
    own = tensor.untyped_storage()
    storage = own.host if hasattr(own, "host") else torch.UntypedStorage(0)
    return torch.empty(0, dtype=tensor.dtype).set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())


# Its kernels.


def _mapped(change, value):
    """Change the leaves of an operation's arguments or results. torch's own tree_map would take most of the time."""
    if isinstance(value, (list, tuple)):
        changed = [_mapped(change, item) for item in value]
        return changed if isinstance(value, list) else tuple(changed)
    return change(value)


def _leaves(results):
    found = []
    _mapped(found.append, results)
    return found


@cache
def _facts(operation):
    """Return an operation's name, and whether it draws random numbers."""
    return operation._schema.name.removeprefix("aten::"), torch.Tag.nondeterministic_seeded in operation.tags


@contextmanager
def _own_generator():
    before = torch.get_rng_state()
    torch.set_rng_state(_generator.get_state())
    try:
        yield
    finally:
        _generator.set_state(torch.get_rng_state())
        torch.set_rng_state(before)


def _launch(operation, arguments, options):
    """Run an operation on host tensors. A capture records it, with the memory of its results."""

    def run():
        with _own_generator() if _facts(operation)[1] else nullcontext():
            return operation(*arguments, **options)

    results = run()
    if _captures:
        _captures[-1].append((run, _leaves(results)))
    return results


def _wait(reason):
    if _captures:
        raise RuntimeError(f"operation not permitted when stream is capturing: {reason}")


def _any_kernel(operation, *arguments, **options):
    name, given = _facts(operation)[0], {}
    has_mask = name == "index" and any(index is not None and index.dtype == torch.bool for index in arguments[1])
    if name in _READS_VALUES or has_mask:
        _wait(name)

    def down(value):
        if not isinstance(value, torch.Tensor):
            if isinstance(value, torch.Generator):
                raise RuntimeError(f"Expected a '{NAME}' device type for generator but found 'cpu'")
            return torch.device("cpu") if isinstance(value, torch.device) else value
        if not _is_own(value):
            if value.is_cpu and value.ndim:
                if name not in _TAKES_HOST_INDICES:
                    raise RuntimeError(
                        f"Expected all tensors to be on the same device, but found {NAME} and cpu in {name}"
                    )
                _wait("indices on the host")
            return value
        host = _to_host(value)
        given[id(host)] = value, host
        return host

    def up(value):
        if id(value) not in given:
            return _to_device(value) if isinstance(value, torch.Tensor) else value
        own, host = given[id(value)]
        return own if own.shape == host.shape else _point(own, host)

    on_host = {key: _mapped(down, value) for key, value in options.items()}
    return _mapped(up, _launch(operation, _mapped(down, arguments), on_host))


def _copy(source, target, non_blocking=False):
    if _is_own(source) != _is_own(target):
        _wait("a copy between the host and the device")
    _launch(aten.copy_.default, [_to_host(tensor) if _is_own(tensor) else tensor for tensor in (target, source)], {})
    return target


def _resize(tensor, size, memory_format=None):
    return tensor if tensor.shape == tuple(size) else _point(tensor, _to_host(tensor).resize_(size))


def _lstm_cell(from_input, from_hidden, cell, input_bias=None, hidden_bias=None):
    gates = from_input + from_hidden + (0 if input_bias is None else input_bias + hidden_bias)
    entering, forgetting, candidate, leaving = gates.chunk(4, 1)
    cell = forgetting.sigmoid() * cell + entering.sigmoid() * candidate.tanh()
    return leaving.sigmoid() * cell.tanh(), cell, gates


def _gru_cell(from_input, from_hidden, hidden, input_bias=None, hidden_bias=None):
    if input_bias is not None:
        from_input, from_hidden = from_input + input_bias, from_hidden + hidden_bias
    resetting, keeping, _ = (from_input + from_hidden).sigmoid().chunk(3, 1)
    candidate = (from_input.chunk(3, 1)[2] + resetting * from_hidden.chunk(3, 1)[2]).tanh()
    return candidate.lerp(hidden, keeping), from_input


def _register_with_torch():
    """Return the libraries, whose kernels last as long as they do."""
    module = ModuleType(NAME)
    vars(module).update(
        is_available=lambda: True,
        is_initialized=lambda: True,
        device_count=lambda: 1,
        current_device=lambda: 0,
        device=lambda index: nullcontext(),
        _is_in_bad_fork=lambda: False,
        manual_seed_all=_generator.manual_seed,
        get_rng_state=lambda device=None: _generator.get_state(),
        set_rng_state=lambda state, device=None: _generator.set_state(state),
        get_amp_supported_dtype=lambda: [torch.bfloat16],
    )
    _setup_privateuseone_for_python_backend(NAME, module)
    torch.autograd.set_multithreading_enabled(False)  # a device's own autograd thread would call Python at exit
    fallbacks, kernels = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
    fallbacks.fallback(_any_kernel, "PrivateUse1")
    fallbacks.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    add = partial(kernels.impl, dispatch_key="PrivateUse1")
    add("_copy_from", _copy)
    add("resize_", _resize)
    add("set_.source_Tensor", lambda tensor, source: _point(tensor, source, source.untyped_storage()))
    views = (aten.as_strided.default, aten.view.default, aten._reshape_alias.default, aten.unfold.default)
    for view in (*views, aten.set_.source_Storage, aten.set_.source_Storage_storage_offset):
        add(view, partial(view.redispatch, _ON_CPU))
    for whole in (aten.convolution.default, aten.convolution_backward.default, aten.mse_loss.default):
        add(whole, partial(_any_kernel, whole))
    kernels.impl("_thnn_fused_lstm_cell", _lstm_cell, "AutogradPrivateUse1")
    kernels.impl("_thnn_fused_gru_cell", _gru_cell, "AutogradPrivateUse1")
    clone = torch.UntypedStorage.clone  # deepcopy calls it, and it would ask for an allocator in C++
    torch.UntypedStorage.clone = lambda own: _own_storage(clone(own.host)) if own.device.type == NAME else clone(own)
    torch.nn.RNNBase.flatten_parameters = lambda layer: flatten_as_cudnn_does(layer, NAME)
    return fallbacks, kernels


def _capture(work, before_each):
    before_each()
    _captures.append(recorded := [])
    try:
        work()
    finally:
        _captures.pop()

    def replay():
        for run, places in recorded:
            for place, result in zip(places, _leaves(run()), strict=True):
                if isinstance(place, torch.Tensor) and place is not result:
                    place.copy_(result)

    return replay


def _register_with_trainreel():
    field = pydantic.Field

    def widened(*arguments, **options):
        if "pattern" in options:
            options["pattern"] = options["pattern"].replace("|mps|", f"|mps|{NAME}|")
        return field(*arguments, **options)

    with patch("pydantic.Field", widened):
        import_module("trainreel.engine.settings.sections")
    from trainreel.engine.devices.choosing import KINDS
    from trainreel.engine.devices.kind import DeviceKind

    class StandIn(DeviceKind):
        name = NAME
        has_own_memory = captures_graphs = True
        capture = staticmethod(_capture)

    cpu = KINDS["cpu"]
    KINDS.clear()
    KINDS.update({NAME: StandIn(), "cpu": cpu})


_libraries = _register_with_torch()
_DEVICE = torch.device(NAME, 0)
_register_with_trainreel()
