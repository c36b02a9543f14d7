"""What the machine code tells of cards that are not at hand: what fits, and how much is fp64."""

import os
import re
from collections import namedtuple

import pytest

from tests.support.commands import ROOT, need, python, run
from tests.support.kernels import compile_into, covering, entries_in
from vsum._kernel_cache import common_kernels
from vsum._paths import CSRC

# From the CUDA C++ Programming Guide. capability: (KiB of shared memory, threads) for each SM
LIMITS = {
    75: (64, 1024),
    80: (164, 2048),
    86: (100, 1536),
    87: (164, 1536),
    89: (100, 1536),
    90: (228, 2048),
    100: (228, 2048),
    103: (228, 2048),
    110: (228, 1536),
    120: (100, 1536),
    121: (100, 1536),
}
REGISTERS_PER_SM, REGISTER_STEP, RESERVED_SHARED_BYTES = 65536, 8, 1024
MOST_STACK_BYTES = 128  # a few registers may spill outside the loops
# Some engines keep a total there. Up to this much, the driver need not grow the stack.
MOST_REDO_STACK_BYTES = 1024

Card = namedtuple("Card", "capability gb_per_s loads kib_per_sm blocks_per_sm")
TUNING = (CSRC / "cuda/plan/card.h").read_text()
THREADS = 1 << int(re.search(r"kThreadBits = (\d+)", (CSRC / "cuda/params/block.h").read_text())[1])
CARDS = [Card(*map(int, row.split(","))) for row in re.findall(r"^ +\{(.*)\},", TUNING, re.M)]


def rows_for(capability):
    """Those that such a card might take, whatever its bandwidth."""
    rows = [card for card in CARDS if card.capability <= capability]
    return rows[: [card.gb_per_s for card in rows].index(0) + 1]


Use = namedtuple("Use", "registers stack shared")


def uses_in(cache):
    """kernel: Use"""
    found = {}
    for entry in entries_in(cache):
        (cache / "code").write_bytes(entry.code)
        report = run(need("cuobjdump"), "--dump-resource-usage", cache / "code").stdout
        (used,) = re.findall(r"REG:(\d+) STACK:(\d+) SHARED:(\d+)", report)
        found[entry.kernel] = Use(*map(int, used))
    return found


def compiled(cache, capability, kernels, nvrtc=None):
    assert set(compile_into(cache, capability, kernels, nvrtc)) == {"success, kept"}
    return cache


def blocks_that_fit(use, capability, threads=THREADS):
    shared_kib, most_threads = LIMITS[capability]
    return min(
        most_threads // threads,
        REGISTERS_PER_SM // (threads * (use.registers + -use.registers % REGISTER_STEP)),
        1024 * shared_kib // (use.shared + RESERVED_SHARED_BYTES),
    )


def test_every_row_is_some_cards():
    assert {card for capability in LIMITS for card in rows_for(capability)} == set(CARDS)


def test_every_rows_blocks_hold_its_bytes_in_flight():
    for card in CARDS:
        assert 1024 * card.kib_per_sm <= card.blocks_per_sm * THREADS * card.loads * 16, card


@pytest.mark.slow
@pytest.mark.parametrize("capability", LIMITS)
def test_every_rows_blocks_fit_an_sm(tmp_path, capability):
    """The leaderboard's file and the library's plans both trust the table."""
    kernels = [kernel for kernel in covering(capability) if "sum_kernel" in kernel]
    sums = uses_in(compiled(tmp_path, capability, kernels))
    assert {re.search(r"TypeOf<(\d)>", kernel)[1] for kernel in sums} == {"1", "3", "4"}
    for card in rows_for(capability):
        for kernel, use in sums.items():
            assert blocks_that_fit(use, capability) >= card.blocks_per_sm, kernel


def assert_all_fit(cache, capability, kernels):
    """Two blocks hide each other's barriers. A T4 has shared memory for only one of the largest."""
    uses = uses_in(cache)
    assert uses.keys() == set(kernels)
    for kernel, use in uses.items():
        redoes = re.search("scatter|fused|map|cumsum|product", kernel)
        most_stack = MOST_REDO_STACK_BYTES if redoes else MOST_STACK_BYTES
        threads = 128 if "product::tiles" in kernel else THREADS
        assert blocks_that_fit(use, capability, threads) >= (1 if capability == 75 else 2), kernel
        assert use.stack <= most_stack, kernel


@pytest.mark.slow
def test_the_command_compiles_every_common_kernel_and_each_fits_an_h100(tmp_path):
    env = {"TORCH_EXTENSIONS_DIR": str(tmp_path), "CUDA_VISIBLE_DEVICES": ""}
    assert "for sm_90" in python("-m", "vsum", "compile", "H100", env=env, timeout=1800).stdout
    assert_all_fit(tmp_path, 90, common_kernels(90))


@pytest.mark.slow
@pytest.mark.parametrize("capability", [75, max(LIMITS)])
def test_every_family_fits_the_oldest_and_the_newest_card(tmp_path, capability):
    kernels = covering(capability)
    assert_all_fit(compiled(tmp_path, capability, kernels), capability, kernels)


@pytest.mark.slow
def test_every_family_compiles_with_the_oldest_nvrtc(tmp_path):
    """torch 2.10 for CUDA 12.6 brings it, and .ci/run installs it."""
    nvrtc = ROOT / "build/nvrtc-12.6/nvidia/cuda_nvrtc/lib/libnvrtc.so.12"
    if not nvrtc.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("NVRTC 12.6 is not installed")
    kernels = covering(90)
    assert_all_fit(compiled(tmp_path, 90, kernels, nvrtc), 90, kernels)
    assert all("NVRTC 12.6 " in entry.recipe for entry in entries_in(tmp_path))


@pytest.mark.slow
def test_no_multiplication_may_be_fused_into_an_addition(tmp_path):
    """ptxas may fuse those that name no rounding, and would then not run the host's arithmetic."""
    cache = compiled(tmp_path, 91, covering(91))  # no card has this capability, so it gets PTX
    ptx = "".join(entry.code.decode() for entry in entries_in(cache))
    assert "mul.rn.f64" in ptx
    assert not re.findall(r"\bmul\.f(?:32|64)\b", ptx)


@pytest.mark.slow
def test_the_librarys_own_declarations_are_the_drivers(tmp_path):
    program, includes = ROOT / "tests/programs/driver_names.c", (f"-I{CSRC}", f"-I{CSRC}/include")
    assert not run(need("nvcc"), *includes, "-c", program, cwd=tmp_path).stderr


@pytest.mark.slow
@pytest.mark.parametrize("arch", ["sm_75", "sm_89", "sm_120"])
def test_slow_fp64_takes_at_most_two_instructions_for_five_elements(tmp_path, arch):
    if arch not in run(need("nvcc"), "--list-gpu-code").stdout.split():
        pytest.skip("this nvcc does not know the card")
    cubin, probe = tmp_path / "probe.cubin", ROOT / "tests/programs/batch_probe.cu"
    includes = f"-I{CSRC}", f"-I{CSRC}/include"
    run(need("nvcc"), "-std=c++17", f"-arch={arch}", *includes, "-cubin", probe, "-o", cubin)
    parts = re.split(r"^\.text\.(\w+):", run(need("nvdisasm"), "-c", cubin).stdout, flags=re.M)
    counts = {
        name: len(re.findall(r"\sD(?:ADD|MUL|FMA|SETP|MNMX)\b|\s\S+\.F64\b", code))
        for name, code in zip(parts[1::2], parts[2::2], strict=True)
    }
    print(counts)
    assert counts["fast_fp32"] >= 2 * 16  # a conversion and an addition each, so both are counted
    for name, elements in {"slow_fp32": 16, "slow_bf16": 32, "slow_fp16": 32}.items():
        assert 0 < counts[name] <= 0.4 * elements, name
