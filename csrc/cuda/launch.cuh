// What the launches of one call have in common, and how a kernel is launched.
#pragma once

#include <algorithm>

#include "cuda/error.h"
#include "cuda/join/blocks.cuh"
#include "cuda/plan.cuh"

namespace vsum {

struct Launch {
  int device;
  Plan plan;
  unsigned forced_blocks;  // these two are 0, except in tests
  int forced_loads;
  LibraryWorkspace *workspace;
  void *stream;

  // The blocks that run at once.
  int64_t wave(int blocks_per_sm) const {
    return int64_t{plan.sms} * blocks_per_sm;
  }

  // The blocks for a kernel that reads tiles.
  template <class Source>
  unsigned grid(const Source &source, int kib_per_sm) const {
    return forced_blocks ? std::min({forced_blocks, source.tiles(), kMaxBlocks})
                         : grid_size(plan, kib_per_sm, source);
  }
};

struct Grid {
  dim3 blocks;
  unsigned threads = kThreads;
  bool early = false;  // it may start before the kernel ahead of it ends, and waits for that itself
};

template <class... Args>
vsum_status launch_kernel(void (*kernel)(Args...), Grid grid, void *stream, const Args &...args) {
  static_assert((sizeof(Args) + ... + 16) <= 4096, "the parameters fit every card and toolkit");
  cudaLaunchAttribute early = {};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config = {
      grid.blocks, grid.threads, 0, static_cast<cudaStream_t>(stream), &early, grid.early};
  return vsum_status_of(cudaLaunchKernelEx(&config, kernel, args...));
}

}  // namespace vsum
