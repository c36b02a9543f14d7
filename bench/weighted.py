"""Time grid_sample's gradients, sparse products, bags and means, with the switch off and on."""

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from vsum._timing import Stopwatch, best_device, device_name

from .switched import off_and_on

Work = Iterator[tuple[str, Callable[[], object]]]
WIDTH, DEGREE = 128, 10


def _backward(y: Tensor, *inputs: Tensor) -> Callable[[], object]:
    return partial(torch.autograd.grad, y, inputs, torch.randn_like(y), retain_graph=True)


def _samplings(elements: int) -> Work:
    """Each pixel moves by a pixel or two, as in optical flow."""
    for name, channels, sizes, options in [
        ("64 channels", 64, (120, 160), ("bilinear", "zeros", False)),
        ("64 channels, cuDNN", 64, (120, 160), ("bilinear", "zeros", True)),
        ("16 channels, bicubic", 16, (120, 160), ("bicubic", "zeros", False)),
        ("3 channels, border", 3, (240, 320), ("bilinear", "border", False)),
        ("16 channels, 3-D", 16, (24, 40, 40), ("bilinear", "zeros", False)),
    ]:
        shape = [-(-elements // (channels * torch.Size(sizes).numel())), channels, *sizes]
        theta = torch.eye(len(sizes), len(sizes) + 1).expand(shape[0], -1, -1)
        grid = functional.affine_grid(theta, shape, align_corners=False)
        grid = (grid + torch.randn_like(grid) * 2 / max(sizes)).requires_grad_()
        x = torch.randn(shape, requires_grad=True)
        y = functional.grid_sample(x, grid, *options)
        yield f"grid_sample, {name}", _backward(y, x, grid)


def _ends(nodes: int, skew: int, *shape: int) -> Tensor:
    return torch.randperm(nodes)[(torch.rand(shape, dtype=torch.float) ** skew * nodes).long()]


def _products(elements: int) -> Work:
    nodes = elements // WIDTH
    x = torch.randn(nodes, WIDTH)
    for name, skew in ("uniform", 1), ("skewed", 3):
        edges = _ends(nodes, skew, 2, DEGREE * nodes)
        matrix = torch.sparse_coo_tensor(
            edges, torch.rand(edges.shape[1]), (nodes, nodes)
        ).coalesce()
        yield f"COO × dense, {name}", partial(torch.mm, matrix, x)
        matrix = matrix.to_sparse_csr()
        yield f"CSR × dense, {name}", partial(torch.mm, matrix, x)
        yield f"its gradient, {name}", partial(torch.mm, matrix.t(), x)
    yield "CSR × vector, skewed", partial(torch.mv, matrix, x[:, 0].contiguous())


def _bags(elements: int) -> Work:
    table = torch.randn(elements // WIDTH, WIDTH, requires_grad=True)
    indices = _ends(len(table), 3, len(table) // 8, 32)
    for mode in "sum", "mean":
        bags = partial(functional.embedding_bag, indices, table, mode=mode)
        yield f"bags, {mode}", bags
        yield f"their gradient, {mode}", _backward(bags(), table)
    weights = torch.rand(
        indices.shape, dtype=torch.float if table.dtype == torch.bfloat16 else None
    )
    y = functional.embedding_bag(
        indices, table.to(weights.dtype), mode="sum", per_sample_weights=weights.requires_grad_()
    )
    yield "both gradients, weighted", _backward(y, table, weights)


def _scatters(elements: int) -> Work:
    source = torch.randn(elements // WIDTH, WIDTH)
    x, index = source[: len(source) // DEGREE].clone(), _ends(len(source) // DEGREE, 1, len(source))
    yield "index_add, alpha", partial(x.index_add, 0, index, source, alpha=0.3)
    yield (
        "scatter mean of rows",
        partial(x.scatter_reduce, 0, index[:, None].expand_as(source), source, "mean"),
    )
    lengths = index.bincount(minlength=len(x))
    yield (
        "segment mean",
        partial(torch.segment_reduce, source, "mean", lengths=lengths, unsafe=True),
    )
    lines = source.flatten()[: elements // 4096 * 4096].view(-1, 4096)
    each = torch.randint(lines.shape[1], lines.shape)
    yield "scatter_add of elements", partial(lines.scatter_add, 1, each, lines)
    signals = torch.randn(64, elements // 160, requires_grad=True)
    yield "unfold's gradient", _backward(signals.unfold(1, 400, 160), signals)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.weighted", description=__doc__)
    parser.add_argument("--mib", type=float, default=128, help="of a dense operand (default: 128)")
    options = parser.parse_args(arguments)
    warnings.filterwarnings("ignore", "Sparse")
    device = best_device()
    stopwatch = Stopwatch(device)
    for dtype in torch.float32, torch.bfloat16:
        print(f"µs on {device_name(device)}, {dtype}: torch, the switch, and their ratio")
        torch.set_default_dtype(dtype)
        # On the CPU, torch's own 16-bit gradient of sampling a wide image can corrupt the heap.
        samples = device.type == "cuda" or dtype == torch.float32
        for kind in [_samplings] * samples + [_products, _bags, _scatters]:
            with device:
                work = list(kind(int(options.mib * 2**20) // dtype.itemsize))
            for name, call in work:
                print(f"{name:34}{off_and_on(call, stopwatch)}", flush=True)
    torch.set_default_dtype(torch.float32)


if __name__ == "__main__":
    main()
