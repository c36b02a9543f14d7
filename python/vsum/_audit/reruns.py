"""Runs an operator twice on the side, leaving no trace, and compares the bits of its results."""

import contextlib
import functools
import random
import re
import sys
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._pytree import tree_leaves, tree_map_only

Arguments = dict[str, Any]  # by the schema's names

# These libraries talk to other ranks, or to tools.
_NEVER_AGAIN = r"(_?c10d.*|_dtensor|symm_mem|fsdp|profiler|streams|inductor|debugprims)::.*"
# These only set memory aside or move it. Its bits may be anything, or still on their way.
_COMPUTE_NOTHING = r"aten::_?(.*empty.*|resize.*|set_|copy_|to_copy|pin_memory|.*flatten_weight)"
# After the first, their results are scratch for the backward pass, and partly unwritten.
_WITH_SCRATCH = (
    r"aten::(?!.*backward).*(attention|rnn|ctc_loss|embedding_bag|batch_norm|nll_loss).*"
)
# aten writes to these, though its schemas do not say so.
_ALSO_WRITTEN = ("running_mean", "running_var", "dropout_state", "reserve", "workspace", "noise")

_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def tensors_in(values: object) -> list[Tensor]:
    return [each for each in tree_leaves(values) if isinstance(each, Tensor)]


def written(op: OpOverload, arguments: Arguments) -> list[Tensor]:
    return tensors_in([arguments[each.name] for each in op._schema.arguments if each.is_write])


def without_scratch(op: OpOverload, results: list[Tensor]) -> list[Tensor]:
    return results[:1] if re.fullmatch(_WITH_SCRATCH, op._schema.name) else results


@functools.cache
def _is_worth_it(op: OpOverload) -> bool:
    schema = op._schema
    has_results = schema.is_mutable or any("Tensor" in str(each.type) for each in schema.returns)
    is_view = op.is_view or torch.Tag.inplace_view in op.tags
    is_named = re.fullmatch(f"{_NEVER_AGAIN}|{_COMPUTE_NOTHING}", schema.name)
    return has_results and not is_view and not is_named


def _is_known(op: OpOverload) -> bool:
    """Another library's operator may write to any argument, and draw from any generator."""
    return op.namespace in ("aten", "vsum", "vsum_twins", "vsum_layer_twins")


@contextlib.contextmanager
def _keeping_torchs_draws(op: OpOverload, arguments: Arguments) -> Iterator[None]:
    generators = []
    if torch.Tag.nondeterministic_seeded in op.tags or not _is_known(op):
        given = [each for each in arguments.values() if isinstance(each, torch._C.Generator)]
        generators = [*given, torch.default_generator, *torch.cuda.default_generators]
    states = [each.get_state() for each in generators]
    try:
        yield
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)


@contextlib.contextmanager
def _keeping_pythons_draws(op: OpOverload) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        if not _is_known(op):
            undo.callback(random.setstate, random.getstate())
            if numpys := sys.modules.get("numpy.random"):
                undo.callback(numpys.set_state, numpys.get_state())
        yield


def _run_on_copies(op: OpOverload, arguments: Arguments) -> list[Tensor]:
    copies = dict(arguments)
    for each in op._schema.arguments:
        if each.is_write or each.name in _ALSO_WRITTEN or not _is_known(op):
            copies[each.name] = tree_map_only(Tensor, Tensor.clone, copies[each.name])
    with _keeping_torchs_draws(op, arguments):
        results = tensors_in(op(**copies))
    return without_scratch(op, results) or written(op, copies)


def _bits(x: Tensor) -> list[Tensor]:
    if x.is_nested:
        return [bits for each in x.unbind() for bits in _bits(each)]
    if x.is_quantized:
        return [x.int_repr()]
    if x.is_mkldnn:
        return _bits(x.to_dense())
    if x.layout != torch.strided:
        entries = x if x.is_sparse else x.to_sparse_coo()
        return [entries._indices(), *_bits(entries._values())]
    x = x.resolve_conj().resolve_neg()
    x = torch.view_as_real(x) if x.is_complex() else x
    return [x.view(_INTEGERS[x.itemsize])]


def differ(first: Tensor, second: Tensor) -> bool:
    return not all(map(torch.equal, _bits(first), _bits(second)))


def varies(op: OpOverload, arguments: Arguments) -> bool | None:
    """None if it could not be run again: in a graph's capture, or for want of memory."""
    if not _is_worth_it(op):
        return False
    if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
        return None
    # Any other mode, such as a counter of operations, is to see only the program's own calls.
    with torch._C._DisableTorchDispatch(), _keeping_pythons_draws(op):
        try:
            first, second = _run_on_copies(op, arguments), _run_on_copies(op, arguments)
            return any(map(differ, first, second))
        except Exception:  # if the call is at fault, the program's own raises the error next
            return None
