// A first pass for one output of much fp32 or 16-bit data. Bounds take far fewer instructions
// than an exact total, and the same for any values. Each block leaves its bounds in scratch memory.
// The wide kernel, launched next, joins them, and adds the terms exactly only if they are in doubt.
#pragma once

#include "cuda/finish/sink.cuh"
#include "cuda/groups/join.cuh"
#include "cuda/groups/tiles.cuh"

namespace vsum {

struct BlockBounds {
  IntervalSum *sums;  // in scratch memory
  unsigned count;     // 0 if there is no first pass
};

inline void give_scratch(BlockBounds &bounds, char *scratch) {
  bounds.sums = reinterpret_cast<IntervalSum *>(scratch);
}

// Leaves the block's sum in every thread. The whole block calls this.
__device__ __forceinline__ IntervalSum join_block(IntervalSum sum) {
  __shared__ IntervalSum warps[kWarps];
  sum = join_neighbours<kWarp>(sum);
  if (threadIdx.x % kWarp == 0) warps[threadIdx.x / kWarp] = sum;
  __syncthreads();
  return join_neighbours<kWarps>(warps[threadIdx.x % kWarps]);
}

// Long tiles take more registers, and fewer blocks hold the same bytes in flight.
template <class Source, vsum_term kTerm, class Adder>
__global__ void __launch_bounds__(kThreads,
                                  Source::Loaded::kTileBytes > 16384 ? 2 : kMostBlocksPerSm)
    bounded_kernel(const __grid_constant__ Source source, unsigned tiles, BlockBounds bounds,
                   Workspace *workspace) {
  Adder adders[1] = {};
  read_tiles(
      source, tiles, workspace,
      [&](const auto &slot, int steps) { add_slot(Term<kTerm>{}, slot, steps, true, adders); },
      [&](auto x, auto y) { add_term(Term<kTerm>{}, adders[0].plain(), x, y); });
  const IntervalSum sum = join_block(adders[0].finished());
  if (threadIdx.x == 0) bounds.sums[blockIdx.x] = sum;
}

// Returns whether the first pass's bounds decide the output, and if so block 0 writes it. Every
// thread of the next launch calls this. They all add in one order, and so all agree.
__device__ __forceinline__ bool finish_by_bounds(BlockBounds bounds, const Sink &sink) {
  const vsum_test test = vsum_test_for(sink.result, sink.times);
  wait_for_last_kernel();
  IntervalSum sum = {};
#pragma unroll 4
  for (unsigned i = threadIdx.x; i < bounds.count; i += kThreads)
    sum.join(from_other_block(bounds.sums + i));
  sum = join_block(sum);
  uint64_t bits = 0;
  if (!sum.certify_quickly(test, &bits) && !sum.certify(test, &bits)) return false;
  if (blockIdx.x == 0 && threadIdx.x == 0) vsum_store_bits(bits, sink.out, test.format.size);
  return true;
}

}  // namespace vsum
