"""Leaderboard-format files as contenders. `python -m bench.entries FILE` builds and tries one."""

import hashlib
import importlib.util
import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import torch
from torch import Tensor

from vsum._timing import RANKED_SIZE

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build/race"
TRIAL_SECONDS = 300

Kernel = Callable[[tuple[Tensor, Tensor]], Tensor]


def load(path: Path) -> Kernel:
    """Imports the file beside `task` and `utils`, with a compile cache of its own."""
    harness = str(ROOT / "bench/harness")
    if harness not in sys.path:
        sys.path.insert(0, harness)
    name = f"entry_{hashlib.sha256(path.read_bytes()).hexdigest()[:12]}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ImportError(f"{path} is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    with mock.patch.dict(os.environ, TORCH_EXTENSIONS_DIR=str(BUILD / name)):
        spec.loader.exec_module(module)
    kernel: Kernel = module.custom_kernel
    return kernel


def _trial(path: Path, device: torch.device) -> str | None:
    """Why the file cannot race, or None. Its own process takes any crash or hang."""
    command = [sys.executable, "-m", "bench.entries", str(path.resolve()), device.type]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path])}
    try:
        done = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=TRIAL_SECONDS
        )
    except subprocess.TimeoutExpired:
        return f"did not finish in {TRIAL_SECONDS} s"
    if done.returncode == 0:
        return None
    lines = done.stderr.strip().splitlines()
    errors = [line for line in lines if "error" in line.lower() and not line.startswith(" ")]
    return (errors or lines or [f"exit status {done.returncode}"])[-1][:300]


def gather(
    files: dict[str, Path], device: torch.device, meanwhile: Callable[[], object]
) -> tuple[dict[str, Kernel], dict[str, str]]:
    """The files that can race, and why each of the others cannot. They all build at once."""
    with ThreadPoolExecutor() as pool:
        trials = {name: pool.submit(_trial, path, device) for name, path in files.items()}
        meanwhile()
    kernels, failures = {}, {}
    for name, path in files.items():
        try:
            if reason := trials[name].result():
                failures[name] = reason
            else:
                kernels[name] = load(path)
        except Exception as error:  # whatever one file does, the others still race
            failures[name] = repr(error)
    return kernels, failures


def _try(path: Path, device: str) -> None:
    kernel = load(path)
    for size in (1023, 4096, RANKED_SIZE):
        kernel((torch.ones(size, device=device), torch.empty(1, device=device))).cpu()


if __name__ == "__main__":
    _try(Path(sys.argv[1]), sys.argv[2])
