"""The contract: the true value, rounded once."""

import ctypes
import itertools
import math
import platform

import pytest
import torch

import vsum
from tests.support.functions import (
    FLOATS,
    assert_same_bits,
    check,
    name_of,
)
from tests.support.tensors import (
    INPUT_TYPES,
    assert_exact,
    from_bits,
    noise,
    op_sum,
)
from vsum._oracle import bits
from vsum._timing import leaderboard_input

INF, NAN = math.inf, math.nan
LARGEST = torch.finfo(torch.float32).max


def test_the_op_writes_out_and_returns_its_view(device):
    out = torch.empty(1, device=device)
    result = torch.ops.vsum.sum(torch.tensor([1.0, 2.0, 4.0], device=device), out)
    assert (result.shape, result.data_ptr(), out.item()) == ((), out.data_ptr(), 7)


@pytest.mark.parametrize(
    ("values", "right"),
    [
        *((order, 1) for order in itertools.permutations([2.0**60, 1.0, -(2.0**60)])),
        ([1, 2**-24, 2**-60], 1 + 2**-23),
        ([1, 2**-24], 1),
        ([1 + 2**-23, 2**-24], 1 + 2**-22),
        ([1 + 2**-23, 2**-24, -(2**-149)], 1 + 2**-23),
        ([2 - 2**-23, 2**-24], 2),
        ([2.0**127, 2.0**127, -(2.0**127)], 2.0**127),
        ([2.0**127, 2.0**127], INF),
        ([LARGEST, 2.0**103], INF),
        ([LARGEST, 2.0**103, -(2**-149)], LARGEST),
        ([2**-149] * 3, 3 * 2**-149),
        ([2**-126, -(2**-149)], 2**-126 - 2**-149),
        ([INF, -LARGEST, -LARGEST], INF),
    ],
)
def test_known_sums(engine, values, right):
    x = torch.tensor(values, device=engine)
    assert bits(op_sum(x)) == bits(torch.tensor(float(right)))
    assert bits(op_sum(-x)) == bits(torch.tensor(-float(right)))


@pytest.mark.parametrize(
    ("count", "value", "dtype", "right"),
    [
        (3_000_000, 0.3, torch.float32, 900000.0625),
        (70_000, 1, torch.float16, 70000),
        (1001, 1, torch.bfloat16, 1001),
    ],
)
def test_repeated_values(engine, count, value, dtype, right):
    assert op_sum(torch.full((count,), value, dtype=dtype, device=engine)).item() == right


def test_long_runs_do_not_drift(device):
    def sevens(*shape):
        return torch.full(shape, 0.7, device=device)

    assert vsum.sum(sevens(1000, 16), 0).tolist() == [700] * 16
    assert vsum.sum(sevens(3, 70_000), 1).tolist() == [49_000] * 3
    assert vsum.vector_norm(sevens(25_000_000)).item() == 3500
    assert vsum.dot(*[sevens(4_000_000)] * 2).item() == 1959999.875


def test_nothing_is_rounded_twice(tensor):
    assert vsum.mean(tensor([2**24, 5, 0])).item() == 5592407
    assert vsum.sum(tensor([256, 1, 2**-20]), dtype=torch.bfloat16).item() == 258
    assert op_sum(tensor([256, 1, 2**-20]), torch.bfloat16).item() == 258
    x = tensor([257 + 2**-30], torch.float64)
    assert vsum.vector_norm(x, math.inf, dtype=torch.bfloat16).item() == 258


def test_a_variance_neither_cancels_nor_overflows(tensor):
    assert_same_bits(vsum.var(tensor([2**24, 2**24 + 2, 2**24 + 2])), torch.tensor(4 / 3))
    assert vsum.var(tensor([1e9 - 1, 1e9 + 1], torch.float64), correction=0).item() == 1
    for value, dtype in (3e24, torch.float32), (1e308, torch.float64), (5e-324, torch.float64):
        x = tensor([value, -value], dtype)
        assert_same_bits(vsum.std(x, correction=0), x[0])
    assert vsum.var(tensor([2**63 - 1, 2**63 - 3], torch.int64)).item() == 2


@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
def test_a_constant_has_no_variance(device, dtype):
    x = torch.full((100_000,), 0.7, dtype=dtype, device=device)
    for view, dim in (x, None), (x.view(100, -1), 0), (x.view(100, -1), 1):
        variance, mean = vsum.var_mean(view, dim, dtype=dtype)
        assert_same_bits(variance, torch.zeros_like(variance))
        assert_same_bits(mean, x[: mean.numel()].view_as(mean))


def test_a_complex_variance_is_rounded_once(tensor):
    """The parts' variances are 1 + 2^-24, which alone would round down, and 2^-61."""
    real, imaginary = [1, -1, 2**-12, -(2**-12)], [0, 0, 2**-31, -(2**-31)]
    assert vsum.var(torch.complex(tensor(real), tensor(imaginary)), correction=2) == 1 + 2**-23


def test_corrections_and_special_variances(tensor):
    x = tensor([[1, 3], [2, 2], [INF, INF], [1, -INF], [1, -NAN], [-0.0, 0.0]])
    for options, first, constant in [
        ({}, 2, 0),
        ({"unbiased": True}, 2, 0),
        ({"unbiased": False}, 1, 0),
        ({"correction": 0.0}, 1, 0),
        ({"correction": -6}, 0.25, 0),
        ({"correction": -(2**61)}, 2.0**-60, 0),
        ({"correction": 2}, INF, NAN),
        ({"correction": 2**61}, INF, NAN),
    ]:
        right = torch.tensor([first, constant, NAN, NAN, NAN, constant])
        assert_same_bits(vsum.var(x, 1, **options), right)
    assert_same_bits(vsum.var_mean(x, 1)[1], torch.tensor([2, 2, INF, -INF, NAN, 0]))
    assert bits(vsum.std(x[:0], correction=-1)) == bits(vsum.std(x[0, 0])) == 0x7FC00000


def test_elements_left_out_do_not_count_or_harm(tensor):
    mask = tensor([1, 0, 1, 1], torch.bool)
    assert vsum.nanmean(tensor([2**24, NAN, 5, 0])).item() == 5592407
    assert vsum.mean(tensor([2**24, INF, 5, 0]), where=mask).item() == 5592407
    x = tensor([[NAN, -NAN], [NAN, -INF], [INF, -INF], [NAN, -0.0]])
    assert_same_bits(vsum.nansum(x, 1), torch.tensor([0, -INF, NAN, 0]))
    assert_same_bits(vsum.nanmean(x, 1), torch.tensor([NAN, -INF, NAN, 0]))
    pairs = torch.complex(tensor([NAN, 1, 2, 4]), tensor([8, NAN, 1, 2]))
    assert vsum.nanmean(pairs).item() == 3 + 1.5j


def test_a_1_norm_keeps_small_terms(tensor):
    assert vsum.vector_norm(tensor([2**24, -1, 1]), 1).item() == 16777218
    assert vsum.vector_norm(tensor([INF, -INF]), 1.0).item() == INF
    assert vsum.vector_norm(tensor([-(2**63)] * 2, torch.int64), 1).item() == 2.0**64


def test_squares_neither_overflow_nor_underflow(tensor):
    assert vsum.get_total_norm([tensor([5 * 2.0**64]), tensor([12 * 2.0**64])]) == 13 * 2.0**64
    assert vsum.vector_norm(tensor([8 * 2.0**-90, 15 * 2.0**-90])).item() == 17 * 2.0**-90
    for scale in (2.0**1019, 2.0**-1074):
        assert vsum.vector_norm(tensor([8 * scale, 15 * scale], torch.float64)).item() == 17 * scale


def test_no_product_is_rounded(tensor):
    assert vsum.dot(tensor([1 + 2**-12, -1]), tensor([1 + 2**-12, 1 + 2**-11])).item() == 2**-24
    x, y = (tensor([1e300, sign * 1e300, 3], torch.float64) for sign in (1, -1))
    assert vsum.dot(x, y).item() == 9


def test_a_masked_loss_does_not_depend_on_packing(device):
    loss = noise(64 * 500, device=device, binades=30).view(64, 500)
    mask = (torch.arange(500) < torch.arange(64)[:, None] * 7).to(device)
    assert bits(check("dot", loss, mask)) == bits(vsum.sum(loss[mask]))
    assert bits(check("masked mean", loss, mask)) == bits(vsum.mean(loss[mask]))


def test_the_greatest_magnitude_is_torchs(device):
    x = noise(60, torch.bfloat16, device).view(6, 10)
    for dim in (None, 1):
        right = torch.linalg.vector_norm(x, math.inf, dim, True).float()
        assert_same_bits(vsum.vector_norm(x, math.inf, dim, True), right)
    x = torch.tensor([[-3, NAN, 2], [INF, 1, 9]], device=device)
    assert vsum.vector_norm(x, math.inf, 1, where=x.abs() < 4).tolist() == [3, 1]


def test_zero_is_positive(engine):
    out = torch.full((1,), NAN, device=engine)
    assert bits(torch.ops.vsum.sum(torch.empty(0, 7, device=engine), out)) == 0
    assert bits(op_sum(torch.full((5000,), -0.0, device=engine))) == 0
    assert bits(op_sum(torch.tensor([-1.5, 1.5], device=engine), torch.float64)) == 0


def test_a_value_that_rounds_to_zero_keeps_its_sign(tensor):
    x = tensor([-(2.0**-149), 0, 0])
    assert bits(vsum.mean(x)) == bits(vsum.dot(x, -x)) == 0x80000000
    assert bits(vsum.sum(x, dtype=torch.float16)) == 0x8000


@pytest.mark.parametrize("dtype", INPUT_TYPES)
@pytest.mark.parametrize("specials", [[NAN], [-NAN], [INF], [-INF], [INF, -INF], [INF, NAN]])
def test_special_values_anywhere(engine, dtype, specials):
    for size, place in [(2, 0), (100_003, 0), (100_003, 100_002), (100_003, 50_000)]:
        for x in noise(size, dtype, engine), torch.zeros(size, dtype=dtype, device=engine):
            for gap, special in zip((0, size // 2), specials, strict=False):
                x[(place + gap) % size] = special
            assert_exact(x)


@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
def test_special_values_stay_in_their_outputs(tensor, dtype):
    inf, nan = math.inf, math.nan
    x = tensor([[inf, 1], [inf, -inf], [-nan, 1], [-inf, 2], [1, -1], [-0.0, -0.0], [3, 4]], dtype)
    for function, others, right in [
        ("sum", [], [inf, nan, nan, -inf, 0, 0, 7]),
        ("mean", [], [inf, nan, nan, -inf, 0, 0, 3.5]),
        ("dot", [tensor([0, 1], dtype)], [nan, nan, nan, nan, -1, 0, 4]),
        ("vector_norm", [], [inf, inf, nan, inf, 2**0.5, 0, 5]),
    ]:
        result = check(function, x, *others, dim=1, dtype=torch.float32)
        assert_same_bits(result, torch.tensor(right))
        check(function, x.T.contiguous(), *(y[:, None] for y in others), dim=0, dtype=dtype)


def test_nan_has_fixed_bits(engine):
    x = from_bits([0xFF800001], device=engine)
    assert bits(op_sum(x)) == 0x7FC00000
    assert bits(op_sum(x, torch.float64)) == 0x7FF8000000000000


def test_close_to_torch_sum(device):
    x = leaderboard_input(1_638_400, 3, torch.device(device))
    assert_exact(x)
    torch.testing.assert_close(op_sum(x), torch.sum(x), rtol=1e-5, atol=0)


def test_flush_to_zero_is_ignored_and_kept(engine):
    tiny = from_bits([1], device=engine).repeat(200_000)
    if not torch.set_flush_denormal(True):
        pytest.skip("this processor cannot flush subnormals")
    try:
        assert bits(op_sum(tiny)) == 200_000
        assert bits(from_bits([1]) * 1.5) == 0
    finally:
        torch.set_flush_denormal(False)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the modes' numbers are x86's")
@pytest.mark.parametrize("mode", [0x400, 0x800, 0xC00])
def test_the_rounding_mode_is_ignored_and_kept(device, mode):
    libm = ctypes.CDLL("libm.so.6")
    x = torch.tensor([1, 2**-24, 2**-60, 2, -2], device=device)
    libm.fesetround(mode)
    try:
        results, kept = (vsum.sum(x), vsum.sum(x[:2])), libm.fegetround()
    finally:
        libm.fesetround(0)
    assert ([bits(result) for result in results], kept) == ([0x3F800001, 0x3F800000], mode)
