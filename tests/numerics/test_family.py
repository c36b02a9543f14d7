"""Sums, means, norms and dots: inputs that break other sums, and the corners of the contract."""

import math

import pytest
import torch

import vsum
from bench.oracle import FORMATS, bits, expected
from tests.support.functions import (
    COMPLEX_TYPES,
    FLOATS,
    FUNCTIONS,
    REAL_TYPES,
    WHOLE_NUMBERS,
    assert_same_bits,
    check,
    name_of,
    operands,
)
from tests.support.tensors import from_bits, noise, op_sum

pytestmark = pytest.mark.filterwarnings("ignore:ComplexHalf")


@pytest.fixture
def tensor(device):
    return lambda values, dtype=torch.float32: torch.tensor(values, dtype=dtype).to(device)


def test_long_runs_do_not_drift(device):
    def sevens(*shape):
        return torch.full(shape, 0.7, device=device)

    assert vsum.sum(sevens(1000, 16), 0).tolist() == [700] * 16
    assert vsum.sum(sevens(3, 70_000), 1).tolist() == [49_000] * 3
    assert vsum.vector_norm(sevens(25_000_000)).item() == 3500
    assert vsum.dot(*[sevens(4_000_000)] * 2).item() == 1959999.875


@pytest.mark.parametrize("length", [7, 128, 5000])
@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_row_does_not_depend_on_its_batch(device, function, length):
    def reduce(x):
        return getattr(vsum, function)(*operands(function, x, x), dim=-1)

    batch = noise(256 * length, device=device, binades=30).view(256, length)
    together = reduce(batch)
    assert_same_bits(torch.stack([reduce(row) for row in batch]), together)
    assert_same_bits(reduce(batch.T.contiguous().T), together)
    if function != "mean":
        assert_same_bits(reduce(torch.nn.functional.pad(batch, (3, 100))), together)


def test_a_16_bit_mean_does_not_overflow(device):
    threes = torch.full((300_000,), 3, dtype=torch.float16, device=device)
    assert check("mean", threes).item() == check("mean", threes, dtype=torch.float16).item() == 3


def test_nothing_is_rounded_twice(tensor):
    assert vsum.mean(tensor([2**24, 5, 0])).item() == 5592407
    assert vsum.sum(tensor([256, 1, 2**-20]), dtype=torch.bfloat16).item() == 258
    assert op_sum(tensor([256, 1, 2**-20]), torch.bfloat16).item() == 258
    x = tensor([257 + 2**-30], torch.float64)
    assert vsum.vector_norm(x, math.inf, dtype=torch.bfloat16).item() == 258


def test_float64(tensor):
    largest = torch.finfo(torch.float64).max
    for values, right in [
        ([1 / 103] * 103, 1 - 2**-53),
        ([2.0**60, 1, -(2.0**60), 1, 1, 1], 4),
        ([largest, largest, -largest], largest),
        ([largest, 2.0**970], math.inf),
        ([largest, 2.0**970, -(2.0**-1074)], largest),
        ([2.0**1000, 2.0**947, 2.0**-1074], 2.0**1000 + 2.0**948),
        ([2.0**-1074] * 3, 3 * 2.0**-1074),
    ]:
        x = tensor(values, torch.float64)
        assert vsum.sum(x).item() == op_sum(x, torch.float64).item() == right
        assert vsum.sum(x.repeat(2, 1), 1).tolist() == [right] * 2
    assert vsum.mean(tensor([largest] * 5, torch.float64)).item() == largest


def test_fp8(tensor):
    assert vsum.sum(tensor([448, 448, 0.5], torch.float8_e4m3fn)).item() == 896.5


@pytest.mark.parametrize("dtype", [each for each in FORMATS if each.itemsize < 4], ids=name_of)
def test_every_value_of_a_short_type(device, dtype):
    x = from_bits(range(256**dtype.itemsize), dtype, device)[:, None]
    values = x.cpu().float()[:, 0]
    assert_same_bits(vsum.sum(x, 1), (values + 0.0).where(values == values, math.nan))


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


def test_a_value_that_rounds_to_zero_keeps_its_sign(tensor):
    x = tensor([-(2.0**-149), 0, 0])
    assert bits(vsum.mean(x)) == bits(vsum.dot(x, -x)) == 0x80000000
    assert bits(vsum.sum(x, dtype=torch.float16)) == 0x8000


@pytest.mark.parametrize("function", FUNCTIONS)
def test_empty_and_0_d_tensors(device, function):
    for shape, dims in [
        ((), [None, (), 0, -1]),
        ((0,), [None, 0]),
        ((3, 0, 2), [0, 1, (0, 1), ()]),
    ]:
        for dtype in [torch.float32, torch.float64, torch.int8, torch.complex64]:
            x = torch.full(shape, -3, dtype=dtype, device=device).conj()
            for dim in dims * (function != "dot" or not dtype.is_complex):
                for keepdim in (False, True):
                    check(function, *operands(function, x, x), dim=dim, keepdim=keepdim)


def test_the_default_result_types():
    for dtype in REAL_TYPES:
        x = torch.ones(3).to(dtype)
        rounded = torch.float64 if dtype == torch.float64 else torch.float32
        results = vsum.mean(x), vsum.vector_norm(x), vsum.dot(x, x), vsum.get_total_norm(x)
        assert {result.dtype for result in results} == {rounded}
        assert vsum.sum(x).dtype == (torch.int64 if dtype in WHOLE_NUMBERS else rounded)
        assert vsum.dot(x, x.double()).dtype == torch.float64


def test_integers_wrap_only_into_int64(tensor):
    x = tensor([2**63 - 1, 2**63 - 1, 5], torch.int64)
    assert vsum.sum(x).item() == op_sum(x, torch.int64).item() == x.sum().item() == 3
    assert vsum.sum(x, dtype=torch.float64).item() == op_sum(x).item() == 2.0**64
    assert vsum.sum(tensor([2**64 - 1] * 2, torch.uint64), dtype=torch.float32).item() == 2.0**65
    assert vsum.sum(tensor([2**53, 1, 1, 1], torch.int64), dtype=torch.float64) == 2**53 + 4


@pytest.mark.parametrize("dtype", REAL_TYPES, ids=name_of)
def test_the_out_form_takes_every_type(device, dtype):
    x = (noise(3000).abs() * 3).to(dtype)
    for result_type in FLOATS:
        right = expected("sum", x, dtype=result_type)
        assert_same_bits(op_sum(x.to(device), result_type), right)


@pytest.mark.parametrize("dtype", [torch.complex32, *COMPLEX_TYPES], ids=name_of)
def test_complex(device, dtype):
    x = noise(2 * 6 * 50, dtype.to_real(), device).view(dtype).view(6, 5, 10)
    values = x.cpu().to(torch.complex128)
    for view in (lambda x: x, torch.conj, torch._neg_view, lambda x: torch._neg_view(x.conj())):
        for function in FUNCTIONS[:3]:
            for dim in (None, 1, (0, 2)):
                result = getattr(vsum, function)(view(x), dim=dim, dtype=torch.float32)
                right = expected(function, view(values), dim=dim, dtype=torch.float32)
                assert_same_bits(result, right)
    for result_type in (torch.complex32, *COMPLEX_TYPES):
        right = expected("sum", values, dtype=result_type)
        assert_same_bits(vsum.sum(x, dtype=result_type), right)
        assert_same_bits(torch.ops.vsum.sum(x, x.new_empty(1, dtype=result_type)), right)
    right = expected("sum", values, dtype=dtype)
    assert_same_bits(torch.ops.vsum.sum(x, x[0, 0, :1]), right)


def test_many_dimensions(device):
    x = torch.arange(6.0, device=device).view(2, *[1] * 62, 3)
    assert vsum.sum(x, 0).flatten().tolist() == [3, 5, 7]
    assert vsum.sum(torch.view_as_complex(x.new_ones(3, 2)).view(x.shape[1:])[None], 0).numel() == 3
    deeper = x[None]
    assert (vsum.sum(deeper).item(), vsum.mean(deeper, keepdim=True).ndim) == (15, 65)
    with pytest.raises(RuntimeError, match=r"vsum: x has 65 dimensions.*squeeze"):
        vsum.sum(deeper, 0)
    assert vsum.sum(deeper.squeeze(), 0).tolist() == [3, 5, 7]


def test_a_dot_broadcasts(device):
    x, y = noise(12, device=device).view(4, 1, 3), noise(5, torch.bfloat16, device).view(5, 1)
    for dim in (None, 0, 1, -1, (0, 2)):
        check("dot", x, y, dim=dim)
        check("dot", y[0, 0], x, dim=dim, keepdim=True)


def test_the_greatest_magnitude_is_torchs(device):
    x = noise(60, torch.bfloat16, device).view(6, 10)
    for dim in (None, 1):
        right = torch.linalg.vector_norm(x, math.inf, dim, True).float()
        assert_same_bits(vsum.vector_norm(x, math.inf, dim, True), right)
