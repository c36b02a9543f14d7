"""The norm of a list in two steps: integers that ranks can join, and the norm that they give."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from . import _checks, _ops


class Measure(NamedTuple):
    """Its integers have one shape whatever a list holds, so that any ranks can join them."""

    take: Callable[[list[Tensor], torch.device], Tensor]  # from plain tensors, to that device
    op: str  # the collective that joins them
    join: Callable[[Tensor, Tensor], Tensor]  # the same within a rank
    finish: Callable[[Tensor, torch.dtype], Tensor]


def _exact(function: int) -> Measure:
    total = _ops.WIDEST_TOTALS[function]
    words = _ops.words_in(total)

    def take(tensors: list[Tensor], home: torch.device) -> Tensor:
        if not tensors:
            return torch.zeros(words, dtype=torch.int64, device=home)
        return _ops.list_norm(tensors, function, total).to(home)

    def finish(terms: Tensor, dtype: torch.dtype) -> Tensor:
        return _ops.finish(terms, function, _ops.result_code(dtype), 1)

    return Measure(take, "sum", torch.add, finish)


@torch.no_grad()
def _greatest(tensors: list[Tensor], home: torch.device) -> Tensor:
    alike: dict[tuple[torch.device, torch.dtype], list[Tensor]] = {}  # these share launches
    for tensor in tensors:
        _checks.check_for_greatest(tensor, _checks.MEMBER)
        if tensor.numel():
            alike.setdefault((tensor.device, tensor.dtype), []).append(tensor)
    if not alike:
        return torch.zeros((), dtype=torch.int64, device=home)
    each = [torch.stack(_ops.greatest_of_each(members)).to(home) for members in alike.values()]
    return _ops.ordered_bits(_ops.greatest(torch.cat(each), None)[0])


def _magnitude(bits: Tensor, dtype: torch.dtype) -> Tensor:
    return bits.view(torch.float64).to(dtype)


_MAGNITUDES, _SQUARES = _exact(_ops.NORM_1), _exact(_ops.NORM)
_GREATEST = Measure(_greatest, "max", torch.maximum, _magnitude)


def of(order: float) -> Measure:
    return _SQUARES if order == 2 else _MAGNITUDES if order == 1 else _GREATEST


def holds_doubles(tensors: list[Tensor]) -> bool:
    return any(tensor.dtype in (torch.float64, torch.complex128) for tensor in tensors)


def result_type(of_doubles: bool) -> torch.dtype:
    return torch.float64 if of_doubles else torch.float32
