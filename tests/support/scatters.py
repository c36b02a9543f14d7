"""The oracle's scatter sums, and seeded arguments for them."""

import torch

import vsum
from tests.support.functions import assert_same_bits
from tests.support.tensors import noise
from vsum._loader import library
from vsum._oracle import expected

SCATTERS = ["index_add", "scatter_add"]


def expected_scatter(function, x, dim, index, source):
    """On the CPU. Each named output's terms become a row, padded with zeros, for the oracle."""
    x, index, source = (t.detach().resolve_conj().resolve_neg().cpu() for t in (x, index, source))
    result = x.clone(memory_format=torch.contiguous_format)
    if not index.numel() or not source.numel():
        return result
    x, index, source = torch.atleast_1d(x, index.long(), source)
    dim %= x.ndim
    if function == "index_add":
        index = index.view([-1 if d == dim else 1 for d in range(x.ndim)]).expand(source.shape)
    terms = source[tuple(map(slice, index.shape))].flatten()
    places, order = torch.arange(x.numel()).view(x.shape).gather(dim, index).flatten().sort()
    named, groups, counts = places.unique_consecutive(return_inverse=True, return_counts=True)
    rows = terms.new_zeros(len(named), int(counts.max()) + 1)
    rows[groups, torch.arange(len(terms)) - (counts.cumsum(0) - counts)[groups]] = terms[order]
    rows[:, -1] = result.view(-1)[named]
    result.view(-1)[named] = expected("sum", rows, dim=1, dtype=x.dtype)
    return result


def check_scatter(function, x, dim, index, source):
    """Both forms give the oracle's bits. Returns the result, and leaves x as it was."""
    right = expected_scatter(function, x, dim, index, source)
    about = [(t.dtype, tuple(t.shape), t.stride()) for t in (x, index, source)]
    result = getattr(vsum, function)(x, dim, index, source)
    assert (result.device, result.is_contiguous()) == (x.device, True)
    assert_same_bits(result, right, f"{function} of {about} along {dim}")
    copy = x.detach().clone()
    assert getattr(vsum, f"{function}_")(copy, dim, index, source) is copy
    assert_same_bits(copy, right, f"{function}_ of {about} along {dim}")
    if x.is_cuda:
        library.vsum_private_cuda_force_scatter(1)  # or a small call would only ever be scanned
        try:
            assert_same_bits(getattr(vsum, function)(x, dim, index, source), right, str(about))
        finally:
            library.vsum_private_cuda_force_scatter(0)
    return result


def index_for(function, index, source):
    """A vector of rows' targets, as the function takes it along dimension 0."""
    if function.startswith("index_add"):
        return index
    return index.view(-1, *[1] * (source.ndim - 1)).expand_as(source)


def arguments(function, device, dtype=torch.float32, sources=20, targets=6, width=9, seed=0):
    """x, an index and a source for dimension 0. The last target has no terms."""

    def values(rows, seed):
        real = noise(2 * rows * width, dtype.to_real(), device, seed).view(rows, 2 * width)
        return real.view(dtype) if dtype.is_complex else real[:, :width].contiguous()

    generator = torch.Generator().manual_seed(seed)
    shape = (sources,) if function.startswith("index_add") else (sources, width)
    index = torch.randint(targets - 1, shape, generator=generator).to(device)
    return values(targets, seed + 1), index, values(sources, seed + 2)
