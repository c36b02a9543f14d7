import os

import pytest
import torch
from hypothesis import HealthCheck, settings

from tests.support.tensors import workers
from vsum._loader import library

# Seeded and quick. HYPOTHESIS_PROFILE=long draws fresh examples, and many more.
common = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=150, derandomize=True, **common)
settings.register_profile("long", max_examples=5000, derandomize=False, **common)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

# Or Inductor compiles a probe for each instruction set, and starts a Python to load each one.
os.environ.setdefault("TORCHINDUCTOR_VEC_ISA_OK", "1")


def pytest_configure(config):
    config.option.maxschedchunk = 1  # or xdist deals all of the long tests to one worker
    if config.getoption("numprocesses", None):
        # xdist's workers inherit this. Otherwise their idle threads spin on each other's cores.
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")


def pytest_addoption(parser):
    parser.addoption("--stress", action="store_true", help="also run the long tests")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--stress"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("stress")])
        items[:] = [item for item in items if not item.get_closest_marker("stress")]
    # The longest test comes first and the short ones last, so that xdist's workers end together.
    items.sort(key=lambda item: item.path.parent.name == "numerics")
    items.sort(key=lambda item: item.path.name != "test_emulation.py")
    for item in items:
        if item.get_closest_marker("gpu") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="no CUDA device"))


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture
def tensor(device):
    return lambda values, dtype=torch.float32: torch.tensor(values, dtype=dtype).to(device)


@pytest.fixture(scope="session")
def op_db():
    # Slow, so not at collection. It freezes the flags of torch.backends, which this thaws again.
    with torch.backends.__allow_nonbracketed_mutation():
        from torch.testing._internal.common_methods_invocations import op_db
    return op_db


# name: (loads, whether fp64 is taken to be fast or slow)
CUDA_ENGINES = {"cuda-2-loads": (2, 1), "cuda-4-loads": (4, 1), "cuda-slow-fp64": (4, -1)}


@pytest.fixture(
    params=[
        "portable",
        "avx2",
        "avx512",
        *(pytest.param(name, marks=pytest.mark.gpu) for name in CUDA_ENGINES),
    ]
)
def engine(request):
    """Each CPU path and each form of the fp32 kernel, as the device to put tensors on."""
    if request.param.startswith("cuda"):
        loads, fp64 = CUDA_ENGINES[request.param]
        library.vsum_private_cuda_force_fp64(fp64)
        with workers("cuda", 0, loads):
            yield "cuda"
        library.vsum_private_cuda_force_fp64(0)
    elif library.vsum_private_cpu_use_path(request.param.encode()):
        yield "cpu"
        library.vsum_private_cpu_use_path(None)
    else:
        pytest.skip(f"this processor has no {request.param}")
