"""Tests that can fail: break the code on purpose, and see the suite notice. `make mutants`."""

import re
import shutil
import signal

import pytest

from tests.mutants.cache import CACHE
from tests.mutants.cpu import CONTROL, CPU
from tests.mutants.cuda import CUDA, POOL
from tests.mutants.cuda_scatter import CUDA_SCATTER
from tests.mutants.cumsum import CPU_CUMSUM, CUDA_CUMSUM
from tests.mutants.fused import FUSED
from tests.mutants.product import CPU_PRODUCT, CUDA_PRODUCT
from tests.support.c_programs import CSRC, SMALLER, Build, emulated, run_emulated
from tests.support.commands import ROOT, need, python, run
from vsum._paths import LIBRARY, PACKAGE

ON_CPU = CPU | CPU_CUMSUM | CPU_PRODUCT
ON_CUDA = CUDA | CUDA_SCATTER | CUDA_CUMSUM | CUDA_PRODUCT | FUSED


def test_every_pattern_matches_its_source_once():
    counts = {
        (file, right): (CSRC / file).read_text().count(right)
        for file, right, _ in (*ON_CPU.values(), *ON_CUDA.values(), *(POOL | CACHE).values())
    }
    assert counts == dict.fromkeys(counts, 1)


def mutate(tree, file, right, wrong):
    source = tree / "csrc" / file
    assert source.read_text().count(right) == 1
    source.write_text(source.read_text().replace(right, wrong))


def mutant_library(tree, *mutation):
    build = Build("cpu.mk", CC=need("gcc"), FLAGS="-O2 -fPIC -fvisibility=hidden")
    build.copy_to(tree)
    mutate(tree, *mutation)
    return build


def run_suite(build, tree, **options):
    """Compiles only what is out of date. The C suite stops at its first failure."""
    done = run(build.make(tree=tree), check=False, **options)
    print(done.stderr)
    return done


def pytest_passes(*arguments, **options):
    done = python("-m", "pytest", "-x", "--tb=line", *arguments, cwd=ROOT, check=False, **options)
    print(done.stdout[-3000:])
    assert done.returncode in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED), done.stderr
    return done.returncode == pytest.ExitCode.OK


def passes_with(build, tree, *arguments):
    """Runs them in a copy of the package that has the tree's library."""
    package = shutil.copytree(PACKAGE, tree / "python/vsum")
    shutil.copy(build.make(LIBRARY.name, tree), package / "_lib")
    return pytest_passes("-o", f"pythonpath={package.parent}", *arguments)


def python_tests_pass(build, tree):
    names = "values", "seams", "types", "layouts", "properties", "scatters"
    files = [f"tests/numerics/test_{name}.py" for name in names]
    files.append("tests/concurrency/test_streams.py")
    return passes_with(build, tree, "-k", "portable or cpu", *files)


@pytest.mark.stress
@pytest.mark.parametrize("name", ON_CPU)
def test_the_cpu_tests_notice(tmp_path, name):
    build = mutant_library(tmp_path, *ON_CPU[name])
    passed = run_suite(build, tmp_path).returncode == 0
    assert (passed and python_tests_pass(build, tmp_path)) == (ON_CPU[name] is CONTROL)


@pytest.mark.stress
@pytest.mark.parametrize("name", CACHE)
def test_the_tests_of_the_cache_notice(tmp_path, name):
    build = mutant_library(tmp_path, *CACHE[name])
    chosen = "tests/native/test_kernel_cache.py", "-k", "many_ranks or damaged or fills"
    assert passes_with(build, tmp_path, *chosen) == (CACHE[name] is CONTROL)


@pytest.mark.stress
@pytest.mark.gpu
@pytest.mark.parametrize("name", POOL)
def test_overlapping_streams_on_a_card_notice(tmp_path, name):
    """The mutant pool is loaded ahead of the library, so the binding calls it instead."""
    shutil.copytree(CSRC, tmp_path / "csrc")
    mutate(tmp_path, *POOL[name])
    pool = tmp_path / "pool.so"
    linking = f"-L{LIBRARY.parent}", f"-l:{LIBRARY.name}", f"-Wl,-rpath,{LIBRARY.parent}", "-ldl"
    flags = "-shared", "-fPIC", "-fvisibility=hidden", "-Icsrc", "-Icsrc/include"
    sources = "csrc/cuda/runtime/pool.c", "csrc/cuda/runtime/driver.c"
    run(need("gcc"), *flags, *sources, *linking, "-o", pool, cwd=tmp_path)
    test = "tests/concurrency/test_streams.py::test_overlapping_streams"
    assert pytest_passes(test, env={"LD_PRELOAD": str(pool)}) == (POOL[name] is CONTROL)


@pytest.fixture(params=[pytest.param("card", marks=pytest.mark.gpu), "emulated"])
def run_cuda_suite(request):
    """It compiles the kernels that it meets before its first failure."""

    def on_a_card(build, tree, settings=SMALLER, **options):
        env = settings | {"TORCH_EXTENSIONS_DIR": str(tree / build.out)}
        return run(build.make(tree=tree), env=env, timeout=1800, **options)

    return run_emulated if request.param == "emulated" else on_a_card


@pytest.mark.stress
def test_the_c_suite_passes_unmutated(run_cuda_suite):
    assert run_cuda_suite(emulated(), ROOT).stdout == "cuda passed\n"


def likely_part(name):
    """The part of the C suite to try before the whole, since each must compile its kernels."""
    file = ON_CUDA[name][0]
    if ":" in name:
        return name.split(":")[0]
    if re.search("bounds.h|biased|variance.h|directed", file):
        return "intervals"
    return "moments" if re.search("moments|counted|totals", file) else "bounds"


@pytest.mark.stress
@pytest.mark.parametrize("name", ON_CUDA)
def test_the_c_suite_notices(tmp_path, run_cuda_suite, name):
    emulated().copy_to(tmp_path)
    mutate(tmp_path, *ON_CUDA[name])
    for part in likely_part(name), "":
        settings = SMALLER | {"VSUM_TEST_ONLY": part}
        done = run_cuda_suite(emulated(), tmp_path, settings=settings, check=False)
        if done.returncode:
            break
    print(part, done.stderr)
    assert ": failed: " in done.stderr or done.returncode == -signal.SIGSEGV
    assert "did not compile" not in done.stderr
