/* Memory for a caller that has an allocator and only knows its stream, as a framework's binding.
 *
 * This is for vsum's own binding, which is always built from the same sources as the library. It is
 * not installed for C programs, and may change. */
#pragma once

#include "vsum.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The caller's allocator. */
typedef struct vsum_memory {
  /* Called at most once in a call, for memory that may hold anything. Null if there is none.
   */
  void *(*scratch)(void *owner, size_t bytes);
  void *owner;
  void (*make_room)(void); /* gives cached memory back to the driver; may be null */
  int on_demand;           /* nonzero if even a list or a whole sum may ask for scratch */
} vsum_memory;

/* A workspace that is one stream's alone, at least from acquire until release. While the stream is
 * capturing, `workspace` is null: the caller brings memory that lives as long as the graph. */
typedef struct vsum_lease {
  void *workspace;
  struct vsum_slot *borrowed;
} vsum_lease;

VSUM_API vsum_status vsum_private_cuda_acquire(int device, void *stream, const vsum_memory *memory,
                                               vsum_lease *lease);
VSUM_API vsum_status vsum_private_cuda_release(const vsum_lease *lease, void *stream);
VSUM_API vsum_status vsum_private_cuda_zero(void *workspace, void *stream);

/* vsum_cuda_reduce, which asks for its scratch once it has planned. Totals need no workspace. */
VSUM_API vsum_status vsum_private_cuda_reduce(const vsum_reduction *reduction, void *workspace,
                                              const vsum_memory *memory, void *stream);

/* The indices out of range that a scatter sum takes, as some of torch's kernels do. */
typedef struct vsum_strays {
  int32_t wrap; /* nonzero if a negative index counts from the end */
  int32_t skip; /* nonzero to leave out the terms whose index is `skipped` */
  int64_t skipped;
} vsum_strays;

/* vsum_cuda_scatter_add, which asks for its scratch in the same way. */
VSUM_API vsum_status vsum_private_cuda_scatter_add(const vsum_scatter *scatter, vsum_strays strays,
                                                   const vsum_memory *memory, void *stream);
/* The same for vsum_cpu_scatter_add. It uses only memory->scratch and its owner. */
VSUM_API vsum_status vsum_private_cpu_scatter_add(const vsum_scatter *scatter, vsum_strays strays,
                                                  const vsum_memory *memory,
                                                  const vsum_threads *threads);
/* The same for the other engines. */
VSUM_API vsum_status vsum_private_cuda_weighted_add(const vsum_weighted *sum, vsum_strays strays,
                                                    const vsum_memory *memory, void *stream);
VSUM_API vsum_status vsum_private_cpu_weighted_add(const vsum_weighted *sum, vsum_strays strays,
                                                   const vsum_memory *memory,
                                                   const vsum_threads *threads);
VSUM_API vsum_status vsum_private_cuda_sampling(const vsum_sampling *sampling,
                                                const vsum_memory *memory, void *stream);
VSUM_API vsum_status vsum_private_cpu_sampling(const vsum_sampling *sampling,
                                               const vsum_memory *memory,
                                               const vsum_threads *threads);
VSUM_API vsum_status vsum_private_cuda_map(const vsum_map *map, const vsum_memory *memory,
                                           void *stream);
VSUM_API vsum_status vsum_private_cpu_map(const vsum_map *map, const vsum_memory *memory,
                                          const vsum_threads *threads);
VSUM_API vsum_status vsum_private_cuda_cumsum(const vsum_cumsum *cumsum, const vsum_memory *memory,
                                              void *stream);
VSUM_API vsum_status vsum_private_cpu_cumsum(const vsum_cumsum *cumsum, const vsum_memory *memory,
                                             const vsum_threads *threads);
VSUM_API vsum_status vsum_private_cuda_product(const vsum_product *product,
                                               const vsum_memory *memory, void *stream);
VSUM_API vsum_status vsum_private_cpu_product(const vsum_product *product,
                                              const vsum_memory *memory,
                                              const vsum_threads *threads);

/* Nonzero if the current device's fp64 is slow. */
VSUM_API int vsum_private_cuda_has_slow_fp64(void);

#ifdef __cplusplus
}
#endif
