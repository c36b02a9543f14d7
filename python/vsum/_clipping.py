"""Gradient clipping by the norm of all the gradients."""

import types
import warnings
from collections.abc import Iterable

import torch
import torch.distributed as dist
from torch import Tensor

from . import _checks, _scaling
from ._total_norm import as_list, as_torch_returns_it, holds_dtensors, total_norm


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
    holds_dtensors(parameters, "parameters")
    max_norm = _checks.number(max_norm, "max_norm")
    gradients = [each for each in [p.grad for p in parameters] if each is not None]
    sharded = holds_dtensors(gradients, "parameters")
    norm = total_norm(gradients, sharded, norm_type, error_if_nonfinite, group)
    shards = gradients
    if sharded:
        with torch.no_grad():
            shards = [_checks.local_part(each) for each in gradients]
    if shards:
        _scaling.scale(shards, norm, max_norm)
    return as_torch_returns_it(norm, gradients) if sharded else norm
