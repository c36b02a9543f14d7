// Decides whether a scatter sum is small enough to scan, and how. It runs on the host.
#pragma once

#include "cuda/scatter/make_maps.cuh"
#include "cuda/scatter/scan.cuh"

namespace vsum::scatter {

// These were fitted to an H100, and none can change a result. Times are in µs.
constexpr double kTimeOfOtherMethods = 19;  // beyond one launch, at their quickest
constexpr double kTimeOfChains = 8;         // the same, where chains can serve
constexpr double kTimePerWave = 1, kTimePerTurn = 0.15;
constexpr double kTimePerIndex = 3e-6, kTimePerByte = 0.2e-6, kTimePerCell = 0.4e-6;
constexpr double kShareOfOneTarget = 0.03;  // of the rows, as a guess
constexpr int kLeastBlocksTimed = 200;      // fewer blocks scan no faster
// Every row may name one target, as padding does. Then one block adds this many terms at most.
constexpr int kMostTermsInStrip = 1 << 15;
static_assert(kMostTermsInStrip <= 1 << (32 - kPlaceBits));

// Narrow strips spread a popular target over more blocks, but waste most of each sector that they
// load. Many slices share the work out, but each reads all the indices.
//
// Sets the strips and slices, and returns the blocks for each member of the batch, or else 0.
// `wave` is the blocks that run at once, and `least` the time to beat.
inline int64_t choose_scan(const vsum_scatter_job &job, int64_t wave, double least, Scan *scan) {
  const int64_t rows = job.sources, width = job.row.count, batch = job.batch.count;
  if (!rows || batch > UINT16_MAX || batch * width > 1 << 20 || job.targets > 1 << 30) return 0;
  const int size = vsum_format_of(job.dtype).size,
            words = marked_words(vsum_total_for(VSUM_TERM_VALUE, job.dtype == VSUM_F64));
  const int target_bits = bits_for(job.targets);
  int64_t chosen = 0;
  for (int bits = 0; bits <= std::min(bits_for(width), kLaneBits); ++bits) {
    if (rows << bits > kMostTermsInStrip) break;
    const int64_t strips = ((width - 1) >> bits) + 1;
    const int fitting = bits_for(divide_up(job.targets, kScanCells / words >> bits));
    const int filling = std::min(bits_for(wave / (strips * batch) + 1) - 1, target_bits);
    for (int slice_bits = std::max(fitting, filling), last = std::max(fitting, filling - 2);
         slice_bits >= last; --slice_bits) {
      const int64_t blocks = strips * batch << slice_bits,
                    cells_in_row = (((job.targets - 1) >> slice_bits) + 1) << bits;
      const auto real = [](int64_t n) { return static_cast<double>(n); };
      const double turns = real(rows << bits) / kThreads,
                   even_turns = turns / real(std::min(int64_t{1} << slice_bits, job.targets)),
                   timed_blocks = real(std::max<int64_t>(blocks, kLeastBlocksTimed));
      const double time =
          real(divide_up(blocks, wave)) * (kTimePerWave + kTimePerTurn * even_turns) +
          kTimePerTurn * kShareOfOneTarget * turns +
          timed_blocks * (kTimePerIndex * real(rows) + kTimePerCell * real(cells_in_row * words)) +
          kTimePerByte * real(batch * rows * width * std::max(32 >> bits, size));
      if (time >= least) continue;
      least = time;
      chosen = strips << slice_bits;
      scan->strip_bits = bits;
      scan->slice_bits = slice_bits;
      scan->cells_in_row = static_cast<int>(cells_in_row);
    }
  }
  return chosen;
}

// The batch and the row have at most 2^20 places together, so that their walks fit the axes.
inline void map_scan(const vsum_scatter_job &job, Scan *scan) {
  describe(job, &scan->outputs);
  scan->index = job.index;
  scan->source = job.source;
  scan->strays = job.strays;
  scan->index_size = vsum_format_of(job.index_dtype).size;
  scan->rows = static_cast<unsigned>(job.sources);
  scan->targets = static_cast<unsigned>(job.targets);
  scan->width = static_cast<unsigned>(job.row.count);
  std::copy_n(job.strides, VSUM_SCATTER_ARRAYS, scan->strides);
  vsum_dims columns, members;
  columns.count = job.row.count * job.batch.count;
  columns.ndim = job.row.ndim + job.batch.ndim;
  members.count = job.batch.count;
  members.ndim = job.batch.ndim;
  for (int d = 0; d < columns.ndim; ++d) {
    const int b = d - job.row.ndim;
    const auto &[size, strides] = b < 0 ? job.row.dims[d] : job.batch.dims[b];
    columns.dims[d] = {
        size, {strides[VSUM_SCATTER_X], strides[VSUM_SCATTER_OUT], strides[VSUM_SCATTER_SOURCE]}};
    if (b >= 0) members.dims[b] = {size, {strides[VSUM_SCATTER_INDEX]}};
  }
  scan->outputs.columns = make_walk(columns, &scan->outputs.axes);
  scan->members = make_walk(members, &scan->outputs.axes);
}

}  // namespace vsum::scatter
