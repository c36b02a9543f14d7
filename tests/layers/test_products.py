"""Products and convolutions against the oracle, on data that is made to be hard."""

import itertools
import math

import pytest
import torch
from torch.nn import functional

import vsum
from tests.support.functions import FLOATS, assert_same_bits
from tests.support.layers import exact_layers, products_checked
from tests.support.switch import outcome
from tests.support.tensors import noise


def cancelling(shape, dtype, seed):
    """Giants of one magnitude, which often cancel, among small values."""
    x = noise(math.prod(shape), dtype, seed=seed, binades=2)
    return torch.where(x.abs() > 1.2, x.sign() * (128 if dtype == torch.half else 2.0**30), x)


def tying(shape, dtype, seed):
    """Whole numbers whose sums need a bit or two more than the type has, and zeros."""
    most = int(torch.finfo(dtype).eps ** -0.5)
    return (
        (noise(math.prod(shape), torch.double, seed=seed, binades=4) * most / 3).trunc().to(dtype)
    )


def overflowing(shape, dtype, seed):
    x = noise(math.prod(shape), dtype, seed=seed, binades=2)
    return x * min(torch.finfo(dtype).max, 1e300) ** 0.5 / 2


def sparse(shape, dtype, seed):
    x = noise(math.prod(shape), dtype, seed=seed)
    return x * (x.abs() > 50)


KINDS = [cancelling, tying, overflowing, sparse]


def leaves(kind, dtype, device, *shapes):
    return [
        kind(shape, dtype, seed).view(shape).to(device).requires_grad_()
        for seed, shape in enumerate(shapes)
    ]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_a_linear_layer(device, dtype, kind):
    x, weight, bias, gradient = leaves(kind, dtype, device, (5, 3, 36), (20, 36), (20,), (3, 5, 20))
    with products_checked() as checked:
        functional.linear(x.transpose(0, 1), weight, bias).backward(gradient)
    assert checked == ["addmm", "mm", "mm"]


# The input's shape, the weight's, and the settings.
CONVOLUTIONS = [
    ((2, 4, 17), (4, 2, 4), {"stride": 4, "dilation": 2, "padding": 3, "groups": 2}),
    ((2, 4, 6, 7), (4, 4, 3, 2), {"stride": (2, 1), "padding": (1, 2)}),
    ((2, 4, 5, 5), (4, 1, 1, 3), {"stride": 3, "groups": 4}),
    ((1, 2, 3, 4, 5), (2, 2, 2, 3, 2), {"stride": (1, 2, 2), "dilation": (2, 1, 3), "padding": 1}),
]


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("case", "kind", "dtype"),
    [(case, KINDS[i], torch.float32) for i, case in enumerate(CONVOLUTIONS)]
    + [(CONVOLUTIONS[1], cancelling, dtype) for dtype in FLOATS],
)
def test_a_convolution(device, case, kind, dtype, transposed):
    shape, taps, settings = case
    x, weight, bias = leaves(kind, dtype, device, shape, taps, taps[:1])
    convolve = getattr(functional, f"conv{'_transpose' * transposed}{len(shape) - 2}d")
    with products_checked() as checked:
        y = convolve(x, weight, bias, **settings)
        y.backward(kind(y.shape, dtype, 9).view(y.shape).to(device))
    assert checked == ["convolution"] + ["convolution_backward"] * 3


def test_channels_stay_last(device):
    x, weight = leaves(tying, torch.float32, device, (2, 8, 6, 6), (4, 8, 3, 3))
    with products_checked() as checked:
        y = functional.conv2d(x.contiguous(memory_format=torch.channels_last), weight, padding=1)
        y.backward(y.detach())
    assert len(checked) == 3
    assert y.is_contiguous(memory_format=torch.channels_last)


def test_every_spelling_of_a_dot(tensor):
    x, ones = tensor([1e30, 1, -1e30]), tensor([1, 1, 1])
    with exact_layers():
        results = [
            torch.einsum("i,i", x, ones),
            x @ ones,
            x[None] @ ones,
            x[None] @ ones[:, None],
            torch.tensordot(x, ones, 1),
            functional.linear(x[:2], ones[None, :2], x[2:]),
            functional.conv1d(x[None], ones[None, None]),
            torch.addbmm(x[2], x[:2, None, None], ones[:2, None, None]),
            torch.addmv(-x[2], -x[None, :2], ones[:2], beta=-1, alpha=-1),
            torch._neg_view(-x)[None] @ ones[:, None],
        ]
    assert [each.item() for each in results] == [1] * len(results)


def test_special_values(tensor):
    inf, nan = math.inf, math.nan
    x = tensor([[inf, 1], [inf, -inf], [nan, 0], [-0.0, -0.0], [3e38, -3e38], [-1e-45, 0]])
    y = tensor([[2, 0, 0.25], [2, 1, 0]])
    right = [
        [inf, nan, inf],
        [nan] * 3,
        [nan] * 3,
        [0] * 3,
        [0, -3e38, 3e38 / 4],
        [-3e-45, 0, -0.0],
    ]
    with exact_layers():
        assert_same_bits(x @ y, tensor(right))
        assert_same_bits(torch.addmm(tensor(nan), x, y, beta=0), tensor(right))


def test_the_bias_may_be_the_result(tensor):
    total = tensor([[-1e30]])
    with exact_layers():
        total.addmm_(tensor([[1e30, 1]]), tensor([[1], [1]]))
    assert total.item() == 1


def test_lower_precision_settings_change_nothing(device):
    x, y = leaves(cancelling, torch.float32, device, (32, 64), (64, 32))
    torch.set_float32_matmul_precision("medium")
    try:
        with products_checked() as checked:
            x @ y
    finally:
        torch.set_float32_matmul_precision("highest")
    assert checked


@pytest.mark.gpu
def test_a_wider_result():
    x, y = (each.detach() for each in leaves(tying, torch.bfloat16, "cuda", (9, 70), (70, 5)))
    with products_checked() as checked:
        assert torch.mm(x, y, out_dtype=torch.float32).dtype == torch.float32
    assert checked


@pytest.mark.gpu
@pytest.mark.parametrize("kind", [cancelling, sparse, lambda shape, *more: noise(math.prod(shape))])
@pytest.mark.parametrize("sizes", [(1500, 300, 2100), (70, 30_000, 50), (3, 4096, 700)])
def test_large_products_have_the_cpus_bits(sizes, kind):
    rows, terms, columns = sizes
    x, y, bias = leaves(kind, torch.float32, "cpu", (terms, rows), (columns, terms), (columns,))
    with exact_layers():
        right = functional.linear(x.T, y, bias)
        assert_same_bits(functional.linear(x.cuda().T, y.cuda(), bias.cuda()), right)


@pytest.mark.gpu
@pytest.mark.stress  # each case is a kernel to compile
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("terms", [108, 4100])
@pytest.mark.parametrize(("rows", "columns"), [(636, 508), (28, 1020), (1020, 28)])
def test_every_shape_of_tile_and_kind_of_load(rows, columns, terms, dtype):
    layouts = [torch.clone, lambda x: x.T.contiguous().T, lambda x: torch.stack([x, x], 2)[..., 0]]
    for kind in cancelling, tying, lambda shape, dtype, seed: torch.randn(shape, dtype=dtype):
        x, y, bias = leaves(kind, dtype, "cpu", (rows, terms), (columns, terms), (columns,))
        with exact_layers(), torch.no_grad():
            right = functional.linear(x, y, bias)
            for of_x, of_y in itertools.product(layouts, repeat=2):
                result = functional.linear(of_x(x.cuda()), of_y(y.cuda()), bias.cuda())
                assert_same_bits(result, right)


def test_what_it_cannot_take_is_warned_of(device):
    x = torch.ones(2, 2, device=device)
    recurrent = torch.nn.LSTM(2, 2, device=device)
    with exact_layers():
        (complex_numbers,) = outcome(lambda: x.cfloat() @ x.cfloat())[2]
        (whole,) = outcome(lambda: recurrent(x))[2]
        (fused,) = outcome(lambda: torch._addmm_activation(x[0], x, x))[2]
        assert not outcome(lambda: x.long().cpu() @ x.long().cpu())[2]
        with (
            torch.backends.cudnn.flags(enabled=False),
            torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
        ):
            assert not outcome(lambda: recurrent(x))[2]
    assert "aten::mm has torch's rounding, because the layers take only real" in complex_numbers
    assert "recurrent" in whole
    assert "fused" in fused


@pytest.mark.gpu
def test_a_slow_card_is_warned_of():
    x = torch.ones(2, 2, device="cuda")
    vsum._loader.library.vsum_private_cuda_force_fp64(-1)
    try:
        with exact_layers():
            (warning,) = outcome(lambda: x @ x)[2]
    finally:
        vsum._loader.library.vsum_private_cuda_force_fp64(0)
    assert "slow on this GPU" in warning
