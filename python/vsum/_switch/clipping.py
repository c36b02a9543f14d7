"""Gives torch's `clip_grad_norm_` and `get_total_norm` the whole list's norm, under the switch.

Both run one function, which torch wraps in another that turns gradients off. The switch replaces
the function inside that wrapper, so every import of either follows it, and keeps its name. The
scaling stays torch's.
"""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import clip_grad

from .. import _checks, _measures
from .._total_norm import as_list, local_norm

# The type of torch's norm, for each type of gradient.
_NORM_TYPES = {
    **{each: each for each in (torch.float64, torch.float32, torch.bfloat16, torch.float16)},
    torch.complex128: torch.float64,
    torch.complex64: torch.float32,
    torch.complex32: torch.float16,
}


def _are_dense(tensors: list[Tensor]) -> bool:
    return all(
        (each.is_cuda or each.is_cpu) and each.layout == torch.strided and not each.is_nested
        for each in tensors
    )


def _share_a_mesh(tensors: list[Any]) -> bool:
    return all(
        _checks.is_dtensor(each) and each.device_mesh == tensors[0].device_mesh for each in tensors
    )


def _exact_norm(tensors: list[Tensor], order: float) -> Tensor | None:
    """In torch's result type, or None for tensors that vsum cannot take."""
    types = {each.dtype for each in tensors}
    if not (types.issubset(_NORM_TYPES) and _are_dense(tensors)):
        return None
    dtype = functools.reduce(torch.promote_types, [_NORM_TYPES[each] for each in types])
    device = tensors[0].device
    if dtype.itemsize < 4 and torch.is_autocast_enabled(device.type):  # which may widen a norm
        dtype = torch.linalg.vector_norm(torch.empty(0, dtype=dtype, device=device)).dtype
    if _checks.are_plain(tensors):
        if dtype.itemsize >= 4:  # vsum's own result type, which takes one launch fewer
            return local_norm(tensors, order)
        measure = _measures.of(order)
        return measure.finish(measure.take(tensors, device), dtype)
    if _share_a_mesh(tensors):
        from .._mesh.joint_norm import joint_norm

        return joint_norm(tensors, None, order, None, dtype)
    return None


def _total_norm(
    torchs: Callable[..., Tensor],
    tensors: Tensor | Iterable[Tensor],
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
    *more: Any,
    **options: Any,
) -> Tensor:
    if any(each is not None for each in (*more, *options.values())):  # newer torch has `dtype`
        return torchs(tensors, norm_type, error_if_nonfinite, foreach, *more, **options)
    tensors, order = as_list(tensors, "tensors"), float(norm_type)
    is_vsums = order == 2 or (order == 1 and not any(each.is_complex() for each in tensors))
    if not (is_vsums and tensors):  # where such a norm rounds, the switch's kernels warn
        return torchs(tensors, order, error_if_nonfinite, foreach)
    norm = _exact_norm(tensors, order)
    if norm is None:
        norm = torchs(tensors, order, error_if_nonfinite, foreach)
        if not norm.is_meta:
            warnings.warn(
                "vsum: the total norm is torch's, because the gradients are neither all "
                "plain dense tensors on the CPU or CUDA, nor all DTensors on one mesh",
                stacklevel=1,  # so that Python shows it once
            )
    elif error_if_nonfinite and not (local := _checks.local_part(norm)).isfinite():
        torchs([local], order, True)  # raises torch's own error
    return norm


def replace_norm(undo: contextlib.ExitStack) -> None:
    """A function that a program has put in torch's place stays there."""
    named: list[Any] = [clip_grad._get_total_norm, torch.nn.utils.get_total_norm]
    wrappers = {each for each in named if getattr(each, "__globals__", None) is vars(clip_grad)}
    for wrapper in wrappers:
        torchs = wrapper.__wrapped__
        cell = next((each for each in wrapper.__closure__ if each.cell_contents is torchs), None)
        cell.cell_contents = functools.partial(_total_norm, torchs)  # type: ignore[union-attr]
        undo.callback(setattr, cell, "cell_contents", torchs)
