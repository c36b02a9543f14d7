"""What the machine code tells of cards that are not at hand: what fits, and how much is fp64."""

import re
from collections import defaultdict, namedtuple

import pytest

from tests.support.commands import ROOT, need, run
from vsum._loader import has_cuda
from vsum._paths import CSRC, LIBRARY

pytestmark = pytest.mark.skipif(not has_cuda(), reason="built without nvcc")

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
# A scatter's redo keeps a total there. Up to this much, the driver need not grow the stack.
MOST_SCATTER_STACK_BYTES = 1024

Card = namedtuple("Card", "capability gb_per_s loads kib_per_sm blocks_per_sm")
TUNING = (CSRC / "cuda/tuning.cuh").read_text()
THREADS = int(re.search(r"kThreads = (\d+);", TUNING)[1])
CARDS = [Card(*map(int, row.split(","))) for row in re.findall(r"^ +\{(.*)\},", TUNING, re.M)]


def rows_for(capability):
    """Those that such a card might take, whatever its bandwidth."""
    rows = [card for card in CARDS if card.capability <= capability]
    return rows[: [card.gb_per_s for card in rows].index(0) + 1]


Use = namedtuple("Use", "registers stack shared")


@pytest.fixture(scope="module")
def kernels():
    """architecture: {name: Use}"""
    report = run(need("cuobjdump"), "--dump-resource-usage", LIBRARY).stdout
    found = defaultdict(dict)
    for part in report.split("arch = sm_")[1:]:
        for name, *used in re.findall(
            r"Function (\w+):\s+REG:(\d+) STACK:(\d+) SHARED:(\d+)", part
        ):
            found[int(re.match(r"\d+", part)[0])][name] = Use(*map(int, used))
    assert found
    return found


def kernels_for(kernels, capability):
    usable = [arch for arch in kernels if capability // 10 * 10 <= arch <= capability]
    if not usable:
        pytest.skip("the library has no machine code for this card")
    return kernels[max(usable)]


def blocks_that_fit(use, capability):
    shared_kib, most_threads = LIMITS[capability]
    return min(
        most_threads // THREADS,
        REGISTERS_PER_SM // (THREADS * (use.registers + -use.registers % REGISTER_STEP)),
        1024 * shared_kib // (use.shared + RESERVED_SHARED_BYTES),
    )


def test_every_row_is_some_cards():
    assert {card for capability in LIMITS for card in rows_for(capability)} == set(CARDS)


def test_every_rows_blocks_hold_its_bytes_in_flight():
    for card in CARDS:
        assert 1024 * card.kib_per_sm <= card.blocks_per_sm * THREADS * card.loads * 16, card


@pytest.mark.parametrize("capability", LIMITS)
def test_every_rows_blocks_fit_an_sm(kernels, capability):
    """The leaderboard's file trusts the table, where the library asks the runtime."""
    sums = {n: use for n, use in kernels_for(kernels, capability).items() if "sum_kernel" in n}
    assert {re.search(r"\d(F32|BF16|F16)E", name)[1] for name in sums} == {"F32", "BF16", "F16"}
    for card in rows_for(capability):
        for name, use in sums.items():
            assert blocks_that_fit(use, capability) >= card.blocks_per_sm, name


@pytest.mark.parametrize("capability", LIMITS)
def test_every_kernel_fits_every_card(kernels, capability):
    """Two blocks hide each other's barriers. A T4 has shared memory for only one of the largest."""
    found = kernels_for(kernels, capability)
    assert found.keys() == kernels[max(kernels)].keys()
    for name, use in found.items():
        assert blocks_that_fit(use, capability) >= (1 if capability == 75 else 2), name
        assert use.stack <= (MOST_SCATTER_STACK_BYTES if "scatter" in name else MOST_STACK_BYTES), (
            name
        )


def test_no_multiplication_may_be_fused_into_an_addition():
    """ptxas may fuse those that name no rounding, and would then not run the host's arithmetic."""
    ptx = run(need("cuobjdump"), "--dump-ptx", LIBRARY).stdout
    if ".entry" not in ptx:
        pytest.skip("the library has no PTX")
    assert "mul.rn.f64" in ptx
    assert not re.findall(r"\bmul\.f(?:32|64)\b", ptx)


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
