"""The norm of a list of tensors, and gradient clipping by it."""

import math
import types
import warnings
from collections.abc import Iterable

import torch
import torch.distributed as dist
from torch import Tensor
from torch.utils._foreach_utils import _group_tensors_by_device_and_dtype

from . import _checks, _ops, _ranks


def _as_list(tensors: Tensor | Iterable[Tensor], name: str) -> list[Tensor]:
    if isinstance(tensors, list):  # first, as the device waits while the other tests run
        return tensors
    if isinstance(tensors, Tensor):
        return [tensors]
    if not isinstance(tensors, Iterable):
        kind = type(tensors).__name__
        raise TypeError(f"vsum: {name} is a {kind}; pass a tensor or an iterable of them")
    return list(tensors)


def _holds_dtensors(tensors: list[Tensor], name: str) -> bool:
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


def _total_norm(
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


def _as_torch_returns_it(norm: Tensor, dtensors: list[Tensor]) -> Tensor:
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
    tensors = _as_list(tensors, "tensors")
    sharded = _holds_dtensors(tensors, "tensors")
    norm = _total_norm(tensors, sharded, norm_type, error_if_nonfinite, group)
    return _as_torch_returns_it(norm, tensors) if sharded else norm


def _scale(gradients: list[Tensor], factor: Tensor) -> None:
    groups = _group_tensors_by_device_and_dtype([gradients])  # type: ignore[list-item]
    for (device, dtype), ((members,), _) in groups.items():
        # With a factor of another type, torch would launch a kernel for each gradient. float16 has
        # too few exponents for a small factor, so it takes the root twice.
        for step in [factor.sqrt()] * 2 if dtype is torch.float16 else [factor]:
            torch._foreach_mul_(members, step.to(device, dtype))  # type: ignore[arg-type]


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
    *,
    group: "dist.ProcessGroup | None" = None,
) -> Tensor:
    """Scale the gradients in place by `min(max_norm / (norm + 1e-6), 1)`, and return their norm.

    It replaces `torch.nn.utils.clip_grad_norm_`. The norm and the other arguments are those of
    `vsum.get_total_norm`; the scaling is torch's ordinary arithmetic.
    """
    is_generator = isinstance(parameters, types.GeneratorType)
    parameters = _as_list(parameters, "parameters")
    if is_generator and not parameters:
        warnings.warn(
            "`parameters` is an empty generator, no gradient clipping will occur.", stacklevel=2
        )
    _holds_dtensors(parameters, "parameters")
    max_norm = _checks.number(max_norm, "max_norm")
    gradients = [each for each in [p.grad for p in parameters] if each is not None]
    sharded = _holds_dtensors(gradients, "parameters")
    norm = _total_norm(gradients, sharded, norm_type, error_if_nonfinite, group)
    if gradients:
        with torch.no_grad():
            shards = [_checks.local_part(each) for each in gradients] if sharded else gradients
            _scale(shards, torch.clamp(max_norm / (norm + 1e-6), max=1.0))
    return _as_torch_returns_it(norm, gradients) if sharded else norm
