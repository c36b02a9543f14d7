"""The race of the switch's operators leaves none out. Nothing here judges a time."""

import pytest
import torch

from bench import operators
from bench.calls import every_call
from bench.switched import Cost
from tests.support.switch import family_of
from vsum._switch import dispatcher

# These only call another of the switch's operators, or are for CUDA.
UNSEEN = {"_unsafe_index_put", "_unsafe_masked_index_put_accumulate"}
UNSEEN |= {"adaptive_avg_pool3d_backward", "cudnn_grid_sampler_backward"}


@pytest.mark.filterwarnings("ignore")
def test_every_operator_is_called():
    calls = list(every_call(1000, 0))
    assert len(dict(calls)) == len(calls)
    with torch.autograd.profiler.profile() as profile:
        for _, call in calls:
            call()
    seen = {family_of(event.name) for event in profile.function_events}
    assert set(map(family_of, dispatcher.whole_operators())) - seen <= UNSEEN


def test_a_cliff_is_named(capsys, monkeypatch):
    times = iter([10, 10, 45, 46])  # of both calls with the switch off, and then on
    monkeypatch.setattr(operators, "cost_of", lambda call, _: (call(), Cost(next(times), 0))[1])
    operators.main(["--mib", "0.004", "--only", "dot"])
    assert capsys.readouterr().out.splitlines()[-2:] == [
        "1 of 2 take over 3 times torch's time and 15 µs",
        "vdot at 0.004 MiB: 46 µs against 10",
    ]
