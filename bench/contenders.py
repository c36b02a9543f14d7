"""Who races, and what each calls. torch's call is what a user would write for vsum's result."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor

import vsum
from vsum._loader import library
from vsum._paths import LIBRARY
from vsum._timing import Result, parameters_with

from . import abi, moments, native, scatters
from .case import Case
from .entries import Kernel
from .row import (
    BARE,
    COMPILED,
    CUB,
    DETERMINISTIC,
    EARLIER,
    FLOOR,
    SLOW_FP64,
    SUBMISSION,
    TORCH,
    VSUM,
)

OTHERS = "others"  # among a case's rivals: the files that were given, and the fp64 reference

Call = Callable[[], Tensor]


def _out(x: Tensor) -> Tensor:
    dtype = torch.promote_types(x.dtype, torch.float32)
    return torch.full((1,), math.nan, dtype=dtype, device=x.device)


def _torch_dot(case: Case, x: Tensor, y: Tensor) -> Call:
    dim, dtype = case.dim, case.result_type
    if dim is None and x.dtype == y.dtype == dtype and (x.ndim == 1 or x.is_contiguous()):
        return partial(torch.dot, x.flatten(), y.flatten())
    return lambda: (x * y).sum(dim, dtype=dtype)


def vsum_and_torch(case: Case, tensors: list[Tensor]) -> tuple[Call, Call]:
    if case.targets:
        return scatters.vsum_and_torch(case, tensors)
    x = tensors[0]
    if case.takes_a_list:
        arguments: tuple[object, ...] = (tensors,)
        if case.function == "clip_grad_norm_":
            limit = vsum.get_total_norm(tensors, case.order).item() * (0.5 if case.clips else 2)
            arguments = (parameters_with(tensors), limit)
        ours, eager = (getattr(home, case.function) for home in (vsum, torch.nn.utils))
        return partial(ours, *arguments, case.order), partial(eager, *arguments, case.order)
    if case.clock == "leaderboard":
        return partial(torch.ops.vsum.sum, x, _out(x)), partial(torch.sum, x, dtype=torch.float32)
    if case.function == "dot":
        dot = partial(vsum.dot, *tensors, dim=case.dim, dtype=case.result)
        return dot, _torch_dot(case, *tensors)
    return moments.vsum_and_torch(case, *tensors)


def with_fp64(rate: int, call: Callable[[], Result]) -> Result:
    """Calls with the card's fp64 taken to be fast (1) or slow (-1)."""
    library.vsum_private_cuda_force_fp64(rate)
    try:
        return call()
    finally:
        library.vsum_private_cuda_force_fp64(0)


@dataclass
class Field:
    """Everyone who may race."""

    earlier: abi.Build | None
    slow_fp64: bool
    skipped: set[str]  # rivals that stay out, even of the cases that name them
    entries: dict[str, Kernel] = field(default_factory=dict)  # files in the leaderboard's format

    def calls(self, case: Case, tensors: list[Tensor]) -> Iterator[tuple[str, Call]]:
        """vsum comes first. Calls that share a name are shapes of one, and the fastest counts."""
        x = tensors[0]
        ours, eager = vsum_and_torch(case, tensors)
        yield VSUM, ours
        if self.slow_fp64 and x.is_cuda:
            yield SLOW_FP64, partial(with_fp64, -1, ours)
        if self.earlier and abi.can_race(case):
            out = _out(x) if case.clock == "leaderboard" else None
            yield EARLIER, self.earlier.prepare(case, tensors, out)
            if case.clock in ("leaderboard", "wall"):  # where the binding's host time may count
                out = None if out is None else _out(x)
                yield BARE, abi.Build(LIBRARY).prepare(case, tensors, out)
        yield TORCH, eager

        rivals = set(case.rivals) - self.skipped
        if COMPILED in rivals:
            torch.compiler.reset()  # or every case would count as a recompilation of one function
            yield COMPILED, torch.compile(lambda: eager(), dynamic=False, fullgraph=True)
        if DETERMINISTIC in rivals and x.is_cuda:  # on the CPU, the mode changes nothing
            for call in scatters.deterministic_calls(case, tensors):
                yield DETERMINISTIC, call
        if OTHERS in rivals:
            yield "fp64 reference", lambda: x.double().sum().float()
        for name, kernel in self.entries.items():
            if (SUBMISSION if name == SUBMISSION else OTHERS) in rivals:
                yield name, partial(kernel, (x, _out(x)))
        if CUB in rivals and x.is_cuda:
            if x.dtype == torch.float64:
                yield CUB, partial(native.cub, "cub_doubles", x, _out(x))
            else:
                yield "CUB fp32", partial(native.cub, "cub_f32", x, _out(x))
                yield "CUB fp64", partial(native.cub, "cub_f64", x, _out(x))
        if FLOOR in rivals and x.is_cuda:
            for shape in native.FLOOR_SHAPES:
                yield FLOOR, partial(native.read_floor, shape, x, _out(x))
