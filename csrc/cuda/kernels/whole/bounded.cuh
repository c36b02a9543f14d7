// A first pass for one output of much fp32 or 16-bit data. Bounds take far fewer instructions
// than an exact total, and the same for any values. Each block leaves its bounds in scratch memory.
// windows_kernel, launched next, joins them, and adds the terms exactly only if they are in doubt.
#pragma once

#include "cuda/kernels/finish/sink.cuh"
#include "cuda/kernels/join/blocks.cuh"
#include "cuda/kernels/sources/sources.cuh"
#include "cuda/kernels/whole/tiles.cuh"

namespace vsum {

template <class Source, class Term, int kAdder, int kBlocksPerSm>
__global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    bounded_kernel(const __grid_constant__ Source source, unsigned tiles, vsum_block_bounds bounds,
                   vsum_tile_workspace *workspace) {
  AdderOf<kAdder, Source::Loaded::Type::kPrecision, Term::kOperands> adders[1] = {};
  read_tiles(
      source, tiles, workspace,
      [&](const auto &slot, int steps) { add_slot(Term{}, slot, steps, true, adders); },
      [&](auto x, auto y) { Term{}(adders[0].plain(), x, y); });
  const IntervalSum sum = join_block(adders[0].finished());
  if (threadIdx.x == 0) reinterpret_cast<IntervalSum *>(bounds.sums)[blockIdx.x] = sum;
}

// Returns whether the first pass's bounds decide the output, and if so block 0 writes it. Every
// thread of the next launch calls this. They all add in one order, and so all agree.
__device__ __forceinline__ bool finish_by_bounds(vsum_block_bounds bounds, const Sink &sink) {
  const vsum_test test = vsum_test_for(sink.result, sink.times);
  wait_for_last_kernel();
  IntervalSum sum = {};
#pragma unroll 4
  for (unsigned i = threadIdx.x; i < bounds.count; i += kThreads)
    sum.join(from_other_block(reinterpret_cast<const IntervalSum *>(bounds.sums) + i));
  sum = join_block(sum);
  uint64_t bits = 0;
  if (!sum.certify_quickly(test, &bits) && !sum.certify(test, &bits)) return false;
  if (blockIdx.x == 0 && threadIdx.x == 0) vsum_store_bits(bits, sink.out, test.format.size);
  return true;
}

}  // namespace vsum
