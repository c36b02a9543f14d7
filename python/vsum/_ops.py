"""The binding's private operators, and the checks that come before their schemas do."""

import sys
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from . import _loader  # noqa: F401 (it registers the operators)

STATE_WORDS = 14  # VSUM_STATE_WORDS

total: Callable[..., Tensor] = torch.ops.vsum._total.default
add: Callable[[Tensor, Sequence[Tensor]], None] = torch.ops.vsum._add.default
merge: Callable[[Tensor, Tensor], None] = torch.ops.vsum._merge.default
round_state: Callable[[Tensor, torch.dtype], Tensor] = torch.ops.vsum._round.default


def empty_state(device: torch.device | str | int | None) -> Tensor:
    return torch.zeros(STATE_WORDS, dtype=torch.int64, device=device)


def is_dtensor_type(kind: type) -> bool:
    # That module is slow to import, and nothing is a DTensor until someone has.
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and issubclass(kind, module.DTensor)


def check_dtype(dtype: torch.dtype) -> None:
    if not isinstance(dtype, torch.dtype):
        raise TypeError(f"vsum: dtype is {dtype!r}; use torch.float32 or torch.float64")
