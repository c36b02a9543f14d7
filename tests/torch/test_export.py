"""Programs saved by torch.export, and loaded again."""

import io

import pytest
import torch

from tests.support.functions import assert_all_the_same, both_forms, every_function, matrix
from tests.support.tensors import hidden_under_giants, noise
from vsum._oracle import bits, expected_bits


@pytest.mark.parametrize("strict", [False, True])
def test_export_save_and_load(device, strict):
    class Model(torch.nn.Module):
        def forward(self, x):
            return both_forms(x)

    sizes = ({0: torch.export.Dim("size")},)
    program = torch.export.export(
        Model(), (noise(9, device=device),), dynamic_shapes=sizes, strict=strict
    )
    x = hidden_under_giants(noise(500, device=device))
    for form in (program, program.run_decompositions()):
        file = io.BytesIO()
        torch.export.save(form, file)
        file.seek(0)
        results = torch.export.load(file).module()(x)
        assert [bits(result) for result in results] == [expected_bits(x)] * 2


@pytest.mark.parametrize("strict", [False, True])
def test_export_of_every_function(device, strict):
    class Model(torch.nn.Module):
        def forward(self, x):
            return every_function(x)

    sizes = ({0: torch.export.Dim("rows"), 1: torch.export.Dim("columns")},)
    example = (matrix(3, 5, device),)
    program = torch.export.export(Model(), example, dynamic_shapes=sizes, strict=strict)
    file, x = io.BytesIO(), matrix(7, 300, device)
    torch.export.save(program.run_decompositions() if strict else program, file)
    file.seek(0)
    assert_all_the_same(torch.export.load(file).module()(x), x)
