"""Threads that share an Accumulator, and forks beside them."""

import contextlib
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.distributed as dist

import vsum
from tests.support.commands import python


@contextlib.contextmanager
def meanwhile(*calls):
    """Another thread makes the calls, round and round, until the block ends."""
    done = threading.Event()

    def work():
        while not done.is_set():
            for call in calls:
                call()

    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        try:
            yield
        finally:
            done.set()
        working.result()


def holding(value, device):
    accumulator = vsum.Accumulator(device)
    accumulator.add(torch.tensor(value, device=device))
    return accumulator


def words(accumulator):
    return tuple(accumulator.state_dict()["words"].tolist())


def test_no_reader_sees_a_torn_total(device):
    """Most words change each time the total crosses zero."""
    shared, half = holding(0.25, device), torch.tensor(0.5, device=device)
    whole, minus_half = {words(holding(value, device)) for value in (0.25, -0.25)}, -half
    with meanwhile(lambda: shared.add(minus_half), lambda: shared.add(half)):
        assert {words(shared) for _ in range(20_000)} <= whole


def test_reset_and_load_are_one_step(device):
    shared, saved = vsum.Accumulator(device), holding(-0.5, device).state_dict()
    nothing = vsum.Accumulator(device)
    # Each merge writes back what it read. TorchScript makes them with no pause for the GIL.
    script = torch.jit.CompilationUnit("""
def merge_often(state: Tensor, other: Tensor):
    for _ in range(1000):
        torch.ops.vsum._merge(state, other)
""")
    with meanwhile(lambda: script.merge_often(shared._state, nothing._state)):
        for _ in range(5000 if device == "cpu" else 50):
            shared.load_state_dict(saved)
            assert shared.result().item() == -0.5
            shared.reset()
            assert shared.result().item() == 0


@pytest.mark.parametrize("there", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_list_is_added_in_one_step(device, there):
    """On CUDA, tensors of two types take two launches."""
    shared, reader = vsum.Accumulator(device), vsum.Accumulator(there)
    pair = [torch.ones(3, device=device), -torch.ones(3, device=there, dtype=torch.bfloat16)]
    with meanwhile(lambda: shared.add(pair)):
        for _ in range(500):
            reader.merge(shared)
            assert (shared.result().item(), reader.result().item()) == (0, 0)


def test_all_reduce_loses_no_addition():
    shared, one, count = vsum.Accumulator(), torch.ones(1), itertools.count()
    dist.init_process_group("fake", rank=0, world_size=1, store=dist.HashStore())
    try:
        with meanwhile(lambda: shared.add(one), lambda: next(count)):
            for _ in range(1000):
                shared.all_reduce()
    finally:
        dist.destroy_process_group()
    assert shared.result().item() == next(count) > 0


@pytest.mark.slow
def test_a_child_of_a_fork_finds_the_total_whole_and_unlocked():
    program = """
import os, signal, torch
from tests.concurrency.test_threads import holding, meanwhile
shared, half = holding(0.25, "cpu"), torch.tensor(0.5)
minus_half = -half
with meanwhile(lambda: shared.add(minus_half), lambda: shared.add(half)):
    for _ in range(200):
        if not (child := os.fork()):
            signal.alarm(60)  # ends a child that hangs
            os._exit(abs(shared.result().item()) != 0.25)
        assert os.waitpid(child, 0)[1] == 0
print("passed")
"""
    assert python("-c", program).stdout == "passed\n"
