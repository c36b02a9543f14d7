"""A tensor that reaches past its storage is refused, as a parameter that FSDP has freed does."""

import math

import pytest
import torch

import vsum
from tests.support.tensors import assert_exact, noise

VIEWS = {
    "dense": lambda x: x,
    "offset": lambda x: x[5:],
    "0-d": lambda x: x[-1],
    "strided": lambda x: x.view(8, 8).T[1::2, 3::4],
    "expanded": lambda x: x[-1].expand(1000),
    "negated": torch._neg_view,
}


def shrunk(tensor, nbytes):
    tensor.untyped_storage().resize_(nbytes)
    return tensor


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("view", VIEWS)
def test_input(device, view, dtype):
    """Each view ends at the last element of its storage."""
    whole = noise(64, dtype, device)
    x, values = VIEWS[view](whole), whole.clone()
    out, accumulator = torch.zeros(1, device=device), vsum.Accumulator(device)
    for nbytes in (whole.nbytes - 1, 0):
        shrunk(x, nbytes)
        message = f"needs {whole.nbytes} bytes of storage but has {nbytes}; restore"
        for call in (
            vsum.sum,
            vsum.mean,
            vsum.vector_norm,
            lambda x: vsum.vector_norm(x, math.inf),
        ):
            with pytest.raises(RuntimeError, match=f"vsum: x {message}"):
                call(x)
        with pytest.raises(RuntimeError, match=f"vsum: y {message}"):
            vsum.dot(values[0], x)
        with pytest.raises(RuntimeError, match=f"vsum: data {message}"):
            torch.ops.vsum.sum(x, out)
        with pytest.raises(RuntimeError, match=f"vsum: batch {message}"):
            accumulator.add([values, x])
    assert (out.item(), accumulator.result().item()) == (0, 0)
    shrunk(whole, whole.nbytes).copy_(values)
    assert_exact(x)


def test_what_is_left_of_a_storage_can_be_summed(device):
    whole = torch.ones(64, device=device)
    front, nothing = whole[:8], whole[40:40]
    shrunk(whole, front.nbytes)
    assert (vsum.sum(front).item(), vsum.sum(nothing).item()) == (8, 0)


@pytest.mark.parametrize("nbytes", [0, 7])
def test_out(device, nbytes):
    out = shrunk(torch.zeros(2, device=device)[1:], nbytes)
    with pytest.raises(RuntimeError, match="vsum: out needs 8 bytes of storage"):
        torch.ops.vsum.sum(torch.ones(3, device=device), out)


@pytest.mark.parametrize("nbytes", [0, 104])
def test_state(device, nbytes):
    freed, good = vsum.Accumulator(device), vsum.Accumulator(device)
    shrunk(freed._state, nbytes)
    for call in (
        lambda: freed.add(torch.ones(3, device=device)),
        lambda: freed.merge(good),
        lambda: good.merge(freed),
        lambda: freed.load_state_dict(good.state_dict()),
        freed.result,
        freed.reset,
        freed.state_dict,
    ):
        with pytest.raises(RuntimeError, match=r"vsum: (state|other) needs \d+ bytes of storage"):
            call()
    saved = good.state_dict()
    saved["words"] = shrunk(saved["words"].to(device), nbytes)
    with pytest.raises(ValueError, match=r"vsum: state_dict .*storage"):
        good.load_state_dict(saved)
