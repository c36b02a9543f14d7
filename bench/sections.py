"""The family race's cases, by section."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from random import Random

import torch
from torch import Tensor
from torch import bfloat16 as bf16
from torch import float16 as fp16
from torch import float32 as fp32
from torch import float64 as fp64

from . import draws, moments, scatters
from .case import STREAM, Case, Model, Targets
from .row import COMPILED, CUB, DETERMINISTIC

FULL_MIB = 200
FLOATS = [fp32, bf16, fp16, fp64]
HARD_VALUES = ["200 binades", "full range", "cancelling"]

Sum, Mean, Norm, Dot = (partial(Case, name) for name in ("sum", "mean", "vector_norm", "dot"))
Var, Std, VarMean, StdMean = (partial(Case, n) for n in ("var", "std", "var_mean", "std_mean"))
NanSum, NanMean = (partial(Case, name) for name in ("nansum", "nanmean"))
Norm1, Stream = partial(Norm, order=1), partial(Case, STREAM, correction=0)


@dataclass(frozen=True)
class Size:
    """How much a case reads, before any slicing."""

    mib: float

    def count(self, dtype: torch.dtype) -> int:
        return int(self.mib * 2**20) // dtype.itemsize

    def __call__(self, dtype: torch.dtype, *sides: int) -> Tensor:
        """A dense meta tensor. The side given as -1 brings it to this size; none is a vector."""
        rest = max(self.count(dtype) // abs(math.prod(sides)), 1)
        shape = [rest if side == -1 else side for side in sides or [-1]]
        return torch.empty(shape, dtype=dtype, device="meta")

    def __mul__(self, factor: float) -> "Size":
        return Size(self.mib * factor)


def _layouts(full: Size, rng: Random) -> Iterator[Case]:
    yield Sum(full(fp32), label="sum, fp32", rivals=(COMPILED,))
    yield Sum(full(bf16), label="sum, bf16")
    yield Sum((full * (32 / FULL_MIB))(fp32), clock="warm")
    for dtype in fp32, bf16:
        views = [
            full(dtype, -1, 4)[:, :3],  # a few columns of a narrow matrix
            full(dtype, -1, 8)[:, 1:3],
            full(dtype, -1, 16)[:, :5],
            full(dtype)[::2],  # steps
            full(dtype)[1::3],
            full(dtype, -1, 16, 32, 32)[:, 1:-1, 2:-2, 3:-3],  # crops
            full(dtype, -1, 6, 6, 6, 6, 6)[:, 1:, 1:, 1:, 1:, 1:],
            full(dtype)[1:],  # odd offsets and lengths
            full(dtype, -1, 1024)[:, :1000],
            full(dtype, -1, 1001)[:, 1:-1],
            full(dtype, -1, 37)[:, 3:34],
            full(dtype, -1, 1024)[:1].expand_as(full(dtype, -1, 1024)),  # expanded dimensions
            full(dtype, -1, 16)[:, :1].expand(-1, 16),
            full(dtype)[:1].expand(full.count(dtype)),  # an expanded scalar
        ]
        yield from map(Sum, views)
    yield Sum(full(fp16)[::2])
    for _ in range(20):
        dtype = rng.choice([fp32, bf16, fp16])
        yield Sum(draws.awkward(rng, draws.dense(rng, full.count(dtype), dtype, rng.randint(2, 5))))


def _dims(full: Size, rng: Random) -> Iterator[Case]:
    yield Mean(full(fp32))
    yield Mean(full(bf16))
    yield Sum(full(fp32, -1, 4096), 1, label="sums of rows of 4,096", rivals=(COMPILED,))
    yield Sum(full(fp32, -1, 32), 1, label="sums of rows of 32", rivals=(COMPILED,))
    yield Sum(full(fp32, 4096, -1), 0, label="sums of columns of 4,096", rivals=(COMPILED,))
    yield Mean(full(fp32, -1, 64, 56, 56), (0, 2, 3), label="means of images, by channel")
    rows = {
        fp32: [8, 16, 128, 1024, 2048, 3, 7, 33, 127, 1001, 4097, 50_257, 131_072],
        bf16: [8, 32, 128, 1024, 4096, 7, 1001, 50_257],
    }
    columns = {fp32: [2, 8, 64, 1001], bf16: [2, 8, 64, 4096]}
    for dtype in fp32, bf16:
        yield from (Sum(full(dtype, -1, length), 1) for length in rows[dtype])
        yield from (Sum(full(dtype, count, -1), 1) for count in (2, 7, 64))  # a few huge rows
        yield from (Sum(full(dtype, length, -1), 0) for length in columns[dtype])
        yield from (Sum(full(dtype, -1, count), 0) for count in (3, 16, 128, 1001))  # long columns
        for sides in (-1, 8, 64), (-1, 128, 768), (-1, 197, 3), (8, -1, 1024):
            yield Sum(full(dtype, *sides), 1)
        for channels, side in (3, 224), (256, 14), (2048, 7):
            yield Mean(full(dtype, -1, channels, side, side), (0, 2, 3))
        yield Mean(full(dtype, -1, 56, 56, 64).permute(0, 3, 1, 2), (0, 2, 3))  # channels last
        yield Mean(full(dtype, -1, 2048, 7, 7), (2, 3))
    for _ in range(20):
        dtype, ndim = rng.choice([fp32, bf16, fp16]), rng.randint(2, 4)
        x = draws.dense(rng, full.count(dtype), dtype, ndim)
        yield rng.choice([Sum, Mean])(x, draws.dims(rng, ndim, ndim - 1))


def _redo(full: Size, rng: Random) -> Iterator[Case]:
    yield Sum(full(fp32, -1, 4096), 1, "giants", label="sums of rows that each hold ±2^100")
    for length in 8, 32, 128, 1024, 131_072:
        yield Sum(full(fp32, -1, length), 1, "giants")
    for length in 8, 64, 4096, 409_600:
        yield Sum(full(fp32, length, -1), 0, "giants")
    for dtype, length in product([bf16, fp64], [32, 4096]):
        yield Sum(full(dtype, -1, length), 1, "giants")
        yield Sum(full(dtype, length, -1), 0, "giants")
    yield Sum(full(fp32, -1, 4096), 1, "cancelling")
    for length in 2, 8:  # these squares overflow
        yield Norm(full(fp64, length, -1), 0, "full range")
    yield from (Sum(full(fp64, 8, -1), 0, values) for values in ["giants", "cancelling"])


def _fp64(full: Size, rng: Random) -> Iterator[Case]:
    yield Sum(full(fp64), label="sum, fp64", rivals=(CUB,))
    yield Mean(full(fp64))
    yield from (Sum(full(fp64), None, values) for values in ["heavy tails", *HARD_VALUES])
    for length in 2048, 5000:
        yield Sum(full(fp64, -1, length), 1)
        yield Sum(full(fp64, length, -1), 0)
    for values in "heavy tails", *HARD_VALUES:
        yield Sum(full(fp64, -1, 4096), 1, values)
        yield Sum(full(fp64, 4096, -1), 0, values)


def _norms(full: Size, rng: Random) -> Iterator[Case]:
    half = full * 0.5
    yield Norm(full(fp32), label="norm, fp32", rivals=(COMPILED,))
    yield Norm(full(bf16), label="norm, bf16")
    yield Norm(full(fp64))
    for dtype in fp32, bf16:
        yield from (Norm(full(dtype, -1, length), 1) for length in (128, 2048, 4096))
        yield Norm(full(dtype), None, "heavy tails")
    yield Norm(full(fp32, -1, 4096), 1, "heavy tails")
    yield Dot(half(fp32), label="dot, fp32")
    yield from (Dot(half(dtype)) for dtype in (fp64, bf16))
    yield from (Dot(half(dtype, -1, 4096), 1) for dtype in (fp32, fp64))
    for dim in None, 1:  # a masked loss: four bytes of loss to one of mask
        yield Dot((full * 0.8)(fp32, -1, 4096), dim, y_type=torch.bool)
    for dtype, values in product([fp32, bf16, fp64], ["200 binades", "full range"]):
        yield Norm(full(dtype), None, values)
        yield Norm(full(dtype, -1, 4096), 1, values)
    for dtype, values in product([fp32, fp64], HARD_VALUES):
        yield Dot(half(dtype), None, values)
        yield Dot(half(dtype, -1, 4096), 1, values)


def _bandwidth(full: Size, rng: Random) -> Iterator[Case]:
    """Work in which instructions, and not memory, are nearest to being the limit."""
    for dtype in fp32, bf16, fp16:
        yield Norm(full(dtype), kind="whole norms")
    for dtype, length in product([fp32, bf16], [1024, 4096, 32_768, 131_072]):
        yield from (f(full(dtype, -1, length), 1, kind="long rows") for f in (Sum, Mean, Norm))
    for length, function in product([1024, 4096, 32_768], [Sum, Mean, Norm]):
        yield function(full(fp64, -1, length), 1, kind="fp64 rows")
    pairs = [(fp32, torch.bool), (bf16, torch.bool), (fp32, bf16), (bf16, fp32), (fp32, fp16)]
    for (x, y), dim in product(pairs, [None, 1]):
        share = full * (x.itemsize / (x.itemsize + y.itemsize))
        yield Dot(share(x, -1, 4096), dim, y_type=y, kind="dots of two types")
    for dtype, width in product([fp32, bf16], [1001, 1002, 4097, 50_257]):
        yield Sum(full(dtype, -1, width), 0, kind="unaligned columns")


def _in_each_direction(
    full: Size, functions: list[partial[Case]], dtype: torch.dtype, values: str, kind: str
) -> Iterator[Case]:
    """Whole, along rows of 4,096, and along the columns of the same matrix."""
    for function, dim in product(functions, [None, 1, 0]):
        size = full * (0.5 if function is Dot else 1)
        yield function(size(dtype, -1, 4096), dim, values, kind=kind)


def _ordinary(full: Size, rng: Random) -> Iterator[Case]:
    each_way, kind = partial(_in_each_direction, full), "NaNs and infinities"
    for values in "few NaNs", "many NaNs", "few infinities", "many infinities", "masked logits":
        yield from each_way([Sum, Norm, Dot], fp32, values, kind)
    for dtype, values in (bf16, "few NaNs"), (bf16, "masked logits"), (fp16, "many infinities"):
        yield from each_way([Sum, Norm, Dot], dtype, values, kind)
    for dtype, values in (fp32, "a NaN"), (fp32, "all NaNs"), (fp64, "many NaNs"):
        yield from each_way([Sum, Norm], dtype, values, kind)

    sharpness = ["sharp softmax", "sharper softmax"]
    for dtype, values, function, dim in product([fp32, bf16], sharpness, [Sum, Norm], [None, 1]):
        yield function(full(dtype, -1, 4096), dim, values, kind="probabilities")

    for dtype, result in (fp32, None), (bf16, None), (bf16, bf16):
        columns = [(Sum, n, "normal") for n in (2, 4, 8)] + [(Sum, 4, "ReLU")]
        columns += [(Mean, n, "replicas") for n in (2, 3, 4, 8)] + [(Mean, 8, "mostly zeros")]
        for function, n, values in columns:
            yield function(full(dtype, n, -1), 0, values, result=result, kind="short columns")

    yield from each_way([Sum, Mean], fp32, "centred", "centred data")
    yield from each_way([Mean], bf16, "centred", "centred data")
    yield Mean(full(fp32, -1, 768), 1, "centred", kind="centred data")
    for values in "ReLU", "constant", "zeros", "small integers", "large mean":
        yield from each_way([Sum, Norm], fp32, values, "plain values")

    for dtype, length in product([torch.uint8, torch.int32, torch.int64], [128, 4096]):
        yield Mean(full(dtype, -1, length), 1, "small integers", kind="integers")
    for values in "small integers", "full range":
        yield from each_way([Sum], torch.int64, values, "integers")

    for dtype, (mib, length) in product([fp32, bf16], [(4, 1024), (6, 768), (8, 4096)]):
        x = (full * (mib / FULL_MIB))(dtype, -1, length)
        yield from (function(x, 1, kind="a model's rows") for function in (Sum, Mean, Norm))
        yield Mean(x, 1, clock="warm", kind="a model's rows")


def _gradients(full: Size, rng: Random) -> Iterator[Case]:
    scale = math.sqrt(full.mib / FULL_MIB)
    gpt2, real = Model("GPT-2 shapes", scale), Model("real backward pass", scale)
    for model, dtype in (gpt2, fp32), (real, fp32), (real, bf16):
        of_list = partial(Case, x=full(dtype), model=model, clock="wall")
        for function in "get_total_norm", "clip_grad_norm_":
            yield of_list(function, label=f"{function}, GPT-2" if model is gpt2 else None)
        label = "the same, clipping nothing" if model is gpt2 else None
        yield of_list("clip_grad_norm_", clips=False, label=label)
        if model is gpt2:
            yield of_list("get_total_norm", order=1)
        if model is real:
            yield Norm(full(dtype), model=model)


def _scatter_case(
    function: str,
    source: Tensor,
    kind: str,
    spread: str = "uniform",
    terms: float = 16,
    number: int = 0,
) -> Case:
    """Each target has about so many terms, unless their number is given."""
    targets = Targets(number or math.ceil(len(source) / terms), spread)
    # torch's deterministic mode would add all the terms of one target in turn.
    rivals = () if spread == "all to one" else (DETERMINISTIC,)
    return Case(function, source, targets=targets, rivals=rivals, kind=kind)


def _scatter(full: Size, rng: Random) -> Iterator[Case]:
    both, rows, scalars = ["index_add_", "scatter_add_"], full(fp32, -1, 128), full(fp32)
    for function in both:
        case, kind = partial(_scatter_case, function), f"wide rows, {function}"
        yield replace(case(rows, kind), label=f"{function} of rows of 128")
        yield from (case(rows, kind, spread) for spread in ("sorted", "Zipf"))
        yield replace(case(rows, kind), values="ReLU")
        yield case(full(fp32, -1, 100), kind)
        yield case(rows, "pooling", "sorted", number=64)
        yield case(full(bf16, -1, 4096), "experts' outputs", terms=8)
        yield from (case(full(fp32, -1, width), "narrow rows") for width in (16, 32))
        yield case(scalars, "scalars to many targets")
        yield case(scalars, "histograms", number=256)
    case = partial(_scatter_case, "scatter_add_")
    yield case(scalars, "histograms", number=1000)
    yield replace(case(rows, "few terms", terms=3), values="ReLU")
    yield replace(case(full(bf16, -1, 128), "few terms", terms=3), values="ReLU")
    yield case(full(bf16, -1, 4096), "few terms", terms=2)
    yield case(full(fp32, -1, 768), "few terms", "Zipf", terms=1.36)  # an embedding's gradient
    yield from (case(full(dtype, -1, 64), "other types") for dtype in (bf16, fp64))
    yield from (case(source, "all to one", "all to one") for source in (rows, (full * 0.1)(fp32)))
    yield replace(case(rows, "in doubt"), values="200 binades")
    by_element = case((full * 0.25)(fp32, -1, 128), "an index for each element")
    yield replace(by_element, targets=Targets(len(by_element.x) // 16 + 1, each_element=True))
    yield from (_scatter_case(f, rows, "to a new tensor") for f in ("index_add", "scatter_add"))
    for mib, function in product([1, 4, 20], both):
        small = _scatter_case(function, (full * (mib / FULL_MIB))(fp32, -1, 128), "1 to 20 MiB")
        yield small
        yield replace(small, clock="wall", kind="1 to 20 MiB, with host time")


def _scatter_cpu(full: Size, rng: Random) -> Iterator[Case]:
    case, rows = partial(_scatter_case, "index_add_"), full(fp32, -1, 128)
    yield from (case(rows, "wide rows", spread) for spread in ("uniform", "sorted", "Zipf"))
    yield replace(case(rows, "wide rows"), values="ReLU")
    yield case(rows, "wide rows", "sorted", number=64)
    yield case(rows, "wide rows", "all to one")
    yield case(full(fp32, -1, 768), "wide rows", terms=4)
    yield case(full(bf16, -1, 4096), "wide rows", terms=8)
    yield from (case((full * 0.25)(fp32, -1, width), "narrow rows") for width in (3, 16))
    scalars = (full * 0.1)(fp32)
    yield from (case(scalars, "scalars", spread) for spread in ("uniform", "all to one"))
    yield case(scalars, "scalars", number=256)


def _variances(full: Size) -> Iterator[Case]:
    rows, columns, images = (-1, 4096), (4096, -1), (-1, 64, 56, 56)
    for values in "normal", "large mean":
        label = "variance, fp32" if values == "normal" else None
        yield Var(full(fp32), None, values, kind="whole variances", label=label)
        yield Var(full(bf16), None, values, kind="whole bf16 variances")
        yield Var(full(fp64), None, values, kind="whole fp64 variances")
        yield Std(full(fp32, *rows), 1, values, kind="deviations of long rows")
        yield Var(full(bf16, *rows), 1, values, kind="variances of long bf16 rows")
        yield Var(full(fp32, *columns), 0, values, kind="variances of columns")
        yield VarMean(full(fp32, *images), (0, 2, 3), values, kind="images, by channel")
        yield Var(full(bf16, *columns), 0, values, kind="other variances")
    yield from (Std(full(fp32, -1, n), 1, kind="deviations of long rows") for n in (2048, 5000))
    yield Var(full(fp32, -1, 768), 0, kind="variances of columns")
    yield VarMean(full(fp32, -1, 3, 224, 224), (0, 2, 3), kind="images, by channel")
    other = partial(Var, kind="other variances")
    yield from (other(full(fp32, -1, length), 1) for length in (32, 128, 768, 1001))
    yield from (other(full(fp64, *rows), 1), other(full(fp64, *columns), 0))
    yield from (other(full(fp32, 8, -1), 0), other(full(bf16, -1, 128), 1))
    yield VarMean(full(bf16, *images), (0, 2, 3), kind="other variances")

    for values in "constant outputs", "padded", "small integers":
        yield from _in_each_direction(full, [Var], fp32, values, "plain values")
        yield Var(full(bf16, *rows), 1, values, kind="plain values")
    for length in 32, 4096:  # the divisor is a power of two, so a variance is often exact or a tie
        yield Var(full(fp32, -1, length), 1, "small integers", correction=0, kind="plain values")
    yield Var(full(fp32, *columns), 0, "small integers", correction=0, kind="plain values")
    yield Std(full(fp32, *rows), 1, "ties", correction=0, kind="plain values")


def _selections(full: Size) -> Iterator[Case]:
    rows = full(fp32, -1, 4096)
    yield from _in_each_direction(full, [NanMean], fp32, "half NaNs", "nanmean")
    yield NanMean(full(bf16), None, "half NaNs", kind="nanmean")
    for values in "normal", "half NaNs":
        yield NanSum(rows, 1, values, kind="nansum of rows")
    yield NanSum(full(fp32), None, "half NaNs", kind="other selections")
    yield from _in_each_direction(full, [Norm1], fp32, "normal", "1-norms")
    yield Norm1(full(bf16), kind="1-norms")
    for mask, dim in product(["random", "whole rows", "whole columns"], [None, 1, 0]):
        yield Mean(rows, dim, mask=mask, kind="masked means")
    yield from (Mean(rows, dim, mask="padding", kind="masked means") for dim in (None, 1))
    yield Mean(full(bf16, -1, 4096), mask="random", kind="masked means", label="masked mean, bf16")
    yield Mean(full(fp32, -1, 128, 768), 1, mask="whole rows", kind="masked means")  # of tokens
    yield from (f(rows, 1, mask="random", kind="other selections") for f in (Sum, Norm, Var))


def _streams(full: Size) -> Iterator[Case]:
    channels, kind = full(fp32, -1, 768), "streams of 768 channels"
    yield from (Stream(channels, 0, values, kind=kind) for values in ("normal", "large mean"))
    for mib in 0.75, 12:  # 256 rows and 4,096
        batch = (full * (mib / FULL_MIB))(fp32, -1, 768)
        yield Stream(batch, 0, kind="streams of small batches")
        yield Stream(batch, 0, clock="wall", kind="streams of small batches, with host time")
    other = partial(Stream, kind="other streams")
    yield from (other(full(dtype, -1, 768), 0) for dtype in (bf16, fp64))
    yield from (other(full(fp32)), other(full(fp32, -1, 3, 224, 224), (0, 2, 3)))
    yield other(channels, 0, mask="whole rows")


def _statistics(full: Size, rng: Random) -> Iterator[Case]:
    yield from _variances(full)
    yield from _selections(full)
    yield from _streams(full)
    kind = "hard data"
    for values in "200 binades", "full range", "giants", "many NaNs":
        yield from _in_each_direction(full, [Var], fp32, values, kind)
    yield from _in_each_direction(full, [Var], fp64, "full range", kind)
    yield Var(full(fp32, -1, 32), 1, "full range", kind=kind)
    yield from _in_each_direction(full, [NanSum], fp32, "cancelling", kind)
    yield Stream(full(fp32, -1, 768), 0, "full range", kind=kind)
    for mib in 1, 4, 20:
        x, kind = (full * (mib / FULL_MIB))(fp32, -1, 1024), "1 to 20 MiB"
        yield from (Var(x, dim, kind=kind) for dim in (None, 1, 0))
        yield from (NanMean(x, None, "half NaNs", kind=kind), Mean(x, mask="random", kind=kind))


def _statistics_cpu(full: Size, rng: Random) -> Iterator[Case]:
    rows, kind = full(fp32, -1, 4096), "variances of rows"
    yield from (Var(full(fp32, -1, length), 1, kind=kind) for length in (32, 128, 768, 4096))
    yield Var(rows, 1, "large mean", kind=kind)
    yield from (Var(full(dtype, -1, 4096), 1, kind=kind) for dtype in (bf16, fp64))
    for values in "constant outputs", "padded", "small integers":
        yield Var(rows, 1, values, correction=0, kind="plain values")
    yield from (Var(rows, 1, values, kind="hard data") for values in ("full range", "giants"))
    yield from (Var(rows, dim, kind="other variances") for dim in (None, 0))
    yield VarMean(full(fp32, -1, 64, 56, 56), (0, 2, 3), kind="other variances")
    for dim in None, 1:
        yield NanMean(rows, dim, "half NaNs", kind="selections")
        yield Mean(rows, dim, mask="random", kind="selections")
        yield Norm1(rows, dim, kind="1-norms")
    yield from (Stream(size(fp32, -1, 768), 0, kind="streams") for size in (full, full * 0.00375))


def _cpu(full: Size, rng: Random) -> Iterator[Case]:
    for dtype in fp32, fp64:
        yield Sum(full(dtype))
        yield from (Sum(full(dtype, -1, length), 1) for length in (32, 4096))
        yield from (Sum(full(dtype, length, -1), 0) for length in (64, 4096))
    yield Norm(full(fp32))
    yield Norm(full(fp32, -1, 4096), 1)


def _ordinary_cpu(full: Size, rng: Random) -> Iterator[Case]:
    """To save time, 16-bit types come only in short columns."""
    for case in _ordinary(full, rng):
        if case.clock == "cold" and (case.x.itemsize != 2 or case.kind == "short columns"):
            yield case


def _drawn_size(full: Size, rng: Random, dtype: torch.dtype) -> int:
    return int(1000 * (max(full.count(dtype), 2000) / 1000) ** rng.random())


def _drawn_input(full: Size, rng: Random, dtype: torch.dtype) -> Tensor:
    x = torch.empty(0)
    while x.numel() < 1000:
        size = _drawn_size(full, rng, dtype)
        x = draws.any_layout(rng, draws.dense(rng, size, dtype, rng.randint(1, 4)))
    return x


def _random(full: Size, rng: Random) -> Iterator[Case]:
    for _ in range(200):
        function, dtype = rng.choice([Sum, Mean, Norm, Dot]), rng.choice(FLOATS)
        x = _drawn_input(full * (0.5 if function is Dot else 1), rng, dtype)
        yield function(x, draws.dims(rng, x.ndim, x.ndim))


def _drawn_scatter(full: Size, rng: Random, dtype: torch.dtype) -> Case:
    size, width = _drawn_size(full, rng, dtype), rng.choice([1, 3, 16, 64, 100, 128, 768])
    shape = [size // width, width] if width > 1 else [size]
    spread = rng.choice([each for each in scatters.SPREADS if each != "all to one"])
    targets = Targets(math.ceil(shape[0] / 1000 ** rng.random()), spread)
    source = torch.empty(shape, dtype=dtype, device="meta")
    function = rng.choice(["index_add_", "scatter_add_"])
    return Case(function, source, targets=targets, kind="scatter sums")


def _drawn_reduction(full: Size, rng: Random, dtype: torch.dtype) -> Case:
    kinds = {
        "sums, norms and dots": [Sum, Mean, Norm, Norm1, Dot],
        "variances": [Var, Std, VarMean, StdMean, partial(Var, correction=0)],
        "masks": [Sum, Mean, Mean, Norm, Var],
        "nansum and nanmean": [NanSum, NanMean],
        "streams": [Stream],
    }
    (kind,) = rng.choices(list(kinds), weights=[6, 6, 3, 2, 1])
    function = rng.choice(kinds[kind])
    x = _drawn_input(full * (0.5 if function is Dot else 1), rng, dtype)
    mask = rng.choice(list(moments.MASKS)) if kind == "masks" else None
    return function(x, draws.dims(rng, x.ndim, x.ndim), mask=mask, kind=kind)


def _random_all(full: Size, rng: Random) -> Iterator[Case]:
    plain = ["ReLU", "zeros", "ties", "constant", "small integers", "large mean"]
    for _ in range(200):
        draw = _drawn_scatter if rng.random() < 0.15 else _drawn_reduction
        case = draw(full, rng, rng.choice(FLOATS))
        usual = "half NaNs" if case.function.startswith("nan") else "normal"
        yield replace(case, values=usual if rng.random() < 0.5 else rng.choice(plain))


SECTIONS: dict[str, Callable[[Size, Random], Iterator[Case]]] = {
    "layouts": _layouts,
    "dims": _dims,
    "redo": _redo,
    "fp64": _fp64,
    "norms": _norms,
    "bandwidth": _bandwidth,
    "ordinary": _ordinary,
    "gradients": _gradients,
    "scatter": _scatter,
    "statistics": _statistics,
    "random": _random,
    "random-all": _random_all,
    "cpu": _cpu,
    "ordinary-cpu": _ordinary_cpu,
    "scatter-cpu": _scatter_cpu,
    "statistics-cpu": _statistics_cpu,
}


def cases(section: str, mib: float, seed: int) -> Iterator[Case]:
    threads = torch.get_num_threads() if section.endswith("cpu") else None
    for case in SECTIONS[section](Size(mib), Random(f"{section} {seed}")):
        yield replace(case, threads=threads)
