"""Makes a case's tensors."""

import math
from functools import lru_cache, partial

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from vsum._timing import best_device, gpt2_gradients

from . import moments, scatters
from .case import Case, Model
from .values import VALUES, normal


def _operand(case: Case, dtype: torch.dtype, seed: int, sign: int) -> Tensor:
    """A GPU makes the values if there is one, even for the CPU: it is quicker."""
    shape, strides, offset = case.x.shape, case.x.stride(), int(case.x.storage_offset())
    size = offset + 1 + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))
    fill, change = VALUES[case.values]
    if dtype == torch.bool:
        storage = normal(size, seed, best_device()) > -1
    else:
        storage = fill(size, seed, best_device(), dtype).to(dtype)
        if change:
            change(storage.as_strided(shape, strides, offset), case.dims, sign)
    return storage.to(case.device).as_strided(shape, strides, offset)


def _gpt2(seed: int, device: torch.device, scale: float, dtype: torch.dtype) -> list[Tensor]:
    return [each.to(dtype) for each in gpt2_gradients(seed, device, scale)]


def _transformer(seed: int, device: torch.device, scale: float, dtype: torch.dtype) -> list[Tensor]:
    """One backward pass of a new causal language model: 55M parameters at full scale."""
    heads = 12
    width, words, length = (heads * math.ceil(side * scale) for side in (64, 683, 21))
    torch.manual_seed(seed)
    with device, sdpa_kernel(SDPBackend.MATH):  # other kinds of attention may compile first
        embed, unembed = nn.Embedding(words, width), nn.Linear(width, words)
        layer = partial(nn.TransformerEncoderLayer, batch_first=True, norm_first=True)
        layers = [layer(width, heads, 4 * width, activation="gelu") for _ in range(6)]
        model = nn.ModuleList([embed, *layers, unembed]).to(dtype)
        text = (words ** torch.rand(4, length + 1)).long() - 1  # by Zipf's law
        future = torch.ones(length, length, dtype=torch.bool).triu(1)
        hidden = embed(text[:, :-1])
        for each in layers:
            hidden = each(hidden, future)
        logits = unembed(hidden).flatten(0, 1).float()
        nn.functional.cross_entropy(logits, text[:, 1:].flatten()).backward()
    return [each.grad for each in model.parameters() if each.grad is not None]


MODELS = {"GPT-2 shapes": _gpt2, "real backward pass": _transformer}


@lru_cache(maxsize=1)  # neighbouring cases share a backward pass
def _gradients(model: Model, seed: int, device: torch.device, dtype: torch.dtype) -> list[Tensor]:
    return MODELS[model.name](seed, device, model.scale, dtype)


def make(case: Case, seed: int) -> list[Tensor]:
    """x, and a dot's y or a mask; source, index and x for a scatter sum; or some gradients."""
    if case.model:
        gradients = _gradients(case.model, seed, case.device, case.x.dtype)
        if case.takes_a_list:
            return [each.clone() for each in gradients]
        return [torch.cat([each.flatten() for each in gradients])]
    x = _operand(case, case.x.dtype, seed, -1)
    if case.targets:
        return [x, *scatters.index_and_x(case.targets, x, seed)]
    if case.function == "dot":
        return [x, _operand(case, case.y_type or x.dtype, seed + 2, 1)]
    if case.mask:
        return [x, moments.MASKS[case.mask](list(x.shape), seed, best_device()).to(x.device)]
    return [x]
