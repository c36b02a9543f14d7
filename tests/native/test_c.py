"""The C ABI, from C."""

import pytest

from tests.support.c_programs import (
    CSRC,
    FLAGS,
    PARTS,
    SANITIZE,
    build_cpu_test,
    build_cuda_test,
    for_cpu,
    with_clang_sanitizers,
)
from tests.support.commands import need, run

FEWER = {"VSUM_TEST_CASES": "120"}  # of each size, where a sanitizer or qemu slows them


def test_the_header_stands_alone(tmp_path):
    (tmp_path / "vsum.h").write_bytes((CSRC / "include/vsum.h").read_bytes())
    (tmp_path / "use.c").write_text('#include "vsum.h"\nvsum_state state;\n')
    assert not run(need("gcc"), *FLAGS[:-2], "-fsyntax-only", tmp_path / "use.c").stderr


def test_a_c_program_links_the_library_without_torch(tmp_path):
    program = build_cpu_test(tmp_path)
    assert "portable passed" in run(program).stdout
    libraries = [line.split()[0] for line in run("ldd", program).stdout.splitlines()]
    assert not [
        name for name in libraries if name.startswith(("libtorch", "libc10", "libcuda", "libnv"))
    ]


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_under_sanitizers(compiler):
    build = with_clang_sanitizers() if compiler == "clang" else for_cpu(compiler, SANITIZE)
    assert "portable passed" in run(build.make(), env=FEWER).stdout


@pytest.mark.slow
def test_on_aarch64():
    program = for_cpu("aarch64-linux-gnu-gcc", "-O3 -static").make()
    assert run(need("qemu-aarch64"), program, env=FEWER).stdout == "portable passed\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "passed"),
    [("Nehalem", "portable passed\n"), ("Haswell", "portable passed\navx2 passed\n")],
)
def test_an_older_processor_takes_only_the_paths_it_has(tmp_path, model, passed):
    program = build_cpu_test(tmp_path)
    briefly = {"VSUM_TEST_CASES": "48", "VSUM_TEST_SCALE": "1000"}
    assert run(need("qemu-x86_64"), "-cpu", model, program, env=briefly).stdout == passed


@pytest.mark.slow
def test_cuda_refuses_bad_workspaces(tmp_path):
    done = run(build_cuda_test(tmp_path), env={"CUDA_VISIBLE_DEVICES": ""})
    assert "workspace checks passed" in done.stdout


@pytest.mark.gpu
@pytest.mark.parametrize("part", PARTS)
def test_cuda(tmp_path, part):
    assert run(build_cuda_test(tmp_path), env=part, timeout=1800).stdout == "cuda passed\n"
