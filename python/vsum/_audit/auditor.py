"""The dispatch mode that sees each operator of an audit, and decides who rounded it."""

import functools
import re
from typing import Any

import torch
import torch._dynamo  # a mode's first operator would import it, perhaps from within that import
from torch import Tensor
from torch._C import DispatchKey
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode

from .. import _switch
from .._switch import dispatcher, tracing
from . import reruns, summing, unchanged
from .places import Places
from .report import Call, Report
from .reruns import Arguments

_COMPOSITE = DispatchKey.CompositeImplicitAutograd
_TRACERS = tuple(torch._C._TorchDispatchModeKey.__members__.values())
# torch computes the first of each pair by the second: always, and for a sparse matrix.
_STEPS = {"aten::_embedding_bag_backward": "aten::_embedding_bag_dense_backward"}
_SPARSE_STEPS = {
    "aten::_sparse_addmm": "aten::addmm",
    "aten::mv": "aten::mm",
    **dict.fromkeys(["aten::mm.out", "aten::addmm_"], "aten::addmm.out"),
    **dict.fromkeys(["aten::addmv", "aten::addmv_"], "aten::addmv.out"),
}


@functools.cache
def _switched(layers: bool) -> frozenset[str]:
    names = [*dispatcher.whole_operators(), *dispatcher.composite_operators()]
    return frozenset([*names, *(dispatcher.layer_operators() if layers else ())])


def _atens(name: str) -> str:
    """In compiled code, a twin stands for aten's operator."""
    return re.sub(r"^vsum_\w*twins::", "aten::", name)


def _key_of(tensors: list[Tensor]) -> str:
    """The name of the dispatch key whose kernel takes them."""
    keys = functools.reduce(lambda a, b: a | b, map(torch._C._dispatch_keys, tensors))
    keys &= torch._C._dispatch_keyset_full_after(DispatchKey.BackendSelect)
    return str(keys.highestPriorityTypeId().name)


def _is_switched(op: OpOverload, tensors: list[Tensor]) -> bool:
    """Whether the call reaches a kernel of vsum's."""
    if not (_switch.are_exact_reductions_enabled() and tensors):
        return False
    name, key = _atens(op.name()), _key_of(tensors)
    is_dense = key in ("CPU", "CUDA")
    name = (_STEPS if is_dense else _SPARSE_STEPS).get(name, name)
    keys = set(re.findall(r"^(\w+): registered by vsum", torch._C._dispatch_dump(name), re.M))
    if key in keys:
        return True
    # The switch's other operators have no kernel of their own: torch builds them from its rows.
    return (
        is_dense
        and keys.isdisjoint(["CPU", "CUDA"])
        and name in _switched(_switch.are_layers_exact())
    )


def _sums(op: OpOverload, arguments: Arguments, results: list[Tensor]) -> bool:
    name = _atens(op._schema.name)
    if not summing.kind_of(name) or not any(each.numel() for each in results):
        return False
    if name.rstrip("_") == "aten::scatter" and "reduce" not in arguments:
        return False
    without = tracing._WITHOUT_A_SUM
    if any(arguments[each] in without[each] for each in arguments.keys() & without):
        return False
    return any(each.is_floating_point() or each.is_complex() for each in results)


def _is_built_from_others(op: OpOverload, tensors: list[Tensor]) -> bool:
    """Autograd splits such an operator before a mode sees it, except in inference mode."""
    if not (tensors and unchanged.has_kernel(op.name(), _COMPOSITE)):
        return False
    has_own = unchanged.has_kernel(op.name(), _key_of(tensors))
    return not has_own and not any(each.is_nested for each in tensors)


class Auditor(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.report, self.is_over = Report(), False
        self._places = Places()

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Or compiled code would run eagerly, with other results."""
        return True

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        is_traced = any(map(torch._C._get_dispatch_mode, _TRACERS))
        if is_traced or not isinstance(op, OpOverload):
            return op(*args, **kwargs)
        if any(each.__torch_dispatch__ is not Tensor.__torch_dispatch__ for each in types):
            return NotImplemented  # a DTensor, say, whose calls on its plain parts come back here
        tensors = reruns.tensors_in((args, kwargs))
        with unchanged.keys_for(op):
            if self.is_over or not all(each.is_cpu or each.is_cuda for each in tensors):
                return op(*args, **kwargs)
            if _is_built_from_others(op, tensors):
                with self:
                    return op._op_dk(_COMPOSITE, *args, **kwargs)
            return self._audit(op, args, kwargs, tensors)

    def _audit(self, op: OpOverload, args: Any, kwargs: Any, tensors: list[Tensor]) -> Any:
        arguments, place = tracing.named(op, args, kwargs), self._places.here()
        varied = reruns.varies(op, arguments)
        is_on = _switch.are_exact_reductions_enabled()
        if is_on:
            torch.ops.vsum._take_refusal()
        result = op(*args, **kwargs)
        refusal = torch.ops.vsum._take_refusal() if is_on else ""
        rounded_by = None
        if _sums(op, arguments, reruns.tensors_in(result) or reruns.written(op, arguments)):
            rounded_by = "vsum" if not refusal and _is_switched(op, tensors) else "torch"
        self.note(Call(_atens(op._schema.name), rounded_by, varied, place, refusal))
        return result

    def note(self, call: Call) -> None:
        self.report.add(call)
