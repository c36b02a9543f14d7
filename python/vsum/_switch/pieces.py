"""Keeps a reduction over a broadcast from storing all of its terms at once.

Inductor would fuse `(a[:, None] - b).square().sum(-1)` into one loop. A twin reads its input from
memory, where it might be far larger than all else in the program. So it goes there in pieces.
"""

import math
from typing import Any

from torch._inductor import ir
from torch._inductor.lowering import clone, fallback_handler, pointwise_cat, slice_
from torch._inductor.virtualized import V
from torch._ops import OpOverload
from torch.fx.experimental.symbolic_shapes import free_symbols

PIECE_BYTES = 2**27
_MOST_PIECES = 16  # each adds to the time that compiling takes
_LEAST_GROWTH = 4  # of the terms over what they are computed from


def _bytes_if_unstored(x: Any) -> int:
    """Zero for a tensor that is stored anyway, whose size is unknown, or that is no broadcast."""
    loops = x
    while isinstance(loops, ir.MutableBox | ir.BaseView):
        loops = loops.data
    if not isinstance(loops, ir.Pointwise):
        return 0
    count = math.prod(x.get_size())
    read = sum(map(V.graph.get_numel, loops.get_read_names()))
    is_broadcast = not free_symbols(count + read) and count >= _LEAST_GROWTH * read
    return int(count) * x.get_dtype().itemsize if is_broadcast else 0


def call(twin: OpOverload, *arguments: Any) -> Any:
    whole = fallback_handler(twin, add_to_fallback_set=False)
    named = dict(zip((each.name for each in twin._schema.arguments), arguments, strict=True))
    x, reduced = arguments[0], named.get("dim")
    count = math.ceil(_bytes_if_unstored(x) / PIECE_BYTES) if "keepdim" in named else 0
    if count < 2 or not reduced or len(reduced) == len(x.get_size()):
        return whole(*arguments)
    length, axis = max((int(n), d) for d, n in enumerate(x.get_size()) if d not in reduced)
    out_axis = axis if named["keepdim"] else axis - sum(d < axis for d in reduced)
    step = math.ceil(length / min(count, _MOST_PIECES))
    results = []
    for start in range(0, length, step):
        piece, sizes = clone(slice_(x, axis, start, start + step)), list(named["sizes"])
        V.graph.no_fuse_buffer_names.add(piece.realize())  # or one loop would write them all
        sizes[out_axis] = min(step, length - start)
        results.append(whole(*(named | {"self": piece, "sizes": sizes}).values()))
    if len(twin._schema.returns) == 1:
        return pointwise_cat(results, out_axis)
    return tuple(pointwise_cat(list(each), out_axis) for each in zip(*results, strict=True))
