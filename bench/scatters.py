"""The race's scatter sums: their indices, their rivals and the outputs that are checked.

A case's tensors are the source, an index of its rows, and x, which starts as zeros.
"""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

import vsum
from vsum import _oracle as oracle

from .case import Case, Targets

Call = Callable[[], Tensor]


def _zipf(shares: Tensor, count: int) -> Tensor:
    """The target of rank k gets about 1 / k of the first one's terms. Ranks are spread out."""
    ranks = ((count + 1) ** shares).long() - 1
    return ranks * 1_000_003 % count


# From numbers drawn evenly from [0, 1), and the number of targets, an index.
SPREADS: dict[str, Callable[[Tensor, int], Tensor]] = {
    "uniform": lambda shares, count: (shares * count).long(),
    "sorted": lambda shares, count: (shares * count).long().sort().values,
    "Zipf": _zipf,
    "all to one": lambda shares, count: torch.full_like(shares, count // 2, dtype=torch.int64),
}


def index_and_x(targets: Targets, source: Tensor, seed: int) -> list[Tensor]:
    device = source.device
    generator = torch.Generator(device).manual_seed(seed + 1)
    shape = source.shape if targets.each_element else source.shape[:1]
    shares = torch.rand(shape, generator=generator, device=device, dtype=torch.float64)
    index = SPREADS[targets.spread](shares, targets.number)
    return [index, source.new_zeros(targets.number, *source.shape[1:])]


def _expanded(index: Tensor, source: Tensor) -> Tensor:
    return index[:, None].expand_as(source) if index.ndim < source.ndim else index


def _call(home: object, function: str, tensors: list[Tensor]) -> Call:
    source, index, x = tensors
    index = _expanded(index, source) if function.startswith("scatter") else index
    return partial(getattr(home, function), x, 0, index, source)


def vsum_and_torch(case: Case, tensors: list[Tensor]) -> tuple[Call, Call]:
    return _call(vsum, case.function, tensors), _call(Tensor, case.function, tensors)


def _deterministically(call: Call) -> Tensor:
    torch._C._set_deterministic_algorithms(True)  # the public switch would import the compiler
    try:
        return call()
    finally:
        torch._C._set_deterministic_algorithms(False)


def deterministic_calls(case: Case, tensors: list[Tensor]) -> Iterator[Call]:
    """Each of torch's functions that can do the work, since a user would pick the faster."""
    ending = "_" * case.function.endswith("_")
    for function in ["scatter_add", "index_add"][: 1 + (tensors[1].ndim == 1)]:
        yield partial(_deterministically, _call(Tensor, function + ending, tensors))


def expected(tensors: list[Tensor], most_terms: int) -> dict[tuple[int, ...], Tensor]:
    """The outputs of the source's first and last elements, if they have few enough terms."""
    source, index, x = tensors
    index, values = _expanded(index, source), {}
    for end in 0, -1:
        column = (end,) * (source.ndim - 1)
        targets, terms = (each.view(len(each), -1)[:, end] for each in (index, source))
        place = (int(targets[end]), *column)
        terms = torch.cat([x[place][None], terms[targets == targets[end]]])
        if len(terms) <= most_terms:
            values[place] = oracle.expected("sum", terms, dtype=x.dtype)
    return values
