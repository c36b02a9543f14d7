"""Compiles the kernels on stdin, without torch: `compile_kernels.py LIBRARY NVRTC CAPABILITY`.

It prints the message of each, and whether the cache has it.
"""

import ctypes
import sys

library, _ = map(ctypes.CDLL, sys.argv[1:3])
library.vsum_status_message.restype = ctypes.c_char_p
for kernel in sys.stdin.read().splitlines():
    kept = ctypes.c_int32()
    status = library.vsum_private_cuda_compile(
        int(sys.argv[3]), kernel.encode(), ctypes.byref(kept)
    )
    print(library.vsum_status_message(status).decode(), "kept" if kept else "not kept", sep=", ")
