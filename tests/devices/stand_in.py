"""A pretend GPU, which computes on the CPU and keeps a GPU's rules.

It refuses an operation that mixes its tensors with the CPU's, float64 (which MPS lacks), a transfer
that does not wait (which MPS gets wrong), and a fused step over tensors of unlike layouts. It also
counts the times that the host waits for it. PyTorch takes one such device for the life of a
process, so only a process of its own may import this module.
"""

from contextlib import contextmanager

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

NAME = "pretend"
_setup_privateuseone_for_python_backend(NAME)
aten = torch.ops.aten
COPIES = (aten.copy_.default, aten._to_copy.default)
TAKE_CPU_INDICES = (aten.index.Tensor, aten.index_put_.default, aten._index_put_impl_.default)
READ_VALUES = (aten._local_scalar_dense.default, aten.nonzero.default, aten.equal.default)
waits = 0


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        remote = torch.Tensor._make_wrapper_subclass(
            cls, values.shape, dtype=values.dtype, device=torch.device(NAME, 0), **layout
        )
        remote.real_values = values
        return remote

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return execute(operation, args, kwargs or {})

    def __deepcopy__(self, memo):
        copy = self.detach().clone().requires_grad_(self.requires_grad)
        copy._is_param = getattr(self, "_is_param", False)
        return copy

    def __repr__(self):
        return f"Remote({self.real_values})"

    def tolist(self):
        return self.cpu().tolist()


def execute(operation, args, kwargs):
    global waits
    tensors = [x for x in pytree.tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
    reads_remote = any(isinstance(x, Remote) for x in tensors)
    if operation is aten.copy_.default:
        gives_remote = isinstance(args[0], Remote)
    else:
        gives_remote = (
            torch.device(kwargs["device"]).type == NAME if kwargs.get("device") else reads_remote
        )
    if not (reads_remote or gives_remote):
        return operation(*args, **kwargs)

    _check(operation, args, kwargs, tensors)
    waits += operation in READ_VALUES or (operation in COPIES and not gives_remote)
    real_args, real_kwargs = pytree.tree_map_only(Remote, lambda x: x.real_values, (args, kwargs))
    result = operation(
        *real_args, **real_kwargs | ({"device": "cpu"} if "device" in kwargs else {})
    )
    changed = {id(getattr(x, "real_values", x)): x for x in tensors if operation._schema.is_mutable}

    def placed(values):
        if gives_remote and values.dtype == torch.float64:
            raise TypeError(f"{operation} puts float64 on the device.")
        return changed.get(id(values), Remote(values) if gives_remote else values)

    is_inference = (
        args[0].is_inference() if operation.is_view else torch.is_inference_mode_enabled()
    )
    with torch.inference_mode(is_inference):
        return pytree.tree_map_only(torch.Tensor, placed, result)


def _check(operation, args, kwargs, tensors):
    if operation in COPIES:
        if kwargs.get("non_blocking") or args[2:] == (True,):
            raise RuntimeError("A transfer that does not wait is safe only on CUDA.")
    elif operation not in TAKE_CPU_INDICES:
        kinds = {isinstance(x, Remote) for x in tensors if x.ndim or isinstance(x, Remote)}
        if len(kinds) > 1:
            raise RuntimeError(f"{operation} is given tensors of two devices.")
    if "_fused_adam" in str(operation):
        for alike in zip(*args[:4], strict=True):
            steps = {tuple(x.stride(i) for i in range(x.ndim) if x.shape[i] > 1) for x in alike}
            if len(steps) > 1:
                raise RuntimeError("A weight, its gradient and its moments differ in layout.")


class _EveryOperation(TorchDispatchMode):
    """Also sees those that make the first remote tensor, and so are given none."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if torch.is_inference_mode_enabled() and operation is not aten.detach.default:
            with self:  # in that mode, such operations as `to` have not been taken apart yet
                result = operation.decompose(*args, **kwargs or {})
            if result is not NotImplemented:
                return result
        return execute(operation, args, kwargs or {})


@contextmanager
def plugged_in():
    with _EveryOperation(), torch.autograd.set_multithreading_enabled(False):
        yield
