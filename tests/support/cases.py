"""Draws a reduction's shape, layout, data and options, and compares it with the oracle."""

import math

import torch

import vsum
from tests.support.functions import (
    COMPLEX_TYPES,
    FLOATS,
    MASKED,
    REAL_TYPES,
    Data,
    assert_same_bits,
    is_variance,
    oracle,
    ours,
)
from tests.support.tensors import INTEGERS, workers

KINDS = [*Data.KINDS, "mixed"]
# Around the widths of vectors, warps and tiles.
EDGES = [edge + step for edge in (4, 8, 16, 32, 64, 128, 256, 1024, 4096) for step in (-1, 0, 1)]


def kinds_for(function):
    return KINDS + [*Data.VARIANCE_KINDS] * is_variance(function)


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


def with_a_mask(pick, x, kind, dims):
    """Data like x, and a mask. Ties and cancellation are kept, by adding what is left out."""
    if kind in ("ties", "cancelling", "mixed"):
        d, size = dims[0], x.shape[dims[0]]
        more = size + pick.choice([1, 8, size // 2])
        places = torch.tensor(pick.sample(range(more), more))
        plain = x if x.is_complex() else x.view(INTEGERS[x.element_size()])
        x = plain.index_select(d, places % size).view(x.dtype)
        mask = (places < size).view(-1, *[1] * (x.ndim - 1 - d))
        return x, pick.choice([mask, mask.expand(x.shape)])
    sizes = [pick.choice([size] * 3 + [1]) for size in x.shape[pick.choice([0, 0, 0, 1]) :]]
    generator = torch.Generator().manual_seed(pick.getrandbits(32))
    return x, torch.rand(sizes, generator=generator) < pick.choice([0.02, 0.5, 0.5, 0.98])


def spoiled(x, mask, value):
    """With the value where the mask is false, if the type is floating."""
    if x.is_complex():  # one part is enough
        return torch.complex(x.real, spoiled(x.imag, mask, value))
    return x.double().masked_fill(~mask, value).to(x.dtype) if x.is_floating_point() else x


def assert_case(function, inputs, options, right, case):
    assert_same_bits(ours(function, *inputs, **options), right[0], case)
    if is_variance(function):
        mask = inputs[1] if function in MASKED else None
        pair = getattr(vsum, f"{function[-3:]}_mean")(inputs[0], where=mask, **options)
        for result, each in zip(pair, right, strict=True):
            assert_same_bits(result, each, case)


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
    elif function in MASKED:
        x, mask = with_a_mask(pick, values[0], kind, dims)
        values = [spoiled(x, mask, pick.choice([math.nan, math.inf, 3.0])), mask]
    elif function.startswith("nan"):
        values = [spoiled(*with_a_mask(pick, values[0], kind, dims), math.nan)]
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
    right = []
    if is_variance(function):
        right.append(oracle(function[:-3] + "mean", *values, **options))
        usual = pick.choice([1, 1, 0, 0, -2, count - 1, count])
        options["correction"] = count - 2 if kind in ("ties", "mixed") else usual
    right.insert(0, oracle(function, *values, **options))
    case = f"{kind} data in {about} with {options}"
    assert_case(function, inputs, options, right, case)
    if device == "cuda":
        with workers(device, 1):  # so that even a small job goes to the kernels for large ones
            assert_case(function, inputs, options, right, case)
