#include "cuda/context.cuh"

#include <atomic>
#include <map>

#include "cuda/hooks.h"

namespace vsum {
namespace {

constexpr size_t kRoomToLoad = size_t{32} << 20;

std::atomic<unsigned> blocks_hook;
std::atomic<int> loads_hook, fp64_hook;
std::atomic<unsigned long long *> redone_hook;

}  // namespace

vsum_status Context::read_device() {
  cudaError_t error = cudaGetDevice(&device);
  if (!error) error = card_of(device, &card);
  forced_blocks = blocks_hook;
  forced_loads = loads_hook;
  redone = redone_hook;
  if (const int rate = fp64_hook) card.slow_fp64 = rate < 0;
  return vsum_status_of(error);
}

KernelFacts Context::facts_of(const void *kernel) const {
  thread_local std::map<std::pair<const void *, int>, KernelFacts> known;
  if (const auto found = known.find({kernel, device}); found != known.end()) return found->second;
  cudaFuncAttributes attributes = {};
  int blocks = 0, driver = 0;
  // Asking loads the kernel, which takes device memory. The room must be made first: the driver
  // never recovers from a load that found none.
  size_t free = 0, all = 0;
  if (memory.make_room && !cudaMemGetInfo(&free, &all) && free < kRoomToLoad) memory.make_room();
  if (cudaFuncGetAttributes(&attributes, kernel) ||
      cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, kThreads, 0) ||
      cudaDriverGetVersion(&driver)) {
    return {1, false};
  }
  // Only code for sm_90 or later waits, and an older driver cannot put such a launch in a graph.
  return known[{kernel, device}] = {blocks, attributes.ptxVersion >= 90 && driver >= 12030};
}

}  // namespace vsum

void vsum_private_cuda_force_shape(int32_t blocks, int32_t loads) {
  vsum::blocks_hook = blocks;
  vsum::loads_hook = loads;
}

void vsum_private_cuda_force_fp64(int32_t rate) {
  vsum::fp64_hook = rate;
}

void vsum_private_cuda_count_redone(unsigned long long *count) {
  vsum::redone_hook = count;
}
