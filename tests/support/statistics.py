"""The comparison of a Statistics with the oracle."""

import torch

from tests.support.functions import assert_same_bits
from vsum._oracle import expected


def assert_describes(statistics, x, dim=0, where=None, dtype=None):
    """Every result is that of all of `x` at once."""
    x, where = x.cpu(), None if where is None else where.cpu()
    options = {"dim": dim, "where": where, "dtype": dtype or statistics.dtype}
    counted = torch.ones((), dtype=torch.bool) if where is None else where
    assert_same_bits(statistics.count(), counted.expand(x.shape).sum(dim), "count")
    for name in "sum", "mean":
        assert_same_bits(getattr(statistics, name)(dtype), expected(name, x, **options), name)
    assert_same_bits(statistics.var(dtype=dtype), expected("var", x, **options), "var")
    assert_same_bits(statistics.std(0, dtype), expected("std", x, correction=0, **options), "std")


def words(statistics):
    return statistics.state_dict()["moments"].tolist()
