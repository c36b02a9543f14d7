"""The build: its GPU targets, its settings, and what it gives to C programs elsewhere."""

import json
import platform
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
TEGRA = {87, 88, 101, 110}
NVCC_12_0 = [50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90]
NVCC_12_9 = [*NVCC_12_0, 100, 101, 103, 120, 121]
NVCC_13_0 = [75, 80, 86, 87, 88, 89, 90, 100, 110, 103, 120, 121]


def cmake(*arguments, **options):
    return run(need("cmake"), *arguments, **options)


def make(folder, *settings, **options):
    arguments = (f"CMAKE={need('cmake')}", f"OUT={folder}", "NVCC=", *settings)
    return run("make", "-C", CSRC, *arguments, **options)


def gencode(folder, function, known, argument, **options):
    """Calls one of the functions that choose the targets, as if nvcc knew these cards."""
    (folder / "call.cmake").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        include("{ROOT}/cmake/architectures.cmake")
        vsum_{function}_gencode(flags "{";".join(map(str, known))}" "{argument}")
        message("${{flags}}")""")
    return cmake("-P", folder / "call.cmake", **options).stderr


def targets(flags):
    return re.findall(r",code=(\w+)", flags)


def assert_covers_with_none_to_spare(flags, known, processor):
    built = [int(number) for number in re.findall(r"code=sm_(\d+)", flags)]

    def runs(code, card):
        return code == card or (code // 10 == card // 10 and code < card and card not in TEGRA)

    # Only an Arm machine can have a Tegra part; a major version gets its code everywhere.
    elsewhere = set() if processor == "aarch64" else TEGRA - {110}
    cards = [card for card in known if card >= 75 and card not in elsewhere]
    choices = {card: [code for code in built if runs(code, card)] for card in cards}
    assert not [card for card in cards if not choices[card]]
    assert all([code] in choices.values() for code in built)
    assert targets(flags)[-1] == "compute_90"


def compile_commands(folder, **env):
    cmake("-S", ROOT, "-B", folder, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", env=env)
    entries = json.loads((folder / "compile_commands.json").read_text())
    return {entry["file"]: entry["command"] for entry in entries}


def run_with_cc(folder, include, library):
    (folder / "program.c").write_text(PROGRAM)
    link = (f"-L{library}", "-lvsum", f"-Wl,-rpath,{library}")
    run(need("cc"), "program.c", f"-I{include}", *link, "-o", "program", cwd=folder)
    return run(folder / "program").stdout.strip()


def test_every_card_that_this_nvcc_knows_gets_machine_code(tmp_path):
    nvcc = need("nvcc")
    known = [int(number) for number in re.findall(r"\d+", run(nvcc, "--list-gpu-code").stdout)]
    commands = compile_commands(tmp_path, NVCC=nvcc, TORCH_CUDA_ARCH_LIST="")
    kernels = [command for file, command in commands.items() if file.endswith(".cu")]
    assert kernels
    for command in kernels:
        assert_covers_with_none_to_spare(command, known, platform.machine())


@pytest.mark.parametrize("processor", ["x86_64", "aarch64"])
@pytest.mark.parametrize("known", [NVCC_12_0, NVCC_12_9, NVCC_13_0], ids=["12.0", "12.9", "13.0"])
def test_and_every_card_of_other_toolkits(tmp_path, known, processor):
    flags = gencode(tmp_path, "default", known, processor)
    assert_covers_with_none_to_spare(flags, known, processor)


def test_each_card_gets_the_branches_written_for_it(tmp_path):
    sources = "".join(path.read_text() for path in CSRC.rglob("*.*") if path.is_file())
    thresholds = {int(number) for number in re.findall(r"__CUDA_ARCH__ *[<>]=? *(\d+)0", sources)}
    flags = gencode(tmp_path, "default", NVCC_13_0, "aarch64")
    pairs = re.findall(r"compute_(\d+),code=sm_(\d+)", flags)
    assert thresholds
    assert pairs
    for virtual, real in pairs:
        assert not [t for t in thresholds if int(virtual) < t <= int(real)], "add it to `virtuals`"


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        ("8.0;9.0+PTX", ["sm_80", "sm_90", "compute_90"]),
        ("7.0 8.6 9.0a", ["sm_86", "sm_90a"]),
        ("Ada", ["sm_89", "compute_89"]),
        ("Ampere+Tegra,Blackwell", ["sm_87", "sm_100", "sm_120", "compute_120"]),
    ],
)
def test_the_arch_list_has_torchs_syntax(tmp_path, listed, expected):
    assert targets(gencode(tmp_path, "listed", NVCC_12_9, listed)) == expected


@pytest.mark.parametrize("listed", ["5.0", "99.0", "Volta"])
def test_an_arch_list_with_nothing_usable(tmp_path, listed):
    said = gencode(tmp_path, "listed", NVCC_12_9, listed, check=False)
    assert "vsum: TORCH_CUDA_ARCH_LIST names no usable" in said


def test_the_arch_list_reaches_nvcc(tmp_path):
    commands = compile_commands(tmp_path, NVCC=need("nvcc"), TORCH_CUDA_ARCH_LIST="8.6;9.0+PTX")
    assert set(targets(" ".join(commands.values()))) == {"sm_86", "sm_90", "compute_90"}


def test_which_nvcc_is_taken(tmp_path, monkeypatch):
    monkeypatch.delenv("NVCC", raising=False)
    nvcc = tmp_path / "a toolkit/bin/nvcc"
    nvcc.parent.mkdir(parents=True)
    nvcc.touch(mode=0o755)

    def taken(**env):
        home = {"CUDA_HOME": str(nvcc.parents[1])}
        return cmake("-P", ROOT / "cmake/nvcc.cmake", env=home | env).stdout.strip()

    assert taken() == str(nvcc)
    assert taken(NVCC="/another/nvcc") == "/another/nvcc"
    assert taken(NVCC="") == ""


def test_an_nvcc_that_does_not_run(tmp_path):
    assert "vsum: cannot run" in make(tmp_path, f"NVCC={tmp_path}/nvcc", check=False).stderr


def test_a_common_variable_in_the_environment_does_not_move_the_build(tmp_path):
    commands = run("make", "--dry-run", cwd=CSRC, env={"OUT": str(tmp_path)}).stdout
    assert "../build/lib" in commands
    assert str(tmp_path) not in commands


def test_make_rebuilds_only_when_a_setting_changes(tmp_path):
    assert "this build is CPU-only" in make(tmp_path).stderr
    assert "Building" not in make(tmp_path).stdout
    assert "-Werror" in make(tmp_path, "CFLAGS=-Wpadded", check=False).stderr
    assert "warning:" in make(tmp_path, "CFLAGS=-Wpadded", "WERROR=").stderr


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


def test_a_c_program_builds_from_the_folders_that_python_names(tmp_path):
    assert re.fullmatch(r"\d+\.\d+\.\d+", vsum.__version__)
    assert run_with_cc(tmp_path, vsum.get_include(), vsum.get_library_dir()) == vsum.__version__


def test_find_package_after_an_install_that_was_moved(tmp_path):
    tree, user = tmp_path / "tree", tmp_path / "user"
    cmake("-S", ROOT, "-B", tree, "-DNVCC=")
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


def test_a_wheel_made_without_nvcc_or_a_cxx_compiler(tmp_path):
    pytest.importorskip("scikit_build_core")
    done = python(
        *("-c", f"from scikit_build_core import build; build.build_wheel('{tmp_path}')"),
        cwd=ROOT,
        env={"NVCC": "", "CXX": "false", "CFLAGS": "-Wpadded"},  # a warning does not stop it
        start_new_session=True,  # or it would write its notices to the terminal
    )
    assert "this install is CPU-only" in done.stderr
    assert "the first import will try again" in done.stderr

    (wheel,) = tmp_path.glob(f"vsum-{vsum.__version__}-py3-none-linux_*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    package = tmp_path / "site/vsum"
    assert {path.name for path in (package / "_lib").iterdir()} == {"libvsum.so", "libvsum.so.1"}
    assert (package / "submission/template.py.in").exists()
    assert run_with_cc(tmp_path, package / "_csrc/include", package / "_lib") == vsum.__version__
