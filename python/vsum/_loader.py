"""Loads the C library and the C++ ones above it, and compiles what this torch lacks."""

import ctypes
import functools
import os
import sys
from pathlib import Path

import torch
from filelock import FileLock

from . import _binding
from ._paths import CSRC, LIB, LIBRARY


def _cache_folder() -> Path:
    if chosen := os.environ.get("TORCH_EXTENSIONS_DIR"):
        return Path(chosen) / "vsum"
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "vsum"


def _compile(part: str, beneath: list[Path], folder: Path) -> None:
    print(f"vsum: compiling the {part} for torch {torch.__version__}, once", file=sys.stderr)
    try:
        _binding.build(CSRC, part, beneath, folder)
    except (ChildProcessError, FileNotFoundError) as error:
        raise ImportError(
            f"{error}\nvsum: the {part} did not compile (see above); it needs a C++ compiler, "
            "c++ or the one that CXX names, and with a new torch perhaps a newer vsum"
        ) from None


def _loads(path: Path) -> bool:
    """A whole file may not load, if it was built on a system with newer libraries."""
    if not _binding.is_whole(path):
        return False
    try:
        ctypes.CDLL(str(path))
    except OSError:
        return False
    return True


def _load(part: str, *beneath: Path) -> Path:
    name = _binding.file_name(CSRC, part)
    cached = _cache_folder() / name
    for path in LIB / name, cached:
        if _loads(path):
            return path
    try:
        cached.parent.mkdir(parents=True, exist_ok=True)
        # The system releases this lock when its holder dies.
        with FileLock(cached.with_suffix(".lock")):
            if not _loads(cached):
                _compile(part, list(beneath), cached.parent)
    except OSError as error:
        raise ImportError(
            f"vsum: cannot build the {part} in {cached.parent} ({error}); set "
            "TORCH_EXTENSIONS_DIR to a folder that you can write"
        ) from error
    ctypes.CDLL(str(cached))
    return cached


@functools.cache
def load_switch() -> Path:
    return _load("switch", LIBRARY, _BINDING)


@functools.cache
def load_layers() -> Path:
    return _load("layers", LIBRARY, _BINDING, load_switch())


if torch.__version__ < "2.10.0.dev0":
    raise ImportError(f"vsum: torch {torch.__version__} is too old; install torch 2.10 or newer")
if not LIBRARY.exists():
    raise ImportError(
        f"vsum: {LIBRARY} is not built; run `make` in the checkout, or pip install it"
    )
# Each finds those beneath it by their sonames, among those already loaded.
library = ctypes.CDLL(str(LIBRARY))
_BINDING = _load("binding", LIBRARY)
