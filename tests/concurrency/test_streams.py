"""Streams, and the threads that use them."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import vsum
from tests.support.commands import need, python, run
from tests.support.tensors import assert_holds, held, noise, op_sum
from vsum._oracle import bits, expected_bits

SIZE = 2**22


def constants(count):
    return [torch.full((SIZE,), i + 1.0, device="cuda") for i in range(count)]


def race_streams(streams, launches):
    """Each stream sums its own constant, all at once."""
    inputs = constants(len(streams))
    outs = torch.zeros(len(streams), launches, device="cuda")
    op_sum(inputs[0])
    with held(streams):
        for launch in range(launches):
            for stream, x, out in zip(streams, inputs, outs, strict=True):
                with torch.cuda.stream(stream):
                    torch.ops.vsum.sum(x, out[launch])
    assert outs.tolist() == [[SIZE * (i + 1)] * launches for i in range(len(streams))]


@pytest.mark.gpu
def test_work_stays_on_the_current_stream():
    stream, x = torch.cuda.Stream(), constants(1)[0]
    with torch.cuda.stream(stream):
        vsum.sum(x.fill_(1))
        with held([stream], 0.2):
            result = vsum.sum(x.fill_(3))
    assert result.item() == 3 * SIZE


@pytest.mark.gpu
@pytest.mark.parametrize("count", [2, 8])
def test_overlapping_streams(count):
    race_streams([torch.cuda.Stream() for _ in range(count)], launches=100)


@pytest.mark.gpu
def test_more_streams_than_keep_a_workspace():
    program = """
from tests.support.raw_streams import raw_streams
from tests.concurrency.test_streams import race_streams
with raw_streams(300) as streams:
    race_streams(streams, launches=2)
    race_streams(streams[-8:], launches=50)
"""
    assert python("-c", program).returncode == 0


def test_many_threads(device):
    inputs = [noise(300_000, device=device, seed=seed) for seed in range(8)]
    shared = vsum.Accumulator(device)

    def work(x):
        results = [vsum.sum(x) for _ in range(30)]
        for _ in range(30):
            shared.add(x)
        return {bits(result) for result in results}

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, inputs)) == [{expected_bits(x)} for x in inputs]
    assert_holds(shared, *inputs, times=30)


def test_threads_share_a_stream_for_calls_of_several_launches(device):
    """A list's total, and the outputs in doubt, wait in the workspace between launches."""

    def work(i):
        members = [torch.tensor([side * i], device=device) for side in (3.0, 4.0)]
        members[0] = members[0].half()  # two types take launches of their own
        rows = torch.zeros(10 * i, 5000, device=device)  # too long for the small kernel
        rows[:, :3] = 1
        rows[-1, :3] = torch.tensor([2.0**100, i, -(2.0**100)])
        results = [(vsum.get_total_norm(members), vsum.sum(rows, 1)) for _ in range(300)]
        norms, sums = (torch.stack(each).unique(dim=0) for each in zip(*results, strict=True))
        return norms.tolist(), sums.tolist()

    with ThreadPoolExecutor(8) as pool:
        got = list(pool.map(work, range(1, 9)))
    assert got == [([5 * i], [[3] * (10 * i - 1) + [i]]) for i in range(1, 9)]


@pytest.mark.gpu
def test_threads_with_a_stream_each():
    inputs, streams = constants(8), [torch.cuda.Stream() for _ in range(8)]
    outs = torch.zeros(8, 50, device="cuda")
    op_sum(inputs[0])

    def work(i):
        with torch.cuda.stream(streams[i]):
            for out in outs[i]:
                torch.ops.vsum.sum(inputs[i], out)

    with held(streams), ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert outs.tolist() == [[SIZE * (i + 1)] * 50 for i in range(8)]


@pytest.mark.gpu
@pytest.mark.stress  # it fills the card, so it must run alone
def test_a_first_call_while_torch_caches_all_memory():
    """Workspaces and kernels take memory from the driver, which then has none."""
    program = """
import torch, vsum
x = torch.ones(512, 8192, device="cuda")
def fill_the_cache():
    hoard, size = [], 2**34
    while size >= 2**20:
        try:
            hoard.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
        except torch.OutOfMemoryError:
            size //= 2
index, statistics = torch.zeros(512, dtype=torch.int64, device="cuda"), vsum.Statistics((), "cuda")
calls = [
    vsum.sum,
    lambda x: vsum.index_add(x, 0, index, x)[0, 0],
    lambda x: vsum.index_add(x[:, :2], 0, index, x[:, :2])[0, 0],
    lambda x: vsum.sum(x, 0)[0],
    vsum.vector_norm,
    vsum.var,
    vsum.nanmean,
    lambda x: vsum.dot(x, x, dim=1)[0],
    lambda x: statistics.add(x) or statistics.sum(),
]
for call in calls:
    fill_the_cache()
    assert torch.cuda.mem_get_info()[0] < 2**23
    print(int(call(x)))
"""
    results = list(map(int, python("-c", program).stdout.split()))
    assert results == [2**22, 513, 513, 512, 2048, 0, 1, 8192, 2**22]


@pytest.mark.gpu
def test_a_full_queue_on_one_stream_does_not_hold_up_another():
    """A launch blocks once its stream's queue is full, and its thread then holds vsum's locks."""
    x, blocked, free = torch.ones(64, 64, device="cuda"), torch.cuda.Stream(), torch.cuda.Stream()

    def work(stream, calls):
        with torch.cuda.stream(stream):
            total = vsum.Accumulator("cuda")
            for _ in range(calls):
                total.add(vsum.sum(x, 1))
            return total.result()

    work(blocked, 1), work(free, 1)
    with ThreadPoolExecutor(1) as pool, held([blocked], 4):
        flood = pool.submit(work, blocked, 3000)
        time.sleep(1)
        mine = work(free, 2)
        assert not flood.done()
    torch.cuda.synchronize()
    assert (mine.item(), flood.result().item()) == (2 * 4096, 3000 * 4096)


@pytest.mark.gpu
def test_a_replaced_allocator(tmp_path):
    (tmp_path / "plain.cu").write_text("""
extern "C" void *take(size_t size, int, void *) { void *p; cudaMalloc(&p, size); return p; }
extern "C" void give(void *p, size_t, int, void *) { cudaFree(p); }
""")
    run(need("nvcc"), "-shared", "-Xcompiler=-fPIC", "plain.cu", "-o", "plain.so", cwd=tmp_path)
    program = """
import torch, vsum
from torch.cuda import memory
memory.change_current_allocator(memory.CUDAPluggableAllocator("./plain.so", "take", "give"))
print(int(vsum.sum(torch.ones(9, device="cuda"))))
"""
    assert python("-c", program, cwd=tmp_path).stdout == "9\n"


@pytest.mark.gpu
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_a_tensor_on_another_gpu():
    x = torch.tensor([2.0, 3.0, 4.0], device="cuda:1")
    accumulator = vsum.Accumulator("cuda:0")
    with torch.cuda.device(0):
        for result in (op_sum(x), vsum.sum(x)):
            assert (result.item(), result.device, torch.cuda.current_device()) == (9, x.device, 0)
        accumulator.add(x)
    assert accumulator.result().item() == 9
