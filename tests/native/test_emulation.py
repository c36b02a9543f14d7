"""The CUDA kernels on the host: their indices, joins and arithmetic, but not races or PTX."""

from tests.support.c_programs import SMALLER, emulated
from tests.support.commands import run


def test_the_c_suite_passes_on_an_emulated_card():
    program = emulated("-fsanitize=undefined -fno-sanitize-recover=all").make()
    assert run(program, env=SMALLER).stdout == "cuda passed\n"
