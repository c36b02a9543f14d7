"""The sum of a tensor, exactly rounded. Importing this registers `torch.ops.vsum.sum`."""

from . import _loader, _vmap  # noqa: F401 (they register the operators)
from ._accumulator import Accumulator
from ._sum import sum

__all__ = ["Accumulator", "sum"]
__version__ = "0.1.0"
