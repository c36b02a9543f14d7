"""Turning the switch on and off."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import vsum
from tests.support.commands import python
from tests.support.switch import OPERATORS, every_warning

EXACT = 2**60 + 2**8
TERMS = [2.0**60, 2.0**7, 2.0**-60]  # just over a tie, which any order of float64 sums misses


def is_exact(device="cpu"):
    return torch.tensor(TERMS, dtype=torch.float64, device=device).sum().item() == EXACT


def test_the_setting_and_its_with(device):
    assert (vsum.are_exact_reductions_enabled(), is_exact(device)) == (False, False)
    vsum.use_exact_reductions()
    vsum.use_exact_reductions(True)
    assert (vsum.are_exact_reductions_enabled(), is_exact(device)) == (True, True)
    with vsum.use_exact_reductions(False):
        assert (vsum.are_exact_reductions_enabled(), is_exact(device)) == (False, False)
        with pytest.raises(KeyError), vsum.use_exact_reductions():
            raise KeyError
        assert not is_exact(device)
    assert is_exact(device)
    vsum.use_exact_reductions(mode=False)
    assert not is_exact(device)


@pytest.mark.parametrize("mode", [1, None, "off"])
def test_the_mode_is_a_bool(mode):
    with pytest.raises(TypeError, match=r"vsum: mode is a .*; use True or False"):
        vsum.use_exact_reductions(mode)
    assert not vsum.are_exact_reductions_enabled()


def test_off_leaves_the_dispatcher_as_it_was():
    def state():
        dumps = (torch._C._dispatch_dump, torch._C._dispatch_dump_table)
        return [dump(name) for name in OPERATORS for dump in dumps]

    before = state()
    assert not any("vsum" in each for each in before)
    with every_warning() as texts, vsum.use_exact_reductions():
        assert state() != before
    assert (state(), texts) == (before, [])


def test_the_cuda_kernels_can_be_registered_without_a_device():
    before = torch._C._dispatch_dump_table("aten::index_add_")
    torch.ops.vsum._set_switch(True, True)
    try:
        during = torch._C._dispatch_dump_table("aten::index_add_")
    finally:
        torch.ops.vsum._set_switch(False, False)
    assert "\nCUDA: registered by vsum" in during
    assert torch._C._dispatch_dump_table("aten::index_add_") == before


def test_another_librarys_kernel_gets_what_vsum_leaves():
    whole = torch.arange(3)
    for answer in (7, 8):
        with every_warning(), torch.library._scoped_library("aten", "IMPL") as library:
            library.impl("dot", lambda x, y, answer=answer: torch.tensor(answer), "CPU")
            with vsum.use_exact_reductions():
                assert (whole.dot(whole), whole.float().dot(whole.float())) == (answer, 5)
            assert whole.float().dot(whole.float()) == answer
    with vsum.use_exact_reductions():
        assert whole.dot(whole) == 5


@pytest.mark.parametrize("there_before", [False, True])
def test_a_library_that_comes_and_goes_with_a_fallback(there_before):
    """As torch.backends.python_native does."""

    def register():
        fallback = torch.library.get_kernel("aten::scatter_add", "CPU")
        libraries.append(torch.library.Library("aten", "IMPL"))
        libraries[-1].impl("scatter_add", fallback.call_boxed, "CPU", with_keyset=True)

    def check():
        index, terms = torch.zeros(3).long(), torch.tensor(TERMS, dtype=torch.float64)
        assert index.scatter_add(0, index, index + 1).tolist() == [3, 0, 0]  # which is torch's
        total = torch.zeros_like(terms).scatter_add(0, index, terms)[0].item()
        assert (total == EXACT) == vsum.are_exact_reductions_enabled()

    libraries = []
    with every_warning():
        if there_before:
            register()
        for _ in range(2):
            with vsum.use_exact_reductions():
                while libraries:
                    libraries.pop()._destroy()
                check()
                register()
                check()
            check()
        libraries.pop()._destroy()
    check()


def test_two_threads_blocks_do_not_undo_each_other():
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        blocks = [pool.submit(vsum.use_exact_reductions).result() for pool in (first, second)]
        for pool, block in zip((first, second), blocks, strict=True):
            pool.submit(block.__enter__).result()
        first.submit(blocks[0].__exit__).result()
        assert is_exact()
        second.submit(blocks[1].__exit__).result()
        assert not is_exact()


def test_blocks_that_end_out_of_order_in_one_thread():
    def task():
        with vsum.use_exact_reductions():
            yield
            yield is_exact()

    tasks = task(), task()
    assert [next(each) for each in tasks] == [None, None]
    assert [list(each) for each in tasks] == [[True], [True]]
    assert not is_exact()


def test_a_block_ends_the_calls_within_it():
    vsum.use_exact_reductions()
    with vsum.use_exact_reductions(False):
        for i in range(9):
            vsum.use_exact_reductions(i % 2 == 1)
        assert len(vsum._switch._requests) <= 5
    assert is_exact()


@pytest.mark.slow
def test_a_fork_during_a_change():
    program = """
import os, signal, threading, torch, torch._dynamo, vsum
def toggle():
    while not done.is_set():
        vsum.use_exact_reductions(not vsum.are_exact_reductions_enabled())
        done.wait(0.001)
done = threading.Event()
vsum.use_exact_reductions()
threading.Thread(target=toggle).start()
for _ in range(12):
    done.wait(0.01)
    if not (child := os.fork()):
        signal.alarm(20)
        vsum.use_exact_reductions(False)
        vsum.use_exact_reductions()
        os._exit(torch.tensor([1e30, 1, -1e30]).sum().item() != 1)
    print(os.waitpid(child, 0)[1])
done.set()
"""
    assert python("-c", program).stdout.split() == ["0"] * 12


def test_every_thread_follows_the_setting(device):
    with ThreadPoolExecutor(1) as pool:
        assert not pool.submit(is_exact, device).result()
        with vsum.use_exact_reductions():
            assert pool.submit(is_exact, device).result()


def test_toggling_while_other_threads_compute(device):
    x, index = torch.ones(20_000, device=device), torch.arange(20_000, device=device) % 2
    done = threading.Event()

    def compute():
        rounds = 0
        while not done.is_set() or not rounds:
            assert x.sum() == index.sum() * 2 == 20_000
            assert x.new_zeros(2).index_add_(0, index, x).tolist() == [10_000] * 2
            assert x.new_zeros(2).index_put_((index,), x).tolist() == [1] * 2
            rounds += 1

    def toggle():
        for i in range(60):
            vsum.use_exact_reductions(i % 2 == 0)

    with ThreadPoolExecutor(4) as pool:
        computing = [pool.submit(compute) for _ in range(2)]
        try:
            for toggling in [pool.submit(toggle) for _ in range(2)]:
                toggling.result()
        finally:
            done.set()
        for each in computing:
            each.result()
    assert (vsum.are_exact_reductions_enabled(), is_exact(device)) == (False, False)


def test_a_new_process_warns_once_for_each_kind_and_exits_while_on():
    program = """
import warnings, torch, vsum
warnings.simplefilter("always")
assert "vsum" not in torch._C._dispatch_dump("aten::sum.dim_IntList")
x = torch.ones(3)
for _ in range(2):
    vsum.use_exact_reductions(False)
    vsum.use_exact_reductions()
    x.norm(3), x.norm(4), x.var(correction=0.5), x.std(correction=1.5)
"""
    printed = python("-c", program).stderr
    assert printed.count("Warning: vsum: this") == 2
    assert "verrid" not in printed
