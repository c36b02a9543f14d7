"""Gradient clipping by the norm of all the gradients."""

import types
import warnings
from collections.abc import Iterable

import torch
import torch.distributed as dist
from torch import Tensor

from . import _checks, _scaling
from ._total_norm import as_list, check_finite, is_joint, local_norm, order_of


def _norm_and_shards(
    parameters: list[Tensor], order: float, group: "dist.ProcessGroup | None"
) -> tuple[Tensor, list[Tensor]]:
    """The gradients' norm, and the plain tensors that hold this rank's part of them."""
    all_gradients = [getattr(each, "grad", None) for each in parameters]
    gradients = [each for each in all_gradients if each is not None]
    if group is None and _checks.are_plain(parameters + gradients):
        return local_norm(gradients, order), gradients
    if is_joint(parameters + gradients, group):
        from ._mesh.joint_norm import joint_norm

        norm = joint_norm(parameters, all_gradients, order, group)
        with torch.no_grad():
            return norm, [_checks.local_part(each) for each in gradients]
    _checks.check_gradients(parameters, gradients)
    return local_norm(gradients, order), gradients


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
    `vsum.get_total_norm`. Each element becomes its product with the factor, rounded once. A call
    that is refused changes no gradient.
    """
    is_generator = isinstance(parameters, types.GeneratorType)
    parameters = as_list(parameters, "parameters")
    if is_generator and not parameters:
        warnings.warn(
            "`parameters` is an empty generator, no gradient clipping will occur.", stacklevel=2
        )
    max_norm, order = _checks.number(max_norm, "max_norm"), order_of(norm_type)
    try:
        norm, shards = _norm_and_shards(parameters, order, group)
    except RuntimeError as error:
        _checks.rename(error, _checks.MEMBER, _checks.GRADIENT)
        raise
    local = norm if type(norm) is Tensor else _checks.local_part(norm)
    if error_if_nonfinite:
        check_finite(local, order)
    if shards:
        _scaling.scale(shards, local, max_norm)
    return norm
