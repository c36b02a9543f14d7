"""The oracle for aten's operators, and the comparison of a call with the switch off and on."""

import contextlib
import warnings

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

import vsum
from tests.support.functions import assert_same_bits
from tests.support.maps import rounded
from tests.support.scatters import expected_scatter
from tests.support.weighted import right_value
from vsum._oracle import expected, expected_cumsum
from vsum._switch.dispatcher import operators

OPERATORS = operators()
TORCHS = object()  # in place of values: this call is left to torch


def overload_of(name):
    packet, _, overload = name.removeprefix("aten::").partition(".")
    return getattr(getattr(torch.ops.aten, packet), overload or "default")


def family_of(name):
    return name.removeprefix("aten::").partition(".")[0].removesuffix("_")


def _reduced(function, x, a, dtype, **options):
    """A sum's input is converted to the result's type first, as torch's is on every device."""
    if function in ("sum", "nansum", "mean"):
        x = x if dtype.is_complex else x.real
        x = x.to(dtype if function != "mean" else torch.cdouble if dtype.is_complex else x.dtype)
    dims = {"dim": a.get("dim"), "keepdim": a.get("keepdim", False)}
    return expected(function, x, dtype=dtype, **dims, **options).to(dtype)


def _norm(x, a, dtype):
    order = a.get("ord", a.get("p"))
    order = 2 if order is None else order
    if order not in (1, 2) or (order == 1 and x.is_complex()):
        return TORCHS
    return _reduced("vector_norm", x, a, dtype, ord=int(order))


def _weighted(name, a):
    """That oracle takes only finite real numbers."""
    right = right_value(name, a)
    like = a.get("self", a.get("grad_output"))
    return TORCHS if right is None else rounded(right, like.dtype)


def _scattered(x, a):
    dim, index = a["dim"], a["index"]
    if a.get("reduce") == "mean":
        return _weighted("scatter_reduce", a)
    if a.get("reduce", "sum") not in ("sum", "add"):
        return TORCHS
    source = a["src"] if "src" in a else torch.full(index.shape, a["value"], dtype=x.dtype)
    start = x if a.get("include_self", True) else x.scatter(dim, index, 0)
    return expected_scatter("scatter_add", start, dim, index, source)


def _put(x, a):
    if not a.get("accumulate", True):
        return TORCHS
    indices = [i.bool() if i is not None and i.dtype == torch.uint8 else i for i in a["indices"]]
    if "mask" in a:  # this form clamps its indices
        indices = [i.clamp(-size, size - 1) for i, size in zip(indices, x.shape, strict=False)]
    places = torch.ops.aten.index(torch.arange(x.numel()).view(x.shape), indices)
    values = a["values"].where(a["mask"], 0) if "mask" in a else a["values"]
    terms = values.expand(places.shape).flatten()
    return expected_scatter("scatter_add", x.flatten(), 0, places.flatten(), terms).view(x.shape)


def _embedding_gradient(a):
    if a["scale_grad_by_freq"]:
        return _weighted("embedding_dense_backward", a)
    index, gradient = a["indices"].flatten(), a["grad_output"]
    used, width = index != a["padding_idx"], gradient.shape[-1]
    start, terms = gradient.new_zeros(a["num_weights"], width), gradient.reshape(len(index), width)
    return expected_scatter("index_add", start, 0, index[used], terms[used])


def right_values(family, a, dtypes):
    """One for each result, whose types are torch's. `a` is CPU arguments by the schema's names."""
    x, dtype = a.get("self"), dtypes[0]
    if not (dtype.is_floating_point or dtype.is_complex):
        return [TORCHS]
    if family in ("sum", "nansum", "mean"):
        return [_reduced(family, x, a, dtype)]
    if family in ("var", "std", "var_mean", "std_mean"):
        correction = 1 if a["correction"] is None else a["correction"]
        if correction % 1:
            return [TORCHS] * len(dtypes)
        spread = _reduced(family[:3], x, a, dtype, correction=int(correction))
        return [spread, *(_reduced("mean", x, a, each) for each in dtypes[1:])]
    if family == "cumsum":  # whose input is converted first, as a sum's is
        return [expected_cumsum((x if dtype.is_complex else x.real).to(dtype), a["dim"], dtype)]
    if family in ("dot", "vdot"):
        y = a.get("tensor", a.get("other"))
        return [TORCHS if x.is_complex() else expected("dot", x, y, dtype=dtype)]
    if family in ("norm", "linalg_vector_norm"):
        return [_norm(x, a, dtype)]
    if family == "_foreach_norm":
        return [_norm(each, a, dtype) for each, dtype in zip(x, dtypes, strict=True)]
    if family == "index_add":
        arguments = (x, a["dim"], a["index"], -a["source"] if a["alpha"] == -1 else a["source"])
        return [
            expected_scatter(family, *arguments) if a["alpha"] in (1, -1) else _weighted(family, a)
        ]
    if family.startswith("scatter"):
        return [_scattered(x, a)]
    return [_put(x, a) if "index_put" in family else _embedding_gradient(a)]


def _snapshot(tree):
    return tree_map_only(torch.Tensor, lambda x: x.detach().to("cpu", copy=True), tree)


class Recorder(TorchDispatchMode):
    """Keeps the arguments and results of each call to an operator in the table."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if op.name() not in OPERATORS:
            return op(*args, **kwargs)
        given = dict(zip((each.name for each in op._schema.arguments), args, strict=False)) | kwargs
        arguments = {each.name: each.default_value for each in op._schema.arguments}
        arguments |= _snapshot(given)
        result = op(*args, **kwargs)
        results = tree_leaves(kwargs["out"] if result is None else result)
        self.calls.append((op.name(), arguments, _snapshot(results)))
        return result

    def compare(self, check):
        """Calls check(result, right, about) for each result that vsum owes. Returns their count."""
        count = 0
        for name, arguments, results in self.calls:
            rights = right_values(family_of(name), arguments, [each.dtype for each in results])
            for result, right in zip(results, rights, strict=True):
                if right is not TORCHS:
                    check(result, right, name)
                    count += 1
        return count


@contextlib.contextmanager
def all_exact():
    """Runs the block with the switch on, and then checks each reduction that it made."""
    with vsum.use_exact_reductions(), Recorder() as recorder:
        yield recorder
    assert recorder.compare(assert_same_bits)


@contextlib.contextmanager
def every_warning():
    """Yields a list that ends up with the warnings' texts, even those that come only once."""
    texts, earlier = [], torch.is_warn_always_enabled()
    torch.set_warn_always(True)
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            yield texts
    finally:
        torch.set_warn_always(earlier)
    texts += [str(each.message).partition(" (Triggered internally")[0] for each in caught]


def _form(x):
    return x.dtype, x.device, x.shape, x.stride(), x.requires_grad, getattr(x, "names", None)


def outcome(call):
    """The results, all about them but their values, and vsum's warnings."""
    results = []

    def run(_):
        results.extend(x for x in tree_leaves(call()) if isinstance(x, torch.Tensor))
        return 0

    with every_warning() as texts:
        try:
            # torch.ops prints C++ warnings. Within a method such as apply_, they reach Python.
            torch.empty(1).apply_(run)
            form = [_form(x) for x in results]
        except (RuntimeError, IndexError, TypeError, ValueError) as error:
            form = type(error), str(error).partition("\nException raised from")[0]
    ours = [text for text in texts if text.startswith("vsum")]
    return results, (form, set(texts) - set(ours)), ours


def assert_only_rounding_changes(call, about="", refusal=None):
    """`call` must make its own copy of anything that it writes. Returns whether torch took it.

    `refusal` is a part of the warning that a valid call must get, or "" if it may get any.
    """
    theirs, before, _ = outcome(call)
    with vsum.use_exact_reductions():
        ours, after, refusals = outcome(call)
        with Recorder() as recorder:
            recorded, _, _ = outcome(call)
    assert after == before, about
    if isinstance(before[0], tuple):
        assert not refusals, about
        return False
    if refusal != "":
        assert bool(refusals) == bool(refusal), (about, refusals)
        assert all(refusal in each for each in refusals), (about, refusals)
    if refusals or not recorder.compare(assert_same_bits):
        # Two runs of torch's kernel may add in different orders.
        for result, right in zip(ours, theirs, strict=True):
            if result.is_floating_point() or result.is_complex():
                result, right = result.cpu().cdouble(), right.cpu().cdouble()
                torch.testing.assert_close(result, right, rtol=0.1, atol=1, equal_nan=True)
            else:
                assert result.tolist() == right.tolist(), about
    else:
        for result, right in zip(ours, recorded, strict=True):
            assert_same_bits(result.resolve_conj(), right.resolve_conj(), about)
    return True
