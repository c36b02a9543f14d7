"""The oracle, against exact fractions and the definition of the nearest value."""

import math
from fractions import Fraction

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from .helpers import from_bits
from .oracle import UNIT, exact_total, expected_bits, round_total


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
