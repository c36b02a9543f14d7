"""Sums, means, variances, norms, dots and scatter sums, exactly rounded.

Importing this registers `torch.ops.vsum.sum`.
"""

import ctypes as _ctypes

from . import _launch, _loader, _vmap  # noqa: F401 (they register the operators)
from ._accumulator import Accumulator
from ._audit import audit
from ._clipping import clip_grad_norm_
from ._cumsum import cumsum
from ._paths import get_include, get_library_dir
from ._reductions import dot, mean, nanmean, nansum, std, std_mean, sum, var, var_mean, vector_norm
from ._scatters import index_add, index_add_, scatter_add, scatter_add_
from ._statistics import Statistics
from ._switch import are_exact_reductions_enabled, use_exact_reductions
from ._total_norm import get_total_norm

__all__ = [
    "Accumulator",
    "Statistics",
    "are_exact_reductions_enabled",
    "audit",
    "clip_grad_norm_",
    "cumsum",
    "dot",
    "get_include",
    "get_library_dir",
    "get_total_norm",
    "index_add",
    "index_add_",
    "mean",
    "nanmean",
    "nansum",
    "scatter_add",
    "scatter_add_",
    "std",
    "std_mean",
    "sum",
    "use_exact_reductions",
    "var",
    "var_mean",
    "vector_norm",
]

_loader.library.vsum_version.restype = _ctypes.c_char_p
__version__: str = _loader.library.vsum_version().decode()

_launch.follow_environment()  # which does nothing except under `vsum run` or `vsum audit`
