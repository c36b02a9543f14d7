"""The race's variances, masks and streams: the masks, and what vsum and torch call.

A case's tensors are x and, if it has one, a mask with as many dimensions.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

import vsum

from .case import STREAM, Case
from .values import normal

Call = Callable[[], Any]


def _random(shape: list[int], seed: int, device: torch.device) -> Tensor:
    return normal(math.prod(shape), seed + 3, device).view(shape) > 0


def _padding(shape: list[int], seed: int, device: torch.device) -> Tensor:
    generator = torch.Generator(device).manual_seed(seed + 3)
    lengths = torch.randint(shape[-1], (*shape[:-1], 1), generator=generator, device=device)
    return torch.arange(shape[-1], device=device) <= lengths


# From x's shape, a mask that leaves out about half of it. A row is the last dimension.
MASKS: dict[str, Callable[[list[int], int, torch.device], Tensor]] = {
    "random": _random,
    "padding": _padding,
    "whole rows": lambda shape, *rest: _random([*shape[:-1], 1], *rest),
    "whole columns": lambda shape, *rest: _random([1] * (len(shape) - 1) + shape[-1:], *rest),
}


def _masked(case: Case, x: Tensor, mask: Tensor) -> Call:
    """torch has no `where`, so this is the usual arithmetic. It does not expand the mask."""
    dims, dtype = case.dims, case.result_type
    repeats = math.prod(x.shape[d] for d in dims if mask.shape[d] == 1)

    def count() -> Tensor:
        stored = mask.sum(dims, keepdim=True)
        return stored if repeats == 1 else stored * repeats

    def total(terms: Tensor) -> Tensor:
        return (terms * mask).sum(dims, keepdim=True, dtype=dtype)

    def variance() -> Tensor:
        n = count()
        result = total((x - total(x) / n).square()) / (n - case.correction)
        return result.sqrt() if case.function.startswith("std") else result

    return {
        "sum": lambda: total(x),
        "mean": lambda: total(x) / count(),
        "vector_norm": lambda: torch.linalg.vector_norm(x * mask, case.order, dims, dtype=dtype),
    }.get(case.function, variance)


def _stream(case: Case, x: Tensor, mask: Tensor | None) -> Call:
    """With a correction of 0, neither the variance nor the mean changes as x is added again."""
    shape = [side for d, side in enumerate(x.shape) if d not in case.dims]
    statistics = vsum.Statistics(shape, x.device, dtype=case.result_type)

    def add() -> vsum.Statistics:
        statistics.add(x, case.dim, where=mask)
        return statistics

    return add


def vsum_and_torch(case: Case, x: Tensor, mask: Tensor | None = None) -> tuple[Call, Call]:
    options: dict[str, Any] = {"dim": case.dim}
    if case.function == "vector_norm":
        options["ord"] = case.order
    if case.is_a_variance:
        options["correction"] = case.correction
    if case.function == STREAM:
        ours = _stream(case, x, mask)
    else:
        where = {} if mask is None else {"where": mask}
        ours = partial(getattr(vsum, case.function), x, **options, **where, dtype=case.result)
    if mask is not None:
        return ours, _masked(case, x, mask)
    if not case.is_a_variance:  # torch's variances have no dtype, and give x's
        options["dtype"] = case.result_type
    home = torch.linalg if case.function == "vector_norm" else torch
    function = "var_mean" if case.function == STREAM else case.function
    return ours, partial(getattr(home, function), x, **options)
