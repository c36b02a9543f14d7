// One launch from the fp64 values, magnitudes, squares or products of a source to their total.
#pragma once

#include "cuda/kernels/finish/bounded.cuh"
#include "cuda/kernels/finish/sink.cuh"
#include "cuda/kernels/join/blocks.cuh"
#include "cuda/kernels/sums/window.cuh"
#include "cuda/kernels/whole/bounded.cuh"

namespace vsum {

// The grid has at most `tiles` blocks, and at most kMaxBlocks.
template <class Source, class Term, int kBlocksPerSm>
__global__ void __launch_bounds__(kThreads, kBlocksPerSm)
    windows_kernel(const __grid_constant__ Source source, unsigned tiles, Sink sink,
                   vsum_block_bounds bounds, vsum_workspace *workspace,
                   unsigned long long *redone) {
  using Loaded = typename Source::Loaded;
  using Sum = Window<typename Loaded::Type, Term>;
  static_assert(Sum::kWords <= kThreads, "a thread for each word");
  __shared__ uint32_t cells[Sum::kWords * kWarp];  // a copy for each lane
  __shared__ int64_t words[Sum::kWords];
  __shared__ unsigned mailbox[2];

  if constexpr (!std::is_same_v<typename Loaded::Type, F64>) {
    if (bounds.count && finish_by_bounds(bounds, sink)) return;
    if (bounds.count && redone && blockIdx.x == 0 && threadIdx.x == 0) atomicAdd(redone, 1);
  }

  // Start the first loads, and set up while they are in flight.
  Loaded batch = source.load(blockIdx.x);
  const int thread = static_cast<int>(threadIdx.x);
  for (int i = thread; i < Sum::kWords * kWarp; i += kThreads) cells[i] = kEmptyCell;
  const vsum_total total = vsum_total_at(words, Sum::kTotal);
  Sum window({cells + thread % kWarp, kWarp, total.first, total.limbs});
  TileQueue queue(&workspace->tiles, mailbox, tiles);

  // Add each tile while the next one loads.
  while (queue.has_tile()) {
#pragma unroll 1
    for (int turn = 0; turn < VSUM_WINDOW_BATCHES && queue.has_tile(); ++turn) {
      const Loaded taken = queue.take(source, batch, turn);
      window.add(operand_of(taken, 0), operand_of(taken, 1));
    }
    window.empty();
  }

  // Join the blocks' totals, of which few words are not zero. The last block takes the whole.
  __syncthreads();
  const bool has_word = thread < Sum::kWords;
  int64_t word = has_word ? word_of_copies(cells + thread * kWarp, kWarp) : 0;
  if (gridDim.x > 1) {
    if (word) atomicAdd(&workspace->words[thread], word);
    if (!arrives_last(workspace->arrivals, gridDim.x)) return;
    if (has_word) word = static_cast<int64_t>(atomicExch(&workspace->words[thread], 0));
  }
  if (has_word) words[thread] = word;
  __syncthreads();
  if (thread >= kWarp) return;
  if constexpr (Sum::kWords <= kWarp) {
    if (round_by_bounds(total, sink, thread)) return;
  }
  sink.take(total, thread);
}

}  // namespace vsum
