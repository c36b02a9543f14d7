"""Each engine can be made to add up one vector, and must then agree with the oracle."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

import vsum
from tests.numerics.test_properties import near_ties, vectors
from tests.support.functions import assert_same_bits
from vsum._oracle import expected

aten = torch.ops.aten


def zeros_like(x):
    return torch.zeros(len(x), dtype=torch.long, device=x.device)


def sampled(x):
    pixel, grid = x.new_ones(1, 1, 1, 1), x.new_zeros(1, 1, len(x), 2)
    return aten.grid_sampler_2d_backward(
        x[None, None, None], pixel, grid, 0, 0, True, [True, False]
    )[0]


def sparse_product(x):
    places = torch.stack([zeros_like(x), torch.arange(len(x), device=x.device)])
    row = torch.sparse_coo_tensor(places, x, (1, len(x)), check_invariants=False)
    return row @ x.new_ones(len(x), 1)


SUMS = {
    "the last prefix": lambda x: x.cumsum(0)[-1],
    "the last prefixes of columns": lambda x: x[:, None].repeat(1, 3).cumsum(0)[-1, 1],
    "padding": lambda x: aten.replication_pad1d_backward(x[None], x[None, :1], [len(x) - 1, 0]),
    "enlarging": lambda x: aten.upsample_nearest1d_backward(x[None, None], [len(x)], [1, 1, 1]),
    "sampling": sampled,
    "a bag": lambda x: functional.embedding_bag(
        torch.arange(len(x), device=x.device)[None], x[:, None], mode="sum"
    ),
    "alpha": lambda x: x.new_zeros(1).index_add(0, zeros_like(x), -x, alpha=-1),
    "a sparse product": sparse_product,
    "a product": lambda x: (x.new_ones(3, len(x)) @ x[:, None].repeat(1, 2))[1, 1],
}


@pytest.mark.parametrize("way", SUMS)
def test_equal_to_the_oracle(device, way):
    @given(x=st.one_of(vectors(), near_ties()))
    @settings(max_examples=settings().max_examples // 5)
    def check(x):
        assert_same_bits(SUMS[way](x.to(device)).reshape(()), expected("sum", x, dtype=x.dtype))

    with vsum.use_exact_reductions(layers=True):
        check()
