"""Tests that can fail: break the code on purpose, and see the suite notice. `make mutants`."""

import shutil

import pytest
import torch

from tests.mutants.cpu import CONTROL, CPU
from tests.mutants.cuda import CUDA, MAIN_USERS, POOL
from tests.mutants.cuda_scatter import CUDA_SCATTER
from tests.support.c_programs import CSRC, SMALLER, Build, emulated
from tests.support.commands import ROOT, need, python, run
from vsum._paths import LIBRARY, PACKAGE


def test_every_pattern_matches_its_source_once():
    counts = {
        (file, right): (CSRC / file).read_text().count(right)
        for file, right, _ in (
            *CPU.values(),
            *CUDA.values(),
            *CUDA_SCATTER.values(),
            *POOL.values(),
        )
    }
    assert counts == dict.fromkeys(counts, 1)


def mutate(tree, file, right, wrong):
    source = tree / "csrc" / file
    assert source.read_text().count(right) == 1
    source.write_text(source.read_text().replace(right, wrong))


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


def python_tests_pass(build, tree):
    """Runs the tests of the CPU's results, in a copy of the package with the tree's library."""
    package = shutil.copytree(PACKAGE, tree / "python/vsum")
    shutil.copy(build.make(LIBRARY.name, tree), package / "_lib")
    names = "values", "seams", "types", "layouts", "properties", "scatters"
    files = [f"tests/numerics/test_{name}.py" for name in names]
    files.append("tests/concurrency/test_streams.py")
    return pytest_passes("-o", f"pythonpath={package.parent}", "-k", "portable or cpu", *files)


@pytest.mark.stress
@pytest.mark.parametrize("name", CPU)
def test_the_cpu_tests_notice(tmp_path, name):
    build = Build("cpu.mk", CC=need("gcc"), FLAGS="-O2 -fPIC -fvisibility=hidden")
    build.copy_to(tmp_path)
    mutate(tmp_path, *CPU[name])
    passed = run_suite(build, tmp_path).returncode == 0
    assert (passed and python_tests_pass(build, tmp_path)) == (CPU[name] is CONTROL)


@pytest.mark.stress
@pytest.mark.gpu
@pytest.mark.parametrize("name", POOL)
def test_overlapping_streams_on_a_card_notice(tmp_path, name):
    """The mutant pool is loaded ahead of the library, so the binding calls it instead."""
    shutil.copytree(CSRC, tmp_path / "csrc")
    mutate(tmp_path, *POOL[name])
    pool = tmp_path / "pool.so"
    linking = f"-L{LIBRARY.parent}", f"-l:{LIBRARY.name}", f"-Xlinker=-rpath={LIBRARY.parent}"
    flags = "-shared", "-Xcompiler=-fPIC", "-Xlinker=--exclude-libs=ALL", "-Icsrc", "-Icsrc/include"
    run(need("nvcc"), *flags, "csrc/cuda/pool.c", *linking, "-o", pool, cwd=tmp_path)
    test = "tests/concurrency/test_streams.py::test_overlapping_streams"
    assert pytest_passes(test, env={"LD_PRELOAD": str(pool)}) == (POOL[name] is CONTROL)


@pytest.fixture(scope="session", params=[pytest.param("card", marks=pytest.mark.gpu), "emulated"])
def cuda_build(request):
    if request.param == "emulated":
        return emulated("-Og")  # a third less time to compile than -O1, and nearly as fast
    major, minor = torch.cuda.get_device_capability()
    # A third of the time for the largest file, where nvcc has it. At `max`, the kernels keep more
    # shared memory than a block may have.
    flags = "-Ofc mid" if "-Ofc" in run(need("nvcc"), "--help").stdout else ""
    return Build("cuda.mk", NVCC=need("nvcc"), ARCH=f"{major}{minor}", FLAGS=flags)


@pytest.mark.stress
def test_the_c_suite_passes_unmutated(cuda_build):
    assert run(cuda_build.make(), env=SMALLER).stdout == "cuda passed\n"


@pytest.mark.stress
@pytest.mark.parametrize("name", CUDA | CUDA_SCATTER)
def test_the_c_suite_notices(tmp_path, cuda_build, name):
    file, right, wrong = (CUDA | CUDA_SCATTER)[name]
    cuda_build.copy_to(tmp_path)
    mutate(tmp_path, file, right, wrong)
    if users := MAIN_USERS.get(file):
        objects = tmp_path / cuda_build.out
        for each in objects.rglob("*.cu.o"):
            each.touch()
        for user in users:
            (objects / f"csrc/cuda/{user}.cu.o").unlink()
        if ": failed: " in run_suite(cuda_build, tmp_path, env=SMALLER).stderr:
            return
        print(f"not noticed in {users} alone")
        (tmp_path / "csrc" / file).touch()
    assert ": failed: " in run_suite(cuda_build, tmp_path, env=SMALLER).stderr
