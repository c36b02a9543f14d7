"""Compiles the library's kernels for any card, and reads them from the cache.

As a script, it prints a CUDA file that uses some of every family, for clang-tidy.
"""

import re
from collections import namedtuple
from pathlib import Path

import pytest

from tests.support.commands import ROOT, python
from vsum._kernel_cache import common_kernels
from vsum._paths import LIBRARY

Entry = namedtuple("Entry", "kernel recipe code")


def torchs_nvrtc():
    found = re.search(r"/.*/libnvrtc\.so[.\d]*$", Path("/proc/self/maps").read_text(), re.M)
    return found[0] if found else pytest.skip("this torch has not loaded NVRTC")


def covering(capability):
    """Few common kernels, in which each constant of each family takes every value that it can."""
    left = {
        kernel: {(kernel.split("<")[0], *each) for each in enumerate(re.findall(r"\w+", kernel))}
        for kernel in common_kernels(capability)
    }
    chosen = []
    while any(left.values()):
        chosen.append(max(left, key=lambda kernel: len(left[kernel])))
        left = {kernel: values - left[chosen[-1]] for kernel, values in left.items()}
    return chosen


def compile_into(cache, capability, kernels, nvrtc=None, **options):
    """Returns what each came to, such as "success, kept"."""
    program = ROOT / "tests/programs/compile_kernels.py"
    done = python(
        *(program, LIBRARY, nvrtc or torchs_nvrtc(), capability),
        input="\n".join(kernels),
        env={"TORCH_EXTENSIONS_DIR": str(cache), "CUDA_CACHE_DISABLE": "1"},
        **options,
    )
    print(done.stderr)
    return done.stdout.splitlines()


def entries_in(cache):
    """A file is its recipe, the kernel's symbol and its code, and then a digest."""
    parts = (path.read_bytes()[:-33].split(b"\0", 2) for path in cache.glob("vsum/kernels/*"))
    return [
        Entry(recipe.decode().split("\n")[0], recipe.decode(), code) for recipe, _, code in parts
    ]


if __name__ == "__main__":
    headers, names = zip(*(kernel.split(" ", 1) for kernel in covering(90)), strict=True)
    print(*(f'#include "{header}"' for header in sorted(set(headers))), sep="\n")
    print("using namespace vsum;")
    print(*(f"auto *kernel{i} = {name};" for i, name in enumerate(names)), sep="\n")
