// One turn of the fp32 kernel's tile loop on ordinary data, so that its instructions can be
// counted.
#include <cuda_runtime.h>

// A batch that does not fit stops the kernel, which leaves out the per-value fallback.
// NOLINTNEXTLINE(bugprone-reserved-identifier): it is CUDA's name
#define __all_sync(lanes, fits) ((fits) || (__trap(), true))

#include "cuda/kernels/sources/dense.cuh"
#include "cuda/kernels/sources/types.cuh"
#include "cuda/kernels/sums/bins.cuh"

namespace vsum {

template <class Type, bool kSlow>
__device__ __forceinline__ void add_a_batch(const void *data, uint64_t count, BinStorage *storage) {
  auto batch = Dense<Type, 4>::of(data, count).load(blockIdx.x);
  batch.loose = 0;
  Bins(*storage, 0, 0).add<kSlow>(batch.arrived());
}

#define PROBE(name, Type, slow)                                                         \
  extern "C" __global__ void name(const void *data, uint64_t count, BinStorage *bins) { \
    add_a_batch<Type, slow>(data, count, bins);                                         \
  }

PROBE(slow_fp32, F32, true)
PROBE(slow_bf16, BF16, true)
PROBE(slow_fp16, F16, true)
PROBE(fast_fp32, F32, false)

}  // namespace vsum
