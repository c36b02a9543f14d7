"""Keeps resizing, padding and pooling on their own kernels in torch's deterministic mode.

In that mode, torch.nn.functional turns on CUDA to slow formulas of indexing, which it looks up at
each call. Under the switch the kernels repeat, so those names lead back to them.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decompositions

from .dispatcher import replace

_nn: Any = torch._C._nn


def _linear(x: Tensor, *arguments: Any) -> Any:
    return (_nn.upsample_bilinear2d if x.ndim == 4 else _nn.upsample_trilinear3d)(x, *arguments)


def _padded(x: Tensor, widths: Any) -> Any:
    return _nn.pad(x, widths, "replicate")


_KERNELS = {
    "_upsample_linear_vec": _linear,
    "_replication_pad": _padded,
    "upsample_bicubic2d_vec": _nn.upsample_bicubic2d,
}
if hasattr(decompositions, "max_pool3d_with_indices"):  # as in torch 2.16
    _KERNELS["max_pool3d_with_indices"] = _nn.max_pool3d_with_indices


def _choosing(detour: Callable[..., Any], kernel: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(detour)
    def choose(x: Tensor, *arguments: Any) -> Any:
        is_vsums = x.is_cuda and x.is_floating_point() and not torch.compiler.is_compiling()
        return (kernel if is_vsums else detour)(x, *arguments)

    return choose


def close(undo: contextlib.ExitStack) -> None:
    for name, kernel in _KERNELS.items():
        replace(decompositions, name, _choosing(getattr(decompositions, name), kernel), undo)
