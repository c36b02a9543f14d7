"""The values of scatter sums. tests/c/scatters.c has many more, for the engines."""

import math
import random

import pytest
import torch

import vsum
from bench.scatters import SPREADS
from tests.support.functions import (
    COMPLEX_TYPES,
    FLOATS,
    Data,
    assert_same_bits,
    name_of,
    patterns,
)
from tests.support.scatters import SCATTERS, arguments, check_scatter, expected_scatter, index_for
from tests.support.tensors import from_bits, noise, workers
from vsum._oracle import expected

pytestmark = pytest.mark.filterwarnings("ignore:ComplexHalf")
both = pytest.mark.parametrize("function", SCATTERS)


def test_the_oracle():
    x, source = torch.arange(6.0).view(2, 3), torch.tensor([[10.0, 20, 30], [100, 200, 300]])
    index = torch.tensor([[2, 2], [0, 1]])
    assert expected_scatter("scatter_add", x, 1, index, source).tolist() == [
        [0, 1, 32],
        [103, 204, 5],
    ]
    right = [[0, 1, 2], [113, 224, 335]]
    assert expected_scatter("index_add", x, 0, torch.tensor([1, 1]), source).tolist() == right


@both
def test_the_order_of_the_terms_changes_nothing(device, function):
    generator = torch.Generator().manual_seed(0)
    source = torch.randn(10**6, generator=generator).to(device)
    index = torch.randint(100, (10**6,), generator=generator).to(device)
    x = torch.zeros(100, device=device)
    first = getattr(vsum, function)(x, 0, index, source)
    assert_same_bits(first[:1], expected("sum", source[index == 0], keepdim=True))
    for _ in range(10):
        order = torch.randperm(10**6, generator=generator).to(device)
        assert_same_bits(getattr(vsum, function)(x, 0, index[order], source[order]), first)


@both
@pytest.mark.parametrize("row", [(), (64,)])
def test_a_16_bit_sum_does_not_stall(device, function, row):
    source = torch.ones(1500, *row, dtype=torch.bfloat16, device=device)
    index = index_for(function, torch.zeros(1500, dtype=torch.int64, device=device), source)
    assert check_scatter(function, 0 * source[:1], 0, index, source).eq(1504).all()


@both
def test_the_old_value_is_not_rounded_in_early(tensor, function):
    result = check_scatter(
        function, tensor([2**24]), 0, tensor([0, 0], torch.int64), tensor([1, 1])
    )
    assert result.item() == 16777218


@both
@pytest.mark.parametrize("width", [1, 40])
def test_only_an_element_with_terms_follows_the_contract(device, function, width):
    minus_zero, odd_nan, nan, infinity, one = (
        0x80000000,
        0xFF801234,
        0x7FC00000,
        0x7F800000,
        0x3F800000,
    )
    old = [minus_zero, odd_nan, minus_zero, odd_nan, infinity, infinity]
    right = [minus_zero, odd_nan, 0, nan, infinity, nan]
    x, right, source = (
        from_bits([[each] * width for each in column], device=device)
        for column in (old, right, [minus_zero, one, one, infinity | minus_zero])
    )
    index = index_for(function, torch.arange(2, 6, device=device), source)
    assert_same_bits(getattr(vsum, function)(x, 0, index, source), right)
    assert_same_bits(getattr(vsum, f"{function}_")(x, 0, index, source), right)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=name_of)
@pytest.mark.parametrize("count", [2, 16, 32, 33])
@pytest.mark.parametrize("step", [1, 2])
def test_one_hard_sum_among_easy_ones(device, dtype, count, step):
    """The middle target's last column needs more than a double. No old value is added twice."""
    x = torch.ones(3, 45 * step, dtype=dtype, device=device)[:, ::step]
    source = torch.ones(count, 3, 45, dtype=dtype, device=device)
    source[0, 1, -1], source[-1, 1, -1] = 2.0**80, -(2.0**80)
    right = torch.full((3, 45), count + 1, dtype=dtype)
    right[1, -1] -= 2
    vsum.index_add_(x, 0, torch.arange(3, device=device).repeat(count), source.flatten(0, 1))
    assert_same_bits(x, right)


@pytest.mark.parametrize("kind", Data.KINDS)
@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
def test_hard_values(device, dtype, kind):
    pick = random.Random(f"{dtype} {kind}")
    for targets, width, count in (5, 17, 7), (30, 1, 40), (2, 8, 150), (2, 35, 5), (1, 33, 50):
        rows = getattr(Data(pick, "sum", dtype, dtype), kind)((targets * width, count + 1))
        rows = rows.to(device, dtype).view(targets, width, -1).permute(2, 0, 1)
        source = rows[1:].reshape(-1, width).contiguous()
        index = torch.arange(targets, device=device).repeat(count)
        check_scatter("index_add", rows[0].contiguous(), 0, index, source)


@both
@pytest.mark.parametrize("dtype", [*FLOATS, *COMPLEX_TYPES, torch.complex32], ids=name_of)
def test_each_type(device, function, dtype):
    for width, index_type in (1, torch.int32), (3, torch.int64), (32, torch.int32):
        x, index, source = arguments(function, device, dtype, width=width)
        index = index.to(index_type)
        if dtype != torch.complex32:
            check_scatter(function, x, 0, index, source)
            continue
        parts = torch.view_as_real(getattr(vsum, function)(x, 0, index, source))
        for part in 0, 1:  # torch has too few operators in this type for the oracle
            old, terms = (torch.view_as_real(each)[..., part] for each in (x, source))
            assert_same_bits(parts[..., part], expected_scatter(function, old, 0, index, terms))


@both
@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int32, torch.int64], ids=name_of)
def test_integers_are_torchs(device, function, dtype):
    x, index, source = arguments(function, device)
    x, source = (each.abs().to(dtype) for each in (x, source))
    right = getattr(torch, function)(x, 0, index, source)
    assert_same_bits(getattr(vsum, function)(x, 0, index, source), right)
    assert_same_bits(getattr(vsum, f"{function}_")(x, 0, index, source), right)


def any_view(pick, tensor, may_expand=True):
    """The same shape in another layout. Only an expanded view changes the values."""
    order = pick.sample(range(tensor.ndim), tensor.ndim)
    room = tensor.new_zeros([2 * tensor.shape[d] + 1 for d in order])
    view = room[tuple(slice(pick.randint(0, 1), None, pick.randint(1, 2)) for _ in order)]
    view = view.permute([order.index(d) for d in range(tensor.ndim)])
    view = view[tuple(map(slice, tensor.shape))].copy_(tensor)
    if may_expand and tensor.numel() and pick.random() < 0.3:
        view = view.narrow(pick.randrange(tensor.ndim), 0, 1).expand(tensor.shape)
    return view


@both
def test_any_shape_and_layout(device, function):
    pick = random.Random(function)
    generator = torch.Generator().manual_seed(0)
    for seed in range(60):
        shape = [pick.choice([1, 2, 3, 9]) for _ in range(pick.randint(1, 4))]
        dim, dtype = pick.randrange(-len(shape), len(shape)), pick.choice(FLOATS + COMPLEX_TYPES)
        named = shape if function == "index_add" else [pick.randint(1, size) for size in shape]
        named = [pick.randint(0, 12) if d == dim % len(shape) else n for d, n in enumerate(named)]
        held = named if function == "index_add" else [n + pick.randint(0, 1) for n in named]
        index_shape = [named[dim]] if function == "index_add" else named
        index = torch.randint(shape[dim], index_shape, generator=generator).to(device)
        x, source = (
            torch.randn(
                sizes,
                generator=generator,
                dtype=torch.complex128 if dtype.is_complex else torch.float64,
            ).to(device, dtype)
            for sizes in (shape, held)
        )
        index, source = any_view(pick, index), any_view(pick, source)
        check_scatter(function, any_view(pick, x), dim, index, source)
        view, right = any_view(pick, x, False), expected_scatter(function, x, dim, index, source)
        assert_same_bits(getattr(vsum, f"{function}_")(view, dim, index, source), right, seed)


@both
@pytest.mark.parametrize("lazy", [torch._neg_view, torch.conj])
def test_lazy_signs(device, function, lazy):
    x, index, source = arguments(function, device, torch.complex64)
    check_scatter(function, x, 0, torch._neg_view(-index), lazy(source))
    right = expected_scatter(function, lazy(x), 0, index, source)
    assert_same_bits(getattr(vsum, function)(lazy(x), 0, index, source), right)
    getattr(vsum, f"{function}_")(lazy(x), 0, index, source)
    assert_same_bits(lazy(x).resolve_conj().resolve_neg(), right)


@both
def test_a_source_among_the_elements_of_x(device, function):
    """torch takes this, as it cannot tell whether strided tensors overlap."""
    room = noise(40 * 16, device=device).view(40, 16)
    x, source = room[::2], room[::2][:15]
    index = index_for(function, torch.arange(15, device=device) + 1, source)
    right = expected_scatter(function, x, 0, index, source)
    assert_same_bits(getattr(vsum, f"{function}_")(x, 0, index, source), right)


def test_a_few_sources_among_many_targets(device):
    for width in 1, 16:
        x, index, source = arguments("index_add", device, sources=30, targets=5000, width=width)
        check_scatter("index_add", x, 0, index // 500 * 500, source)


@pytest.mark.parametrize("spread", SPREADS)
@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
def test_large_sums_of_integers(device, dtype, spread):
    """torch's int64 is the oracle. The sums fit float32, so that they round once to 16 bits."""
    elements = 2**24 if device == "cuda" else 2**17
    generator = torch.Generator(device).manual_seed(0)
    for width, terms in (1, 3), (1, 30_000), (3, 16), (16, 16), (100, 2), (128, 2000), (4096, 8):
        shape, targets = (elements // width, width), math.ceil(elements / width / terms)
        source = torch.randint(-255, 256, shape, generator=generator, device=device)
        x = torch.randint(-255, 256, (targets, width), generator=generator, device=device)
        shares = torch.rand(shape[0], generator=generator, device=device, dtype=torch.float64)
        index = SPREADS[spread](shares, targets)
        right = x.index_add(0, index, source)
        assert right.abs().max() < 2**24
        with workers("cpu", 4):
            result = vsum.index_add_(x.to(dtype), 0, index, source.to(dtype))
        assert torch.equal(patterns(result), patterns(right.float().to(dtype))), (width, terms)
