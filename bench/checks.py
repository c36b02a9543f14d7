"""Checks what the contenders return on one case."""

from collections.abc import Callable
from functools import partial
from random import Random
from typing import Any

import torch
from torch import Tensor

import vsum
from vsum import _oracle as oracle
from vsum._timing import best_device

from . import scatters
from .case import STREAM, Case
from .values import LEADERBOARD

# The oracle's time goes with the number of terms. By where it runs: the most that one output may
# have to be checked, and the most that several may have together.
ONE_OUTPUT = {"cuda": 2**27, "cpu": 2**20}
SEVERAL_OUTPUTS = {"cuda": 2**24, "cpu": 2**20}

Expected = dict[tuple[int, ...], Tensor]  # by an output's index


def as_one_tensor(result: "Tensor | tuple[Tensor, Tensor] | vsum.Statistics") -> Tensor:
    """A variance and its mean become a last dimension of two."""
    if isinstance(result, vsum.Statistics):
        result = result.var(correction=0), result.mean()
    return torch.stack(result, -1) if isinstance(result, tuple) else result


def expected(case: Case, tensors: list[Tensor], seed: int) -> Expected:
    """The last output, the first and two more, or as many of them as are quick to find."""
    function, device = case.function, best_device()
    if case.targets:
        return scatters.expected(tensors, ONE_OUTPUT[case.device.type])
    if case.takes_a_list:
        function, tensors = "vector_norm", [torch.cat([each.flatten() for each in tensors])]
    kept = [d for d in range(tensors[0].ndim) if d not in case.dims]
    tensors = [each.expand_as(tensors[0]).permute(*kept, *case.dims) for each in tensors]
    sides, rng = tensors[0].shape[: len(kept)], Random(seed)
    drawn = [tuple(rng.randrange(side) for side in sides) for _ in range(2)]
    indices = list(dict.fromkeys([tuple(side - 1 for side in sides), (0,) * len(sides), *drawn]))
    terms = tensors[0][indices[0]].numel()
    if terms > ONE_OUTPUT[device.type] and case.clock != "leaderboard":
        return {}
    indices = indices[: max(SEVERAL_OUTPUTS[device.type] // terms, 1)]
    rows = [torch.stack([each[i] for i in indices]).flatten(1).to(device) for each in tensors]
    where = rows.pop() if case.mask else None
    options: dict[str, Any] = {"where": where, "ord": case.order, "correction": case.correction}
    true: Callable[..., Tensor] = partial(oracle.expected, dim=1, dtype=case.result, **options)
    if function not in ("var_mean", "std_mean", STREAM):
        return dict(zip(indices, true(function, *rows), strict=True))
    spreads = true("std" if function == "std_mean" else "var", *rows)
    pairs = zip(indices, spreads, true("mean", *rows), strict=True)
    return {(*index, i): value for index, *both in pairs for i, value in enumerate(both)}


def against_oracle(result: Tensor, expected: Expected) -> str | None:
    """What is wrong, if anything; likewise below."""
    for index, value in expected.items():
        if (result.dtype, oracle.bits(result[index])) != (value.dtype, oracle.bits(value)):
            return f"output {index} is {result[index].item()}, not {value.item()}"
    return None


def against_vsum(result: Tensor, vsums: Tensor) -> str | None:
    integers = getattr(torch, f"int{8 * result.element_size()}")
    count = int((result.view(integers) != vsums.view(integers)).count_nonzero())
    return f"{count} of {result.numel()} outputs differ from vsum's" if count else None


def reference(case: Case, x: Tensor) -> float | None:
    """The leaderboard's reference, where its tolerance applies. Elsewhere the ulps speak."""
    return x.sum(dtype=torch.float64).float().item() if case.values == LEADERBOARD else None


def against_reference(result: Tensor, reference: float | None) -> str | None:
    if result.shape != ():
        raise ValueError(f"the result has shape {tuple(result.shape)}, not ()")
    if reference is not None and not abs(result.item() - reference) <= 1e-8 + 1e-5 * abs(reference):
        return f"{result.item()} is not close to {reference}"
    return None


def ulps(result: Tensor, exact: Tensor) -> int:
    patterns = (oracle.bits(each.float()) for each in (result, exact))
    first, second = (-(bits & 0x7FFFFFFF) if bits >> 31 else bits for bits in patterns)
    return abs(first - second)
