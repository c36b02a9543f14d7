"""Tests that can fail: break the code on purpose, and see the suite notice. `make mutants`."""

import shutil

import pytest
import torch
from filelock import FileLock

from .cuda_suite import SMALLER, copy_sources, make
from .helpers import ROOT, need, python, run

# name: (file, right, wrong)
CONTROL = ("core/round.h", "The one rounding", "The only rounding")  # harmless, so it must pass
CPU = {
    "control": CONTROL,
    "drain bound": ("cpu/adder.c", "> VSUM_BIN_CAPACITY) vsum", "> 2 * VSUM_BIN_CAPACITY) vsum"),
    "lane bound": ("cpu/adder.c", "LANE_GROWTH_BITS > VSUM", "LANE_GROWTH_BITS > 1 + VSUM"),
    "sticky bit": ("core/round.h", "aligned >> 1 | sticky", "aligned >> 1 | (sticky & 0)"),
    "far sticky bit": ("core/finish.h", "head.inexact = rest || ", "head.inexact = "),
    "far borrow": ("core/finish.h", " - (sign * rest < 0);", ";"),
    "remainder": ("core/finish.h", "*inexact |= left != 0;", "*inexact |= false;"),
    "ties to even": ("core/round.h", "leading.bits >> dropped & 1;", "1;"),
    "tail": ("cpu/walk_floats.c", "stage->values[stage->count++] = 0;", "--stage->count;"),
    "head of a share": ("cpu/walk_floats.c", "terms.place, terms.begin);", "terms.place, 0);"),
    "floating-point mode": ("cpu/team.c", "_MM_MASK_MASK | (mode & _MM_EXCEPT_MASK)", "mode"),
    "error bound": ("cpu/vector_certify.h", "e.slack * 0x1p-52", "e.slack * 0x1p-54"),
    "grain": ("cpu/vector_certify.h", "(-to.precision)", "(8 - to.precision)"),
    "underflow": ("cpu/vector_certify.h", "(e.least < TINY)", "(e.least < 0)"),
    "error of a mean": ("cpu/vector_certify.h", "error * (2 / divisor)", "error * 0"),
    "error of a root": ("cpu/vector_certify.h", "sum.error * inverse + ", ""),
    "reach of an interval": ("cpu/vector_certify.h", "doubt + size * 0x1p-51", "doubt"),
    "sign of a zero": ("cpu/vector_certify.h", "(reach < size)", "(reach < INFINITY)"),
    "slack of a merge": ("cpu/vector_estimates.h", "a.slack += b.slack;", ""),
    "copies": ("cpu/estimate.c", "i = 0; i < copies;", "i = 1; i < copies;"),
    "least bf16": ("cpu/vector_estimates.h", "i < 4 && packed;", "i < 3 && packed;"),
    "last lanes": ("cpu/vector_estimates.h", "lane_numbers() >= ", "lane_numbers() > "),
    "long integers": ("cpu/vector_loops.h", "(values < 0x1p53)", "(values < 0x1p54)"),
    "tiny products": ("cpu/vector_loops.h", "< 0x1p-960", "< 0x1p-1000"),
    "room in a lane": ("cpu/walk_doubles.c", "ilogb(size) + 1;", "ilogb(size) - 1;"),
    "largest size": ("cpu/walk_doubles.c", "SIZE 0x1p1020", "SIZE 0x1p1023"),
}
# The C suite alone must notice these.
CUDA = {
    "drain bound": ("cuda/f32/kernel.cuh", "= VSUM_BIN_CAPACITY /", "= 2 * VSUM_BIN_CAPACITY /"),
    "register bound": ("cuda/f32/batch_sum.cuh", "<kCount> <= 53", "<kCount> <= 54"),
    "one-tile bound": ("cuda/f32/one_tile.cuh", "Type, kCount>(range)", "Type, 4>(range)"),
    "highest bin in use": ("cuda/f32/bins.cuh", "~(~1U << top)", "~(~0U << top)"),
    "lowest bin in use": ("cuda/f32/bins.cuh", "& ~0U << vsum_bin_of", "& ~1U << vsum_bin_of"),
    "bin of the rest": ("cuda/f32/bins.cuh", "max(top - 2, 0)", "max(top - 1, 0)"),
    "split's unit": ("core/split.h", ">= split.shift;", ">= split.shift - 1;"),
    "split's top": ("core/split.h", "<= VSUM_SPLIT_MOST_FIELD &&", "<= 252 &&"),
    "split's bottom": ("core/split.h", "? VSUM_SPLIT_LEAST_FIELD :", "? 21 :"),
    "sticky bit": CPU["sticky bit"],
    "far sticky bit": ("core/round.h", " | (next >= 0);", ";"),
    "far borrow": ("core/round.h", "part[2] - (part[3] < 0)", "part[2]"),
    "head": ("cuda/sources/dense.cuh", "(thread < head)", "(thread + 1 < head)"),
    "tail": ("cuda/sources/dense.cuh", "from_end < tail", "from_end + 1 < tail"),
    "mask of a run": ("cuda/sources/masked.cuh", "(left < kPerVector)", "(left + 1 < kPerVector)"),
    "end of a fold": ("cuda/sources/gathered.cuh", "room -= 4 *", "room -= 3 *"),
    "member of a list": ("cuda/sources/list.cuh", "[middle] <= tile", "[middle] < tile"),
    "total of a list": ("cuda/list_sum.cuh", "job_.ending, true)", "job_.ending, false)"),
    "lone launch of a list": ("cuda/list_sum.cuh", " && !has_added_)", ")"),
    "gaps in a list": ("core/layout.h", "strides[d] != count", "strides[d] < count"),
    "repeats in a list": ("cuda/member.cuh", "&& std::abs(times) == 1 &&", "&&"),
    "room for repeats": ("cuda/finish/sink.cuh", "times != 1 ? 2 : 0", "0"),
    "workspace reset": ("cuda/join/f32.cuh", "(shared, 0)", "(shared, 1 << kArrivalBits)"),
    "counter reset": ("cuda/join/queue.cuh", "counter, other_draws)", "counter, other_draws + 1)"),
    "window's bottom": ("core/window.h", "bottom >= unit &&", "bottom >= unit - 1 &&"),
    "window's top": ("core/window.h", "top <= unit +", "top <= unit + 2 +"),
    "lowest window": ("core/window.h", "? least : -1074", "? least : -1075"),
    "highest window": ("core/window.h", "= 1022 - 52", "= 1024 - 52"),
    "window's capacity": ("cuda/wide/kernel.cuh", "< VSUM_WINDOW_B", "< 4 * VSUM_WINDOW_B"),
    "window's move": ("cuda/wide/window.cuh", "empty();\n    unit_ =", "unit_ ="),
    "level of a product's rest": ("cuda/wide/window.cuh", "kLevels - 2,", "kLevels - 3,"),
    "low word": ("cuda/wide/window.cuh", "<uint32_t>(bits), 1U)", "<uint32_t>(bits), 0U)"),
    "long carry": ("cuda/join/cells.cuh", "== ~flip) cell += stride;", "== ~flip) break;"),
    "rounding down": ("core/directed.h", "vsum_fma_down(x, 1, y)", "x + y"),
    "rounding up": ("core/directed.h", "vsum_fma_up(x, 1, y)", "x + y"),
    "slack of a mean": ("core/bounds.h", "? 0x1p-48 : 0}", "? 0 : 0}"),
    "slack of a root": ("core/bounds.h", "per_2q, slack);", "per_2q, 0);"),
    "slack of a quick root": ("core/bounds.h", "? root * (1 + 0x1p-40)", "? root"),
    "width of a quick root": ("core/bounds.h", "low * (1 + 0x1p-40)", "low * 2"),
    "repeats of bounds": ("core/bounds.h", "test.repeats != 1", "test.repeats > 2"),
    "room for a row's repeats": ("cuda/groups/exact.cuh", "repeats ? 3 : 1", "1"),
    "flags of bounds": ("cuda/finish/bounded.cuh", " || !vsum_is_finite(total)", ""),
    "doubt of a team": ("cuda/groups/small.cuh", "place()] = doubt;", "place()] = false;"),
    "next span": ("cuda/groups/few_terms.cuh", "min(high + 1, 0)", "min(high + 1, -1)"),
    "base of a span": ("cuda/groups/few_terms.cuh", "(low <= 0)", "(low < 0)"),
    "top of a span": ("cuda/groups/few_terms.cuh", "low >= kSpanLimbs", "low >= kSpanLimbs - 1"),
    "rest of a span": ("cuda/groups/few_terms.cuh", "rest = span.digit(found);", "rest = 1;"),
    "sign of a zero": ("core/bounds.h", ">> 63 ? sign | bits", ">> 63 && bits ? sign | bits"),
    "doubts counted": ("cuda/groups/doubts.cuh", ") <= kListedDoubts)", ") < kListedDoubts)"),
    "doubts listed": ("cuda/groups/exact.cuh", "doubts <= kListed", "doubts <= 1 + kListed"),
    "doubts marked": ("cuda/groups/doubts.cuh", "outputs() > 1)", "outputs() > 2)"),
    "lone doubt": ("cuda/groups/doubts.cuh", "outputs() > 1)", "outputs() > 0)"),
    "doubts forgotten": ("cuda/groups/doubts.cuh", "x < kListedDoubts", "x + 1 < kListedDoubts"),
    "levels of a short redo": ("cuda/groups/exact_terms.cuh", "level >= 0;", "level > 0;"),
    "exact slots": ("cuda/groups/exact_terms.cuh", "low != sum.high", "low > sum.high"),
    "splits' totals": ("cuda/groups/doubts.cuh", "int w = 0;", "int w = 1;"),
    "last split": ("cuda/groups/certify.cuh", "(split < groups", "(split + 1 < groups"),
    "ragged ends": ("cuda/groups/reader.cuh", "ragged && !groups.split()", "ragged"),
    "wrap of a packed row": ("cuda/groups/packed.cuh", "i : i - length]", "i : 0]"),
    "packed rows": ("cuda/groups/packed.cuh", "(last < rows", "(last + 1 < rows"),
}
POOL = {
    "control": CONTROL,
    "shared workspace": ("cuda/pool.c", "from->owners[i] == id", "from->owners[i] <= ~0ULL"),
}


def test_every_pattern_matches_its_source_once():
    counts = {
        (file, right): (ROOT / "csrc" / file).read_text().count(right)
        for file, right, _ in (*CPU.values(), *CUDA.values(), *POOL.values())
    }
    assert counts == dict.fromkeys(counts, 1)


def mutate(folder, file, right, wrong):
    source = folder / "csrc" / file
    assert source.read_text().count(right) == 1
    source.write_text(source.read_text().replace(right, wrong))


@pytest.mark.stress
@pytest.mark.parametrize(
    ("selection", "mutation"),
    [pytest.param("portable or cpu or c_program", m, id=f"cpu: {name}") for name, m in CPU.items()]
    + [
        pytest.param("overlapping", m, id=f"pool: {name}", marks=pytest.mark.gpu)
        for name, m in POOL.items()
    ],
)
def test_the_suite_notices(tmp_path, selection, mutation):
    for folder in ("bench", "cmake", "csrc", "python", "tests"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    for name in ("CMakeLists.txt", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    mutate(tmp_path, *mutation)

    build = ["make", "WERROR=", "OUT=../python/vsum/_lib"]
    if selection == "overlapping":
        arch = "{}.{}".format(*torch.cuda.get_device_capability())
        run(*build, cwd=tmp_path / "csrc", env={"TORCH_CUDA_ARCH_LIST": arch})
    else:
        run(*build, "NVCC=", cwd=tmp_path / "csrc")
    names = ("c", "values", "layouts", "streams", "properties")
    files = [f"tests/test_{name}.py" for name in names]
    done = python(
        *("-m", "pytest", "-x", "--tb=line", "-k", selection, *files),
        cwd=tmp_path,
        env={"PYTHONPATH": str(tmp_path / "python")},
        check=False,
    )
    print(*(line for line in done.stdout.splitlines() if line.startswith("FAILED")))
    assert done.returncode == (0 if mutation is CONTROL else 1), done.stdout[-3000:]


@pytest.fixture(scope="session", params=["emulated", pytest.param("card", marks=pytest.mark.gpu)])
def built(request, tmp_path_factory):
    """One sound build of the C suite, which all of xdist's workers share, and its settings."""
    settings = []
    if request.param == "card":
        settings = [f"NVCC={need('nvcc')}", "ARCH={}{}".format(*torch.cuda.get_device_capability())]
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if hasattr(request.config, "workerinput") else base) / request.param
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            copy_sources(folder)
        make(folder, *settings)
    return folder, settings


@pytest.mark.stress
def test_the_c_suite_passes_unmutated(built):
    assert run(built[0] / "program", env=SMALLER).stdout == "cuda passed\n"


@pytest.mark.stress
@pytest.mark.parametrize("name", CUDA)
def test_the_c_suite_notices(tmp_path, built, name):
    sound, settings = built
    folder = shutil.copytree(sound, tmp_path / "mutant")
    mutate(folder, *CUDA[name])
    done = run(make(folder, *settings), env=SMALLER, check=False)
    print(done.stderr)
    assert ": failed: " in done.stderr
