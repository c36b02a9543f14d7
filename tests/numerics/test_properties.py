"""Properties over generated inputs: aimed at ties, bin edges and carries, or of any layout."""

import math
import random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import vsum
from tests.support.cases import KINDS, draw_shape, kinds_for, run_case
from tests.support.functions import (
    CHIEF_VARIANTS,
    COMPLEX_TYPES,
    EVERY_CALL,
    FLOATS,
    FUNCTIONS,
    REAL_TYPES,
    Data,
    assert_same_bits,
    is_variance,
    name_of,
    takes_complex,
)
from tests.support.tensors import (
    INPUT_TYPES,
    RESULT_TYPES,
    assert_exact,
    assert_holds,
    from_bits,
    workers,
)
from vsum import _ops
from vsum._oracle import bits, expected, round_total

FRACTION_BITS = {torch.float32: 23, torch.bfloat16: 7, torch.float16: 10}


def patterns(dtype, centre, special):
    """Bit patterns whose fields favour their edges, and exponents near `centre`."""
    fraction_bits, width = FRACTION_BITS[dtype], 8 * dtype.itemsize
    top = 2 ** (width - 1 - fraction_bits) - (1 if special else 2)
    edges = [e for e in range(top + 1) if e % 16 in (0, 15) or e >= top - 1]
    near = st.integers(0, 30).map(lambda gap: max(centre % (top + 1) - gap, 0))
    full = 2**fraction_bits - 1
    return st.builds(
        lambda sign, exponent, fraction: sign << width - 1 | exponent << fraction_bits | fraction,
        st.integers(0, 1),
        near if centre % 2 else near | st.sampled_from(edges) | st.integers(0, top),
        st.sampled_from([0, 1, full, full - 1]) | st.integers(0, full),
    )


@st.composite
def vectors(draw):
    """A few patterns, in runs or shuffled, at lengths that cross lanes, tiles and thread shares."""
    dtype = draw(st.sampled_from(INPUT_TYPES))
    values = patterns(dtype, draw(st.integers(0, 511)), draw(st.integers(0, 7)) == 7)
    counts = st.integers(1, 3) | st.integers(1, 300) | st.sampled_from([2048, 4096, 4097, 40_000])
    runs = draw(st.lists(st.tuples(values, counts), min_size=1, max_size=10))
    x = torch.cat([from_bits([value], dtype).repeat(count) for value, count in runs])
    if draw(st.booleans()):  # cancel the large values, so that the small ones decide
        x = torch.cat([x, -x[x.abs() > x.abs().min()]])
    return shuffled(x, draw(st.integers(0, 99))) if draw(st.booleans()) else x


def shuffled(x, seed):
    return x[torch.randperm(len(x), generator=torch.Generator().manual_seed(seed))]


@st.composite
def near_ties(draw):
    """A value, half a unit in the result's last place, and perhaps a nudge from far below."""
    exponent = draw(st.integers(-125, 127) | st.just(127))
    head = draw(st.integers(2**23, 2**24 - 1) | st.just(2**24 - 1)) * 2.0 ** (exponent - 23)
    half = max(exponent - draw(st.sampled_from([24, 53])), -149)
    odd = draw(st.integers(0, 1)) * 2.0 ** (half + 1)
    nudge = draw(st.integers(-1, 1)) * 2.0 ** draw(st.integers(-149, half))
    giant = 2.0 ** draw(st.integers(-149, 127))
    values = [head, draw(st.sampled_from([1, -1])) * 2.0**half, odd, nudge, giant, -giant]
    return draw(st.sampled_from([1, -1])) * torch.tensor(draw(st.permutations(values)))


@given(x=vectors(), offset=st.integers(0, 70))
def test_equal_to_the_oracle(engine, x, offset):
    padded = torch.nn.functional.pad(x, (offset, 9), value=math.nan)
    assert_exact(padded.to(engine)[offset : offset + len(x)])


@given(data=st.binary(max_size=400), dtype=st.sampled_from(INPUT_TYPES))
def test_arbitrary_bytes(engine, data, dtype):
    padded = torch.tensor(list(data + bytes(4 - len(data) % 4)), dtype=torch.uint8)
    assert_exact(padded.view(dtype).to(engine))


@given(x=near_ties())
def test_ties_and_the_overflow_threshold(engine, x):
    assert_exact(x.to(engine))


@given(low=st.integers(-149, 126), length=st.integers(1, 276), sign=st.sampled_from([1, -1]))
def test_long_carries(engine, low, length, sign):
    ones = [2.0**power for power in range(low, min(low + length, 128))]
    assert_exact(sign * torch.tensor([*ones, 2.0**low], device=engine))
    assert_exact(sign * torch.tensor([ones[-1], -(2.0**low)], device=engine))


LIMB_EDGES = st.builds(
    lambda sign, power, nudge: sign * min(2**power + nudge, 2**61),
    st.sampled_from([1, -1]),
    st.sampled_from([0, 7, 8, 31, 32, 33, 61]),
    st.integers(-1, 1),
)


@given(
    limbs=st.lists(st.just(0) | LIMB_EDGES | st.integers(-(2**61), 2**61), min_size=1, max_size=11),
    shift=st.integers(0, 10),
    cancel=st.booleans(),
)
def test_rounding_limbs_that_were_never_carried(device, limbs, shift, cancel):
    """As an all_reduce leaves them. With `cancel`, each limb undoes the carry of the one below."""
    words = ([0] * shift + limbs + [0] * 10)[:11]
    words[0] &= ~1
    if cancel:
        words[1::2] = [-(below >> 32) for below in words[:10:2]]
    total = sum(word << 32 * i for i, word in enumerate(words)) // 2
    state = torch.tensor([*words, 0, 0, 0], device=device)
    for dtype in RESULT_TYPES:
        assert bits(_ops.round_as(state, _ops.result_code(dtype))) == round_total(
            total, dtype=dtype
        )


@given(
    x=vectors(),
    dims=st.lists(st.tuples(st.integers(0, 6), st.integers(0, 70)), max_size=4),
    row=st.tuples(st.integers(1, 300), st.sampled_from([1, 1, 1, 0, 2, 7])),
    offset=st.integers(0, 17),
    negated=st.booleans(),
)
def test_any_strides(engine, x, dims, row, offset, negated):
    sizes, strides = zip(*dims, row, strict=True)
    view = shuffled(x.repeat(1 + 5000 // len(x)), 0).to(engine).as_strided(sizes, strides, offset)
    assert_exact(torch._neg_view(view) if negated else view)


@given(x=vectors(), seed=st.integers(0, 99), count=st.integers(1, 40))
def test_order_threads_and_grid_do_not_matter(device, x, seed, count):
    first = bits(vsum.sum(x.to(device), dtype=torch.float64))
    with workers(device, count):
        assert bits(vsum.sum(shuffled(x, seed).to(device), dtype=torch.float64)) == first


@given(x=vectors(), cuts=st.lists(st.floats(0, 1), max_size=6))
def test_the_split_does_not_matter(engine, x, cuts):
    pieces = x.to(engine).tensor_split(sorted(int(cut * len(x)) for cut in cuts))
    total, other, whole = vsum.Accumulator(engine), vsum.Accumulator(engine), vsum.Accumulator()
    total.add(pieces[::2])
    other.add(iter(pieces[1::2]))
    total.merge(other)
    whole.add(x)
    assert_holds(total, x)
    assert torch.equal(total.state_dict()["words"], whole.state_dict()["words"])


@given(x=vectors() | near_ties())
def test_negation_flips_the_sign(engine, x):
    plus, minus = vsum.sum(x.to(engine)), vsum.sum(-x.to(engine))
    unsigned = plus.isnan() or plus == 0
    assert bits(minus) == bits(plus) ^ (0 if unsigned else 1 << 31)


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (function, dtype)
        for function in EVERY_CALL
        for dtype in REAL_TYPES + COMPLEX_TYPES * takes_complex(function)
    ],
    ids=name_of,
)
def test_any_layout_and_dimensions(device, function, dtype):
    pick = random.Random(f"{function} {dtype}")
    kinds = kinds_for(function)
    if function in FUNCTIONS:
        kinds *= 8 if dtype in FLOATS else 1
    elif dtype not in FLOATS:
        kinds = pick.sample(kinds, 4 if device == "cuda" else 2)
    elif device == "cuda":  # which has more kernels to reach
        kinds *= 2
    for kind in kinds:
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


@pytest.mark.parametrize("function", CHIEF_VARIANTS)
@pytest.mark.parametrize("work", LARGE)
def test_variants_split_over_threads_and_blocks(device, work, function):
    pick = random.Random(f"{work} {function}")
    shape, dims = LARGE[work](512 if device == "cuda" else 96)
    for dtype in FLOATS[:3] if device == "cuda" else [pick.choice(FLOATS[:3])]:
        for kind in ("mixed", "offset" if is_variance(function) else "normal"):
            run_case(pick, device, function, dtype, kind, shape, dims, ["dense", "dense", "gaps"])


@settings(max_examples=settings().max_examples // 3)
@given(x=vectors(), seed=st.integers(0, 99), count=st.integers(1, 40))
def test_leaving_elements_out_is_removing_them(device, x, seed, count):
    mask = shuffled(torch.arange(len(x)), seed) % (seed % 5 + 2) > 0
    whole, there, rest = x.to(device), mask.to(device), shuffled(x[mask], seed).to(device)
    with workers(device, count):
        for function in (vsum.sum, vsum.mean, vsum.var, vsum.std, vsum.vector_norm):
            assert_same_bits(function(whole, where=there), function(rest))
        for skipping, function in (vsum.nansum, vsum.sum), (vsum.nanmean, vsum.mean):
            assert_same_bits(skipping(whole.where(there, math.nan)), function(rest[rest == rest]))


@given(
    values=st.lists(st.integers(-(2**20), 2**20), min_size=2, max_size=40),
    shift=st.integers(-(2**23), 2**23),
    power=st.integers(-100, 100),
)
def test_a_deviation_ignores_a_shift_and_follows_a_scale(device, values, shift, power):
    x = torch.tensor(values, dtype=torch.int32, device=device)
    for dtype in RESULT_TYPES:
        moved = vsum.std((x + shift) * -(2.0**power), dtype=dtype)
        assert_same_bits(moved, vsum.std(x, dtype=dtype) * 2.0**power)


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
@pytest.mark.parametrize("function", [*FUNCTIONS[:3], "var", "std"])
def test_the_data_holds_ties(function, result_type):
    """In a tie, the least possible term decides between two results."""
    data = Data(random.Random(0), function, torch.float64, result_type)
    decided = 0
    for _ in range(20):
        row = data.rows("ties", (1, 33))[0]
        nudged = row.clone()
        nudged[row.abs().argmin()] = 2.0**-1000
        decided += bits(expected(function, row, dtype=result_type, correction=31)) != bits(
            expected(function, nudged, dtype=result_type, correction=31)
        )
    assert decided >= 2
