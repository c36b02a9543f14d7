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

Card = namedtuple("Card", "capability gb_per_s loads kib_per_sm blocks_per_sm")
TUNING = (CSRC / "cuda/tuning.cuh").read_text()
THREADS = int(re.search(r"kThreads = (\d+);", TUNING)[1])
CARDS = [Card(*map(int, row.split(","))) for row in re.findall(r"^ +\{(.*)\},", TUNING, re.M)]


def rows_for(capability):
    """Those that such a card might take, whatever its bandwidth."""
    rows = [card for card in CARDS if card.capability <= capability]
    return rows[: [card.gb_per_s for card in rows].index(0) + 1]


@pytest.fixture(scope="module")
def sum_kernels():
    """architecture: {name: (registers, bytes of shared memory)}"""
    report = run(need("cuobjdump"), "--dump-resource-usage", LIBRARY).stdout
    kernels = defaultdict(dict)
    for part in report.split("arch = sm_")[1:]:
        for name, *used in re.findall(r"(\w*sum_kernel\w*):\s+REG:(\d+) .*SHARED:(\d+)", part):
            kernels[int(re.match(r"\d+", part)[0])][name] = tuple(map(int, used))
    assert kernels
    return kernels


def test_every_row_is_some_cards():
    assert {card for capability in LIMITS for card in rows_for(capability)} == set(CARDS)


def test_every_rows_blocks_hold_its_bytes_in_flight():
    for card in CARDS:
        assert 1024 * card.kib_per_sm <= card.blocks_per_sm * THREADS * card.loads * 16, card


@pytest.mark.parametrize("capability", LIMITS)
def test_every_rows_blocks_fit_an_sm(sum_kernels, capability):
    usable = [arch for arch in sum_kernels if capability // 10 * 10 <= arch <= capability]
    if not usable:
        pytest.skip("the library has no machine code for this card")
    kernels = sum_kernels[max(usable)]
    assert {re.search(r"\d(F32|BF16|F16)E", name)[1] for name in kernels} == {"F32", "BF16", "F16"}
    shared_kib, most_threads = LIMITS[capability]
    for card in rows_for(capability):
        threads = card.blocks_per_sm * THREADS
        assert threads <= most_threads
        for name, (registers, shared) in kernels.items():
            assert threads * (registers + -registers % REGISTER_STEP) <= REGISTERS_PER_SM, name
            assert card.blocks_per_sm * (shared + RESERVED_SHARED_BYTES) <= 1024 * shared_kib, name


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
