"""Strided, overlapping and unaligned tensors, stray indices, and what a small update costs."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
from torch.nn import functional
from torch.profiler import profile

import vsum
from tests.support.functions import FLOATS, assert_same_bits, name_of
from tests.support.scatters import expected_scatter
from tests.support.switch import every_warning
from tests.support.tensors import noise

VIEWS = {
    "every other": lambda x: x[::2, ::3, ::2],
    "a corner": lambda x: x[1:4, 2:5, :3],
    "permuted": lambda x: x.permute(2, 0, 1),
    "windows": lambda x: x[0].unfold(1, 3, 1),
    "windows of rows": lambda x: x[:, 1].unfold(0, 4, 2),
}


@pytest.mark.parametrize("indexed", [(0,), (1,), (2,), (0, 1), (0, 2), (1, 2), (0, 1, 2)], ids=str)
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_index_put_into_a_view(device, view, indexed):
    base, places = (
        noise(8 * 9 * 10, binades=20).view(8, 9, 10),
        view(torch.arange(720).view(8, 9, 10)),
    )
    generator = torch.Generator().manual_seed(0)
    indices = [
        torch.randint(-size, size, (40,), generator=generator) if d in indexed else None
        for d, size in enumerate(places.shape)
    ]
    named = torch.ops.aten.index(places, indices)
    terms = noise(named.numel(), binades=20, seed=1).view(named.shape)
    right = expected_scatter("scatter_add", base.flatten(), 0, named.flatten(), terms.flatten())
    base = base.to(device)
    with vsum.use_exact_reductions(), every_warning() as texts:
        indices = [each if each is None else each.to(device) for each in indices]
        torch.ops.aten.index_put_(view(base), indices, terms.to(device), True)
    assert not texts
    assert_same_bits(base.flatten(), right)


def test_threads_that_update_other_elements_lose_nothing():
    x, one = torch.zeros(600, 600)[::2, ::2], torch.ones(1)

    def update(place):
        for _ in range(200):
            x.index_put_((torch.tensor([place]),) * 2, one, accumulate=True)

    with vsum.use_exact_reductions(), ThreadPoolExecutor(4) as pool:
        list(pool.map(update, range(4)))
    assert x.diagonal()[:5].tolist() == [200] * 4 + [0]


UPDATES = {
    "index_add_": lambda x, i, terms: x.index_add_(0, i, terms),
    "scalars": lambda x, i, terms: x.view(-1).index_add_(0, i, terms[:, 0]),
    "scatter_add_": lambda x, i, terms: x.scatter_add_(0, i[:, None].repeat(1, 4), terms),
    "index_put_": lambda x, i, terms: x.index_put_((i,), terms, accumulate=True),
    "strided": lambda x, i, terms: x[:, ::3].index_put_((i, i % 2), terms[:, 0], accumulate=True),
    "apart": lambda x, i, terms: torch.ops.aten.index_put_(
        x.view(-1, 2, 2), [i, None, i % 2], terms[:, :2], True
    ),
}


@pytest.mark.parametrize("count", [16, 4096])
@pytest.mark.parametrize("update", UPDATES.values(), ids=UPDATES)
def test_a_small_update_takes_memory_for_its_terms_alone(device, update, count):
    ours, torchs = torch.zeros(2, 1 << 21, 4, device=device)
    index, terms = (
        torch.arange(count, device=device) // 2 * 1001,
        torch.ones(count, 4, device=device),
    )
    update(torchs, index, terms)
    with (
        vsum.use_exact_reductions(),
        profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as run,
    ):
        update(ours, index, terms)
    taken = [max(each.cpu_memory_usage, each.device_memory_usage) for each in run.events()]
    assert max(taken) <= 4096 + 400 * count
    assert torch.equal(ours, torchs)


def sampling(mode, outside):
    def forward(x):
        generator = torch.Generator().manual_seed(0)
        grid = torch.randn(1, *x.shape[2:], x.ndim - 2, generator=generator) / 2
        return functional.grid_sample(x, grid.to(x), mode, outside, align_corners=False)

    return forward


# name: (a forward function, its input's shape, a grid's elements for each of the input's places)
FEW_CHANNELS = {
    "enlarging": (
        partial(functional.interpolate, scale_factor=2.5, mode="linear"),
        (1, 1, 300_001),
        0,
    ),
    "pooling": (partial(functional.avg_pool1d, kernel_size=5, stride=2), (1, 2, 300_001), 0),
    "max pooling": (partial(functional.max_pool1d, kernel_size=3, stride=1), (1, 1, 300_001), 0),
    "padding": (partial(functional.pad, pad=[200, 9], mode="reflect"), (2, 1, 300_001), 0),
    "linear samples": (sampling("bilinear", "reflection"), (1, 1, 500, 700), 2),
    "cubic samples": (sampling("bicubic", "border"), (1, 3, 300, 400), 2),
    "samples of a volume": (sampling("bilinear", "zeros"), (1, 1, 50, 60, 70), 3),
}


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=name_of)
@pytest.mark.parametrize("kind", FEW_CHANNELS)
def test_one_signal_or_image_takes_no_more_memory_than_it_has(kind, dtype):
    forward, shape, axes = FEW_CHANNELS[kind]

    def gradient_on(device):
        x = noise(math.prod(shape), dtype, binades=8).view(shape).to(device).requires_grad_()
        y = forward(x)
        gradient = noise(y.numel(), dtype, seed=1, binades=8).view_as(y).to(device)
        torch.cuda.reset_peak_memory_stats()
        with vsum.use_exact_reductions():
            (result,) = torch.autograd.grad(y, x, gradient, retain_graph=True)
        grid_bytes = axes * x.nbytes // shape[1]
        results = x.nbytes + grid_bytes
        scratch = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() - grid_bytes
        return result, scratch, 2 * results + y.nbytes

    ours, scratch, tensors = gradient_on("cuda")
    assert scratch <= tensors
    assert_same_bits(ours, gradient_on("cpu")[0])


# The lines, and the targets and terms of each.
LINES = [(3000, 8, 2), (700, 100, 130), (40, 3073, 900), (9, 9001, 3000), (1, 700_001, 200_000)]


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
@pytest.mark.parametrize("sizes", [*LINES, (64, 20_000, 1)], ids=str)
def test_elements_along_lines_on_both_devices(sizes, dtype):
    (lines, targets, count), generator = sizes, torch.Generator().manual_seed(0)
    x = noise(lines * targets, dtype, binades=8).view(lines, targets)
    terms = noise(lines * count, dtype, seed=1, binades=8).view(lines, count)
    index = torch.randint(targets, terms.shape, generator=generator)
    terms[::3, 1:-1:4], terms[::3, 2::4] = torch.finfo(dtype).max / 8, -torch.finfo(dtype).max / 8
    index[:, 2::4] = index[:, 1:-1:4]
    with vsum.use_exact_reductions():
        right = x.scatter_add(1, index, terms)
        for add in torch.scatter_add, torch.Tensor.scatter_add_:
            assert_same_bits(add(x.cuda(), 1, index.cuda(), terms.cuda()), right)


def unaligned(x):
    buffer = bytearray(x.nbytes + 1)
    return torch.frombuffer(buffer, dtype=x.dtype, offset=1).view(x.shape).copy_(x)


@pytest.mark.parametrize("dtype", [*FLOATS, torch.complex64])
def test_unaligned_data(dtype):
    def results(place):
        x, table, out = place(data), place(data[:4]), place(data[0])
        index = place(torch.arange(30) % 3)
        parameter = data.clone()
        parameter.grad = place(data)
        return [
            x.sum(),
            x[::2].mean(0),
            x.var(1),
            x.norm(),
            torch.sum(x, 0, out=out),
            vsum.sum(x),
            *torch._foreach_norm([x, x]),
            torch.ops.vsum.sum(x, place(data[0, :1])),
            table.index_add(0, index, x),
            table.index_add_(0, index, x).clone(),
            table.scatter_add_(0, index[:, None].expand(30, 5), x).clone(),
            table.index_put_((index,), x, accumulate=True),
            vsum.clip_grad_norm_(parameter, 1),
            parameter.grad,
        ]

    data = noise(150, binades=4).view(30, 5).to(dtype)
    with vsum.use_exact_reductions(), every_warning() as texts:
        for pair in zip(results(unaligned), results(torch.clone), strict=True):
            assert_same_bits(pair[0].clone(), pair[1])
    assert not texts


@pytest.mark.parametrize("count", [3, 3000, 300_000])
@pytest.mark.parametrize("padding", [-1, 5, 99])
@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_a_padding_index_outside_the_table(device, dtype, padding, count):
    index = torch.tensor([4, padding, 0], dtype=dtype, device=device).repeat(count // 3)
    with vsum.use_exact_reductions(), every_warning() as texts:
        gradient = torch.ops.aten.embedding_dense_backward(
            torch.ones(count, 8, device=device), index, 5, padding, False
        )
    assert not texts
    assert gradient.tolist() == [[count // 3] * 8, *[[0] * 8] * 3, [count // 3] * 8]


@pytest.mark.gpu
@pytest.mark.parametrize(("rows", "count"), [(5, 3), (5, 300_000), (1 << 20, 3)])
def test_a_negative_index_in_deterministic_mode(rows, count):
    index = torch.tensor([-1, rows - 1, -rows], device="cuda").repeat(count // 3)
    x, terms = torch.zeros(rows, 8, device="cuda"), torch.ones(count, 8, device="cuda")
    torch.use_deterministic_algorithms(True)
    try:
        torchs = x.index_add(0, index, terms)
        with vsum.use_exact_reductions():
            assert torch.equal(x.index_add(0, index, terms), torchs)
    finally:
        torch.use_deterministic_algorithms(False)
