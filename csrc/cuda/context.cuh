// What the launches of one call have in common, and how a kernel is launched.
#pragma once

#include <algorithm>

#include "cuda/card.cuh"
#include "cuda/error.h"
#include "cuda/join/blocks.cuh"
#include "vsum_pool.h"

namespace vsum {

// What the runtime says of one kernel on one device.
struct KernelFacts {
  int blocks_per_sm;     // that fit at once
  bool can_start_early;  // see Launch::early
};

struct Context {
  LibraryWorkspace *workspace = nullptr;
  void *stream = nullptr;
  vsum_memory memory = {};
  int device = 0;
  Card card = {};
  unsigned forced_blocks = 0;  // hooks.h sets these three, for tests
  int forced_loads = 0;
  unsigned long long *redone = nullptr;

  // Sets the fields from `device` on, for the current device.
  vsum_status read_device();

  KernelFacts facts_of(const void *kernel) const;

  // The blocks of this kernel that run at once, if an SM gets no more than `most_per_sm`.
  template <class Kernel>
  int64_t wave(Kernel *kernel, int most_per_sm) const {
    const int fitting = facts_of(reinterpret_cast<const void *>(kernel)).blocks_per_sm;
    return int64_t{card.sms} * std::min(most_per_sm, fitting);
  }

  // The blocks for a kernel that reads tiles.
  template <class Kernel, class Source>
  unsigned grid(Kernel *kernel, const Source &source, int kib_per_sm) const {
    if (forced_blocks) return std::min({forced_blocks, source.tiles(), kMaxBlocks});
    Card fitted = card;
    fitted.blocks_per_sm = static_cast<uint8_t>(wave(kernel, kMostBlocksPerSm) / card.sms);
    return grid_size(fitted, kib_per_sm, source);
  }
};

// The three names are for people and tests.
struct Launch {
  const char *kernel, *reads, *adds_in;
  dim3 blocks;
  int team = 0;        // the threads that share an output, in the group engine
  bool early = false;  // it may start before the kernel ahead of it ends, and waits for that itself
  unsigned threads = kThreads;
};

template <class... Args>
vsum_status launch_kernel(const Context &context, const Launch &launch, void (*kernel)(Args...),
                          const Args &...args) {
  static_assert((((sizeof(Args) + 7) / 8 * 8) + ...) <= 4096,
                "the parameters fit every card and toolkit");
  cudaLaunchAttribute early = {};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config = {
      launch.blocks, launch.threads, 0, static_cast<cudaStream_t>(context.stream),
      &early,        launch.early};
  context.facts_of(reinterpret_cast<const void *>(kernel));  // which loads it safely
  return vsum_status_of(cudaLaunchKernelEx(&config, kernel, args...));
}

}  // namespace vsum
