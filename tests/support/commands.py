"""Finds and runs other programs."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def need(program):
    """The program's path. Without it a test skips, except in CI, which installs everything."""
    folders = [Path(sys.executable).parent, os.environ["PATH"], "/usr/local/cuda/bin"]
    if triton := importlib.util.find_spec("triton"):  # it has the tools that a small toolkit lacks
        folders.append(Path(triton.origin).parent / "backends/nvidia/bin")
    found = shutil.which(program, path=os.pathsep.join(map(str, folders)))
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return found


def environment(**changes):
    return os.environ | {"PYTHONPATH": f"{ROOT / 'python'}{os.pathsep}{ROOT}"} | changes


def run(*command, check=True, env=None, timeout=600, **options):
    done = subprocess.run(
        list(map(str, command)),
        env=environment(**env or {}),
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )
    assert not check or done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done


def python(*arguments, **options):
    return run(sys.executable, *arguments, **options)


def torchrun(ranks, script, *arguments):
    """Up to two ranks start as users' do. More are forked, which saves each its import of torch."""
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    env = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    if ranks > 2:
        launcher += ["--start-method=fork", "--run-path"]
        env["OMP_NUM_THREADS"] = "1"  # torchrun would set it after torch has read it
    command = *launcher, f"--nproc-per-node={ranks}", script, *arguments
    return python(*command, env=env, cwd=Path(script).parent)
