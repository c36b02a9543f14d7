/* How vsum's own commands, tests and benchmarks see and force the CUDA engines' choices. 0 restores
 * the tuned one. */
#pragma once

#include "vsum.h"

#ifdef __cplusplus
extern "C" {
#endif

/* From now on, splits one output's terms over this many blocks if there is work for them, and sums
 * dense fp32 and 16-bit input with this many loads a thread (2 or 4). */
VSUM_API void vsum_private_cuda_force_shape(int32_t blocks, int32_t loads);

/* From now on, scatter sums take the methods of larger jobs: they are not scanned, and with the
 * second they count and list their rows in 64 bits too. Forced blocks also rule out a scan, and
 * limit each launch to that many. */
enum { VSUM_NO_SCAN = 1, VSUM_WIDE_NUMBERS = 2 };
VSUM_API void vsum_private_cuda_force_scatter(int32_t how);

/* From now on, takes the card's fp64 to be fast (1) or slow (-1). */
VSUM_API void vsum_private_cuda_force_fp64(int32_t rate);

/* Before any launch, has kernels compiled as for this compute capability. Give it one that no card
 * has, such as 76, for PTX that runs on any later card. */
VSUM_API void vsum_private_cuda_force_capability(int32_t capability);

/* From now on, adds the number of outputs that are redone to this count in device memory. */
VSUM_API void vsum_private_cuda_count_redone(unsigned long long *count);

/* Prints the calling thread's last plan as key=value words: a line for it, and one for each launch.
 * A list has several plans, and `launches` counts those of them all. */
VSUM_API void vsum_private_cuda_trace(char *text, size_t size);

/* Prints a scatter sum's plan in the same way, and queues nothing. */
VSUM_API vsum_status vsum_private_cuda_scatter_plan(const vsum_scatter *scatter, char *text,
                                                    size_t size);

/* These two need no card and no driver. The first calls visit, perhaps several times, for each
 * kernel that common calls take on a card of this compute capability (90 for 9.0). The second
 * compiles one unless the cache has it, and sets *kept to whether it then does. */
VSUM_API void vsum_private_cuda_list_kernels(int32_t capability, void (*visit)(const char *kernel));
VSUM_API vsum_status vsum_private_cuda_compile(int32_t capability, const char *kernel,
                                               int32_t *kept);

#ifdef __cplusplus
}
#endif
