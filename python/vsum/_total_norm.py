"""The norm of a list of tensors."""

import math
from collections.abc import Iterable

import torch
import torch.distributed as dist
from torch import Tensor

from . import _checks, _ops, _ranks


def as_list(tensors: Tensor | Iterable[Tensor], name: str) -> list[Tensor]:
    if isinstance(tensors, list):  # first, as the device waits while the other tests run
        return tensors
    if isinstance(tensors, Tensor):
        return [tensors]
    if not isinstance(tensors, Iterable):
        kind = type(tensors).__name__
        raise TypeError(f"vsum: {name} is a {kind}; pass a tensor or an iterable of them")
    return list(tensors)


def holds_dtensors(tensors: list[Tensor], name: str) -> bool:
    if _checks.are_plain(tensors):
        return False
    for tensor in tensors:
        _checks.check_member(tensor, name)
    return any(_checks.is_dtensor(tensor) for tensor in tensors)


def _exact_squares(tensors: list[Tensor]) -> Tensor:
    """Always the widest total, so that ranks agree on it whatever types they hold."""
    if not tensors:
        return torch.zeros(_ops.WIDEST_WORDS, dtype=torch.int64)
    return _ops.total_norm(tensors, _ops.WIDEST_TOTALS)


def _greatest(tensors: list[Tensor]) -> Tensor:
    """The greatest magnitude's bits. As integers they keep their order, and NaN lies above all."""
    for tensor in tensors:
        _checks.check_for_torch(tensor, "a member of tensors")
    greatest = torch.nn.utils.get_total_norm([each for each in tensors if each.numel()], math.inf)
    return greatest.double().abs().view(torch.int64)


def total_norm(
    tensors: list[Tensor],
    sharded: bool,
    norm_type: float,
    error_if_nonfinite: bool,
    group: "dist.ProcessGroup | None",
) -> Tensor:
    order = 2.0 if norm_type == 2 else _checks.check_order(norm_type, "norm_type", "torch.nn.utils")
    if order == 2 and tensors and not sharded and group is None:
        norm = _ops.total_norm(tensors, 0)
    else:
        measure, op = (_exact_squares, "sum") if order == 2 else (_greatest, "max")
        if sharded:
            from ._dtensor import measure_list

            measured = measure_list(tensors, measure, op)
        else:
            measured = measure(tensors)
        if group is not None:
            measured = _ranks.all_reduced(measured, op, group)
        wide = any(tensor.dtype in (torch.float64, torch.complex128) for tensor in tensors)
        dtype = torch.float64 if wide else torch.float32
        if order == 2:
            norm = _ops.finish(measured, _ops.NORM, _ops.result_code(dtype), 1)
        else:
            norm = measured.view(torch.float64).to(dtype)
        if tensors:
            norm = norm.to(tensors[0].device)
    if error_if_nonfinite and not norm.isfinite():
        raise RuntimeError(
            f"vsum: The total norm of order {order} for gradients from `parameters` is non-finite, "
            "so it cannot be clipped. To disable this error and scale the gradients by the "
            "non-finite norm anyway, set `error_if_nonfinite=False`"
        )
    return norm


def as_torch_returns_it(norm: Tensor, dtensors: list[Tensor]) -> Tensor:
    from ._dtensor import on_the_mesh_of

    return on_the_mesh_of(dtensors, norm)


def get_total_norm(
    tensors: Tensor | Iterable[Tensor],
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
    *,
    group: "dist.ProcessGroup | None" = None,
) -> Tensor:
    """The true norm of all the tensors' elements, rounded once, on the first tensor's device.

    It replaces `torch.nn.utils.get_total_norm`, and likewise has no gradient. The result is
    float64 if a tensor is, and otherwise float32. Each element of a DTensor counts once, whatever
    its replicas. `group` names further ranks that hold other tensors, such as pipeline stages.
    `norm_type` is 2 or inf, and `foreach` changes nothing.
    """
    tensors = as_list(tensors, "tensors")
    sharded = holds_dtensors(tensors, "tensors")
    norm = total_norm(tensors, sharded, norm_type, error_if_nonfinite, group)
    return as_torch_returns_it(norm, tensors) if sharded else norm
