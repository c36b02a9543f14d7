"""What a reduction may use: no copy of its input, little memory, few launches, and no wait."""

import random

import pytest
import torch

import vsum
from bench.oracle import expected
from tests.support.commands import python
from tests.support.functions import (
    FUNCTIONS,
    Data,
    assert_same_bits,
    name_of,
    norm_of_list,
    operands,
)
from tests.support.tensors import held, noise

MIB = 2**20


def call(function, x, dim):
    return getattr(vsum, function)(*operands(function, x, x), dim=dim)


def large_calls(device):
    """Calls on views of 16 MiB, whose results are small."""
    x = torch.ones(2**11, 2**11, device=device)
    pairs, mask = x.view(torch.complex64), torch.ones(2**11, dtype=torch.bool, device=device)
    views = [x, x.T, x[:, ::2], torch._neg_view(x), x.view(torch.float64), x.view(torch.bfloat16)]
    views += [x.view(torch.int32), x.view(4, -1), x.view(-1, 4)]
    calls = [
        lambda function=function, view=view, dim=dim: call(function, view, dim)
        for function in ("mean", "dot")
        for view in views
        for dim in (None, 0, 1)
        if dim is None or view.shape[dim] > 4
    ]
    return [
        *calls,
        lambda: vsum.sum(pairs, 0),
        lambda: vsum.sum(pairs.conj(), 1),
        lambda: vsum.sum(x.view(torch.float8_e5m2), 1),
        lambda: vsum.vector_norm(pairs.conj()),
        lambda: vsum.vector_norm(x, dim=0),
        lambda: vsum.dot(x, mask),
        lambda: vsum.get_total_norm([x.T, views[5], pairs.conj()]),
    ]


@pytest.mark.gpu
def test_extra_memory_on_cuda():
    for each in large_calls("cuda"):
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        result = each()
        assert torch.cuda.max_memory_allocated() - before <= 4 * MIB + result.nbytes + 8192
        del result


def test_extra_memory_on_the_cpu():
    program = """
import torch
from tests.numerics.test_family_resources import large_calls
from tests.numerics.test_layouts import peak_kib
torch.set_num_threads(2)
calls = large_calls("cpu")
before = peak_kib()
for each in calls:
    each()
reduced = peak_kib()
torch.ones(2**22)
print(reduced - before, peak_kib() - reduced)
"""
    by_reductions, by_a_copy = map(int, python("-c", program).stdout.split())
    assert by_reductions < 4096 < by_a_copy


def launches(work):
    """Kernels, copies and fills on the device."""
    work()
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        work()
        torch.cuda.synchronize()
    return sum(event.device_type.name == "CUDA" for event in profile.events())


def shapes_of(x):
    """Views of 2^21 elements, each with the dimensions to reduce."""
    return [
        (x, None),
        (x.view(2, -1), 1),
        (x.view(-1, 4), 0),
        (x.view(-1, 1024), 1),
        (x.view(-1, 1024), 0),
        (x.view(-1, 128)[:, 1:], 1),
        (x.view(32, 16, -1), (0, 2)),
    ]


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int16], ids=name_of)
def test_at_most_two_launches(dtype):
    for x, dim in shapes_of(noise(2**21, dtype, "cuda")):
        for function in ("mean", "dot"):
            assert 1 <= launches(lambda f=function, x=x, dim=dim: call(f, x, dim)) <= 2


@pytest.mark.gpu
@pytest.mark.parametrize("dim", [0, 1])
def test_a_small_job_is_one_launch(dim):
    x = noise(100 * 100, device="cuda").view(100, 100)
    assert launches(lambda: vsum.sum(x, dim)) == 1


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=name_of)
def test_a_list_takes_few_launches(dtype):
    parameters = [torch.zeros(768 * (1 + i % 4), dtype=dtype, device="cuda") for i in range(148)]
    for parameter in parameters:
        parameter.grad = torch.ones_like(parameter)
    assert launches(lambda: vsum.get_total_norm(parameters)) == 1
    assert launches(lambda: vsum.clip_grad_norm_(parameters, 1.0)) <= 12


def hard_rows(function, dtype, seed):
    data = Data(random.Random(seed), function, dtype, dtype)
    return data.rows("mixed", (2048, 1024)).flatten()


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=name_of)
@pytest.mark.parametrize("function", FUNCTIONS)
def test_capture(function, dtype):
    x, graph = torch.zeros(2**21, dtype=dtype, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = [call(function, *work) for work in shapes_of(x)]
    for seed in range(2):
        x.copy_(hard_rows(function, dtype, seed))
        graph.replay()
        for result, (view, dim) in zip(results, shapes_of(x), strict=True):
            assert_same_bits(result, call(function, view, dim))
    rows = x.cpu().view(-1, 1024)
    assert_same_bits(results[3], expected(function, *operands(function, rows, rows), dim=1))


def gradients_of_three_types():
    dtypes = [torch.float32, torch.bfloat16, torch.float64] * 3
    parameters = [torch.zeros(1000 * i, dtype=t, device="cuda") for i, t in enumerate(dtypes)]
    for parameter in parameters:
        parameter.grad = noise(len(parameter), parameter.dtype, "cuda")
    return parameters, [parameter.grad for parameter in parameters]


@pytest.mark.gpu
def test_capture_of_clipping_and_a_float64_total():
    parameters, gradients = gradients_of_three_types()
    before = [gradient.clone() for gradient in gradients]
    total, graph = vsum.Accumulator("cuda", dtype=torch.float64), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        total.add(gradients)
        result, norm = total.result(), vsum.clip_grad_norm_(parameters, 1.0)
    graph.replay()
    assert_same_bits(norm, norm_of_list(before))
    assert_same_bits(result, expected("sum", torch.cat([t.cpu().double() for t in before])))
    assert norm_of_list(gradients).item() == pytest.approx(1, rel=0.01)


@pytest.mark.gpu
def test_nothing_waits_for_the_device():
    def work():
        for each in inputs:
            for function in FUNCTIONS:
                for view, dim in shapes_of(each):
                    call(function, view, dim)
        vsum.clip_grad_norm_(parameters, 1.0)

    inputs = [noise(2**21, dtype, "cuda") for dtype in (torch.float32, torch.float64)]
    parameters, _ = gradients_of_three_types()
    work()  # loading a kernel may wait, and so may the allocator's first request
    with held([torch.cuda.current_stream()], seconds=0.5):
        work()
