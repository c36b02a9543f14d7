"""Sums on the emulated card from many threads at once, without torch: `first_calls.py LIBRARY`.

Each thread is new, and so has no context. It prints each different sum or error.
"""

import ctypes
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_float, c_int64, c_size_t

THREADS = 8
VSUM_F32 = 1

library = ctypes.CDLL(sys.argv[1])
library.vsum_status_message.restype = ctypes.c_char_p
start = threading.Barrier(THREADS)


def add_up(_):
    values, out = (c_float * 3)(2.0**60, 7, -(2.0**60)), c_float()
    size = c_int64(len(values))
    tensor = (c_int64 * 5)(ctypes.addressof(values), VSUM_F32, 1, ctypes.addressof(size), 0)
    workspace = ctypes.create_string_buffer(library.vsum_cuda_workspace_size())
    start.wait(60)
    status = library.vsum_cuda_sum(
        tensor, byref(out), VSUM_F32, workspace, c_size_t(len(workspace)), None
    )
    return library.vsum_status_message(status).decode() if status else str(out.value)


with ThreadPoolExecutor(THREADS) as pool:
    print(*set(pool.map(add_up, range(THREADS))))
