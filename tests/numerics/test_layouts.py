"""Any shape and strides, read in place."""

import re
from pathlib import Path

import pytest
import torch

import vsum
from bench.oracle import bits, expected_bits
from tests.support.commands import python
from tests.support.tensors import INPUT_TYPES, assert_exact, noise, op_sum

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


def views_of_ones(device):
    x = torch.ones(2**28, device=device)
    return [x, x.view(2**14, -1).T, x[::2], torch._neg_view(x), x.view(torch.bfloat16)]


@pytest.mark.gpu
def test_no_hidden_copy_on_cuda():
    views = views_of_ones("cuda")
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    with torch.inference_mode():
        assert [op_sum(x).item() for x in views] == [2**28, 2**28, 2**27, -(2**28), 2**28]
    assert [vsum.sum(x).item() for x in views] == [2**28, 2**28, 2**27, -(2**28), 2**28]
    assert torch.cuda.max_memory_allocated() - before < 2**20


def peak_kib():
    """This process's own. A child's ru_maxrss starts at its parent's, which could hide a copy."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def test_no_hidden_copy_on_the_cpu():
    program = """
import vsum
from tests.numerics.test_layouts import peak_kib, views_of_ones
views = views_of_ones("cpu")
vsum.sum(views[0][:2**22]).item()
before = peak_kib()
assert [vsum.sum(x).item() for x in views] == [2**28, 2**28, 2**27, -2**28, 2**28]
summed = peak_kib()
views[0][:2**24].clone()
print(summed - before, peak_kib() - summed)
"""
    by_sums, by_a_copy = map(int, python("-c", program).stdout.split())
    assert by_sums < 1024 < by_a_copy
