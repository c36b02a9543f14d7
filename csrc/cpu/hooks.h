/* How tests force the CPU's instruction set, and see what a call did. */
#pragma once

#include "vsum.h"

/* Takes the named path from now on, or the best for null. Returns 0 if it cannot run here. */
VSUM_API int vsum_private_cpu_use_path(const char *name);

/* Describes the calling thread's last reduction, a vsum_trace, as words of the form key=value. */
VSUM_API void vsum_private_cpu_trace(char *text, size_t size);
