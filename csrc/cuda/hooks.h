/* How tests and benchmarks see and force the CUDA engines' choices. 0 restores the tuned one. */
#pragma once

#include "vsum.h"

#ifdef __cplusplus
extern "C" {
#endif

/* From now on, splits one output's terms over this many blocks if there is work for them, and sums
 * dense fp32 and 16-bit input with this many loads a thread (2 or 4). */
VSUM_API void vsum_private_cuda_force_shape(int32_t blocks, int32_t loads);

/* From now on, takes the card's fp64 to be fast (1) or slow (-1). */
VSUM_API void vsum_private_cuda_force_fp64(int32_t rate);

/* From now on, adds the number of outputs that are redone to this count in device memory. */
VSUM_API void vsum_private_cuda_count_redone(unsigned long long *count);

/* Prints the calling thread's last plan as key=value words: a line for it, and one for each launch.
 * A list has several plans, and `launches` counts those of them all. */
VSUM_API void vsum_private_cuda_trace(char *text, size_t size);

/* Prints a scatter sum's plan in the same way, and queues nothing. Forcing the shape limits each of
 * its launches to that many blocks, and 4 loads make its counts and offsets 64 bits wide. */
VSUM_API vsum_status vsum_private_cuda_scatter_plan(const vsum_scatter *scatter, char *text,
                                                    size_t size);

#ifdef __cplusplus
}
#endif
