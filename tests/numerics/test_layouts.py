"""Any shape and strides, read in place."""

import math

import pytest
import torch

import vsum
from tests.support.functions import (
    CHIEF_VARIANTS,
    EVERY_CALL,
    FUNCTIONS,
    assert_same_bits,
    check,
    operands,
    oracle,
    ours,
    takes_complex,
)
from tests.support.tensors import INPUT_TYPES, assert_exact, noise
from vsum._oracle import bits, expected_bits

LAYOUTS = {
    "0-d": lambda x: x[7],
    "empty": lambda x: x.view(-1, 1024)[:, 3:3],
    "transposed": lambda x: x.view(-1, 1024).T,
    "channels-last": lambda x: x.view(4, 3, 128, -1).contiguous(memory_format=torch.channels_last),
    "every other": lambda x: x[1::2],
    "a column": lambda x: x.view(-1, 96)[:, 5],
    "aligned rows": lambda x: x.view(-1, 1024)[:, :1000],
    "aligned ragged rows": lambda x: x.view(-1, 1024)[:, :1003],
    "rows off alignment": lambda x: x.view(-1, 1024)[:, 3:1001],
    "rows of odd pitch": lambda x: x[: 333 * 1021].view(333, 1021)[:, :999],
    "short rows": lambda x: x.view(-1, 12)[:, :3],
    "sliced thrice": lambda x: x.view(6, 16, 64, -1)[::2, 1:, ::3, 2:61].permute(3, 0, 2, 1),
    "twelve dimensions": lambda x: x[: 3**11 * 2].view(2, *[3] * 11)[(slice(2),) * 12],
    "expanded scalar": lambda x: x[3].expand(300, 300),
    "expanded rows": lambda x: x[:777].expand(5, 50, 777),
    "expanded columns": lambda x: x[:777, None].expand(777, 40),
    "overlapping": lambda x: x[:5000].unfold(0, 100, 3),
    "windows": lambda x: x.as_strided((300, 300), (1, 1), 9),
    "diagonal": lambda x: x.view(-1, 512).diagonal(),
    "lazily negated": lambda x: torch._neg_view(x),
    "lazily negated rows": lambda x: torch._neg_view(x.view(-1, 1024)[:, 1:]),
}


@pytest.mark.parametrize("dtype", INPUT_TYPES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(engine, layout, dtype):
    assert_exact(LAYOUTS[layout](noise(3 * 2**17, dtype, engine)))


def test_the_imaginary_part_of_a_conjugate(device):
    x = torch.tensor([1 + 2j, 3 + 4j], device=device).conj().imag
    assert x.is_neg()
    assert vsum.sum(x).item() == -6
    x[0] = torch.inf
    assert vsum.sum(x).item() == torch.inf


@pytest.mark.parametrize("size", [3, 3_000_000])
def test_out_inside_data(device, size):
    for place in (0, size // 2, size - 1):
        x = noise(size, device=device)
        right = expected_bits(x)
        assert bits(torch.ops.vsum.sum(x, x[place : place + 1])) == right


@pytest.mark.parametrize("shape", [(), (1,), (1, 1, 1)])
def test_out_of_any_shape_leaves_its_neighbours(device, shape):
    buffer = torch.zeros(3, device=device)
    assert torch.ops.vsum.sum(torch.ones(9, device=device), buffer[1].view(shape)).shape == ()
    assert buffer.tolist() == [0, 9, 0]


@pytest.mark.parametrize("function", EVERY_CALL)
def test_empty_and_0_d_tensors(device, function):
    for shape, dims in [
        ((), [None, (), 0, -1]),
        ((0,), [None, 0]),
        ((3, 0, 2), [0, 1, (0, 1), ()]),
    ]:
        for dtype in [torch.float32, torch.float64, torch.int8, torch.complex64]:
            x = torch.full(shape, -3, dtype=dtype, device=device).conj()
            for dim in dims * (takes_complex(function) or not dtype.is_complex):
                for keepdim in (False, True):
                    check(function, *operands(function, x, -x), dim=dim, keepdim=keepdim)


def test_many_dimensions(device):
    x = torch.arange(6.0, device=device).view(2, *[1] * 62, 3)
    assert vsum.sum(x, 0).flatten().tolist() == [3, 5, 7]
    assert vsum.sum(torch.view_as_complex(x.new_ones(3, 2)).view(x.shape[1:])[None], 0).numel() == 3
    deeper = x[None]
    assert (vsum.sum(deeper).item(), vsum.mean(deeper, keepdim=True).ndim) == (15, 65)
    assert [each.item() for each in vsum.var_mean(deeper, correction=0, where=x[0] > 0)] == [2.5, 3]
    with pytest.raises(RuntimeError, match=r"vsum: x has 65 dimensions.*squeeze"):
        vsum.sum(deeper, 0)
    assert vsum.sum(deeper.squeeze(), 0).tolist() == [3, 5, 7]


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
def test_a_mask_broadcasts(device, dtype):
    x = noise(240, device=device).view(dtype).view(4, 5, -1)
    masks = [noise(x.numel(), device=device, seed=1).view(x.shape) > 0]
    masks += [masks[0][0], masks[0][:, :1], masks[0][:1, :, :1], masks[0][0, 0].expand(x.shape)]
    masks += [torch.tensor(value, device=device) for value in (False, True)]
    masks.append((2 * masks[0].byte()).view(torch.bool))  # any byte but zero is true
    for function in ("masked mean", "masked var"):
        for mask in masks:
            for each, dim in (x, None), (x.conj(), (0, 2)), (x[:1].expand(x.shape), 0):
                right = oracle(function, each, mask.view(torch.uint8) != 0, dim=dim)
                assert_same_bits(ours(function, each, mask, dim=dim), right)


@pytest.mark.parametrize("dim", [1, (0, 2)])
def test_more_complex_variances_than_their_moments_have_room_for(device, dim):
    """The pieces cut one kept dimension, and then the next."""
    shape = (3, 2, 5100) if dim == 1 else (2, 5100, 2, 3)
    x = noise(2 * math.prod(shape), torch.float64, device).view(torch.complex128).view(shape)
    check("masked std", x.conj(), x.real[0] > -3, dim=dim, correction=0)


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
def test_many_variances_of_few_complex_numbers(device, dtype):
    """Row 7 is constant, and row 9 is a tie but for a part in 2^61."""
    x = noise(2 * 70 * 4, dtype.to_real(), device).view(dtype).view(70, 4)
    x[7] = x[7, 0]
    for function in "var", "std":
        check(function, x + 1000, dim=1)
        check(function, x.T.contiguous().conj(), dim=0, correction=0)
        check(function, x[:, :1].expand(70, 4), dim=(0,))
    tiny = x * 2.0**-70
    right = oracle("var", tiny, dim=1)
    torch.set_flush_denormal(True)
    try:
        flushed = ours("var", tiny, dim=1)
    finally:
        torch.set_flush_denormal(False)
    assert_same_bits(flushed, right)
    x[9] = x.new_tensor([1, -1, 2**-12 + 2**-31 * 1j, -(2**-12) - 2**-31 * 1j])
    check("var", x, dim=-1, correction=2)
    x[11, 2] = math.inf
    check("var", x, dim=1)


def test_a_dot_broadcasts(device):
    x, y = noise(12, device=device).view(4, 1, 3), noise(5, torch.bfloat16, device).view(5, 1)
    for dim in (None, 0, 1, -1, (0, 2)):
        check("dot", x, y, dim=dim)
        check("dot", y[0, 0], x, dim=dim, keepdim=True)


@pytest.mark.parametrize("length", [7, 128, 5000])
@pytest.mark.parametrize("function", FUNCTIONS + CHIEF_VARIANTS)
def test_a_row_does_not_depend_on_its_batch(device, function, length):
    def reduce(x):
        return ours(function, *operands(function, x, x), dim=-1)

    batch = noise(256 * length, device=device, binades=30).view(256, length)
    together = reduce(batch)
    assert_same_bits(torch.stack([reduce(row) for row in batch]), together)
    assert_same_bits(reduce(batch.T.contiguous().T), together)
    if function not in ("mean", "nanmean", "var"):
        assert_same_bits(reduce(torch.nn.functional.pad(batch, (3, 100))), together)
