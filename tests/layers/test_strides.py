"""Results and gradients have torch's strides, however the arguments lie in memory."""

import functools

import pytest
import torch
from torch.nn import functional

from tests.support.layers import exact_layers

IMAGES = (2, 4, 5, 8)


def batch_norm(x, weight, training):
    return functional.batch_norm(x, *torch.ones(2, 4).to(x), weight, weight, training)


# A function, and the shapes of its arguments.
CALLS = {
    "baddbmm": (torch.baddbmm, (2, 3, 5), (2, 3, 4), (2, 4, 5)),
    "linear": (functional.linear, (2, 3, 4), (5, 4), (5,)),
    "conv1d": (functional.conv1d, (2, 4, 7), (6, 4, 3)),
    "conv2d": (functional.conv2d, IMAGES, (6, 4, 3, 2)),
    "depthwise": (functools.partial(functional.conv2d, groups=4), IMAGES, (4, 1, 3, 2)),
    "conv_transpose3d": (functional.conv_transpose3d, (2, 4, 3, 2, 5), (4, 6, 2, 3, 2)),
    "softmax": (lambda x: x.softmax(1), IMAGES),
    "layer_norm": (lambda x, weight: functional.layer_norm(x, [5, 8], weight), IMAGES, (5, 8)),
    "rms_norm": (lambda x, weight: functional.rms_norm(x, [8], weight), IMAGES, (8,)),
    "group_norm": (lambda x, weight: functional.group_norm(x, 2, weight), IMAGES, (4,)),
    "batch_norm": (functools.partial(batch_norm, training=True), IMAGES, (4,)),
    "frozen batch_norm": (functools.partial(batch_norm, training=False), IMAGES, (4,)),
    "batch_norm of rows": (functools.partial(batch_norm, training=True), (5, 4), (4,)),
    "attention": (functional.scaled_dot_product_attention, IMAGES, IMAGES, IMAGES),
    "atan2": (torch.atan2, (4, 1, 8), IMAGES),
}


def swapped(x, first, second):
    if x.ndim <= max(first, second):
        return x
    return x.transpose(first, second).contiguous().transpose(first, second)


LAYOUTS = [
    torch.clone,
    lambda x: swapped(x, 0, 1),
    lambda x: swapped(x, 1, 2),
    lambda x: swapped(x, 0, -1),
    lambda x: x.movedim(1 % x.ndim, -1).contiguous().movedim(-1, 1 % x.ndim),
    lambda x: torch.stack([x, x], -1)[..., 0],
    lambda x: x[:1].expand_as(x),
]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", CALLS)
def test_strides_are_torchs(device, name, dtype):
    function, *shapes = CALLS[name]
    ones = functools.partial(torch.ones, dtype=dtype, device=device)

    def strides(of_first, of_others, of_gradient):
        arguments = [of_first(ones(shapes[0])), *(of_others(ones(each)) for each in shapes[1:])]
        result = function(*(each.requires_grad_() for each in arguments))
        gradients = torch.autograd.grad(result, arguments, of_gradient(ones(result.shape)))
        # The gradients of these two are autograd's, of their steps.
        results = [result, *(gradients if name not in ("attention", "rms_norm") else ())]
        return [each.squeeze().stride() for each in results]

    cases = [
        [layout if i == odd else torch.clone for i in range(3)]
        for layout in LAYOUTS
        for odd in range(3)
    ]
    theirs = [strides(*case) for case in cases]
    with exact_layers():
        assert [strides(*case) for case in cases] == theirs
