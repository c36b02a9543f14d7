"""Race products and training steps with `layers=True` against torch at its default precision.

The models are those of the packages torch-geometric, torchvision and transformers, which it needs.
"""

import argparse
import contextlib
import importlib
import statistics
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

import vsum
from vsum._timing import Stopwatch, best_device, device_name

from .networks import NETWORKS, Training

ROUNDS, RUNS = 3, 3
TOP_KERNELS = 16

Work = Callable[[], object]


def _linear(rows: int, inputs: int, outputs: int, of: Callable[[Tensor], Tensor]) -> Work:
    x, layer = of(torch.randn(rows, inputs)), nn.Linear(inputs, outputs).requires_grad_(False)
    return partial(functional.linear, x, layer.weight, layer.bias)


def _weight_gradient(rows: int, inputs: int, outputs: int) -> Work:
    return partial(torch.mm, torch.randn(rows, outputs).T, torch.randn(rows, inputs).relu())


def _batch(count: int, rows: int, terms: int, columns: int) -> Work:
    return partial(torch.bmm, torch.randn(count, rows, terms), torch.randn(count, terms, columns))


def _in_type(dtype: torch.dtype, *sizes: int) -> Work:
    x, y = torch.randn(sizes[:2], dtype=dtype), torch.randn(sizes[1:], dtype=dtype)
    return partial(torch.mm, x, y)


def _convolution(images: int, channels: int, side: int, depthwise: bool = False) -> Work:
    groups = channels if depthwise else 1
    x, weight = (
        torch.randn(images, channels, side, side),
        torch.randn(channels, channels // groups, 3, 3),
    )
    return partial(functional.conv2d, x, weight, padding=1, groups=groups)


def _one_hot(x: Tensor) -> Tensor:
    return functional.one_hot(x.argmax(1), x.shape[1]).float()


def _both_sparse(rows: int, terms: int, columns: int) -> Work:
    x, y = torch.randn(rows, terms), torch.randn(terms, columns)
    return partial(torch.mm, x * (x.abs() > 2.6), y * (y.abs() > 2.6))


# Each kind of work, and its cases: how one is made, and from what sizes.
PRODUCTS: dict[str, tuple[Callable[..., Work], list[tuple[int, ...]]]] = {
    "linear": (
        partial(_linear, of=torch.clone),
        [
            (4096, 4096, 4096),
            (8192, 768, 3072),
            (8192, 3072, 768),
            (4096, 384, 1536),
            (5000, 1000, 600),
        ],
    ),
    "after a ReLU": (partial(_linear, of=torch.relu), [(8192, 1024, 1024), (8192, 3072, 768)]),
    "a graph's rows": (partial(_linear, of=torch.relu), [(100_000, 128, 128), (100_000, 100, 160)]),
    "weights' gradient": (
        _weight_gradient,
        [(8192, 768, 3072), (8192, 1024, 1024), (4096, 384, 384), (100_000, 128, 128)],
    ),
    "small batches": (
        _batch,
        [(384, 128, 32, 128), (384, 128, 128, 32), (96, 512, 64, 512), (96, 512, 512, 64)],
    ),
    "few rows": (
        partial(_linear, of=torch.clone),
        [(1, 4096, 4096), (16, 4096, 4096), (4, 768, 3072)],
    ),
    "one-hot": (partial(_linear, of=_one_hot), [(8192, 1024, 1024)]),
    "99% zeros": (_both_sparse, [(4096, 2048, 2048)]),
    "bfloat16": (partial(_in_type, torch.bfloat16), [(8192, 1024, 1024)]),
    "float64": (partial(_in_type, torch.float64), [(1024, 1024, 1024)]),
    "3 × 3 convolution": (_convolution, [(64, 128, 28)]),
    "depthwise": (partial(_convolution, depthwise=True), [(64, 128, 28)]),
}
CPU_PRODUCTS = {
    "linear": (PRODUCTS["linear"][0], [(2048, 1024, 1024), (1024, 384, 1536), (1024, 3072, 768)])
}


def _classifying(model: nn.Module, x: Tensor, classes: int) -> Training:
    labels = torch.randint(classes, x.shape[:1])
    return Training(model, lambda: functional.cross_entropy(model(x), labels))


def _perceptron(small: bool) -> Training:
    rows, width = (16, 32) if small else (8192, 1024)
    hidden = [each for _ in range(4) for each in (nn.Linear(width, width), nn.ReLU())]
    return _classifying(nn.Sequential(*hidden, nn.Linear(width, 10)), torch.randn(rows, width), 10)


def _bert(dtype: torch.dtype, small: bool) -> Training:
    transformers = importlib.import_module("transformers")
    width, layers, shape = (24, 1, (2, 8)) if small else (384, 6, (64, 128))
    config = transformers.BertConfig(
        hidden_size=width,
        num_hidden_layers=layers,
        num_attention_heads=12,
        intermediate_size=4 * width,
    )
    model = transformers.BertForSequenceClassification(config).to(dtype).train()
    tokens, labels = torch.randint(config.vocab_size, shape), torch.randint(2, shape[:1])
    mask = torch.arange(shape[1]) <= torch.randint(shape[1] // 2, shape[1], (shape[0], 1))
    return Training(model, lambda: model(tokens, attention_mask=mask, labels=labels).loss)


def _resnet(small: bool) -> Training:
    model = importlib.import_module("torchvision.models").resnet18()
    return _classifying(model, torch.randn((2, 3, 32, 32) if small else (64, 3, 224, 224)), 1000)


MODELS: dict[str, Callable[[bool], Training]] = {
    "GraphSAGE": NETWORKS["GraphSAGE"],
    "perceptron": _perceptron,
    "BERT": partial(_bert, torch.float32),
    "BERT-bf16": partial(_bert, torch.bfloat16),
    "ResNet-18": _resnet,
}


def _race(work: Work, stopwatch: Stopwatch) -> tuple[float, float]:
    """torch's median microseconds, and vsum's. They take turns, so that drift falls on both."""
    times: tuple[list[float], list[float]] = [], []
    for _ in range(ROUNDS):
        for layers, each in zip((False, True), times, strict=True):
            with vsum.use_exact_reductions(layers=True) if layers else contextlib.nullcontext():
                work()
                each += [stopwatch(work)[0] for _ in range(RUNS)]
    return statistics.median(times[0]), statistics.median(times[1])


def _race_products(device: torch.device, small: bool) -> None:
    stopwatch = Stopwatch(device, "warm")
    print(f"\n{'work':20}{'sizes':>24}{'torch µs':>11}{'vsum µs':>11}{'torch/vsum':>12}")
    for kind, (make, cases) in (PRODUCTS if device.type == "cuda" else CPU_PRODUCTS).items():
        for full_sizes in cases:
            sizes = [1 + each // 64 if small else each for each in full_sizes]
            with device:
                work = make(*sizes)
            theirs, ours = _race(work, stopwatch)
            label = " × ".join(map(str, sizes))
            print(
                f"{kind:20}{label:>24}{theirs:11.0f}{ours:11.0f}{theirs / ours:12.2f}", flush=True
            )


def _race_models(names: list[str], device: torch.device, small: bool) -> None:
    stopwatch = Stopwatch(device, "wall")
    print(f"\n{'a training step':20}{'torch ms':>11}{'vsum ms':>11}{'vsum/torch':>12}")
    for name in names:
        with device:
            training = MODELS[name](small)
        theirs, ours = _race(training.step, stopwatch)
        print(f"{name:20}{theirs / 1000:11.2f}{ours / 1000:11.2f}{ours / theirs:12.2f}", flush=True)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.layers", description=__doc__)
    parts = ["products", *MODELS]
    add = parser.add_argument
    add("parts", nargs="*", help=f"any of {', '.join(parts)} (default: all)")
    add("--cpu", action="store_true", help="use the CPU, even if there is a GPU")
    add("--small", action="store_true", help="tiny sizes, for a try")
    options = parser.parse_args(arguments)
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no part is named {min(unknown)}; use {', '.join(parts)}")

    device = torch.device("cpu") if options.cpu else best_device()
    print(f"torch {torch.__version__} on {device_name(device)}")
    torch.manual_seed(0)
    chosen = options.parts or parts
    if "products" in chosen:
        _race_products(device, options.small)
    if models := [each for each in chosen if each in MODELS]:
        _race_models(models, device, options.small)


if __name__ == "__main__":
    main()
