"""A device that computes on the CPU, but is as strict as a GPU.

It refuses mixed devices and NumPy as CUDA does, and float64 as Apple's GPUs do. Torch cannot
forget a device, so `install` is for a process of its own.
"""

from functools import cache, partial

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils.backend_registration import (
    _DummyBackendModule,
    _setup_privateuseone_for_python_backend,
)

from iclgauge.training import gradients, hardware

NAME = "pretend"
aten = torch.ops.aten
_COPIES = {aten.copy_, aten._to_copy, aten.to}
_COPIES |= {aten._has_compatible_shallow_copy_type, aten.empty_like}
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


class Held(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner):
        if inner.dtype == torch.float64:
            _refuse(TypeError(f"{NAME} has no float64"))
        layout = {"strides": inner.stride(), "storage_offset": inner.storage_offset()}
        with torch.inference_mode(False):
            held = cls._make_wrapper_subclass(
                cls, inner.shape, dtype=inner.dtype, device=f"{NAME}:0", **layout
            )
        held.inner = inner
        return held

    @classmethod
    def __torch_dispatch__(cls, op, _types, args=(), kwargs=None):
        return _run(op, *args, **kwargs or {})

    def tolist(self):
        return self.inner.tolist()

    def numpy(self, **_):
        _refuse(TypeError(f"NumPy cannot read a tensor on {NAME}"))


class Device(TorchDispatchMode):
    """Catches the operations that make tensors, and counts all that run on the device."""

    operations, free_bytes = 0, 2**33
    refusals = []
    """Kept, since the code under test may catch one and carry on by another path."""

    def __torch_dispatch__(self, op, _types, args=(), kwargs=None):
        return _run(op, *args, **kwargs or {})


def _refuse(error):
    Device.refusals.append(str(error))
    raise error


def _run(op, *args, **kwargs):
    given = _flat((*args, *kwargs.values()))
    devices = [each.type for each in given if type(each) is torch.device]
    if NAME not in devices and not any(isinstance(each, Held) for each in given):
        return op(*args, **kwargs)
    Device.operations += 1
    if op is aten._efficientzerotensor.default:  # It has no memory for a wrapper to hold.
        op = aten.zeros.default
    if op.overloadpacket not in _COPIES:
        # A tensor on a GPU may be indexed by one on the CPU.
        operands = _flat((args[0], *args[2:])) if op.overloadpacket in _INDEXING else given
        if any(_stray(each, op, args) for each in operands):
            _refuse(RuntimeError(f"{op} got tensors on {NAME} and on the CPU"))
    result = op(*_on_cpu(args), **{name: _on_cpu(each) for name, each in kwargs.items()})
    if "cpu" in devices:
        return result
    if op.overloadpacket is aten.to or not _aliases(op):
        return _held(result)
    if op._schema.is_mutable and not isinstance(kwargs.get("out", args[0]), Held):
        return args[0]
    return return_and_correct_aliasing(op, args, kwargs, _held(result))


# Torch's pytree functions would do for these three, but take longer than the operations.
def _flat(values):
    return [each for part in values for each in (part if type(part) in (list, tuple) else [part])]


def _on_cpu(value):
    if type(value) in (list, tuple):
        return [*map(_on_cpu, value)]
    if type(value) is torch.device:
        return torch.device("cpu")
    return value.inner if isinstance(value, Held) else value


def _held(value):
    if type(value) in (list, tuple):
        return type(value)(map(_held, value))
    return Held(value) if isinstance(value, torch.Tensor) else value


@cache
def _aliases(op):
    return op._schema.is_mutable or any(each.alias_info for each in op._schema.returns)


def _stray(each, op, args):
    """Only a single number may come from the CPU, and nothing may be written there."""
    on_cpu = isinstance(each, torch.Tensor) and not isinstance(each, Held)
    return on_cpu and (each.ndim > 0 or (op._schema.is_mutable and each is args[0]))


class _Module(_DummyBackendModule):
    """The device shares the CPU's random state."""

    def manual_seed(self, seed):
        torch.default_generator.manual_seed(seed)

    def get_rng_state(self, _device):
        return torch.get_rng_state()

    def set_rng_state(self, state, _device):
        torch.set_rng_state(state)

    def get_amp_supported_dtype(self):
        return [torch.bfloat16]

    def mem_get_info(self):
        return Device.free_bytes, Device.free_bytes

    memory_reserved = memory_allocated = int


def install():
    """Make this the GPU that "auto" looks for. Keep the result for as long as it is used."""
    _setup_privateuseone_for_python_backend(NAME, _Module())
    # torch.tensor(..., device=) passes every mode by.
    library = torch.library.Library("aten", "IMPL")
    library.impl("_to_copy", partial(_run, aten._to_copy.default), "PrivateUse1")
    hardware._GPU, gradients._PASS_SIZE[NAME] = NAME, gradients._PASS_SIZE["cuda"]
    return library
