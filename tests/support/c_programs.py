"""Builds the programs in tests/c, none of which needs torch."""

import random
from pathlib import Path

from tests.support.commands import ROOT, need, run
from vsum._paths import LIBRARY

CSRC, TESTS = ROOT / "csrc", ROOT / "tests/c"
FLAGS = ["-std=c11", "-O2", "-g1", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
FLAGS += [f"-I{CSRC}", f"-I{CSRC}/include"]
SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-Og"]
CPU_CORE = [*CSRC.glob("core/**/*.c"), *CSRC.glob("cpu/**/*.c"), *CSRC.glob("api/*.c"), "-lm"]
SUITE = [TESTS / "suite.c", TESTS / "reductions.c", TESTS / "scatters.c"]
CPU_TEST = [TESTS / "test_cpu.c", *SUITE, "-pthread"]


def build(folder, compiler, *arguments):
    run(need(compiler), *FLAGS, *arguments, "-o", folder / "program")
    return folder / "program"


def linked_to(library):
    return [library, f"-Wl,-rpath,{library.parent}", "-lm"]


def build_cuda_test(folder, library=LIBRARY):
    toolkit = Path(
        run(need("nvcc"), "--dryrun", "-c", "-x", "cu", "/dev/null")
        .stderr.split("TOP=")[1]
        .split()[0]
    )
    runtime = ["-isystem", toolkit / "include", f"-L{toolkit}/lib64", "-lcudart_static"]
    sources = [TESTS / "test_cuda.c", *TESTS.glob("cuda_*.c"), *SUITE]
    return build(
        folder,
        "gcc",
        *sources,
        *linked_to(library),
        *runtime,
        "-lstdc++",
        "-ldl",
        "-lrt",
        "-pthread",
    )


def fuzz(folder, *options):
    program = build(folder, "clang", "-fsanitize=fuzzer", *SANITIZE, TESTS / "fuzz.c", *CPU_CORE)
    (folder / "corpus").mkdir()
    for seed in range(3000):  # a start that already reaches every type and function
        (folder / f"corpus/{seed}").write_bytes(random.Random(seed).randbytes(1500))
    return run(program, "-max_len=1500", *options, "corpus", cwd=folder, timeout=900).stderr
