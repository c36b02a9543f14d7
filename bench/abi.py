"""Calls any build of libvsum through its C ABI: two builds' torch operators cannot both load."""

import ctypes
import os
import subprocess
import tempfile
from collections.abc import Callable
from ctypes import POINTER, byref, c_int32, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from functools import cache, partial
from pathlib import Path

import torch
from torch import Tensor

from .case import Case

# From vsum.h.
FUNCTIONS = {"sum": 1, "mean": 2, "vector_norm": 3, "get_total_norm": 3, "dot": 4}
TYPES = {
    torch.float32: 1,
    torch.float64: 2,
    torch.bfloat16: 3,
    torch.float16: 4,
    torch.bool: 10,
    torch.uint8: 11,
    torch.int32: 16,
    torch.int64: 18,
}


def can_race(case: Case) -> bool:
    """Whether every build has the case's function."""
    return case.function in FUNCTIONS and case.order == 2 and not case.mask


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("dtype", c_int32),
        ("negated", c_int32),
        ("ndim", c_int64),
        ("sizes", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
    )


class _Reduction(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("function", c_int32),
        ("inputs", POINTER(_Tensor)),
        ("count", c_int64),
        ("kept", c_uint64),
        ("out", c_void_p),
        ("out_dtype", c_int32),
        ("out_strides", POINTER(c_int64)),
        ("divisor", c_int64),
        ("where", POINTER(_Tensor)),
        ("skip_nan", c_int64),
        ("correction", c_int64),
        ("mean", c_void_p),
    )


class _Threads(ctypes.Structure):
    _fields_ = (("count", c_int32), ("run", c_void_p), ("pool", c_void_p))


def _describe(x: Tensor) -> _Tensor:
    sizes, strides = ((c_int64 * x.ndim)(*each) for each in (x.shape, x.stride()))
    return _Tensor(x.data_ptr(), TYPES[x.dtype], 0, x.ndim, sizes, strides)


@cache
def _run_tasks() -> c_void_p:
    source, torchs = Path(__file__).with_name("threads.c"), Path(torch.__file__).with_name("lib")
    with tempfile.TemporaryDirectory() as folder:
        built = f"{folder}/threads.so"
        command = ["cc", "-O2", "-shared", "-fPIC", str(source), f"-L{torchs}", "-ltorch_cpu"]
        subprocess.run([*command, "-o", built], check=True)
        return ctypes.cast(ctypes.CDLL(built).run_tasks, c_void_p)


@cache
def _workspace(size: int) -> Tensor:
    return torch.zeros(size, dtype=torch.uint8, device="cuda")


class Build:
    def __init__(self, path: Path) -> None:
        # Every build has the same soname and symbols. Given a full path, the loader goes by the
        # file; these flags keep its symbols from the binding, and its inner calls within itself.
        self._library = ctypes.CDLL(str(path.resolve()), os.RTLD_LOCAL | os.RTLD_DEEPBIND)
        self._library.vsum_status_message.restype = ctypes.c_char_p
        self._library.vsum_cuda_workspace_size.restype = c_size_t
        self._on_cpu, self._on_cuda = self._library.vsum_cpu_reduce, self._library.vsum_cuda_reduce
        self._on_cuda.argtypes = [c_void_p, c_void_p, c_size_t, c_void_p, c_size_t, c_void_p]

    def _check(self, status: int) -> None:
        if status:
            raise RuntimeError(self._library.vsum_status_message(status).decode())

    def prepare(
        self, case: Case, tensors: list[Tensor], out: Tensor | None = None
    ) -> Callable[[], Tensor]:
        """The case's call. Without `out` it allocates each result, as vsum's function does."""
        x = tensors[0]
        kept = [] if case.takes_a_list else [d for d in range(x.ndim) if d not in case.dims]
        empty = partial(
            torch.empty, [x.shape[d] for d in kept], dtype=case.result_type, device=x.device
        )
        given = None if out is None else out.view(())
        reduction = _Reduction(
            ctypes.sizeof(_Reduction),
            FUNCTIONS[case.function],
            (_Tensor * len(tensors))(*map(_describe, tensors)),
            len(tensors),
            sum(1 << d for d in kept),
            empty().data_ptr(),  # any valid address will do, to ask how much scratch is needed
            TYPES[case.result_type],
        )
        run = self._cuda_call(reduction) if x.is_cuda else self._cpu_call(reduction)

        def call() -> Tensor:
            result = empty() if given is None else given
            reduction.out = result.data_ptr()
            self._check(run())
            return result

        return call

    def _cpu_call(self, reduction: _Reduction) -> Callable[[], int]:
        threads = _Threads(torch.get_num_threads(), _run_tasks())
        return partial(self._on_cpu, byref(reduction), byref(threads))

    def _cuda_call(self, reduction: _Reduction) -> Callable[[], int]:
        needed, address = c_size_t(), byref(reduction)
        self._check(self._library.vsum_cuda_scratch_size(address, byref(needed)))
        scratch = torch.empty(needed.value, dtype=torch.uint8, device="cuda")
        # Builds share one workspace where they can, lest its address favour one of them.
        size = max(self._library.vsum_cuda_workspace_size(), 2**20)
        workspace, stream = _workspace(size).data_ptr(), torch.cuda.current_stream().cuda_stream
        return lambda: self._on_cuda(
            address, workspace, size, scratch.data_ptr(), needed.value, stream
        )
