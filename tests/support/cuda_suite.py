"""The C suite with the CUDA engines built into it, for an emulated card or a real one."""

import os
import shutil

from tests.support.commands import ROOT, need, run

SMALLER = {"VSUM_TEST_SCALE": "20000", "VSUM_TEST_CASES": "600"}


def copy_sources(folder):
    for name in ("csrc", "tests/c", "tests/emulation"):
        shutil.copytree(ROOT / name, folder / name, dirs_exist_ok=True)


def make(folder, *settings):
    """tests/c/cuda.mk lists the settings."""
    need("g++")
    jobs = f"-j{len(os.sched_getaffinity(0))}"
    run(need("make"), "-f", "tests/c/cuda.mk", jobs, *settings, cwd=folder, env={"MAKEFLAGS": ""})
    return folder / "program"
