"""Chooses the operator that scales gradients: the one in place, wherever a tracer can follow it."""

import torch
from torch import Tensor

from . import _ops


def _scale_through_copies(gradients: list[Tensor], norm: Tensor, max_norm: Tensor) -> None:
    with torch.no_grad():
        for gradient, copy in zip(gradients, _ops.clipped(gradients, norm, max_norm), strict=True):
            gradient.copy_(copy)


def _scale_compiled(gradients: list[Tensor], norm: Tensor, max_norm: Tensor) -> None:
    # For a custom operator that works in place, Inductor fails on complex tensors, and reads the
    # wrong memory for views into one buffer.
    if any(each.is_complex() or each.storage_offset() != 0 for each in gradients):
        _scale_through_copies(gradients, norm, max_norm)
    else:
        _ops.clip(gradients, norm, 0.0, max_norm)


# Dynamo cannot ask for a storage offset, but the tracer below it can, inside a composite operator.
_NAME = "vsum::_clip_compiled"
torch.library.define(
    _NAME,
    "(Tensor(a!)[] gradients, Tensor norm, Tensor max_norm) -> ()",
    tags=torch.Tag.pt2_compliant_tag,
)
torch.library.impl(_NAME, "CompositeImplicitAutograd", _scale_compiled)


def _traced(max_norm: float, norm: Tensor) -> Tensor:
    """As a number, max_norm would be compiled anew for each value."""
    return norm.new_ones((), dtype=torch.float64) * max_norm


def scale(gradients: list[Tensor], norm: Tensor, max_norm: float) -> None:
    """Multiply plain tensors in place by `min(max_norm / (norm + 1e-6), 1)`."""
    if torch.compiler.is_compiling():
        torch.ops.vsum._clip_compiled(gradients, norm, _traced(max_norm, norm))
    elif torch._C._is_tracing() or torch._C._are_functorch_transforms_active():
        _scale_through_copies(gradients, norm, _traced(max_norm, norm))
    else:
        _ops.clip(gradients, norm, max_norm, None)
