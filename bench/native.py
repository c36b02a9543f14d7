"""Builds and calls the baselines that are written in CUDA."""

import ctypes
from collections.abc import Callable
from functools import cache
from itertools import product

import torch
from torch import Tensor

from .entries import BUILD, ROOT

FLOOR_SHAPES = list(product((512, 1024), (1, 2), (True, False)))  # threads, loads, evict-first


@cache
def build(name: str) -> ctypes.CDLL:
    """The library of bench/NAME.cu, for the card at hand."""
    from torch.utils import cpp_extension  # slow to import, and many races build nothing

    folder = BUILD / name
    folder.mkdir(parents=True, exist_ok=True)
    return ctypes.CDLL(
        cpp_extension.load(
            f"vsum_{name}",
            [str(ROOT / f"bench/{name}.cu")],
            extra_cuda_cflags=["-O3", "-arch=native"],
            extra_include_paths=[str(ROOT / "csrc")],
            build_directory=str(folder),
            is_python_module=False,
        )
    )


def _call(function: Callable[..., int], x: Tensor, size: int, out: Tensor, *rest: int) -> Tensor:
    if error := function(*map(ctypes.c_int64, (x.data_ptr(), size, out.data_ptr(), *rest))):
        raise RuntimeError(f"CUDA error {error}")
    return out.view(())


@cache
def _scratch() -> Tensor:
    return torch.empty(2**20, dtype=torch.uint8, device="cuda")


def cub(function: str, x: Tensor, out: Tensor) -> Tensor:
    scratch = _scratch()
    return _call(
        getattr(build("cub"), function), x, x.numel(), out, scratch.data_ptr(), len(scratch)
    )


def read_floor(shape: tuple[int, ...], x: Tensor, out: Tensor) -> Tensor:
    return _call(build("floor").read_floor, x, x.nbytes, out, *shape)
