"""Keeps in float32 those 16-bit values around a twin that Inductor would keep so.

Inductor computes 16-bit operators in float32, and rounds only what it stores. It cannot fuse a twin
with its neighbours, so what passes between them is stored. This has it stored as float32.
"""

import functools
import operator
from typing import Any

import torch
from torch._inductor import config, ir
from torch._inductor.lowering import lowerings, register_lowering, to_dtype
from torch._inductor.virtualized import V
from torch._ops import OpOverload
from torch.fx import Node
from torch.utils._pytree import tree_leaves, tree_map

from .. import _ops
from . import pieces, twins

_16_BIT = (torch.float16, torch.bfloat16)
_aten = torch.ops.aten
_CAST = torch.ops.prims.convert_element_type.default
# These pass values on unchanged, as views do.
_COPIES = (
    operator.getitem,
    _aten.clone.default,
    _aten.cat.default,
    _aten.copy.default,
    _aten._unsafe_view.default,
)
_REDUCTIONS = (
    _aten.sum,
    _aten.mean,
    _aten.prod,
    _aten.amax,
    _aten.amin,
    _aten.max,
    _aten.min,
    _aten.var,
    _aten.var_mean,
    _aten.cumsum,
)


def _is_16_bit(value: object) -> bool:
    return isinstance(value, ir.TensorBox) and value.get_dtype() in _16_BIT


def _is_computed(value: Any) -> bool:
    """Whether one of Inductor's own kernels makes it."""
    while isinstance(value, ir.MutableBox | ir.BaseView):
        value = value.data
    return isinstance(value, ir.Loops | ir.ComputedBuffer)


def _computes_in_float32(op: OpOverload) -> bool:
    if op.namespace == "vsum_twins":
        return not twins.scatters(op)
    return op is _CAST or torch.Tag.pointwise in op.tags or op.overloadpacket in _REDUCTIONS


def _uses(node: Node) -> set[str]:
    """Each use of its values is "fused", in arithmetic that Inductor writes, or else "stored"."""
    uses = set()
    for user in node.users:
        op: Any = user.target
        if op in _COPIES or (isinstance(op, OpOverload) and op.is_view):
            uses |= _uses(user)
        elif isinstance(op, OpOverload) and _computes_in_float32(op):
            uses.add("fused")
        else:
            uses.add("stored")
    return uses


def _lower(twin: OpOverload, *arguments: Any) -> Any:
    call = functools.partial(pieces.call, twin)
    *inputs, codes, sizes, order = arguments
    if config.emulate_precision_casts:
        return call(*arguments)
    # An operator's inputs keep one type among them.
    if any(_is_16_bit(each) and _is_computed(each) for each in tree_leaves(inputs)):
        inputs = tree_map(_widened, inputs)
    types = [_ops.result_type(code) for code in codes]
    uses = _uses(V.graph.current_node)
    if "fused" not in uses or not set(types) <= set(_16_BIT):
        return call(*inputs, codes, sizes, order)
    results = call(*inputs, [_ops.result_code(torch.float32)] * len(codes), sizes, order)
    if "stored" in uses:
        # What is stored must be rounded once. One step towards that value takes a float32 result
        # off a tie between two 16-bit ones.
        narrow = tree_map(_widened, call(*inputs, codes, sizes, order))
        results = tree_map(lowerings[_aten.nextafter.default], results, narrow)
    narrowed = iter(types)
    return tree_map(lambda each: to_dtype(each, next(narrowed)), results)


def _widened(value: Any) -> Any:
    if _is_16_bit(value):
        return to_dtype(value, torch.float32)
    return torch.float32 if isinstance(value, torch.dtype) and value in _16_BIT else value


@functools.cache
def register(twin: OpOverload) -> None:
    """Inductor itself rounds a scatter sum's terms and result to 16 bits."""
    if not twins.scatters(twin):
        register_lowering(twin, type_promotion_kind=None)(functools.partial(_lower, twin))
