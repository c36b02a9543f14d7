"""The comparison of a running sum with the oracle, and data on which many prefixes are hard."""

import torch

import vsum
from tests.support.functions import assert_same_bits
from tests.support.tensors import noise
from vsum._oracle import expected_cumsum


def check_cumsum(x, dim, dtype=None):
    result = vsum.cumsum(x, dim, dtype=dtype)
    assert result.device == x.device
    assert result.is_contiguous()
    about = x.dtype, tuple(x.shape), x.stride(), dim, dtype
    assert_same_bits(result, expected_cumsum(x, dim, dtype), about)
    return result


def hard_rows(rows, length, dtype=torch.float32, device="cpu"):
    """Noise, and in each row a giant that is taken away again three places later."""
    x = noise(rows * length, torch.float64).view(rows, length)
    x[:, 0], x[:, 3] = 2.0**15, -(2.0**15)
    x[:, [0, 3]] *= 1 if dtype == torch.float16 else 2.0**80
    return x.to(device, dtype)
