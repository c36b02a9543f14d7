"""Packages compiled ahead of time by Inductor."""

import pytest
import torch
from torch._inductor import aoti_compile_and_package, aoti_load_package

import vsum
from tests.support.functions import assert_all_the_same, every_function, matrix
from tests.support.tensors import RESULT_TYPES, hidden_under_giants, noise
from vsum._oracle import bits, expected_bits

# The wrapper only calls the operators, and one compilation does not repay a precompiled header.
QUICKLY = {"aot_inductor.compile_wrapper_opt_level": "O0", "aot_inductor.precompile_headers": False}


class EveryForm(torch.nn.Module):
    """Returns the sum of x in each result type, by each route, beside every other function.

    One package keeps the test short.
    """

    def forward(self, x, outs, rows):
        total, part = vsum.Accumulator(x.device), vsum.Accumulator(x.device)
        total.add(x)
        total.reset()
        total.add([x, x])
        part.add(-x)
        total.merge(part)
        return every_function(rows), (
            [vsum.sum(x), vsum.sum(x, dtype=torch.float64)],
            [torch.ops.vsum.sum(x, out) for out in outs],
            [total.result(dtype) for dtype in RESULT_TYPES],
        )


@pytest.mark.slow
def test_every_form_in_a_package(device, tmp_path):
    outs = [torch.zeros(1, dtype=dtype, device=device) for dtype in RESULT_TYPES]
    sizes = {0: torch.export.Dim.DYNAMIC}, [None, None], {0: torch.export.Dim.DYNAMIC}
    program = torch.export.export(
        EveryForm(), (noise(9, device=device), outs, matrix(3, 5, device)), dynamic_shapes=sizes
    )
    path = str(tmp_path / "sums.pt2")
    aoti_compile_and_package(program, package_path=path, inductor_configs=dict(QUICKLY))
    package = aoti_load_package(path)
    for size in (10, 5000):
        x = hidden_under_giants(noise(size, device=device))
        right = [(dtype, expected_bits(x, dtype)) for dtype in RESULT_TYPES]
        rows = matrix(size, 5, device)
        others, sums = package(x, outs, rows)
        assert_all_the_same(others, rows)
        for results in (*sums, outs):
            assert [(result.dtype, bits(result)) for result in results] == right
