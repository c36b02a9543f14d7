"""Real process groups on loopback. programs/ranks.py holds what each rank checks."""

import re

import pytest

from tests.support.commands import ROOT, torchrun


@pytest.mark.parametrize(
    ("ranks", "backend", "device"),
    [
        *((ranks, "gloo", "cpu") for ranks in (1, 2, 3, 4)),
        pytest.param(1, "nccl", "cuda", marks=pytest.mark.gpu),
    ],
)
def test_ranks_agree(ranks, backend, device, tmp_path):
    done = torchrun(ranks, ROOT / "tests/programs/ranks.py", backend, device, tmp_path)
    assert done.stdout.count("rank passed") == ranks


@pytest.mark.parametrize(
    ("device", "sizes"), [("cpu", (1, 2)), pytest.param("cuda", (1,), marks=pytest.mark.gpu)]
)
def test_the_fsdp2_example(device, sizes):
    outputs = [torchrun(n, ROOT / "examples/fsdp2_step.py", device).stdout for n in sizes]
    ((printed,),) = {tuple(re.findall(r"loss .*\n", out)) for out in outputs}  # Gloo may print too
    assert float.fromhex(re.search(r"norm (\S+)  clipped to 0.5000\n", printed)[1]) > 0.5
