// The wide kernel: one launch from the fp64 values, magnitudes, squares or products of a source to
// their total.
#pragma once

#include "cuda/finish/bounded.cuh"
#include "cuda/finish/sink.cuh"
#include "cuda/join/blocks.cuh"
#include "cuda/wide/bounded.cuh"
#include "cuda/wide/window.cuh"

namespace vsum {

// The longer tiles of a list need more registers.
template <class Loaded>
constexpr int kWideBlocksPerSm =
    Loaded::kTileBytes > 8192 ? kMostBlocksPerSm - 1 : kMostBlocksPerSm;

// The grid has at most `tiles` blocks, and at most kMaxBlocks.
template <class Source, vsum_term kTerm>
__global__ void __launch_bounds__(kThreads, kWideBlocksPerSm<typename Source::Loaded>)
    wide_kernel(const __grid_constant__ Source source, unsigned tiles, Sink sink,
                BlockBounds bounds, LibraryWorkspace *workspace, unsigned long long *redone) {
  using Loaded = typename Source::Loaded;
  using Sum = Window<typename Loaded::Type, kTerm>;
  static_assert(Sum::kWords <= kThreads, "a thread for each word");
  __shared__ uint32_t cells[Sum::kWords * kWarp];  // a copy for each lane
  __shared__ int64_t words[Sum::kWords];
  __shared__ unsigned mailbox[2];

  if constexpr (!std::is_same_v<typename Loaded::Type, F64>) {
    if (bounds.count && finish_by_bounds(bounds, sink)) return;
    if (bounds.count && redone && blockIdx.x == 0 && threadIdx.x == 0) atomicAdd(redone, 1);
  }

  // Start the first loads, and set up while they are in flight.
  unsigned tile = blockIdx.x;
  Loaded batch = source.load(tile);
  const int thread = static_cast<int>(threadIdx.x);
  for (int i = thread; i < Sum::kWords * kWarp; i += kThreads) cells[i] = kEmptyCell;
  const vsum_total total = vsum_total_at(words, Sum::kTotal);
  Sum window({cells + thread % kWarp, kWarp, total.first, total.limbs});
  TileQueue queue(workspace, mailbox, tiles);

  // Add each tile while the next one loads.
  while (tile < tiles) {
#pragma unroll 1
    for (int turn = 0; turn < VSUM_WINDOW_BATCHES && tile < tiles; ++turn) {
      const Loaded before = batch;
      tile = queue.next(turn);
      batch = tile < tiles ? source.load(tile) : Loaded{};
      if (tile < tiles) queue.draw(tile);
      window.add(operand_of(before, 0), operand_of(before, 1));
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
