// The leaderboard's entry point: contiguous fp32 to fp32, through the default launch syntax.
#include "core/round.h"
#include "cuda/kernel.cuh"
#include "cuda/shapes.cuh"

namespace vsum {
namespace {

// Launches run one after another, so one workspace on each device serves them all.
__device__ __align__(256) Workspace the_workspace;

struct RoundInto {
  uint32_t *out;

  __device__ __forceinline__ bool rounds() const {
    return true;
  }

  __device__ __forceinline__ void round(vsum_leading leading) const {
    *out = vsum_round_f32(leading);
  }

  __device__ __forceinline__ void merge(int64_t *) const {}  // never called, since it rounds
};

cudaError_t launch(const uint32_t *data, uint64_t count, uint32_t *out, Plan plan) {
  void *workspace = nullptr;
  if (const cudaError_t error = cudaGetSymbolAddress(&workspace, the_workspace)) return error;
  return run_dense<F32>(plan, data, count, 0, [&](auto source, int kib_in_flight) {
    const unsigned blocks = grid_size(kib_in_flight, source);
    sum_kernel<<<blocks, kThreads>>>(source, source.tiles(), RoundInto{out},
                                     static_cast<Workspace *>(workspace));
    return cudaGetLastError();
  });
}

}  // namespace
}  // namespace vsum

// Returns null, or the text of a CUDA error.
extern "C" const char *exact_sum(const uint32_t *data, uint64_t count, uint32_t *out) {
  vsum::Plan plan;
  cudaError_t error = vsum::current_plan(&plan);
  if (!error) error = vsum::launch(data, count, out, plan);
  return error ? cudaGetErrorString(error) : nullptr;
}
