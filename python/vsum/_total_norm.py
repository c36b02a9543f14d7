"""The norm of a list of tensors."""

from collections.abc import Iterable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from . import _checks, _measures, _ops


def as_list(tensors: Tensor | Iterable[Tensor], name: str) -> list[Tensor]:
    if isinstance(tensors, list):  # first, as the device waits while the other tests run
        return tensors
    if isinstance(tensors, Tensor):
        return [tensors]
    if not isinstance(tensors, Iterable):
        kind = type(tensors).__name__
        raise TypeError(f"vsum: {name} is a {kind}; pass a tensor or an iterable of them")
    return list(tensors)


def order_of(norm_type: Any) -> float:
    return _checks.check_order(norm_type, "norm_type", "torch.nn.utils")


def is_joint(members: list[Any], group: "dist.ProcessGroup | None") -> bool:
    """Whether other ranks may take part in the norm."""
    return group is not None or any(_checks.is_dtensor(each) for each in members)


def local_norm(tensors: list[Tensor], order: float) -> Tensor:
    if order in (1, 2) and tensors:
        return _ops.list_norm(tensors, _ops.NORM if order == 2 else _ops.NORM_1, 0)
    measure = _measures.of(order)
    words = measure.take(tensors, tensors[0].device if tensors else torch.device("cpu"))
    return measure.finish(words, _measures.result_type(_measures.holds_doubles(tensors)))


def check_finite(norm: Tensor, order: float) -> None:
    if not norm.isfinite():
        raise RuntimeError(
            f"vsum: The total norm of order {order} for gradients from `parameters` is non-finite, "
            "so it cannot be clipped. To disable this error and scale the gradients by the "
            "non-finite norm anyway, set `error_if_nonfinite=False`"
        )


def _total_norm(tensors: list[Tensor], order: float, group: "dist.ProcessGroup | None") -> Tensor:
    if group is None and _checks.are_plain(tensors):
        return local_norm(tensors, order)
    if is_joint(tensors, group):
        from ._mesh.joint_norm import joint_norm

        return joint_norm(tensors, None, order, group)
    _checks.check_members(tensors, "tensors", _checks.MEMBER)
    return local_norm(tensors, order)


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
    `norm_type` is 1, 2 or inf, and `foreach` changes nothing.
    """
    tensors, order = as_list(tensors, "tensors"), order_of(norm_type)
    try:
        norm = _total_norm(tensors, order, group)
    except RuntimeError as error:
        _checks.rename(error, _checks.MEMBER, _checks.MEMBER)
        raise
    if error_if_nonfinite:
        check_finite(_checks.local_part(norm), order)
    return norm
