"""Calls that reach every operator of the switch, at any size, with shapes drawn from a seed."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from random import Random

import torch
from torch import Tensor
from torch.nn import functional

Work = Iterator[tuple[str, Callable[[], object]]]


def _ordinary(*shape: int) -> Tensor:
    """Like activations: a sixth are zeros, and the mean is not."""
    return torch.randn(shape).add_(1).relu_()


def _matrix(elements: int, width: int) -> Tensor:
    width = min(width, elements // 2)
    return _ordinary(elements // width, width)


def _gradient(forward: Callable[..., Tensor], *inputs: Tensor) -> Callable[[], object]:
    leaves = [each.detach().requires_grad_() for each in inputs]
    y = forward(*leaves)
    return partial(torch.autograd.grad, y, leaves, torch.randn_like(y), retain_graph=True)


def _reductions(elements: int, random: Random) -> Work:
    functions: dict[str, Callable[..., object]] = {
        name: getattr(torch, name)
        for name in ("sum", "nansum", "mean", "nanmean", "var", "std_mean", "logsumexp", "cumsum")
    }
    functions |= {"vector_norm": torch.linalg.vector_norm}
    widths = {"short": random.randint(2, 9), "long": random.randint(300, 3000)}
    for length, width in widths.items():
        x = _matrix(elements, width)
        ways = [(f"{length} rows", x, 1), (f"the columns of {length} rows", x, 0)]
        for way, each, dim in ways + [("all", x.flatten(), 0)] * (length == "long"):
            for name, function in functions.items():
                yield f"{name} of {way}", partial(function, each, dim=dim)
            if x.dtype == torch.float32:
                pairs = each[: len(each) // 2] * (1 - 0.5j)
                for name in "sum", "var":
                    yield f"complex {name} of {way}", partial(functions[name], pairs, dim=dim)
    flat, other = x.flatten(), torch.rand(x.numel())
    yield "std", flat.std
    yield "var_mean", partial(torch.var_mean, flat)
    yield "dot", partial(torch.dot, flat, other)
    yield "vdot", partial(torch.vdot, flat, other)
    yield "dist", partial(torch.dist, flat, other)
    yield "norm of order 1", partial(torch.ops.aten.norm, flat, 1)
    yield "renorm", partial(x.renorm, 2, 0, 1.0)
    yield "mvlgamma", partial((other[::3] + 2).mvlgamma, 3)
    yield "cov", partial(torch.cov, _matrix(elements, 8).T)
    yield "corrcoef", partial(torch.corrcoef, _matrix(elements, 8).T)
    pieces = flat.tensor_split(sorted(random.sample(range(1, len(flat)), 40)))
    yield "_foreach_norm", partial(torch._foreach_norm, pieces)
    if hasattr(torch, "_foreach_powsum"):
        yield "_foreach_powsum", partial(torch._foreach_powsum, pieces)
        yield "_powsum", partial(torch.ops.aten.linalg__powsum, x, 2, [1])
    for name in "mse_loss", "huber_loss", "smooth_l1_loss", "soft_margin_loss":
        yield name, partial(getattr(functional, name), flat, other)
    yield "binary_cross_entropy", partial(functional.binary_cross_entropy, other, other.round())
    yield "its form with logits", partial(functional.binary_cross_entropy_with_logits, flat, other)
    for name, logits in ("rows", x), ("pixels", _images(elements, 21, 2, random)):
        labels = torch.randint(logits.size(1), logits[:, 0].shape)
        yield f"nll_loss of {name}", partial(functional.nll_loss, logits, labels)


def _scatters(elements: int, random: Random) -> Work:
    for name, width in ("scalars", 1), ("short rows", 12), ("rows", random.randint(64, 300)):
        source = _matrix(elements, width)
        x = source[: len(source) // 8 + 1].clone()
        index = torch.randint(len(x), source.shape[:1])
        each = index[:, None].expand_as(source)
        yield f"index_add of {name}", partial(x.index_add, 0, index, source)
        yield f"index_put of {name}", partial(x.index_put, (index,), source, accumulate=True)
        yield f"index_reduce of {name}", partial(x.index_reduce, 0, index, source, "mean")
        yield f"scatter_add of {name}", partial(x.scatter_add, 0, each, source)
        yield f"scatter_reduce of {name}", partial(x.scatter_reduce, 0, each, source, "mean")
        lengths = index.bincount()
        segments = partial(torch.segment_reduce, lengths=lengths, unsafe=True)
        yield f"segment_reduce of {name}", partial(segments, source, "sum")
    embed = partial(functional.embedding, padding_idx=0)
    yield "embedding's gradient", _gradient(partial(embed, index), x)
    padded = index * (torch.rand(index.shape) < 0.1)
    yield "the same, mostly padding", _gradient(partial(embed, padded), x)
    bags = partial(functional.embedding_bag, index, offsets=torch.arange(0, len(index), 20))
    yield "embedding_bag", partial(bags, x.detach().requires_grad_())
    yield "embedding_bag in inference", partial(bags, x)
    weighted = lambda table, weights: bags(table, mode="sum", per_sample_weights=weights)  # noqa: E731
    yield "its gradients", _gradient(weighted, x.float(), torch.rand(index.shape).float())
    rows = _matrix(elements, random.randint(1000, 30000))
    places = torch.randint(rows.size(1), rows.shape)
    yield "scatter_add along rows", partial(rows.scatter_add, 1, places, rows)
    one = places[:, :1].clone()
    yield "one element to each row", partial(rows.clone().scatter_add_, 1, one, rows[:, :1].clone())
    yield "scatter of a number", partial(rows.scatter, 1, places, 0.1, reduce="add")
    yield "put", partial(rows.put, torch.randint(rows.numel(), rows.shape), rows, accumulate=True)
    yield "bincount", partial(torch.bincount, places.flatten(), rows.flatten())
    yield "unfold's gradient", _gradient(lambda x: x.unfold(1, 8, 4), rows[::2])


def _sparse_products(elements: int, random: Random) -> Work:
    x = _matrix(elements, random.randint(16, 200)).float()
    ends = torch.randint(len(x), (2, 10 * len(x)))
    coo = torch.sparse_coo_tensor(ends, torch.rand(ends.size(1)).float(), [len(x)] * 2).coalesce()
    yield "COO × dense", partial(torch.mm, coo, x)
    yield "CSR × dense", partial(torch.mm, coo.to_sparse_csr(), x)
    yield "CSR × vector", partial(torch.mv, coo.to_sparse_csr(), x[:, 0].clone())


def _images(elements: int, channels: int, ndim: int, random: Random) -> Tensor:
    largest = random.randint(20_000, 80_000)
    side = max(4, math.floor(min(elements / channels, largest) ** (1 / ndim)))
    return _ordinary(max(1, elements // (channels * side**ndim)), channels, *[side] * ndim)


def _maps(elements: int, random: Random) -> Work:
    """The gradient of each."""
    for ndim, linear in enumerate(["linear", "bilinear", "trilinear"], 1):
        channels = random.choice([8, 12, 24])
        small = _images(elements >> ndim, channels, ndim, random)
        modes = [linear, "nearest", "nearest-exact"] + ["bicubic"] * (ndim == 2)
        for mode in modes:
            enlarge = partial(functional.interpolate, scale_factor=2, mode=mode)
            yield f"{mode}, {ndim}-D", _gradient(enlarge, small)
        x = _images(elements, channels, ndim, random)
        # On the CPU, torch lacks some 16-bit pooling, and its 16-bit sampling can corrupt the heap.
        safe = x.float() if x.is_cpu and x.itemsize == 2 else x
        for mode in "reflect", "replicate":
            pad = partial(functional.pad, pad=[2] * 2 * ndim, mode=mode)
            yield f"{mode} padding, {ndim}-D", _gradient(pad, x)
        for name in "avg_pool", "max_pool", "adaptive_avg_pool", "adaptive_max_pool":
            pool = getattr(functional, f"{name}{ndim}d")
            yield (
                f"{name}{ndim}d",
                _gradient(lambda x, pool=pool: pool(x, 3), safe if name == "avg_pool" else x),
            )
        if ndim == 1:
            continue
        pool = getattr(functional, f"fractional_max_pool{ndim}d")
        yield pool.__name__, _gradient(partial(pool, kernel_size=2, output_ratio=[0.6] * ndim), x)
        for mode in ["bilinear", "bicubic"] * (ndim == 2):
            shrink = partial(functional.interpolate, scale_factor=0.6, mode=mode, antialias=True)
            yield f"{mode}, antialiased", _gradient(shrink, x.float())
        theta = torch.eye(ndim, ndim + 1).expand(len(x), -1, -1)
        grid = functional.affine_grid(theta, list(x.shape), align_corners=False)
        grid += torch.randn_like(grid) * 2 / x.size(-1)
        for aligned in False, True:  # the second is cuDNN's, in 2-D
            sample = partial(functional.grid_sample, align_corners=aligned)
            yield (
                f"grid_sample, {ndim}-D{', aligned' * aligned}",
                _gradient(sample, safe, grid.to(safe)),
            )


def every_call(elements: int, seed: int) -> Work:
    """On the default device and type. The largest tensor of each has about that many elements."""
    torch.manual_seed(seed)
    for kind in _reductions, _scatters, _sparse_products, _maps:
        yield from kind(elements, Random(seed))
