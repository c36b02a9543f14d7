"""The CUDA kernels on the host: their indices, joins and arithmetic, but not races or PTX."""

from tests.support.commands import run
from tests.support.cuda_suite import SMALLER, copy_sources, make


def test_the_c_suite_passes_on_an_emulated_card(tmp_path):
    copy_sources(tmp_path)
    program = make(tmp_path, "FLAGS=-fsanitize=undefined -fno-sanitize-recover=all")
    assert run(program, env=SMALLER).stdout == "cuda passed\n"
