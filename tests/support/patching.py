"""What a framework does to get vsum without changing its code."""

import contextlib
from unittest import mock

import vsum

REPLACEMENTS = {
    **{
        f"{owner}.{name}": getattr(vsum, name)
        for owner in ("torch", "torch.Tensor")
        for name in ("sum", "mean", "dot", "var", "std", "nansum", "nanmean")
    },
    **dict.fromkeys(
        ["torch.linalg.vector_norm", "torch.linalg.norm", "torch.norm", "torch.Tensor.norm"],
        vsum.vector_norm,
    ),
    "torch.nn.utils.get_total_norm": vsum.get_total_norm,
    "torch.nn.utils.clip_grad._get_total_norm": vsum.get_total_norm,
    "torch.nn.utils.clip_grad_norm_": vsum.clip_grad_norm_,
    "torch.nn.utils.clip_grad.clip_grad_norm_": vsum.clip_grad_norm_,
}


@contextlib.contextmanager
def torch_pointed_to_vsum():
    """Yields a list of the names that are called."""
    calls = []

    def recorded(name, function):
        def call(*arguments, **options):
            calls.append(name)
            return function(*arguments, **options)

        return call

    with contextlib.ExitStack() as patches:
        for name, function in REPLACEMENTS.items():
            patches.enter_context(mock.patch(name, recorded(name, function)))
        yield calls
