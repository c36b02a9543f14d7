"""Real process groups on loopback. programs/ranks.py holds what each rank checks."""

import re
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from torch._subclasses import FakeTensorMode

from tests.support.commands import ROOT, python, torchrun
from vsum._oracle import expected


@pytest.mark.parametrize(
    ("backend", "device", "sizes"),
    [("gloo", "cpu", (1, 3, 4)), pytest.param("nccl", "cuda", (1,), marks=pytest.mark.gpu)],
)
@pytest.mark.slow
def test_ranks_agree(backend, device, sizes, tmp_path):
    env = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    if device == "cpu":  # The ranks are forks, which fail if the compiler has started CUDA.
        env["CUDA_VISIBLE_DEVICES"] = ""
    done = python(ROOT / "tests/programs/ranks.py", backend, device, tmp_path, *sizes, env=env)
    assert done.stdout.count("rank passed") == sum(sizes)


@pytest.mark.parametrize(
    ("device", "sizes"), [("cpu", (1, 2)), pytest.param("cuda", (1,), marks=pytest.mark.gpu)]
)
@pytest.mark.slow
def test_the_fsdp2_example(device, sizes):
    outputs = [torchrun(n, ROOT / "examples/fsdp2_step.py", device).stdout for n in sizes]
    ((printed,),) = {tuple(re.findall(r"loss .*\n", out)) for out in outputs}  # Gloo may print too
    assert float.fromhex(re.search(r"norm (\S+)  clipped to 0.5000\n", printed)[1]) > 0.5


@pytest.mark.parametrize(
    ("device", "runs"),
    [("cpu", [(1, 101), (3, 7)]), pytest.param("cuda", [(1, 16)], marks=pytest.mark.gpu)],
)
@pytest.mark.slow
def test_the_example_of_channel_statistics(device, runs):
    generator = torch.Generator().manual_seed(0)  # the example's data
    x = torch.rand(101, 3, 32, 32, generator=generator) + torch.tensor([0, 10, 1e4]).view(3, 1, 1)
    where = torch.arange(32) < torch.randint(16, 33, (101, 1, 1, 1), generator=generator)
    columns = [expected(name, x, dim=(0, 2, 3), where=where).tolist() for name in ("mean", "std")]
    right = [(32 * int(where.sum()), *row) for row in zip(*columns, strict=True)]
    for ranks, batch_size in runs:
        done = torchrun(ranks, ROOT / "examples/channel_statistics.py", device, batch_size)
        printed = re.findall(r"(\d+) values, mean (\S+), deviation (\S+)", done.stdout)
        assert [tuple(map(float, row)) for row in printed] == right


@pytest.mark.skipif(torch.cuda.device_count() == 1, reason="torch would look for the second GPU")
def test_totals_travel_from_the_right_device():
    """With fake tensors, as if on the second of several GPUs."""
    from vsum import _ranks
    from vsum._mesh import layouts

    with FakeTensorMode(), mock.patch.object(layouts, "collectives") as collectives:
        words = torch.zeros(14, dtype=torch.int64, device="cuda:1")
        layouts.all_reduced(words, "sum", SimpleNamespace(device_type="cuda"), [0])
        assert collectives.all_reduce.call_args.args[0].device == words.device
        # Where a group has two back ends, a rank that holds nothing would use the CPU's.
        for served, device in [("cuda:nccl", "cuda:1"), ("cuda:nccl,cpu:gloo", "cpu")]:
            with mock.patch("torch.distributed.get_backend_config", return_value=served):
                assert _ranks.carrier(words, None, prefer_host=True).device == torch.device(device)
