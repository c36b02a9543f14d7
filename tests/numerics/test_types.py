"""Each type of input, and each type of result."""

import math

import pytest
import torch

import vsum
from tests.support.functions import (
    COMPLEX_TYPES,
    FLOATS,
    FUNCTIONS,
    REAL_TYPES,
    WHOLE_NUMBERS,
    assert_same_bits,
    check,
    name_of,
)
from tests.support.tensors import (
    assert_exact,
    from_bits,
    noise,
    op_sum,
)
from vsum._oracle import FORMATS, expected

pytestmark = pytest.mark.filterwarnings("ignore:ComplexHalf")


def test_the_default_result_types():
    for dtype in REAL_TYPES:
        x = torch.ones(3).to(dtype)
        rounded = torch.float64 if dtype == torch.float64 else torch.float32
        results = vsum.mean(x), vsum.vector_norm(x), vsum.dot(x, x), vsum.get_total_norm(x)
        results += (*vsum.var_mean(x), vsum.std(x), vsum.nanmean(x), vsum.vector_norm(x, 1))
        assert {result.dtype for result in results} == {rounded}
        sums = vsum.sum(x), vsum.nansum(x), vsum.sum(x, where=torch.tensor(True))
        assert {each.dtype for each in sums} == {torch.int64 if dtype in WHOLE_NUMBERS else rounded}
        assert vsum.dot(x, x.double()).dtype == torch.float64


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
    assert_same_bits(vsum.nansum(x, 1), (values + 0.0).where(values == values, 0))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_every_finite_16_bit_value(engine, dtype):
    x = from_bits(torch.arange(2**15), dtype, engine)
    for binade in x[x.isfinite()].split(1024):
        assert_exact(binade)
        assert_exact(-binade)


def test_a_16_bit_mean_does_not_overflow(device):
    threes = torch.full((300_000,), 3, dtype=torch.float16, device=device)
    assert check("mean", threes).item() == check("mean", threes, dtype=torch.float16).item() == 3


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
        for function in [*FUNCTIONS[:3], "var", "nanmean"]:
            for dim in (None, 1, (0, 2)):
                result = getattr(vsum, function)(view(x), dim=dim, dtype=torch.float32)
                right = expected(function, view(values), dim=dim, dtype=torch.float32)
                assert_same_bits(result, right)
    for result_type in (torch.complex32, *COMPLEX_TYPES):
        right = expected("sum", values, dtype=result_type)
        assert_same_bits(vsum.sum(x, dtype=result_type), right)
        for name, result in zip(("std", "mean"), vsum.std_mean(x, dtype=result_type), strict=True):
            assert_same_bits(result, expected(name, values, dtype=result_type))
        assert_same_bits(torch.ops.vsum.sum(x, x.new_empty(1, dtype=result_type)), right)
    right = expected("sum", values, dtype=dtype)
    assert_same_bits(torch.ops.vsum.sum(x, x[0, 0, :1]), right)
