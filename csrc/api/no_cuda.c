/* The CUDA entry points of a build without nvcc, so that every build has the same ABI. */
#include "cuda/error_text.h"
#include "cuda/hooks.h"
#include "vsum.h"
#include "vsum_clip.h"
#include "vsum_pool.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

size_t vsum_cuda_workspace_size(void) {
  return 0;
}

#define REFUSE(name, ...)         \
  vsum_status name(__VA_ARGS__) { \
    return VSUM_ERROR_NO_CUDA;    \
  }

REFUSE(vsum_cuda_scratch_size, const vsum_reduction *reduction, size_t *size)
REFUSE(vsum_cuda_reduce, const vsum_reduction *reduction, void *workspace, size_t workspace_size,
       void *scratch, size_t scratch_size, void *stream)
REFUSE(vsum_cuda_scatter_scratch_size, const vsum_scatter *scatter, size_t *size)
REFUSE(vsum_cuda_scatter_add, const vsum_scatter *scatter, void *scratch, size_t scratch_size,
       void *stream)
REFUSE(vsum_cuda_sum, const vsum_tensor *input, void *out, vsum_dtype out_dtype, void *workspace,
       size_t workspace_size, void *stream)
REFUSE(vsum_cuda_add, vsum_state *state, const vsum_tensor *inputs, int64_t count, void *workspace,
       size_t workspace_size, void *stream)
REFUSE(vsum_cuda_merge, vsum_state *state, const vsum_state *other, void *stream)
REFUSE(vsum_cuda_round, const vsum_state *state, void *out, vsum_dtype out_dtype, void *stream)
REFUSE(vsum_private_cuda_acquire, int device, void *stream, const vsum_memory *memory,
       vsum_lease *lease)
REFUSE(vsum_private_cuda_release, const vsum_lease *lease, void *stream)
REFUSE(vsum_private_cuda_zero, void *workspace, void *stream)
REFUSE(vsum_private_cuda_clip, const vsum_clip *clip, const vsum_memory *memory, void *stream)
REFUSE(vsum_private_cuda_reduce, const vsum_reduction *reduction, void *workspace,
       const vsum_memory *memory, void *stream)
REFUSE(vsum_private_cuda_scatter_add, const vsum_scatter *scatter, vsum_strays strays,
       const vsum_memory *memory, void *stream)

void vsum_private_cuda_force_shape(int32_t blocks, int32_t loads) {}

void vsum_private_cuda_force_fp64(int32_t rate) {}

const char *vsum_cuda_error_text(int error) {
  return "vsum: unknown status";
}

/* NOLINTEND(misc-unused-parameters) */
