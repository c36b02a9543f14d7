"""The CUDA engines on the host: plans, indices, joins and arithmetic, but not races or PTX."""

import pytest

from tests.support.c_programs import SMALLER, run_emulated, with_undefined_sanitizer
from tests.support.commands import run


def test_plans_for_every_card_and_size():
    assert run(with_undefined_sanitizer().make("plans")).stdout == "plans passed\n"


@pytest.mark.slow
def test_the_c_suite_passes_on_an_emulated_card():
    fewer = SMALLER | {"VSUM_TEST_CASES": "450", "VSUM_TEST_CUMSUMS": "50"}  # most are a kernel
    assert run_emulated(with_undefined_sanitizer(), settings=fewer).stdout == "cuda passed\n"
