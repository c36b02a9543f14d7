"""Makes an operator's kernel, called from a dispatch mode, do what it would without one."""

import contextlib
import contextvars
from collections.abc import Iterator

import torch
from torch._C import DispatchKey
from torch._ops import OpOverload

_LAZY_VALUES = (DispatchKey.Conjugate, DispatchKey.Negative, DispatchKey.ZeroTensor)
_AUTOCASTS = (DispatchKey.AutocastCPU, DispatchKey.AutocastCUDA)
# aten's kernels that call what autocast casts, and the operators that they are a step of.
_STEP_OF = {"aten::_trilinear": "aten::bilinear"}

_in_caller = contextvars.ContextVar[list[DispatchKey] | None]("autocasts", default=None)


def has_kernel(name: str, key: DispatchKey | str) -> bool:
    is_dispatched = torch._C._dispatch_has_kernel(name)
    return is_dispatched and torch._C._dispatch_has_kernel_for_dispatch_key(name, key)


def _autocasts_within(op: OpOverload) -> list[DispatchKey]:
    """Autocast is off within an operator that it casts, and stays as it was within any other."""
    name, on = op.name(), _in_caller.get()
    if on is None:
        if (
            op.namespace == "aten"
            and not torch.is_inference_mode_enabled()
            and name not in _STEP_OF
        ):
            return []  # autograd may have split it from an operator that autocast casts
        with torch.overrides.enable_reentrant_dispatch():  # which restores the program's state
            is_off = torch._C._dispatch_tls_is_dispatch_key_excluded
            on = [key for key in _AUTOCASTS if not is_off(key)]
    return [key for key in on if not has_kernel(_STEP_OF.get(name, name), key)]


@contextlib.contextmanager
def keys_for(op: OpOverload) -> Iterator[None]:
    """torch turns these dispatch keys off for a mode, and so for a kernel's own calls too."""
    autocasts = _autocasts_within(op)
    with contextlib.ExitStack() as undo:
        undo.callback(_in_caller.reset, _in_caller.set(autocasts))
        for key in *_LAZY_VALUES, *autocasts:
            undo.enter_context(torch._C._SetExcludeDispatchKeyGuard(key, False))
        yield
