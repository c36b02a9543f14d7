import contextlib
import ctypes

import torch


@contextlib.contextmanager
def raw_streams(count):
    """Streams that are really created and destroyed. torch's own come from a fixed pool."""
    torch.cuda.synchronize()  # makes the context current
    driver = ctypes.CDLL("libcuda.so.1")
    handles = [ctypes.c_void_p() for _ in range(count)]
    for handle in handles:
        assert driver.cuStreamCreate(ctypes.byref(handle), 1) == 0
    try:
        yield [torch.cuda.ExternalStream(handle.value) for handle in handles]
    finally:
        for handle in handles:
            assert driver.cuStreamDestroy_v2(handle) == 0
