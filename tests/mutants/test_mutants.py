"""Tests that can fail: break the code on purpose, and see the suite notice. `make mutants`."""

import shutil

import pytest
import torch
from filelock import FileLock

from tests.mutants.cpu import CONTROL, CPU
from tests.mutants.cuda import CUDA, POOL
from tests.support.commands import ROOT, need, python, run
from tests.support.cuda_suite import SMALLER, copy_sources, make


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
    files = ["tests/native/test_c.py", "tests/concurrency/test_streams.py"]
    files += [f"tests/numerics/test_{name}.py" for name in ("values", "layouts", "properties")]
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
