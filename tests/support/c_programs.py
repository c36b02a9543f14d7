"""Builds the programs in tests/c, none of which needs torch."""

import hashlib
import os
import random
import shutil
from pathlib import Path

from filelock import FileLock

from tests.support.commands import ROOT, need, run
from vsum._paths import LIBRARY

CSRC, TESTS = ROOT / "csrc", ROOT / "tests/c"
WARNINGS = "-Wall -Wextra -Wpedantic -Werror"
FLAGS = ["-std=c11", "-O2", "-g1", *WARNINGS.split(), f"-I{CSRC}", f"-I{CSRC}/include"]
# Without forced inlining, the vector loops are compiled once and not for each type and term.
SANITIZE = "-Og -fsanitize=address,undefined -fno-sanitize-recover=all -Dalways_inline="
SMALLER = {"VSUM_TEST_SCALE": "20000", "VSUM_TEST_CASES": "600"}  # for the CUDA suite
PARTS = [{"VSUM_TEST_PART": str(part)} for part in range(16)]  # as in tests/c/suite.h


class Build:
    """A makefile in tests/c, with its settings. Tests, workers and runs share its objects."""

    def __init__(self, makefile, **settings):
        self.arguments = ["-f", f"tests/c/{makefile}", *(f"{k}={v}" for k, v in settings.items())]
        digest = hashlib.sha256(repr(self.arguments).encode()).hexdigest()
        self.out = Path("build/tests", digest[:12])

    def make(self, target="program", tree=ROOT):
        """Brings the target up to date, and returns its path."""
        jobs = f"-j{len(os.sched_getaffinity(0))}"
        command = need("make"), jobs, *self.arguments, f"OUT={self.out}", self.out / target
        (tree / self.out).mkdir(parents=True, exist_ok=True)
        with FileLock(tree / self.out / "lock"):
            run(*command, cwd=tree, env={"MAKEFLAGS": ""})
        return tree / self.out / target

    def copy_to(self, tree):
        """Copies the sources and the objects, so that an edit there rebuilds what it touches."""
        self.make()
        for name in ("csrc", "tests/c", "tests/emulation"):
            shutil.copytree(ROOT / name, tree / name)
        shutil.copytree(ROOT / self.out, tree / self.out)


def for_cpu(compiler, flags, **settings):
    return Build("cpu.mk", CC=need(compiler), FLAGS=f"{flags} {WARNINGS}", **settings)


def with_clang_sanitizers():
    """The C suite and the fuzzer share this build, so it also records coverage."""
    return for_cpu("clang", SANITIZE, COVERAGE="-fsanitize=fuzzer-no-link")


def emulated(flags=""):
    """Its target `emulated` is a folder with a driver and an NVRTC that need no card."""
    need("g++")
    return Build("cuda.mk", FLAGS=flags)


def with_undefined_sanitizer():
    return emulated("-fsanitize=undefined -fno-sanitize-recover=all")


def run_emulated(build, tree=ROOT, settings=SMALLER, **options):
    """Runs the CUDA suite. Its kernels are compiled as it goes, and kept among the objects."""
    env = {
        "LD_LIBRARY_PATH": str(build.make("emulated", tree)),
        "TORCH_EXTENSIONS_DIR": str(tree / build.out),
    }
    return run(build.make(tree=tree), env=settings | env, cwd=tree, timeout=1800, **options)


def build(folder, compiler, *arguments):
    run(need(compiler), *FLAGS, *arguments, "-o", folder / "program")
    return folder / "program"


def linked_to(library):
    return [library, f"-Wl,-rpath,{library.parent}", "-lm"]


def build_cpu_test(folder, library=LIBRARY):
    suite = for_cpu("gcc", "-O2").make("suite.o")
    return build(folder, "gcc", suite, *linked_to(library), "-pthread")


def build_cuda_test(folder, library=LIBRARY):
    suite = Build("cuda.mk", FLAGS=f"-O2 {WARNINGS}").make("suite.o")
    return build(folder, "gcc", suite, *linked_to(library), "-ldl")


def fuzz(folder, target, seeds, *options):
    program = with_clang_sanitizers().make(target)
    (folder / "corpus").mkdir()
    for seed in range(seeds):  # a start that already reaches every type and function
        (folder / f"corpus/{seed}").write_bytes(random.Random(seed).randbytes(1500))
    return run(program, "-max_len=1500", *options, "corpus", cwd=folder, timeout=900).stderr
