// The read floor: a kernel that loads its input and adds nothing. Returns a cudaError_t.
#include <cuda_runtime.h>

#include <cstdint>

#include "cuda/kernels/ptx.cuh"

namespace {

// Loads every whole vector and reduces nothing. The store keeps the loads alive.
template <int kLoads, bool kEvictFirst>
__global__ void read_kernel(const uint4 *data, int64_t vectors, unsigned *out) {
  const int64_t first = int64_t{blockIdx.x} * blockDim.x * kLoads + threadIdx.x;
  uint4 loaded[kLoads] = {};
  for (int i = 0; i < kLoads; ++i) {
    const int64_t at = first + int64_t{i} * blockDim.x;
    if (at < vectors) loaded[i] = vsum::load_once<kEvictFirst>(data + at);
  }
  unsigned mixed = 0;
  for (const uint4 &v : loaded) mixed ^= v.x ^ v.y ^ v.z ^ v.w;
  if (mixed == 0x9e3779b9) *out = mixed;
}

}  // namespace

extern "C" int read_floor(const uint4 *data, int64_t bytes, unsigned *out, int threads, int loads,
                          int evict_first) {
  const int64_t vectors = bytes / static_cast<int64_t>(sizeof(uint4));
  const auto blocks = static_cast<unsigned>((vectors - 1) / threads / loads + 1);
  const auto kernel = evict_first ? (loads == 1 ? read_kernel<1, true> : read_kernel<2, true>)
                                  : (loads == 1 ? read_kernel<1, false> : read_kernel<2, false>);
  kernel<<<blocks, threads>>>(data, vectors, out);
  return cudaGetLastError();
}
