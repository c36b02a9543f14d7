"""The first import beside a torch that has no binding yet."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from tests.support.commands import ROOT, environment, python
from vsum import _binding
from vsum._paths import LIBRARY

pytestmark = pytest.mark.packaging

PROGRAM = "import torch, vsum; print(int(vsum.sum(torch.ones(7))))"


@pytest.fixture
def installed(tmp_path):
    """A package whose one binding is for another torch, with spaces in every path."""
    package = shutil.copytree(ROOT / "python/vsum", tmp_path / "a site/vsum")
    shutil.copytree(ROOT / "csrc", package / "_csrc")
    shutil.rmtree(package / "_lib")
    for entry in Path(torch.__file__).parents[1].iterdir():  # torch finds CUDA beside itself
        if not (package.parent / entry.name).exists():
            (package.parent / entry.name).symlink_to(entry)
    (package / "_lib").mkdir()
    shutil.copy(LIBRARY, package / "_lib")
    (package / "_lib/binding-torch2.10.0-0123456789abcdef.so").write_text("must not be loaded")
    unoptimized = tmp_path / "c++"  # which is twice as quick
    unoptimized.write_text('#!/bin/sh\nexec c++ "$@" -O0\n')
    unoptimized.chmod(0o755)
    cache = tmp_path / "a cache"
    return {
        "PYTHONPATH": str(package.parent),
        "TORCH_EXTENSIONS_DIR": str(cache),
        "TMPDIR": str(tmp_path),
        "CXX": str(unoptimized),
    }


def start(env, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [sys.executable, "-c", PROGRAM], env=environment(**env), **pipes, **options
    )


def test_eight_ranks_after_a_killed_build(installed, tmp_path):
    killed = start(installed, start_new_session=True)
    deadline = time.monotonic() + 120
    while not list(tmp_path.glob("vsum-*/0.cpp")):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    os.killpg(killed.pid, signal.SIGKILL)
    killed.communicate()

    outputs = [rank.communicate(timeout=900) for rank in [start(installed) for _ in range(8)]]
    assert [out for out, _ in outputs] == ["7\n"] * 8
    notices = [err for _, err in outputs if "vsum: compiling the binding" in err]
    assert len(notices) == 1

    assert python("-c", PROGRAM, env=installed | {"CXX": "false"}).stdout == "7\n"


def test_a_binding_that_cannot_load_is_built_again_even_from_sitecustomize(installed):
    name = _binding.file_name(ROOT / "csrc", "binding")
    built = (ROOT / "python/vsum/_lib" / name).read_bytes()
    packaged = Path(installed["PYTHONPATH"], "vsum/_lib", name)
    cached = Path(installed["TORCH_EXTENSIONS_DIR"], "vsum", name)
    cached.parent.mkdir(parents=True)
    for damaged in (b"", built[:-1], built[:4096].ljust(len(built), b"\0"), built[:4096]):
        cached.write_bytes(damaged)
        assert not _binding.is_whole(cached)
    shutil.copy(cached, packaged)
    # This one is whole, but needs a version of the C library that no system has.
    cached.write_bytes(_binding._sealed(built[:-32].replace(b"GLIBC_2.", b"GLIBC_9.")))
    Path(installed["PYTHONPATH"], "sitecustomize.py").write_text("import vsum")
    assert python("-c", PROGRAM, env=installed).stdout == "7\n"
    assert b"GLIBC_9." not in cached.read_bytes()


def test_a_switch_that_does_not_compile_leaves_the_functions(installed):
    name = _binding.file_name(ROOT / "csrc", "binding")
    shutil.copy(ROOT / "python/vsum/_lib" / name, Path(installed["PYTHONPATH"], "vsum/_lib"))
    program = PROGRAM + "; vsum.use_exact_reductions()"
    done = python("-c", program, env=installed | {"CXX": "false"}, check=False)
    assert done.stdout == "7\n"
    assert "vsum: the switch did not compile" in done.stderr


def test_no_compiler(installed):
    done = python("-c", PROGRAM, env=installed | {"CXX": "false"}, check=False)
    assert "vsum: the binding did not compile" in done.stderr


def test_a_cache_that_cannot_be_written(installed):
    done = python("-c", PROGRAM, env=installed | {"TORCH_EXTENSIONS_DIR": "/dev/null"}, check=False)
    assert "set TORCH_EXTENSIONS_DIR" in done.stderr
