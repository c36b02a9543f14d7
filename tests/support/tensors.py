"""Seeded tensors, the comparison of their sums with the oracle, and control of who sums them."""

import contextlib

import torch

import vsum
from vsum._loader import library
from vsum._oracle import bits, exact_total, round_total

INPUT_TYPES = [torch.float32, torch.bfloat16, torch.float16]
RESULT_TYPES = [torch.float32, torch.float64]
INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def op_sum(x, dtype=torch.float32):
    """Through the out form, into a value that no test expects."""
    return torch.ops.vsum.sum(x, torch.full((1,), -12345.678, dtype=dtype, device=x.device))


def assert_exact(x, total=None):
    """Both forms and both result types give the oracle's bits. `total` saves it a long sum."""
    total = total or exact_total(x)
    for dtype in RESULT_TYPES:
        expected = round_total(*total, dtype)
        assert hex(bits(op_sum(x, dtype))) == hex(expected)
        assert hex(bits(vsum.sum(x, dtype=dtype))) == hex(expected)


def assert_holds(accumulator, *tensors, times=1):
    joined = torch.cat([t.detach().float().cpu().reshape(-1) for t in tensors])
    total, specials = exact_total(joined)
    for dtype in RESULT_TYPES:
        right = round_total(times * total, specials, dtype)
        assert hex(bits(accumulator.result(dtype))) == hex(right)


def from_bits(patterns, dtype=torch.float32, device="cpu"):
    integers = torch.as_tensor(patterns, dtype=torch.int64).to(INTEGERS[dtype.itemsize])
    return integers.view(dtype).to(device)


def noise(size, dtype=torch.float32, device="cpu", seed=0, binades=12):
    """Full significands, close enough by default that an fp64 result shows every bit."""
    generator = torch.Generator().manual_seed(seed)
    powers = torch.randint(-binades // 2, binades // 2, (size,), generator=generator)
    signs = torch.randint(2, (size,), generator=generator) * 2 - 1
    values = (1 + torch.rand(size, generator=generator)) * signs * 2.0**powers
    return values.to(device=device, dtype=dtype)


def hidden_under_giants(x, seed=0):
    """`x`, shuffled among values of every finite exponent and their negatives."""
    generator = torch.Generator().manual_seed(seed)
    limit = torch.tensor(torch.inf, dtype=x.dtype).view(INTEGERS[x.element_size()]).item()
    giants = from_bits(torch.randint(limit, (len(x),), generator=generator), x.dtype, x.device)
    return torch.cat([x, giants, -giants])[torch.randperm(3 * len(x), generator=generator)]


def mixed_tensors(count, device):
    """Of every type, and dense, strided, negated and empty."""
    views = [lambda x: x, lambda x: x[1:], torch._neg_view, lambda x: x[::3], lambda x: x[:0]]
    return [
        views[i % 5](noise(1 + i * 37 % 9001, INPUT_TYPES[i % 3], device, seed=i))
        for i in range(count)
    ]


_forced_shapes = [(0, 0)]


@contextlib.contextmanager
def workers(device, count, loads=0):
    """Splits the work over this many CPU threads or CUDA blocks."""
    threads = torch.get_num_threads()
    _forced_shapes.append((count, loads) if device == "cuda" else _forced_shapes[-1])
    try:
        if device == "cuda":
            library.vsum_private_cuda_force_shape(count, loads)
        else:
            torch.set_num_threads(min(count, 9))
        yield
    finally:
        torch.set_num_threads(threads)
        _forced_shapes.pop()
        library.vsum_private_cuda_force_shape(*_forced_shapes[-1])


@contextlib.contextmanager
def held(streams, seconds=1.0):
    """Keeps the streams from running until the block ends, so that what they are given overlaps.

    Fails if the hold ran out early, as it does if anything in the block waits for the device.
    """
    torch.cuda.synchronize()
    gate = torch.cuda.Stream(priority=-1)
    with torch.cuda.stream(gate):
        torch.cuda._sleep(int(seconds * 2e9))
    opened = gate.record_event()
    for stream in streams:
        stream.wait_event(opened)
    yield
    assert not opened.query(), "the streams were not held to the end"
    torch.cuda.synchronize()
