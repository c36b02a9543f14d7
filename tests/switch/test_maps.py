"""The gradients of resizing, pooling and padding."""

import math
import random
from fractions import Fraction
from functools import partial
from itertools import pairwise

import numpy as np
import pytest
import torch
from torch.nn import functional

import vsum
from tests.support import maps
from tests.support.functions import FLOATS, assert_same_bits, name_of
from tests.support.switch import every_warning
from tests.support.tensors import noise

LAST = {2: torch.channels_last, 3: torch.channels_last_3d}


def resizing(mode, axes, antialias, draw, sizes, dtype):
    options = {"antialias": antialias}
    if "nearest" not in mode:
        options["align_corners"] = draw.random() < 0.4
    factors = (
        [draw.choice([0.7, 1.6, 2, 3, 4]) for _ in sizes]
        if min(sizes) > 1 and draw.random() < 0.4
        else None
    )
    given = (
        {"scale_factor": factors}
        if factors
        else {"size": [draw.randint(1, 40 // axes) for _ in sizes]}
    )
    return partial(
        functional.interpolate, mode=mode, **given, **options
    ), lambda i, sources: maps.resizing(
        mode, sources, sizes[i], dtype, factor=factors and factors[i], **options
    )


def windows_for(draw, sizes):
    window = [draw.randint(1, size) for size in sizes]
    return (
        window,
        [draw.randint(1, 3) for _ in sizes],
        [draw.randint(0, each // 2) for each in window],
    )


def pooling(axes, draw, sizes, dtype):
    (window, stride, pad), counts_padding = windows_for(draw, sizes), draw.random() < 0.5
    pool = getattr(functional, f"avg_pool{axes}d")

    def matrix(i, sources):
        begins = [source * stride[i] - pad[i] for source in range(sources)]
        return maps.averaging(
            [(each, each + window[i]) for each in begins],
            sizes[i],
            pad[i] if counts_padding else None,
        )

    ceil_mode = draw.random() < 0.5
    return lambda x: pool(x, window, stride, pad, ceil_mode, counts_padding), matrix


def adaptive(axes, draw, sizes, dtype):
    def matrix(i, sources):
        ends = [Fraction(each * sizes[i], sources) for each in range(sources + 1)]
        return maps.averaging([(math.floor(a), math.ceil(b)) for a, b in pairwise(ends)], sizes[i])

    return partial(
        getattr(functional, f"adaptive_avg_pool{axes}d"),
        output_size=[draw.randint(2, 9) for _ in sizes],
    ), matrix


def padding(mode, draw, sizes, dtype):
    sides = [
        [draw.randint(-(size > 2), size - 1 if mode == "reflect" else 5) for _ in range(2)]
        for size in sizes
    ]
    widths = [each for pair in reversed(sides) for each in pair]
    return partial(functional.pad, pad=widths, mode=mode), lambda i, sources: maps.padding(
        mode, sources, sizes[i], sides[i][0]
    )


# name: (axes, what draws a forward function and the matrix of each axis)
KINDS = {
    **{
        f"{mode} {n}": (n, partial(resizing, mode, n, False))
        for mode in ("nearest", "nearest-exact")
        for n in (1, 2, 3)
    },
    **{
        mode: (n, partial(resizing, mode, n, False))
        for mode, n in [("linear", 1), ("bilinear", 2), ("trilinear", 3), ("bicubic", 2)]
    },
    **{
        f"antialiased {mode}": (2, partial(resizing, mode, 2, True))
        for mode in ("bilinear", "bicubic")
    },
    **{
        f"{kind.__name__} {n}": (n, partial(kind, n))
        for kind in (pooling, adaptive)
        for n in (1, 2, 3)
    },
    **{
        f"{mode} {n}": (n, partial(padding, mode))
        for mode in ("reflect", "replicate")
        for n in (1, 2, 3)
    },
}


def gradient_of(function, x, gradient):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(function(x), x, gradient)[0]


def hard_values(like, draw):
    """Noise; or few bits, which tie; or giants that cancel, beside tiny values."""
    binades = draw.choice([4, 12, 20 if like.dtype == torch.half else 200])
    values = noise(like.numel(), seed=draw.randrange(99), binades=binades).double()
    if draw.random() < 0.5:
        values = (
            values.sign() * values.abs().log2().div(binades / 3).round().mul(binades // 3).exp2()
        )
    elif like.dtype == torch.float64:
        values /= 3
    return torch.empty_like(like).copy_(values.view(like.shape))


@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
@pytest.mark.parametrize("kind", KINDS)
def test_against_fractions(device, kind, dtype):
    (axes, make), draw = KINDS[kind], random.Random(kind + str(dtype))
    for _ in range(4):
        sizes = [draw.randint(1, {1: 70, 2: 9, 3: 4}[axes]) for _ in range(axes)]
        function, matrix = make(draw, sizes, dtype)
        x = torch.zeros(
            draw.randint(1, 2), draw.choice([1, 3, 9]), *sizes, dtype=dtype, device=device
        )
        layout = (
            LAST.get(axes, torch.contiguous_format)
            if draw.random() < 0.5
            else torch.contiguous_format
        )
        x = x.contiguous(memory_format=layout)
        try:
            gradient = hard_values(function(x), draw)
        except NotImplementedError:
            pytest.skip("torch has no forward kernel for this type")
        with vsum.use_exact_reductions(), every_warning() as texts:
            ours = gradient_of(function, x, gradient)
        assert not texts
        matrices = [matrix(i, size) for i, size in enumerate(gradient.shape[2:])]
        assert_same_bits(ours, maps.expected_map(gradient, matrices), (sizes, function))
        if dtype == torch.float64:
            slack = gradient.abs().max().item() * 1e-9
            # On CUDA, torch's own gradient of padded pooling differs if channels come last.
            torchs = gradient_of(function, x.contiguous(), gradient.contiguous())
            torch.testing.assert_close(ours, torchs, rtol=0, atol=slack)
        if min(*sizes, *gradient.shape[1:]) > 1 and gradient.is_contiguous(memory_format=layout):
            assert ours.is_contiguous(memory_format=layout)


@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize("kind", ["max", "adaptive_max", "fractional_max"])
def test_max_pooling(device, kind, axes, dtype):
    draw, axes = random.Random(f"{kind}{axes}{dtype}"), max(axes, 1 + ("fractional" in kind))
    sizes = [draw.randint(5, 40 // axes) for _ in range(axes)]
    options = {
        "max": {
            "kernel_size": 3,
            "stride": draw.randint(1, 2),
            "padding": 1,
            "dilation": draw.randint(1, 2),
            "ceil_mode": True,
        },
        "adaptive_max": {"output_size": [draw.randint(2, 9) for _ in sizes]},
        "fractional_max": {"kernel_size": 3, "output_size": [size - 3 for size in sizes]},
    }[kind]
    x = torch.randn(2, 5, *sizes, device=device).to(dtype).requires_grad_()
    pooled, indices = getattr(functional, f"{kind}_pool{axes}d")(x, **options, return_indices=True)
    gradient, sums = (
        hard_values(pooled.detach(), draw),
        np.full((10, math.prod(sizes)), Fraction(0)),
    )
    places = np.arange(10)[:, None], indices.reshape(10, -1).cpu().numpy()
    np.add.at(sums, places, maps.as_fractions(gradient).reshape(10, -1))
    with vsum.use_exact_reductions(), every_warning() as texts:
        pooled.backward(gradient)
    assert not texts
    assert_same_bits(x.grad, maps.rounded(sums, dtype).view(x.shape))


@pytest.mark.parametrize("dtype", [torch.double, torch.bfloat16], ids=name_of)
def test_pooling_long_windows(device, dtype):
    draw = random.Random(0)
    x = noise(2 * 3 * 1031, dtype, device).view(2, 1, 3, 1031)
    function, matrix = adaptive(2, draw, x.shape[2:], dtype)
    gradient = hard_values(function(x), draw)
    matrices = [matrix(i, size) for i, size in enumerate(gradient.shape[2:])]
    with vsum.use_exact_reductions():
        assert_same_bits(gradient_of(function, x, gradient), maps.expected_map(gradient, matrices))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_pixel_that_is_the_maximum_of_four_large_windows(device, layout):
    x = torch.zeros(1, 2, *[1451 if device == "cuda" else 31] * 2, device=device)
    x[:, :, x.size(2) // 2, x.size(2) // 2] = 1
    gradient = x.new_tensor([[1e30, 1], [-1e30, 2]]).expand(1, 2, 2, 2)
    pool = partial(functional.adaptive_max_pool2d, output_size=2)
    with vsum.use_exact_reductions():
        ours = gradient_of(pool, x.contiguous(memory_format=layout), gradient)
    assert_same_bits(ours, 3 * x)
    assert ours.is_contiguous(memory_format=layout)


def test_a_padded_pixel_in_any_order(device):
    for place in (0, 0), (2, 2), (4, 4):
        gradient = torch.zeros(1, 1, 7, 7, device=device)
        gradient[..., 1::2, 1::2] = 2.0**-24
        gradient[..., 1 + place[0], 1 + place[1]] = 1
        with vsum.use_exact_reductions():
            ours = gradient_of(
                partial(functional.pad, pad=[2] * 4, mode="reflect"),
                gradient[..., :3, :3],
                gradient,
            )
        assert ours[0, 0, 1, 1] == 1 + 2**-21


@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
def test_special_values(device, dtype):
    inf, big = math.inf, torch.finfo(dtype).max
    pairs = [
        [inf, 1],
        [inf, -inf],
        [math.nan, 1],
        [-0.0, -0.0],
        [big, big],
        [-big, big],
        [-inf, -inf],
    ]
    gradient = torch.tensor(pairs, dtype=dtype, device=device).view(1, 1, -1).expand(1, 9, -1)
    with vsum.use_exact_reductions():
        ours = gradient_of(
            partial(functional.interpolate, scale_factor=2), gradient[..., :7], gradient
        )
    assert_same_bits(ours, vsum.sum(gradient.unflatten(2, (7, 2)), 3, dtype=dtype))


LARGE = {
    "enlarging": (
        partial(functional.interpolate, scale_factor=4, mode="bilinear"),
        (3, 22, 40, 50),
    ),
    "one pixel": (partial(functional.interpolate, size=(65, 70), mode="bilinear"), (3, 22, 1, 1)),
    "a volume": (
        partial(functional.interpolate, size=(19, 40, 45), mode="trilinear"),
        (2, 7, 9, 21, 30),
    ),
    "a few voxels": (
        partial(functional.interpolate, size=(19, 40, 45), mode="trilinear"),
        (1, 2, 2, 2, 3),
    ),
    "a signal": (partial(functional.interpolate, size=9001, mode="linear"), (1, 2, 3)),
    "shrinking": (
        partial(functional.interpolate, size=(31, 20), mode="bicubic", antialias=True),
        (2, 9, 90, 70),
    ),
    "pooling": (
        partial(functional.avg_pool2d, kernel_size=3, stride=2, divisor_override=7),
        (3, 22, 61, 50),
    ),
    "adaptive pooling": (
        partial(functional.adaptive_avg_pool2d, output_size=(6, 7)),
        (3, 22, 61, 50),
    ),
    "max pooling": (partial(functional.max_pool3d, kernel_size=3, stride=2), (2, 7, 9, 41, 40)),
    "adaptive max pooling": (
        partial(functional.adaptive_max_pool2d, output_size=7),
        (3, 22, 61, 50),
    ),
    "reflection": (partial(functional.pad, pad=[3, 2, 1, 4], mode="reflect"), (3, 22, 61, 50)),
    "replication": (partial(functional.pad, pad=[3, 2, 1, 4], mode="replicate"), (3, 22, 61, 50)),
}


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64], ids=name_of)
@pytest.mark.parametrize("kind", LARGE)
def test_both_devices_agree_in_deterministic_mode(kind, dtype):
    function, shape = LARGE[kind]
    if kind == "shrinking" and dtype == torch.bfloat16:
        dtype = torch.float32  # the CPU has no such forward kernel
    x = torch.randn(shape).to(dtype)
    gradient = hard_values(function(x), random.Random(kind))
    torch.use_deterministic_algorithms(True)
    try:
        with vsum.use_exact_reductions():
            right = gradient_of(function, x, gradient)
            for layout in (
                torch.contiguous_format,
                LAST.get(len(shape) - 2, torch.contiguous_format),
            ):
                there = [each.cuda().contiguous(memory_format=layout) for each in (x, gradient)]
                assert_same_bits(gradient_of(function, *there), right)
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.slow
def test_compiled(device):
    kinds = ["pooling", "adaptive pooling", "reflection", "replication", "adaptive max pooling"]

    def program(leaves):
        return [LARGE[kind][0](x) for kind, x in zip(kinds, leaves, strict=True)]

    leaves = [torch.randn(2, 3, 20, 15, device=device, requires_grad=True) for _ in kinds]
    gradients = [hard_values(each.detach(), random.Random(0)) for each in program(leaves)]
    with vsum.use_exact_reductions():
        results = [
            torch.autograd.grad(each(leaves), leaves, gradients)
            for each in (torch.compile(program, dynamic=True), program)
        ]
    for pair in zip(*results, strict=True):
        assert_same_bits(*pair)


def test_arguments_that_do_not_fit_get_torchs_error(device):
    aten, x = torch.ops.aten, torch.ones(1, 2, 4, 4, device=device)
    calls = [
        lambda: aten.upsample_bilinear2d_backward(x, [4, 5], [1, 2, 2, 2], False),
        lambda: aten.upsample_nearest2d_backward(x, [4, 4], [1, 3, 2, 2]),
        lambda: aten.reflection_pad2d_backward(x, x, [1, 1, 1, 1]),
        lambda: aten.avg_pool2d_backward(x, x, [2], [2], [0], False, True, None),
        lambda: aten.avg_pool2d_backward(x, x, [1], [1], [0], False, True, 0),
    ]
    for call in calls:
        with pytest.raises(RuntimeError) as torchs:
            call()
        with vsum.use_exact_reductions(), pytest.raises(RuntimeError) as ours:
            call()
        assert str(ours.value) == str(torchs.value)
