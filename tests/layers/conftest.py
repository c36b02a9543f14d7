import pytest

import vsum


@pytest.fixture(autouse=True)
def _ends_with_the_switch_off():
    with vsum.use_exact_reductions(False):
        yield
