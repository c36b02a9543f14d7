/* Compiled kernels on disk. */
#pragma once

#include <stdbool.h>

#include "cuda/runtime/compiler.h"

/* Reads the kernel's code from the cache, or else compiles it and tries to keep it there. Sets
 * *kept to whether the cache now has it. Unless `quietly`, the process says once that it compiles,
 * and once that it cannot keep. */
vsum_status vsum_find_code(const char *kernel, int capability, bool quietly, vsum_code *code,
                           bool *kept);
