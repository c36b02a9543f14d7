"""Fuzzing the C ABI: a seeded moment in `make slow`, and ten minutes in `make fuzz`."""

import pytest

from tests.support.c_programs import fuzz
from tests.support.commands import ROOT, python


@pytest.mark.slow
def test_briefly(tmp_path):
    assert "Done 20000 runs" in fuzz(tmp_path, "-seed=1", "-runs=20000")


@pytest.mark.stress
def test_for_ten_minutes(tmp_path):
    summary = fuzz(tmp_path, "-max_total_time=600").splitlines()[-1]
    print(summary)
    assert summary.startswith("Done")


@pytest.mark.stress
def test_state_loading_with_fresh_examples():
    long = {"HYPOTHESIS_PROFILE": "long"}
    assert (
        "passed"
        in python("-m", "pytest", "tests/numerics/test_saved_state.py", env=long, cwd=ROOT).stdout
    )
