"""What each weighted operator of aten must give for finite arguments, worked out in fractions."""

import itertools
import math
import re
from fractions import Fraction

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import vsum
from tests.support import maps
from tests.support.functions import assert_same_bits
from tests.support.maps import as_fractions, rounded


def _real(dtype):
    return np.float64 if dtype == torch.float64 else np.float32


def _added(count, terms, source, start=None):
    """`terms` are (target, slice of source, weight). Returns the sums, and their counts."""
    sums = np.full((count, *source.shape[1:]), Fraction(0)) if start is None else start.copy()
    counts = np.zeros((count, *[1] * (source.ndim - 1)), dtype=object)
    for target, pick, weight in terms:
        sums[target] += source[pick] * Fraction(float(weight))
        counts[target] += 1
    return sums, counts


def _mean(sums, counts):
    return sums / np.maximum(counts, 1)


def _confined(place, size, a, real):
    span, start = real(size - a["align_corners"]), real(0 if a["align_corners"] else -0.5)
    if a["padding_mode"] == 2:
        away = abs(place - start)
        rest = np.fmod(away, span) if span else span
        place = (span - rest if span and math.floor(away / span) % 2 else rest) + start
    return min(max(place, real(0)), real(size - 1)) if a["padding_mode"] else place


def _taps_along(coordinate, size, a, real):
    one, two = real(1), real(2)
    place = ((coordinate + one) * real(size) - one) / two
    if a["align_corners"]:
        place = (coordinate + one) / two * real(size - 1)
    if a["interpolation_mode"] == 2:
        below = np.floor(place)
        t = place - below
        return [
            (int(_confined(below + real(k - 1), size, a, real)), maps.keys(real, -0.75, x))
            for k, x in enumerate([t + one, t, one - t, one - t + one])
        ]
    place = _confined(place, size, a, real)
    below = np.floor(place)
    if a["interpolation_mode"] == 1:
        return [(int(np.rint(place)), one)]
    return [(int(below), below + one - place), (int(below) + 1, place - below)]


def _sampled(a):
    x = a["input"]
    real, sizes, images = _real(x.dtype), x.shape[2:], []
    for points, gradient in zip(a["grid"].flatten(1, -2), a["grad_output"].flatten(2), strict=True):
        terms = []
        for sample, point in enumerate(points.tolist()):
            axes = [
                _taps_along(real(c), n, a, real) for c, n in zip(point, sizes[::-1], strict=True)
            ]
            for taps in itertools.product(*axes):
                places, weights = zip(*taps, strict=True)
                if all(0 <= i < n for i, n in zip(places, sizes[::-1], strict=True)):
                    terms.append(
                        (np.ravel_multi_index(places[::-1], sizes), sample, math.prod(weights))
                    )
        images.append(_added(sizes.numel(), terms, as_fractions(gradient.T))[0].T)
    return np.stack(images).reshape(x.shape)


def _bag_terms(a, bags):
    """(bag, row of the table, weight)"""
    weights = a["per_sample_weights"]
    weights = [1] * len(bags) if weights is None else weights.tolist()
    terms = zip(bags, a["indices"].tolist(), weights, strict=True)
    return [term for term in terms if term[1] != a["padding_idx"]]


def _bag_of_each(a, count):
    return np.searchsorted(a["offsets"][1:count].tolist(), range(len(a["indices"])), "right")


def _bags(a):
    count = len(a["offsets"]) - a["include_last_offset"]
    sums, counts = _added(count, _bag_terms(a, _bag_of_each(a, count)), as_fractions(a["weight"]))
    return {0: sums, 1: _mean(sums, counts)}.get(a["mode"])


def _bags_gradient(a):
    gradient, real, rows = as_fractions(a["grad"]), _real(a["grad"].dtype), a["num_weights"]
    if a["mode"] == 2:
        full = (a["bag_size"][: len(gradient), None] > 0).cpu().numpy()
        return _by_elements(
            np.full((rows, gradient.shape[1]), Fraction(0)),
            0,
            a["maximum_indices"],
            gradient * full,
        )[0]
    bags = a["offset2bag"].tolist() or _bag_of_each(a, len(gradient))
    terms = [
        (row, bag, real(1) / real(a["bag_size"][bag].item()) if a["mode"] else weight)
        for bag, row, weight in _bag_terms(a, bags)
    ]
    sums, counts = _added(rows, terms, gradient)
    return _mean(sums, counts) if a["scale_grad_by_freq"] else sums


def _sample_weights_gradient(a):
    indices = a["indices"].cpu().numpy()
    rows = (
        as_fractions(a["weight"])[indices]
        * as_fractions(a["grad"])[_bag_of_each(a, len(a["grad"]))]
    )
    return rows.sum(1) * (indices != a["padding_idx"])


def _by_elements(start, dim, index, source):
    sums, counts, index = (
        start.copy(),
        np.zeros(start.shape, dtype=object),
        np.atleast_1d(index.cpu().numpy()),
    )
    for place in np.ndindex(index.shape):
        target = list(place)
        target[dim] = index[place]
        sums[tuple(target)] += source[place]
        counts[tuple(target)] += 1
    return sums, counts


def _scattered(a):
    if a.get("reduce", "sum") not in ("sum", "mean"):
        return None
    x, dim, index = np.atleast_1d(as_fractions(a["self"])), a["dim"], a["index"]
    source = np.atleast_1d(as_fractions(a["src" if "src" in a else "source"]))
    if "source" in a:
        index = index.view(-1, *[1] * (x.ndim - 1 - dim % x.ndim)).expand(source.shape)
    alpha = Fraction(float(_real(a["self"].dtype)(a.get("alpha", 1))))
    sums, counts = _by_elements(x * 0, dim, index, source * alpha)
    if a.get("include_self", True):
        sums, counts = sums + x, counts + 1
    sums = _mean(sums, counts) if a.get("reduce") == "mean" else sums
    return np.where(counts > 0, sums, x).reshape(a["self"].shape)


def _put(a):
    x, source = as_fractions(a["self"].flatten()), as_fractions(a["source"].flatten())
    return (
        _by_elements(x, 0, a["index"].flatten(), source)[0].reshape(a["self"].shape)
        if a["accumulate"]
        else None
    )


def _embedding_gradient(a):
    terms = [
        (row, i, 1)
        for i, row in enumerate(a["indices"].flatten().tolist())
        if row != a["padding_idx"]
    ]
    sums, counts = _added(
        a["num_weights"], terms, as_fractions(a["grad_output"]).reshape(a["indices"].numel(), -1)
    )
    return _mean(sums, counts) if a["scale_grad_by_freq"] else sums


def _segments(a):
    if a["reduce"] not in ("sum", "mean"):
        return None
    x, axis, offsets = as_fractions(a["data"]), a["axis"] % a["data"].ndim, a["offsets"]
    if offsets is None:
        offsets = torch.nn.functional.pad(a["lengths"].cumsum(-1), (1, 0))
    sums = np.empty((*x.shape[:axis], offsets.shape[-1] - 1, *x.shape[axis + 1 :]), dtype=object)
    for *member, i in np.ndindex(sums.shape[: axis + 1]):
        begin, end = offsets[tuple(member)][i : i + 2].tolist()
        if begin == end and a["reduce"] == "mean" and a["initial"] is None:
            return None  # NaN
        total = x[tuple(member)][begin:end].sum(0) + Fraction(a["initial"] or 0)
        sums[(*member, i)] = total / (max(end - begin, 1) if a["reduce"] == "mean" else 1)
    return sums


def _unfolded(a):
    places = torch.arange(math.prod(a["input_sizes"])).view(a["input_sizes"])
    index = places.unfold(a["dim"], a["size"], a["step"]).flatten()
    zeros = np.full(places.numel(), Fraction(0))
    return _by_elements(zeros, 0, index, as_fractions(a["grad_in"].flatten()))[0].reshape(
        places.shape
    )


def _product(a):
    first, second = (
        as_fractions(each.to_dense())
        for each in a.values()
        if isinstance(each, torch.Tensor) and each is not (a["self"] if "beta" in a else None)
    )
    if "beta" not in a:
        return first @ second
    if {abs(a["alpha"]), abs(a["beta"]) or 1} != {1}:
        return None
    return int(a["alpha"]) * (first @ second) + (
        int(a["beta"]) * as_fractions(a["self"]) if a["beta"] else 0
    )


def _loss(a):
    x, target = a["self"], a["target"].long()
    if not a["reduction"] or x.ndim < 2 or (a["weight"] is not None and a["reduction"] == 1):
        return None
    counted = target != a["ignore_index"]
    terms = -as_fractions(x.gather(1, (target * counted)[:, None])[:, 0][counted])
    if a["weight"] is not None:
        terms *= as_fractions(a["weight"][target[counted]])
    return (
        np.array(terms.sum() / (len(terms) if a["reduction"] == 1 else 1)) if len(terms) else None
    )


def _binned(a):
    if a["weights"] is None:
        return None
    zeros = np.full(max(int(a["self"].max()) + 1, a["minlength"]), Fraction(0))
    return _by_elements(zeros, 0, a["self"], as_fractions(a["weights"]))[0]


def _powers(a):
    if a["ord"] not in (1, 2):
        return None
    terms = abs(as_fractions(a["self"])) ** int(a["ord"])
    return np.array(terms.sum(tuple(a["dim"]) if a["dim"] else None, keepdims=a["keepdim"]))


def _axis_of(name, a, i, axes, sources, targets):
    dtype = a["grad_output"].dtype
    if "upsample" in name:
        mode = re.search("nearest_exact|nearest|bicubic|linear", name)[0]
        factor = [value for key, value in a.items() if key.startswith("scales")][i]
        return maps.resizing(
            mode, sources, targets, dtype, a.get("align_corners"), "_aa_" in name, factor
        )
    if "_pad" in name:
        before = a["padding"][2 * (axes - 1 - i)]
        return maps.padding(
            "reflect" if "reflect" in name else "replicate", sources, targets, before
        )
    if "adaptive" in name:
        return maps.averaging(
            [(s * targets // sources, -(-(s + 1) * targets // sources)) for s in range(sources)],
            targets,
        )
    window, stride, pad = (
        (list(a[key] or a["kernel_size"]) * axes)[i] for key in ("kernel_size", "stride", "padding")
    )
    windows = [(s * stride - pad, s * stride - pad + window) for s in range(sources)]
    matrix = maps.averaging(windows, targets, pad if a["count_include_pad"] else None)
    return (
        (matrix != 0) * Fraction(1, a["divisor_override"] if i == 0 else 1)
        if a["divisor_override"]
        else matrix
    )


def _mapped(name, a):
    axes, values = int(re.search(r"(\d)d", name)[1]), as_fractions(a["grad_output"])
    sizes = a["input_size"] if "input_size" in a else a["self"].shape
    if "indices" in a:
        flat = values.reshape(*values.shape[:-axes], -1)
        zeros = np.full((*sizes[:-axes], math.prod(sizes[-axes:])), Fraction(0))
        return _by_elements(zeros, -1, a["indices"].flatten(-axes), flat)[0].reshape(sizes)
    for i, pair in enumerate(zip(values.shape[-axes:], sizes[-axes:], strict=True)):
        values = np.tensordot(values, _axis_of(name, a, i, axes, *pair), (values.ndim - axes, 0))
    return values


_ORACLES = {
    r"grid_sampler_.d_backward": _sampled,
    "cudnn_grid_sampler_backward": lambda a: _sampled(
        a | {"input": a["self"], "interpolation_mode": 0, "padding_mode": 0, "align_corners": True}
    ),
    "_embedding_bag(_forward_only)?": _bags,
    "_embedding_bag_backward": lambda a: None if a["sparse"] else _bags_gradient(a),
    "_embedding_bag_per_sample_weights_backward": _sample_weights_gradient,
    "embedding_dense_backward": _embedding_gradient,
    "(index_add|index_reduce|scatter_reduce)_?": _scattered,
    "put_?": _put,
    "segment_reduce": _segments,
    "unfold_backward": _unfolded,
    "nll_loss(2d)?_forward": _loss,
    "bincount": _binned,
    "linalg__powsum": _powers,
}


def right_value(name, a):
    tensors = [each for each in a.values() if isinstance(each, torch.Tensor)]
    floats = [each.to_dense() for each in tensors if each.is_floating_point()]
    if not floats or not all(each.numel() and each.isfinite().all() for each in floats):
        return None
    if re.fullmatch("(_sparse_)?(add)?m[mv]_?", name):
        return _product(a) if any(each.layout != torch.strided for each in tensors) else None
    if re.search("(upsample|pool|_pad).*backward", name):
        return _mapped(name, a)
    return next(
        (oracle(a) for pattern, oracle in _ORACLES.items() if re.fullmatch(pattern, name)), None
    )


class Checked(TorchDispatchMode):
    """Turns the switch on, and checks the first result of each weighted operator."""

    def __enter__(self):
        self.names, self._switch = [], vsum.use_exact_reductions()
        self._switch.__enter__()
        return super().__enter__()

    def __exit__(self, *exception):
        super().__exit__(*exception)
        self._switch.__exit__(*exception)

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        named = {each.name: each.default_value for each in op._schema.arguments if not each.is_out}
        named |= dict(zip(named, args, strict=False)) | {
            k: v for k, v in (kwargs or {}).items() if k in named
        }
        right = (
            right_value(op._opname, named)
            if re.search("backward|forward|bag|reduce|add|put|m[mv]|bincount|powsum", op._opname)
            else None
        )
        results = op(*args, **kwargs or {})
        result = next(iter(tree_leaves(results)), None)
        if right is not None and result is not None and result.layout == torch.strided:
            # An element with no terms keeps its -0.0, which fractions lack.
            assert_same_bits(result + 0, rounded(np.asarray(right), result.dtype) + 0)
            self.names.append(op._opname)
        return results
