"""What a reduction may use: no copy of its input, little memory, and few launches."""

import re
from functools import partial
from pathlib import Path

import pytest
import torch

import vsum
from tests.support.commands import python
from tests.support.functions import (
    call,
    name_of,
    shapes_of,
)
from tests.support.tensors import noise, op_sum

MIB = 2**20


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
from tests.torch.test_resources import peak_kib, views_of_ones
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
        lambda: vsum.mean(x, where=mask),
        lambda: vsum.var_mean(x.T, 1, where=mask[:, None]),
        lambda: vsum.std(views[3]),
        lambda: vsum.nanmean(views[3], 0),
        lambda: vsum.vector_norm(x, 1, where=mask),
        lambda: vsum.sum(pairs.conj(), 1, where=mask[:, None]),
        lambda: vsum.get_total_norm([x.T, views[5], pairs.conj()]),
    ]


@pytest.mark.gpu
def test_extra_memory_on_cuda():
    for each in large_calls("cuda"):
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        result = each()
        size = sum(part.nbytes for part in (result if isinstance(result, tuple) else [result]))
        assert torch.cuda.max_memory_allocated() - before <= 4 * MIB + size + 8192
        del result


def test_extra_memory_on_the_cpu():
    program = """
import torch
from tests.torch.test_resources import large_calls, peak_kib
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


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int16], ids=name_of)
def test_at_most_two_launches(dtype):
    for x, dim in shapes_of(noise(2**21, dtype, "cuda")):
        for function in ("mean", "dot", "var", "nanmean"):
            assert 1 <= launches(lambda f=function, x=x, dim=dim: call(f, x, dim)) <= 2
        assert 1 <= launches(partial(vsum.std_mean, x, dim, where=x > 0)) <= 2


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
    assert launches(lambda: vsum.clip_grad_norm_(parameters, 1.0)) == 2


@pytest.mark.gpu
def test_launches_of_an_accumulator():
    accumulator, x = vsum.Accumulator("cuda"), noise(1_000_000, device="cuda")
    batches = x, x[::2], x.split(1000)
    assert [launches(lambda b=batch: accumulator.add(b)) for batch in batches] == [1, 1, 5]
