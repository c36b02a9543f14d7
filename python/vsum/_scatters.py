"""index_add and scatter_add, and their forms in place."""

from typing import Any

from torch import Tensor
from torch._C import _are_functorch_transforms_active, _is_tracing
from torch.compiler import is_compiling

from . import _checks, _ops


def _checked_dim(x: Any, dim: Any, index: Any, source: Any, source_name: str) -> int:
    """Checks what the binding cannot see, and returns `dim` as an int."""
    if type(x) is type(index) is type(source) is Tensor and type(dim) is int and abs(dim) < 2**63:
        return dim
    for name, value in ("x", x), ("index", index), (source_name, source):
        if _checks.check_subclass(value, name):
            raise TypeError(
                f"vsum: {name} is a DTensor, which a scatter sum refuses; pass plain tensors, such "
                f"as {name}.full_tensor()"
            )
    if isinstance(dim, bool) or not hasattr(dim, "__index__"):
        raise TypeError(f"vsum: dim is {dim!r}; use an int")
    return _checks.dims(dim, x)[0]


def _is_traced() -> bool:
    """Tracers get a new tensor and a copy. Given a custom operator that works in place, Inductor
    reads the wrong memory for views into one buffer, and torch.func and torch.jit refuse it."""
    return is_compiling() or _are_functorch_transforms_active() or _is_tracing()


def index_add(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """`x`, plus slice `i` of `source` at slice `index[i]` along `dim`, as `torch.index_add`.

    An element and all its terms are one true sum, rounded once to the type of `x`, so their order
    does not matter. An element that no index names keeps its bits.
    """
    return _ops.index_add(x, _checked_dim(x, dim, index, source, "source"), index, source)


def index_add_(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """`vsum.index_add` in place. Returns `x`."""
    dim = _checked_dim(x, dim, index, source, "source")
    if _is_traced():
        return x.copy_(_ops.index_add(x, dim, index, source))
    _ops.index_add_(x, dim, index, source)
    return x


def scatter_add(x: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """`x`, plus each element of `src` where `index` sends it along `dim`, as `torch.scatter_add`.

    The result is rounded as that of `vsum.index_add`. An index that is expanded, rather than
    repeated in memory, is as fast as that function.
    """
    return _ops.scatter_add(x, _checked_dim(x, dim, index, src, "src"), index, src)


def scatter_add_(x: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """`vsum.scatter_add` in place. Returns `x`."""
    dim = _checked_dim(x, dim, index, src, "src")
    if _is_traced():
        return x.copy_(_ops.scatter_add(x, dim, index, src))
    _ops.scatter_add_(x, dim, index, src)
    return x
