"""An accelerator that computes on the CPU and, like a GPU, refuses to mix its tensors with the CPU's.

Importing this makes it the process's accelerator for good, so tests do that in a process of their own.
"""

from collections import Counter
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

aten = torch.ops.aten
operations = Counter()


def _nothing(*args, **kwargs):
    return None


_backend = SimpleNamespace(
    **dict.fromkeys(("is_available", "is_initialized", "device_count"), lambda: 1),
    **dict.fromkeys(("_is_in_bad_fork", "manual_seed_all", "set_rng_state", "synchronize", "empty_cache"), _nothing),
    current_device=lambda: 0,
    get_rng_state=lambda device=None: torch.zeros(1, dtype=torch.uint8),  # it draws from the CPU's generator
    get_amp_supported_dtype=lambda: [torch.bfloat16, torch.float16],
)
_setup_privateuseone_for_python_backend("pretend", _backend)
torch.__future__.set_swap_module_params_on_conversion(True)
torch.Tensor.pin_memory = lambda tensor, device=None: tensor
DEVICE = torch.device("pretend", 0)
_COPIES = (aten.copy_, aten._copy_from, aten._to_copy)
_INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)


class PretendTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        with torch.inference_mode(False):  # where a wrapper could not be a view
            tensor = cls._make_wrapper_subclass(cls, values.shape, **layout, device=DEVICE)
        tensor.on_cpu = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        if operation.overloadpacket is aten.to:  # which only inference_mode lets through whole
            return operation.decompose(*args, **kwargs or {})
        result = _compute(operation, *args, **kwargs or {})
        aliases = operation.is_view or torch.Tag.inplace_view in operation.tags
        return return_and_correct_aliasing(operation, args, kwargs or {}, result) if aliases else result

    def tolist(self):
        return self.on_cpu.tolist()

    def numpy(self, force=False):
        if not force:
            raise TypeError("Cannot convert a tensor on the accelerator to NumPy.")
        return self.on_cpu.numpy(force=True)

    def untyped_storage(self):
        return self.on_cpu.untyped_storage()

    def data_ptr(self):
        return self.on_cpu.data_ptr()

    def __reduce_ex__(self, protocol):
        return self.on_cpu.__reduce_ex__(protocol)

    def __deepcopy__(self, memo):
        copy = PretendTensor(self.on_cpu.clone())
        return torch.nn.Parameter(copy, self.requires_grad) if isinstance(self, torch.nn.Parameter) else copy

    def __repr__(self):
        return f"pretend({self.on_cpu})"


def _map_tensors(function, item):
    """Like torch's `tree_map_only`, which would take longer than the operations."""
    if isinstance(item, torch.Tensor):
        return function(item)
    if type(item) in (list, tuple):
        return type(item)([_map_tensors(function, each) for each in item])
    if type(item) is dict:
        return {key: _map_tensors(function, each) for key, each in item.items()}
    return item


def _compute(operation, *args, **kwargs):
    operations[str(operation.overloadpacket)] += 1
    tensors = []
    _map_tensors(tensors.append, (args, kwargs))
    indices = args[1] if operation.overloadpacket in _INDEXING and isinstance(args[0], PretendTensor) else ()
    strays = [item for item in tensors if item.is_cpu and item.ndim and not any(item is index for index in indices)]
    if strays and operation.overloadpacket not in _COPIES:
        raise RuntimeError(f"Expected all tensors to be on the same device in {operation}, but one is on the CPU.")
    leaves = kwargs.get("device") is not None and kwargs["device"].type == "cpu"
    given = {id(getattr(item, "on_cpu", item)): item for item in tensors}
    args, kwargs = _map_tensors(lambda item: getattr(item, "on_cpu", item), (args, kwargs))
    result = operation(*args, **kwargs | ({"device": torch.device("cpu")} if "device" in kwargs else {}))
    if leaves:
        return result

    changed = given if operation._schema.is_mutable else {}
    return _map_tensors(lambda values: changed[id(values)] if id(values) in changed else PretendTensor(values), result)


_kernels = torch.library.Library("aten", "IMPL")
_RANGES = aten.arange.default, aten.arange.start, aten.arange.start_step
for _operation in (aten.empty.memory_format, aten.empty_strided.default, aten.eye.default, *_RANGES):
    _kernels.impl(_operation, lambda *args, _op=_operation, **kwargs: _compute(_op, *args, **kwargs), "PrivateUse1")
_kernels.impl("_copy_from", lambda source, target, *_: _compute(aten.copy_.default, target, source), "PrivateUse1")
_autocast = torch.library.Library("_", "IMPL")
_autocast.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")  # it casts nothing
