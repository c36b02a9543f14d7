"""Fuzzing the C ABI: a seeded moment in `make slow`, and ten minutes in `make fuzz`."""

import pytest

from tests.support.c_programs import fuzz
from tests.support.commands import ROOT, python


@pytest.mark.slow
@pytest.mark.parametrize(("target", "runs"), [("fuzzer", 20000), ("draws-fuzzer", 200)])
def test_briefly(tmp_path, target, runs):
    assert f"Done {runs} runs" in fuzz(tmp_path, target, runs // 7, "-seed=1", f"-runs={runs}")


@pytest.mark.stress
@pytest.mark.parametrize(("target", "seeds"), [("fuzzer", 3000), ("draws-fuzzer", 500)])
def test_for_five_minutes(tmp_path, target, seeds):
    summary = fuzz(tmp_path, target, seeds, "-max_total_time=300").splitlines()[-1]
    print(summary)
    assert summary.startswith("Done")


@pytest.mark.stress
def test_state_loading_with_fresh_examples():
    long = {"HYPOTHESIS_PROFILE": "long"}
    assert (
        "passed"
        in python("-m", "pytest", "tests/numerics/test_saved_state.py", env=long, cwd=ROOT).stdout
    )
