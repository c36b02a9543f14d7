"""Seeded draws over function, type, layout, dimensions and result type, against the oracle."""

import math
import random

import pytest
import torch

import vsum
from bench.oracle import bits, expected
from tests.support.functions import (
    COMPLEX_TYPES,
    FLOATS,
    FUNCTIONS,
    REAL_TYPES,
    Data,
    assert_same_bits,
    name_of,
)
from tests.support.tensors import workers

KINDS = [*Data.KINDS, "mixed"]
# Around the widths of vectors, warps and tiles.
EDGES = [edge + step for edge in (4, 8, 16, 32, 64, 128, 256, 1024, 4096) for step in (-1, 0, 1)]


def draw_shape(pick):
    shape = []
    for _ in range(pick.choice([1, 2, 2, 2, 3, 3, 4, 5])):
        room = 20_000 // math.prod(shape)
        shape.append(pick.choice([size for size in [1, 2, 3, 3, *EDGES] if size <= room]))
    pick.shuffle(shape)
    dims = pick.sample(range(len(shape)), pick.randint(1, len(shape)))
    while math.prod(size for d, size in enumerate(shape) if d not in dims) > 1100:
        dims.append(pick.choice([d for d in range(len(shape)) if d not in dims]))
    return shape, dims


def arranged(rows, shape, dims):
    """A tensor of this shape whose outputs along `dims` are the rows."""
    order = [d for d in range(len(shape)) if d not in dims] + sorted(dims)
    return rows.view([shape[d] for d in order]).permute([order.index(d) for d in range(len(shape))])


def laid_out(pick, x, device, style):
    """The same values on the device, among bytes that would spoil a result if they were read."""
    order = list(range(x.ndim))
    if style != "dense":
        pick.shuffle(order)
    strides, reach = [0] * x.ndim, pick.choice([1, 1, 2]) if style == "gaps" else 1
    for d in reversed(order):
        strides[d] = reach
        reach = reach * x.shape[d] + (pick.choice([0, 1, 8]) if style == "gaps" else 0)
    offset = 0 if style == "dense" else pick.choice([0, 1, 3, 8])
    filler = 1 if x.dtype == torch.bool else 0x7F
    memory = torch.full(((offset + reach + 8) * x.element_size(),), filler, dtype=torch.uint8)
    memory.view(x.dtype).as_strided(x.shape, strides, offset).copy_(x)
    return memory.to(device).view(x.dtype).as_strided(x.shape, strides, offset)


def other_factor(pick, kind, dtype, shape, dims):
    """For a dot. One value along a whole output keeps its ties and its cancellation."""
    y_type = pick.choice([dtype, dtype, pick.choice(REAL_TYPES)])
    if kind in ("ties", "cancelling", "mixed"):
        return torch.full(shape, pick.choice([1.0, 2.0])).to(y_type)
    sizes = [pick.choice([size] * 5 + [1]) for size in shape]
    count = math.prod(sizes[d] for d in dims)
    rows = Data(pick, "dot", y_type, None).rows(kind, (math.prod(sizes) // count, count))
    return arranged(rows, sizes, dims)


def run_case(pick, device, function, dtype, kind, shape, dims, styles):
    result_type = pick.choice([None, None, *FLOATS[: 2 if dtype.is_complex else 4]])
    real = dtype.to_real()
    data = Data(pick, function, real, result_type or (real if real == torch.float64 else None))
    count = math.prod(shape[d] for d in dims)
    rows = data.rows(kind, (math.prod(shape) // count, count))
    if dtype.is_complex:
        rows = torch.complex(rows, data.rows(pick.choice(KINDS), rows.shape))
    values = [arranged(rows, shape, dims)]
    if function == "dot":
        values.append(other_factor(pick, kind, dtype, shape, dims))
        pick.shuffle(values)
    inputs = [laid_out(pick, each, device, pick.choice(styles)) for each in values]
    views = [torch._neg_view] * (values[0].dtype in FLOATS + COMPLEX_TYPES)
    views += [torch.conj] * dtype.is_complex
    views.append(lambda x: x.narrow(dims[0], 0, 1).expand(x.shape))
    for view in views:
        if pick.random() < (0.4 if view is torch.conj else 0.1):
            values[0], inputs[0] = view(values[0]), view(inputs[0])
    dim = [d - pick.choice([0, len(shape)]) for d in dims]
    options = {"dim": dim, "keepdim": pick.random() < 0.3, "dtype": result_type}
    about = [(x.dtype, tuple(x.shape), x.stride(), x.storage_offset(), x.is_neg()) for x in inputs]
    right, case = expected(function, *values, **options), f"{kind} data in {about} with {options}"
    assert_same_bits(getattr(vsum, function)(*inputs, **options), right, case)
    if device == "cuda":
        with workers(device, 1):  # so that even a small job goes to the kernels for large ones
            assert_same_bits(getattr(vsum, function)(*inputs, **options), right, case)


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (function, dtype)
        for function in FUNCTIONS
        for dtype in REAL_TYPES + COMPLEX_TYPES * (function != "dot")
    ],
    ids=name_of,
)
def test_any_layout_and_dimensions(device, function, dtype):
    pick = random.Random(f"{function} {dtype}")
    for kind in KINDS * (8 if dtype in FLOATS else 1):
        run_case(
            pick, device, function, dtype, kind, *draw_shape(pick), ["dense", "turned", "gaps"]
        )


# With n standing for the size that grows. On CUDA there are about a million elements.
LARGE = {
    "whole": lambda n: ([1024 * n + 5], [0]),
    "few long rows": lambda n: ([3, 341 * n + 1], [1]),
    "few long columns": lambda n: ([205 * n + 3, 5], [0]),
    "rows": lambda n: ([n // 4 + 1, 4096], [1]),
    "columns": lambda n: ([4 * n + 1, 260], [0]),
    "many short rows": lambda n: ([32 * n + 1, 24], [1]),
    "many short columns": lambda n: ([9, 32 * n + 4], [0]),
    "channels": lambda n: ([n // 16, 6, 52, 52], [0, 2, 3]),
    "a middle dimension": lambda n: ([7, n + 1, 136], [1]),
}


@pytest.mark.parametrize("dtype", FLOATS[:3], ids=name_of)
@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("work", LARGE)
def test_work_split_over_threads_and_blocks(device, work, function, dtype):
    pick = random.Random(f"{work} {function} {dtype}")
    shape, dims = LARGE[work](1024 if device == "cuda" else 96)
    run_case(pick, device, function, dtype, "mixed", shape, dims, ["dense"])
    run_case(pick, device, function, dtype, pick.choice(KINDS), shape, dims, ["dense", "gaps"])


@pytest.mark.parametrize("kind", ["normal", "heavy", "jumps", "tiny", "cancelling", "ties"])
def test_float64_sums_agree_with_fsum(device, kind):
    data = Data(random.Random(kind), "sum", torch.float64, torch.float64)
    data.top -= 30  # fsum raises an error if it overflows on the way
    for length in (7, 1000, 50_001):
        rows = data.rows(kind, (4, length))
        right = torch.tensor([math.fsum(row) + 0.0 for row in rows.tolist()], dtype=torch.float64)
        assert_same_bits(vsum.sum(rows.to(device), 1), right)
        assert bits(vsum.sum(rows[0].to(device))) == bits(right[0])


@pytest.mark.parametrize("result_type", FLOATS, ids=name_of)
@pytest.mark.parametrize("function", FUNCTIONS[:3])
def test_the_data_holds_ties(function, result_type):
    """In a tie, the least possible term decides between two results."""
    data = Data(random.Random(0), function, torch.float64, result_type)
    decided = 0
    for _ in range(20):
        row = data.rows("ties", (1, 33))[0]
        nudged = row.clone()
        nudged[row.abs().argmin()] = 2.0**-1000
        decided += bits(expected(function, row, dtype=result_type)) != bits(
            expected(function, nudged, dtype=result_type)
        )
    assert decided >= 2
