"""Inputs aimed at the fp32 engines' seams: lanes, bins, tiles, drains and workers' shares."""

import itertools
import math

import pytest
import torch

import vsum
from tests.support.functions import assert_same_bits
from tests.support.tensors import (
    INPUT_TYPES,
    assert_exact,
    from_bits,
    hidden_under_giants,
    noise,
    op_sum,
    workers,
)
from vsum._oracle import bits, exact_total, expected, round_total

RAGGED = [
    *range(70),
    *(2**k + d for k in (8, 10, 11, 12, 13, 16) for d in (-1, 0, 1, 5)),
    1_000_003,
]


def test_slices_off_alignment(engine):
    x = torch.arange(1.0, 1004, device=engine)
    assert [op_sum(x[i:]).item() for i in (1, 2, 3)] == [503505, 503503, 503500]


@pytest.mark.parametrize("dtype", INPUT_TYPES)
def test_ragged_sizes_and_every_alignment(engine, dtype):
    x = noise(max(RAGGED) + 64, dtype, engine)
    for size in RAGGED:
        assert_exact(x[size % 3 :][:size])
    for start in range(66):
        assert_exact(x[start : start + 8192])


@pytest.mark.parametrize("dtype", INPUT_TYPES)
@pytest.mark.parametrize("size", [10, 3000, 700_001])
def test_wide_exponents(engine, dtype, size):
    assert_exact(hidden_under_giants(noise(size, dtype, engine)))


def test_every_pair_of_bins(engine):
    """A tile for each of two bins, and then one more that cancels the upper bin."""
    for low, high in itertools.combinations(range(16), 2):
        x = from_bits([low << 27 | 0x3FFFFFF, high << 27 | 0x3FFFFFF], device=engine)
        assert_exact(x.repeat_interleave(8192))
        assert_exact(torch.cat([x, -x[1:]]).repeat_interleave(8192))


@pytest.mark.parametrize(("dtype", "precision"), [(torch.float32, 24), (torch.bfloat16, 8)])
def test_spans_on_both_sides_of_what_fits_fp64(engine, dtype, precision):
    """Full significands, with one far smaller value in every few. The large ones then cancel."""
    for span, top in itertools.product(range(42 - precision, 57 - precision), (0, 1, 9)):
        large = torch.full((8192,), (2 - 2.0 ** (1 - precision)) * 2**top)
        large[5::8] = 0
        small = torch.zeros(8192)
        small[5::8][::125] = (1 + 2.0 ** (1 - precision)) * 2.0 ** (top - span)
        large[(large == 0) & (small == 0)] = large[0].item()
        assert_exact(torch.cat([large + small, -large]).to(device=engine, dtype=dtype))


@pytest.mark.parametrize("count", [8, 256, 2048, 4096])
def test_a_tie_that_only_the_last_of_many_bits_breaks(engine, count):
    """The large values sum to a tie in fp32. The two small ones leave one bit, which tips it."""
    for span in range(14, 32):
        x = torch.full((count,), 1.5)
        x[1] += count * 2.0**-24
        x[count // 2 - 1], x[-1] = -(2.0**-span), (1 + 2.0**-23) * 2.0**-span
        assert_exact(x.to(engine))


@pytest.mark.parametrize("top", [0x07FFFFFF, 0x47FFFFFF, 0x7F7FFFFF, 0xC7FFFFFF])
@pytest.mark.parametrize("wide", [False, True])
def test_forced_drains(engine, top, wide):
    """One worker gets many times what a bin holds, of the bin's largest value."""
    motif, repeats = from_bits([top] * 16, device=engine), 375_000
    if wide:
        motif[0] = from_bits([top & 0x78000000 ^ 0x40000001]).item()
    x, (total, specials) = motif.repeat(repeats), exact_total(motif)
    for loads in (2, 4):
        with workers(engine, 1, loads):
            assert_exact(x, (repeats * total, specials))


@pytest.mark.parametrize("special", [math.inf, math.nan])
def test_a_special_value_outlasts_drains(device, special):
    x = noise(4_000_000, device=device)
    x[10] = special
    with workers(device, 1):
        assert_exact(x)


@pytest.fixture(scope="module")
def long_input():
    x = hidden_under_giants(noise(3_000_001))
    return x, exact_total(x)


@pytest.mark.parametrize("count", [1, 2, 3, 4, 6, 7, 131, 1536, 4095])
def test_any_number_of_workers(device, count, long_input):
    x, total = long_input
    with workers(device, count, loads=2):
        assert_exact(x.to(device), total)


@pytest.mark.gpu
@pytest.mark.parametrize("blocks", [1, 2, 3, 5, 7, 8, 9, 12, 16, 21])
def test_every_tile_is_dealt_once_and_the_counters_reset(blocks):
    """Each tile count follows the last on one workspace, past a lap or two of every counter."""
    x = noise(2048 * (3 * blocks + 20), device="cuda")
    with workers("cuda", blocks, loads=2):
        for end in range(2048, len(x) + 1, 2048):
            assert_exact(x[:end])


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", INPUT_TYPES)
def test_an_input_many_times_the_size_of_l2(dtype):
    """It takes the kernel with ordinary loads. Both of its ends are ragged."""
    motif = noise(100_003, dtype, "cuda")
    repeats = 17 * torch.cuda.get_device_properties().L2_cache_size // motif.nbytes | 1
    total = exact_total(motif)[0] * repeats - exact_total(motif[:1])[0]
    result = op_sum(motif.repeat(repeats)[1:], torch.float64)
    assert bits(result) == round_total(total, dtype=torch.float64)


def test_more_elements_than_32_bits_count(device):
    assert op_sum(torch.ones(512, device=device).expand(2**22 + 1, 512)).item() == 2147484160
    if device == "cuda":
        assert op_sum(torch.ones(2**31 + 512, device=device)).item() == 2147484160


def test_a_variance_just_above_a_tie_with_no_small_element(engine):
    """The tie is 1 + 17 * 2^-24. Only the last bits of the values near 1/16 put it above that."""
    sizes = [1.0] * (2**13 - 6) + [2, 0, 1 + 2**-6, 1 - 2**-6, 2**-4 + 2**-27, 2**-4 - 2**-27]
    x = torch.tensor([sign * size for size in sizes for sign in (1, -1)], device=engine)
    assert vsum.var(x, correction=0).item() == 1 + 18 * 2**-24


def test_variances_near_a_tie_whose_first_element_is_an_outlier(engine):
    """The CPU's sum is exact, but not its squares of distances, whose error is then magnified.

    The variance is the distance squared over 16, and the outlier brings it within 2^-50 of a tie.
    """
    usual = 1.25 + torch.arange(2**20, dtype=torch.float64) * 2**-23
    tie = (usual**2 * 2**23).floor().sub(31.5) * 2**-23
    outlier = (usual**2 - tie) / (usual + tie.sqrt())
    chosen = ((outlier.float() - outlier).abs() < 2**-51).nonzero()[:500, 0]
    x = noise(16 * 500 * 16).view(16, 500, 16)  # with many in doubt, it adds all more precisely
    x[0, :, 0], x[1:, :, 0] = outlier[chosen], usual[chosen]
    assert_same_bits(vsum.var(x.to(engine), 0)[:, 0], expected("var", x[:, :, 0], dim=0))


def test_a_variance_above_a_tie_by_any_power_of_two(engine):
    """Some of these show only in the remainder of the last division."""
    sizes = torch.tensor([2, 2, 2**-11, 2**-11, 0, 0, 0, 0], dtype=torch.float64).repeat(400, 1)
    sizes[:, -1] = 0.5 ** torch.arange(20, 420, dtype=torch.float64)
    x = torch.cat([sizes, -sizes], 1).to(engine)
    assert vsum.var(x, 1, correction=0, dtype=torch.float32).unique().tolist() == [1 + 2**-23]


def test_moments_that_no_numbers_have_give_nan_on_the_cpu():
    statistics = vsum.Statistics(device="cpu")
    statistics.add(torch.tensor([1.0, 3.0]))
    assert statistics.var(0) == 1
    statistics._state[-1] = 1  # one number cannot have a sum of 4 and a square of 10
    assert statistics.var(0).isnan()
