"""The scaling of gradients whose norm is too great."""

import torch
from torch import Tensor
from torch.utils._foreach_utils import _group_tensors_by_device_and_dtype


def scale(gradients: list[Tensor], norm: Tensor, max_norm: float) -> None:
    """Multiply plain tensors in place by `min(max_norm / (norm + 1e-6), 1)`."""
    factor = torch.clamp(max_norm / (norm + 1e-6), max=1.0)
    groups = _group_tensors_by_device_and_dtype([gradients])  # type: ignore[list-item]
    for (device, dtype), ((members,), _) in groups.items():
        # With a factor of another type, torch would launch a kernel for each gradient. float16 has
        # too few exponents for a small factor, so it takes the root twice.
        for step in [factor.sqrt()] * 2 if dtype is torch.float16 else [factor]:
            torch._foreach_mul_(members, step.to(device, dtype))  # type: ignore[arg-type]
