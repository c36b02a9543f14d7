"""The build: its settings, and what it gives to C programs elsewhere."""

import re
import zipfile

import pytest

import vsum
from tests.support.c_programs import CSRC, build_cpu_test
from tests.support.commands import ROOT, need, python, run

pytestmark = pytest.mark.packaging

PROGRAM = """
#include <stdio.h>
#include <vsum.h>
int main(void) { return puts(vsum_version()) < 0; }
"""
PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(user C)
find_package(vsum {version} REQUIRED)
add_executable(program program.c)
target_link_libraries(program PRIVATE vsum::vsum)
"""
# For a build whose code is not tested, this takes a fifth of the time.
QUICK = {
    "CMAKE_BUILD_TYPE": "None",
    "SKBUILD_CMAKE_BUILD_TYPE": "None",
    "CFLAGS": "-Dalways_inline=",
}


def cmake(*arguments, **options):
    return run(need("cmake"), *arguments, **options)


def make(folder, *settings, **options):
    arguments = (f"CMAKE={need('cmake')}", f"OUT={folder}", *settings)
    return run("make", "-C", CSRC, *arguments, **options)


def run_with_cc(folder, include, library):
    (folder / "program.c").write_text(PROGRAM)
    link = (f"-L{library}", "-lvsum", f"-Wl,-rpath,{library}")
    run(need("cc"), "program.c", f"-I{include}", *link, "-o", "program", cwd=folder)
    return run(folder / "program").stdout.strip()


def test_a_common_variable_in_the_environment_does_not_move_the_build(tmp_path):
    commands = run("make", "--dry-run", cwd=CSRC, env={"OUT": str(tmp_path)}).stdout
    assert "../build/lib" in commands
    assert str(tmp_path) not in commands


def test_make_rebuilds_only_when_a_setting_changes(tmp_path):
    padded = "CFLAGS=-Dalways_inline= -Wpadded"
    assert "Building" in make(tmp_path, env=QUICK).stdout
    assert "Building" not in make(tmp_path, env=QUICK).stdout
    assert "-Werror" in make(tmp_path, padded, env=QUICK, check=False).stderr
    assert "warning:" in make(tmp_path, padded, "WERROR=", env=QUICK).stderr


def test_fast_math_in_cflags_is_undone(tmp_path):
    make(tmp_path, "CFLAGS=-Ofast -ffast-math -funsafe-math-optimizations")
    library = tmp_path / "libvsum.so"
    assert "portable passed" in run(build_cpu_test(tmp_path, library)).stdout
    subnormal = f"import ctypes; ctypes.CDLL('{library}'); print(float('1e-310') / 2 > 0)"
    assert python("-c", subnormal).stdout == "True\n"


def test_only_vsums_own_symbols_are_exported():
    listed = run(need("nm"), "-D", "--defined-only", f"{vsum.get_library_dir()}/libvsum.so.1")
    names = [line.split()[-1] for line in listed.stdout.splitlines()]
    assert "vsum_version" in names
    assert not [name for name in names if not name.startswith("vsum_")]


def test_the_library_needs_only_the_c_library():
    listed = run(need("readelf"), "-d", f"{vsum.get_library_dir()}/libvsum.so.1").stdout
    needed = set(re.findall(r"Shared library: \[(lib\w+)", listed))
    assert {"libc"} <= needed <= {"libc", "libm", "libdl", "libpthread"}


def test_a_c_program_builds_from_the_folders_that_python_names(tmp_path):
    assert re.fullmatch(r"\d+\.\d+\.\d+", vsum.__version__)
    assert run_with_cc(tmp_path, vsum.get_include(), vsum.get_library_dir()) == vsum.__version__


def test_find_package_after_an_install_that_was_moved(tmp_path):
    tree, user = tmp_path / "tree", tmp_path / "user"
    cmake("-S", ROOT, "-B", tree, env=QUICK)
    cmake("--build", tree)
    cmake("--install", tree, "--prefix", tmp_path / "staged")
    cmake("--build", tree, "--target", "clean")
    prefix = (tmp_path / "staged").rename(tmp_path / "a prefix")

    user.mkdir()
    (user / "program.c").write_text(PROGRAM)
    (user / "CMakeLists.txt").write_text(PROJECT.format(version=vsum.__version__))
    cmake("-S", user, "-B", user / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    cmake("--build", user / "build")
    assert run(user / "build/program").stdout.strip() == vsum.__version__


def test_a_wheel_made_without_a_cxx_compiler(tmp_path):
    pytest.importorskip("scikit_build_core")
    done = python(
        *("-c", f"from scikit_build_core import build; build.build_wheel('{tmp_path}')"),
        cwd=ROOT,
        env=QUICK
        | {"CXX": "false", "CFLAGS": "-Dalways_inline= -Wpadded"},  # a warning must not stop it
        start_new_session=True,  # or it would write its notices to the terminal
    )
    assert "the first import will try again" in done.stderr

    (wheel,) = tmp_path.glob(f"vsum-{vsum.__version__}-py3-none-linux_*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    package = tmp_path / "site/vsum"
    assert {path.name for path in (package / "_lib").iterdir()} == {"libvsum.so", "libvsum.so.1"}
    assert (package / "submission/template.py.in").exists()
    assert run_with_cc(tmp_path, package / "_csrc/include", package / "_lib") == vsum.__version__
