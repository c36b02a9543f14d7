"""The oracle, against exact fractions and the definition of the nearest value."""

import math
import statistics
from fractions import Fraction
from itertools import compress
from operator import mul

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.support.tensors import from_bits
from vsum._oracle import FORMATS, UNIT, bits, exact_total, expected, expected_bits, round_total


@given(st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False)))
def test_total_is_the_sum_of_fractions_and_fp64_is_fsum(values):
    x = torch.tensor(values, dtype=torch.float32)
    assert exact_total(x) == (sum(map(Fraction, values)) * 2**UNIT, set())
    fsum = torch.tensor(math.fsum(values) + 0.0, dtype=torch.float64)
    assert expected_bits(x, torch.float64) == fsum.view(torch.int64).item() % 2**64


@given(st.integers(1, 2**26), st.integers(0, 250), st.integers(0, 1))
def test_fp32_is_the_nearest_value_and_even_on_a_tie(head, shift, tail):
    total = (head << shift) + tail
    pattern = round_total(total)
    below, error, above = (
        abs(Fraction(value) * 2**UNIT - total)
        for value in from_bits([pattern - 1, pattern, pattern + 1]).tolist()
    )
    assert error < min(below, above) or (error == min(below, above) and pattern % 2 == 0)
    assert round_total(-total) == pattern | 1 << 31


@pytest.mark.parametrize(
    ("values", "pattern"),
    [
        ([math.inf, 1], 0x7F800000),
        ([-math.inf], 0xFF800000),
        ([math.inf, -math.inf], 0x7FC00000),
        ([-math.nan], 0x7FC00000),
        ([2.0**127] * 2, 0x7F800000),
    ],
)
def test_special_values(values, pattern):
    assert expected_bits(torch.tensor(values)) == pattern


def assert_nearest(result, power, root=1):
    """`result` is the value of its type nearest to power^(1 / root), and even on a tie."""
    pattern = bits(result.abs())
    below, value, above = from_bits([max(pattern - 1, 0), pattern, pattern + 1], result.dtype)
    if value.isinf():
        last_step = Fraction(below.item()) - Fraction(below.nextafter(0 * below).item())
        assert abs(power) >= (Fraction(below.item()) + last_step / 2) ** root
    elif above.isfinite():
        low, high = ((Fraction(value.item()) + Fraction(v.item())) / 2 for v in (below, above))
        assert low**root <= abs(power) <= high**root
        assert pattern % 2 == 0 or abs(power) not in (low**root, high**root)
    assert result.signbit() == (power < 0)


@pytest.mark.parametrize("length", [3, 5000])
@pytest.mark.parametrize("dtype", [*FORMATS, torch.int8, torch.uint32, torch.int64, torch.uint64])
def test_each_function_against_fractions(dtype, length):
    generator = torch.Generator().manual_seed(length)
    shape = (2, max(60 // length, 1), length * dtype.itemsize)
    x, y = torch.randint(256, shape, dtype=torch.uint8, generator=generator).view(dtype)
    for each in (x, y):
        each.view(torch.uint8)[~each.double().isfinite().repeat_interleave(dtype.itemsize, 1)] = 1
    if dtype == torch.float64:  # or every product would overflow
        y = 1 / x.roll(1, 0).abs().clamp(min=1e-300)
    xs, ys = ([list(map(Fraction, row)) for row in each.tolist()] for each in (x, y))
    mask = torch.arange(length) % 50 < 2
    some = [list(compress(row, mask.tolist())) for row in xs]
    for function, inputs, options, root, powers in [
        ("sum", [x], {}, 1, [sum(row) for row in xs]),
        ("mean", [x], {}, 1, [sum(row) / length for row in xs]),
        ("vector_norm", [x], {}, 2, [sum(v * v for v in row) for row in xs]),
        ("dot", [x, y], {}, 1, [sum(map(mul, *rows)) for rows in zip(xs, ys, strict=True)]),
        ("vector_norm", [x], {"ord": 1}, 1, [sum(map(abs, row)) for row in xs]),
        ("std", [x], {}, 2, [*map(statistics.variance, xs)]),
        ("var", [x], {"where": mask, "correction": 0}, 1, [*map(statistics.pvariance, some)]),
        ("mean", [x], {"where": mask}, 1, [*map(statistics.mean, some)]),
    ]:
        for result_type in list(FORMATS)[:4]:
            results = expected(function, *inputs, dim=1, dtype=result_type, **options)
            for result, power in zip(results, powers, strict=True):
                assert_nearest(result, power, root)


def test_ties_of_means_and_roots_go_to_even():
    means = expected("mean", torch.tensor([[257, 257], [259, 259]]), dim=1, dtype=torch.bfloat16)
    roots = expected("vector_norm", torch.tensor([[257], [259]]), dim=1, dtype=torch.bfloat16)
    assert means.tolist() == roots.tolist() == [256, 260]


@pytest.mark.parametrize("keepdim", [False, True])
@pytest.mark.parametrize("dim", [None, (), 0, -1, (2, 0)])
@pytest.mark.parametrize("dtype", [torch.int16, torch.float32, torch.complex128])
def test_shapes_and_types_are_those_of_torch(dtype, dim, keepdim):
    x = torch.arange(24).view(2, 3, 4) * (1 - 2j if dtype.is_complex else 1)
    for each in (x.to(dtype), x[:, :0].to(dtype)):
        ours = expected("sum", each, dim=dim, keepdim=keepdim)
        torch.testing.assert_close(ours, each.sum(dim, keepdim), rtol=0, atol=0)


def test_special_products_stay_in_their_rows():
    x = torch.tensor([[math.inf, 1], [math.inf, 1], [2, 3]])
    y = torch.tensor([[0.0, 1], [-1, 1], [1, 1]])
    assert [bits(v) for v in expected("dot", x, y, dim=1)] == [0x7FC00000, 0xFF800000, 0x40A00000]
    assert expected("vector_norm", -x).item() == math.inf
    assert bits(expected("mean", x[:0])) == 0x7FC00000
