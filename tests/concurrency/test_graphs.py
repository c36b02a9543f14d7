"""CUDA graphs, and the rule that lets a call into one: it never waits for the device."""

import random

import pytest
import torch

import vsum
from tests.concurrency.test_streams import SIZE, constants
from tests.support.commands import python
from tests.support.functions import (
    CHIEF_VARIANTS,
    FUNCTIONS,
    Data,
    assert_same_bits,
    call,
    name_of,
    norm_of_list,
    operands,
    oracle,
    shapes_of,
)
from tests.support.tensors import held, mixed_tensors, noise
from vsum._oracle import bits, expected, expected_bits


@pytest.mark.gpu
def test_no_call_waits_for_the_device():
    x, out = noise(SIZE, device="cuda"), torch.empty(1, device="cuda")
    accumulator, other, on_cpu = (
        vsum.Accumulator("cuda"),
        vsum.Accumulator("cuda"),
        vsum.Accumulator(),
    )

    def everything():
        torch.ops.vsum.sum(x, out)
        vsum.sum(x[::2])
        accumulator.reset()
        for batch in (x, [x, x], iter([x])):
            accumulator.add(batch)
        accumulator.merge(other)
        accumulator.merge(on_cpu)
        return accumulator.result()

    everything()  # CUDA loads each kernel at its first launch, and may wait to do so
    with held([torch.cuda.current_stream()]):
        result = everything()
    assert bits(result) == expected_bits(4 * x)


def gradients_of_three_types():
    dtypes = [torch.float32, torch.bfloat16, torch.float64] * 3
    parameters = [torch.zeros(1000 * i, dtype=t, device="cuda") for i, t in enumerate(dtypes)]
    for parameter in parameters:
        parameter.grad = noise(len(parameter), parameter.dtype, "cuda")
    return parameters, [parameter.grad for parameter in parameters]


@pytest.mark.gpu
def test_nothing_waits_for_the_device():
    def work():
        for each in inputs:
            for function in FUNCTIONS + CHIEF_VARIANTS:
                for view, dim in shapes_of(each):
                    call(function, view, dim)
        vsum.clip_grad_norm_(parameters, 1.0)

    inputs = [noise(2**21, dtype, "cuda") for dtype in (torch.float32, torch.float64)]
    parameters, _ = gradients_of_three_types()
    work()  # loading a kernel may wait, and so may the allocator's first request
    with held([torch.cuda.current_stream()], seconds=0.5):
        work()


@pytest.mark.gpu
def test_capture_as_the_first_call():
    program = """
import torch, vsum
small, large = torch.ones(4096, device="cuda"), torch.ones(2**22, device="cuda")
out, graph = torch.empty(1, device="cuda"), torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    results = torch.ops.vsum.sum(small, out), vsum.sum(large)
for value in (2, 3):
    small.fill_(value), large.fill_(value)
    graph.replay()
    print(*(int(result) for result in results))
"""
    assert python("-c", program).stdout.split() == ["8192", str(2**23), "12288", str(3 * 2**22)]


def hard_rows(function, dtype, seed):
    data = Data(random.Random(seed), function, dtype, dtype)
    return data.rows("mixed", (2048, 1024)).flatten()


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=name_of)
@pytest.mark.parametrize("function", FUNCTIONS + CHIEF_VARIANTS)
def test_capture_of_every_function(function, dtype):
    x, graph = torch.zeros(2**21, dtype=dtype, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = [call(function, *work) for work in shapes_of(x)]
    for seed in range(2):
        x.copy_(hard_rows(function, dtype, seed))
        graph.replay()
        for result, (view, dim) in zip(results, shapes_of(x), strict=True):
            assert_same_bits(result, call(function, view, dim))
    rows = x.cpu().view(-1, 1024)
    assert_same_bits(results[3], oracle(function, *operands(function, rows, rows), dim=1))


@pytest.mark.gpu
def test_capture_of_gradients_and_of_complex_statistics():
    def work():
        leaf, pairs = x.detach().requires_grad_(), x.view(torch.complex64)
        results = *vsum.std_mean(leaf, 1, where=x > 0), vsum.nanmean(leaf, 1)
        (gradient,) = torch.autograd.grad(results, leaf, [x[:, 0]] * 3)
        return gradient, vsum.var(pairs, 0), vsum.nanmean(pairs.conj(), 1)

    x, graph = noise(64 * 500, device="cuda").view(64, 500), torch.cuda.CUDAGraph()
    work()
    with torch.cuda.graph(graph):
        results = work()
    x.copy_(noise(64 * 500, seed=1).view(64, 500))
    graph.replay()
    for pair in zip(results, work(), strict=True):
        assert_same_bits(*pair)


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
def test_capture_of_an_accumulator():
    tensors = mixed_tensors(30, "cuda")
    accumulator, graph = vsum.Accumulator("cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        accumulator.add(tensors)
        accumulator.add(iter(tensors))
        result = accumulator.result()
    tensors[0].fill_(77)
    graph.replay()
    graph.replay()
    assert bits(result) == expected_bits(4 * torch.cat([t.float() for t in tensors]))


@pytest.mark.gpu
def test_a_move_between_devices_is_refused_in_a_capture(device):
    here, there = torch.ones(3, device="cuda"), torch.ones(3)
    accumulator, graph = vsum.Accumulator(device), torch.cuda.CUDAGraph()
    afar, nearby = vsum.Accumulator("cpu" if device == "cuda" else "cuda"), vsum.Accumulator("cuda")
    afar.add(there)
    moved = there.cuda()
    with torch.cuda.graph(graph):
        for batch in ([here, there], [there, here], iter([here, there])):
            with pytest.raises(RuntimeError, match=r"vsum: batch is on .*graph.*put both on"):
                accumulator.add(batch)
        with pytest.raises(RuntimeError, match=r"vsum: other is on .*graph.*put both on"):
            accumulator.merge(afar)
        nearby.add([here, moved])
    graph.replay()
    assert (accumulator.result().item(), nearby.result().item()) == (0, 6)


@pytest.mark.gpu
def test_a_new_stream_beside_a_capture():
    """Another thread's first call allocates a workspace, which must not end the capture."""
    program = """
import threading, torch, vsum
x, out = torch.ones(2**22, device="cuda"), torch.zeros(2, device="cuda")
graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
def beside():
    with torch.cuda.stream(side):
        torch.ops.vsum.sum(x, out[1])
with torch.cuda.graph(graph):
    torch.ops.vsum.sum(x, out[0])
    thread = threading.Thread(target=beside)
    thread.start(), thread.join()
graph.replay()
torch.cuda.synchronize()
print(*out.int().tolist())
"""
    assert python("-c", program).stdout.split() == [str(2**22)] * 2


@pytest.mark.gpu
def test_graphs_from_one_stream_replay_together():
    inputs, streams = constants(4), [torch.cuda.Stream() for _ in range(4)]
    capturing, graphs = torch.cuda.Stream(), [torch.cuda.CUDAGraph() for _ in inputs]
    accumulators = [vsum.Accumulator("cuda") for _ in inputs]
    for graph, x, accumulator in zip(graphs, inputs, accumulators, strict=True):
        with torch.cuda.graph(graph, stream=capturing):
            for _ in range(5):
                accumulator.add(vsum.sum(x))
        graph.replay()
    with held(streams):
        for _ in range(19):
            for stream, graph in zip(streams, graphs, strict=True):
                with torch.cuda.stream(stream):
                    graph.replay()
    assert [a.result().item() for a in accumulators] == [100 * SIZE * (i + 1) for i in range(4)]
