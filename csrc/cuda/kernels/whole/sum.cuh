// One launch from the fp32 or 16-bit elements of a source to their total, which a sink takes.
#pragma once

#include "cuda/kernels/join/queue.cuh"
#include "cuda/kernels/sums/bins.cuh"
#include "cuda/kernels/whole/one_tile.cuh"

namespace vsum {

// sources/batch.cuh says what a Source offers. A Sink offers two methods. The whole of one warp
// calls one of them, once in a launch:
//
//   take_words(word, lane)           lane i has word i of the total, and the last lanes have zero
//   take_units(units, shift, lane)   every lane has the total, units * 2^(shift - 150)
//
// The grid has at most `tiles` blocks, and at most kMaxBlocks.
template <class Source, class Sink, bool kSlowFp64>
__global__ void __launch_bounds__(kThreads, kMostBlocksPerSm)
    sum_kernel(const __grid_constant__ Source source, unsigned tiles, Sink sink,
               vsum_tile_workspace *workspace) {
  using Loaded = typename Source::Loaded;
  constexpr int kTilesPerDrain = VSUM_BIN_CAPACITY / (Loaded::kValues + 1);
  __shared__ BinStorage storage;
  __shared__ unsigned mailbox[2];

  // Start the first loads, and set up while they are in flight.
  Loaded batch = source.load(blockIdx.x);
  if (tiles == 1 && finish_one_tile(batch.arrived(), sink)) return;
  const int lane = static_cast<int>(threadIdx.x % kWarp);
  const int warp = __shfl_sync(kAllLanes, static_cast<int>(threadIdx.x / kWarp), 0);  // uniform
  Bins bins(storage, warp, lane);
  TileQueue queue(workspace, mailbox, tiles);

  // Add each tile while the next one loads. Drain the bins before they can fill, and at the end.
  for (;; bins.carry()) {
    bins.reset();
#pragma unroll 1
    for (int turn = 0; turn < kTilesPerDrain && queue.has_tile(); ++turn)
      bins.add<kSlowFp64>(queue.take(source, batch, turn).arrived());
    bins.drain();
    if (!queue.has_tile()) break;
  }

  // Join the blocks' totals. The last block to arrive gives the whole to the sink.
  if (warp != 0) return;
  int64_t word = bins.word();
  if (join_blocks(workspace, lane, word)) sink.take_words(word, lane);
}

}  // namespace vsum
