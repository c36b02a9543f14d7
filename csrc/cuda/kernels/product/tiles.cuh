// A product of fp32 or 16-bit factors. A block adds up one tile of outputs in fp64, bounds them as
// core/product.h proves, and redoes those in doubt.
//
// No bound with room for error can prove a tie or a zero, which sparse factors and whole numbers
// give in plenty. If a tile seems to have several, a careful pass finds its lines' units, and
// counts each output's terms that are not zero.
#pragma once

#include "cuda/kernels/product/sums.cuh"

namespace vsum::product {

// With an OutType of F64, the block takes one split of the terms, and leaves intervals.
template <class Type, class OutType, class Shape>
class Tile {
 public:
  __device__ __forceinline__ Tile(const vsum_product_arguments &arguments, Shared<Shape> &shared)
      : arguments_(arguments), job_(arguments.job), shared_(shared) {}

  __device__ __forceinline__ void run() {
    locate_lines();
    Outputs sums;
    const bool is_loose = add_terms(sums);
    if constexpr (kIsSplit) {
      doubts_ = write_intervals(sums);
      if (is_loose) doubts_ = UINT32_MAX;
    } else {
      doubts_ = write_quickly(sums);
    }
    Kept kept;
    if (doubts_) keep(sums, kept);
    if (__syncthreads_or(look_again(kept, 0) > 1 || (is_loose && doubts_)))
      look_again(kept, find_zeros());
    if constexpr (!kIsSplit) {
      if (__any_sync(kAllLanes, doubts_ != 0)) redo(arguments_, shared_, doubts_);
    }
  }

 private:
  static constexpr bool kIsSplit = OutType::kDtype == VSUM_F64;
  static constexpr int kBytes = sizeof(typename Type::Element);
  using Outputs = Sums<Shape>;
  static constexpr int kStretchSteps = 2, kStretch = kStretchSteps * kStepTerms;
  static constexpr int kOutBytes =
      kIsSplit ? sizeof(vsum_interval) : sizeof(typename OutType::Element);

  // Copies that can be indexed, which keeps the originals out of memory.
  struct Kept {
    volatile double sums[Outputs::kCount], peaks[Outputs::kColumns];
  };

  __device__ __forceinline__ void locate_lines() {
    const vsum_product_tiles &tiles = arguments_.tiles;
    const uint32_t fast = tiles.counts[tiles.fastest], slow = tiles.counts[!tiles.fastest];
    const uint32_t near = blockIdx.x % fast, far = blockIdx.x / fast % slow;
    const int64_t member = blockIdx.x / fast / slow;
    const int64_t first_row = int64_t{tiles.fastest ? far : near} * Shape::kRows;
    const int64_t first_column = int64_t{tiles.fastest ? near : far} * Shape::kColumns;
    const int64_t rows = job_.lines[0].size, columns = job_.lines[1].size;
    row_end_ = static_cast<int>(min(rows - first_row, int64_t{Shape::kRows}));
    column_end_ =
        Shape::kRows + static_cast<int>(min(columns - first_column, int64_t{Shape::kColumns}));
    const vsum_position batch = vsum_locate(&job_.batch, member, {});
#pragma unroll 1
    for (int i = static_cast<int>(threadIdx.x); i < Shape::kLines; i += kTileThreads) {
      const bool side = i >= Shape::kRows;  // a line past the last reads the last again
      const int64_t line = side ? first_column + min(i, column_end_ - 1) - Shape::kRows
                                : first_row + min(i, row_end_ - 1);
      const vsum_position at = vsum_locate(&job_.lines[side], line, batch);
      shared_.starts[i] = job_.factors[side] + (side ? at.factors[1] : at.factors[0]) * kBytes;
      shared_.endings[i].bias = side ? at.bias - batch.bias : at.bias;
      if constexpr (kIsSplit) {
        shared_.endings[i].out =
            (side ? blockIdx.y * job_.outputs + (member * columns + line) * rows : line) *
            kOutBytes;
      } else {
        shared_.endings[i].out = (side ? at.out - batch.out : at.out) * kOutBytes;
      }
    }
  }

  __device__ __forceinline__ int64_t first_term() const {
    return blockIdx.y * arguments_.tiles.split_terms;
  }

  // The planner has checked that they fit.
  __device__ __forceinline__ int terms() const {
    return static_cast<int>(min(job_.terms.size - first_term(), arguments_.tiles.split_terms));
  }

  __device__ __forceinline__ double stretch() const {
    return min(terms(), kStretch);
  }

  // Sums of floats make it the careful pass. Returns whether any line's measure is loose.
  template <class Sum>
  __device__ __forceinline__ bool add_terms(Sums<Shape, Sum> &sums) const {
    constexpr bool kIsCareful = sizeof(Sum) == sizeof(float);
    using Load = Loader<Type, Shape, kIsCareful>;
    Load loader(arguments_, shared_, first_term());
    int left = terms();
    if (left) loader.fetch(0);
    // Each step is multiplied while the next one is loaded.
#pragma unroll 1
    for (unsigned step = 0; left > 0; ++step, left -= kStepTerms) {
      loader.stash(step, left);
      if (left > kStepTerms) loader.fetch(step + 1);
      if (step % kStretchSteps == 0 && step) {
        if constexpr (!kIsCareful) sums.note_peaks();
        if (step % Load::kStepsPerTurn == kStretchSteps) {
          const unsigned turn = step / Load::kStepsPerTurn + 1;
          loader.list_terms(first_term() + turn * kTileThreads, turn);
        }
      }
      __syncthreads();
      sums.add_step(shared_.quads[step % 2]);
    }
    return loader.measure_lines(terms());
  }

  // The running sums that all of an output's additions take in, added up.
  static __device__ __forceinline__ double peaks_of(const Outputs &sums, int c) {
    return sums.peaks[c] * (kStretch * VSUM_PRODUCT_MARGIN);
  }

  static __device__ __forceinline__ uint32_t bit_of(int r, int c) {
    return 1U << (r * Outputs::kColumns + c);
  }

  __device__ __forceinline__ bool exists(int r, int c) const {
    return Outputs::row(r) < row_end_ && Outputs::column(c) < column_end_;
  }

  // Tests each output against the looser bound that takes one fma. Returns those that fail.
  __device__ __forceinline__ uint32_t write_quickly(const Outputs &sums) const {
    const vsum_format format = vsum_format_of(OutType::kDtype);
    const double sign = job_.negated ? -1 : 1;
    double biases[Outputs::kRows] = {};
    uint32_t doubts = 0;
#pragma unroll
    for (int c = 0; c < Outputs::kColumns; ++c) {
      const auto column = shared_.endings[Outputs::column(c)];
      if (c ? arguments_.tiles.has_column_biases : job_.bias != nullptr) {
#pragma unroll
        for (int r = 0; r < Outputs::kRows; ++r)
          biases[r] = bias_at<OutType>(job_, shared_.endings[Outputs::row(r)].bias + column.bias);
      }
      const double of_peak = 0x1p-53 * peaks_of(sums, c);
      const double per_norm = stretch() * 0x1p-53 * column.measure.norm;
#pragma unroll
      for (int r = 0; r < Outputs::kRows; ++r) {
        const auto &row = shared_.endings[Outputs::row(r)];
        const double sum = __fma_rn(sums.sums[r][c], sign, biases[r]);
        const double slack =
            __fma_rn(fabs(sum), VSUM_PRODUCT_ENDS, __fma_rn(row.measure.norm, per_norm, of_peak));
        const uint32_t bits = vsum_narrow(sum + slack, format);
        const bool certain =
            (bits == vsum_narrow(sum - slack, format)) & vsum_is_finite_double(slack);
        if (exists(r, c)) write<OutType>(job_.out + row.out + column.out, bits);
        if (!certain) doubts |= bit_of(r, c);
      }
    }
    return doubts;
  }

  // Returns the outputs whose sums are short.
  __device__ __forceinline__ uint32_t write_intervals(const Outputs &sums) const {
    uint32_t shorts = 0;
#pragma unroll
    for (int i = 0; i < Outputs::kCount; ++i) {
      const int r = i % Outputs::kRows, c = i / Outputs::kRows;
      const double sum = sums.sums[r][c];
      const vsum_interval ends = ends_of(sum, error_of(r, c, sum, peaks_of(sums, c)));
      if (exists(r, c)) store(offset_of(r, c), ends);
      if (is_short(sum)) shorts |= bit_of(r, c);
    }
    return shorts;
  }

  static __device__ __forceinline__ void keep(const Outputs &sums, Kept &kept) {
#pragma unroll
    for (int i = 0; i < Outputs::kCount; ++i)
      kept.sums[i] = sums.sums[i / Outputs::kColumns][i % Outputs::kColumns];
#pragma unroll
    for (int c = 0; c < Outputs::kColumns; ++c) kept.peaks[c] = peaks_of(sums, c);
  }

  // Tests the doubts against the whole bound. Returns how many are left whose sums are short.
  __device__ __forceinline__ int look_again(const Kept &kept, uint32_t zeros) {
    int shorts = 0;
#pragma unroll 1
    for (uint32_t left = doubts_; left;) {
      const int i = vsum_highest_bit(left);
      const int r = i / Outputs::kColumns, c = i % Outputs::kColumns;
      left ^= bit_of(r, c);
      const double sum = kept.sums[i];
      const double error = zeros & bit_of(r, c) ? 0 : error_of(r, c, sum, kept.peaks[c]);
      if (!exists(r, c) || write_one(r, c, sum, error)) {
        doubts_ ^= bit_of(r, c);
      } else {
        shorts += is_short(sum);
      }
    }
    return shorts;
  }

  // Makes the careful pass, and returns the outputs whose terms are all zeros.
  __device__ __forceinline__ uint32_t find_zeros() const {
    Sums<Shape, float> counts;
    add_terms(counts);
    uint32_t zeros = 0;
#pragma unroll
    for (int i = 0; i < Outputs::kCount; ++i)
      zeros |= uint32_t{counts.sums[i / Outputs::kColumns][i % Outputs::kColumns] == 0} << i;
    return zeros;
  }

  // Returns whether the output is certain; or for a split, whether its interval is a point.
  __device__ __forceinline__ bool write_one(int r, int c, double sum, double error) const {
    if constexpr (kIsSplit) {
      store(offset_of(r, c), ends_of(sum, error));
      return error == 0;
    } else {
      const int64_t bias =
          shared_.endings[Outputs::row(r)].bias + shared_.endings[Outputs::column(c)].bias;
      return finish<OutType>(job_, ends_of(sum, error), bias_at<OutType>(job_, bias),
                             job_.out + offset_of(r, c));
    }
  }

  __device__ __forceinline__ int64_t offset_of(int r, int c) const {
    return shared_.endings[Outputs::row(r)].out + shared_.endings[Outputs::column(c)].out;
  }

  __device__ __forceinline__ double error_of(int r, int c, double sum, double peaks) const {
    const double error =
        vsum_product_error(shared_.endings[Outputs::row(r)].measure,
                           shared_.endings[Outputs::column(c)].measure, peaks, terms(), stretch());
    return vsum_is_finite_double(sum) ? error : 0;
  }

  __device__ __forceinline__ vsum_interval ends_of(double sum, double error) const {
    const double sign = job_.negated ? -1 : 1;
    return {vsum_fma_down(sum, sign, -error), vsum_fma_up(sum, sign, error)};
  }

  // Whether a sum has hardly more bits than a factor, which suggests that nothing has rounded.
  static __device__ __forceinline__ bool is_short(double sum) {
    return !(vsum_bits_of(sum) << 12 << (Type::kPrecision + 4));
  }

  __device__ __forceinline__ void store(int64_t offset, vsum_interval ends) const {
    uint4 words;
    memcpy(&words, &ends, sizeof words);
    *reinterpret_cast<uint4 *>(reinterpret_cast<char *>(arguments_.splits.sums) + offset) = words;
  }

  // The warp takes its lanes' doubts one after another.
  static __device__ __noinline__ void redo(const vsum_product_arguments &arguments,
                                           const Shared<Shape> &shared, uint32_t doubts) {
    const vsum_product_job &job = arguments.job;
    const int64_t terms = job.terms.size;
    __syncwarp();  // so that the first guesses are written first
    while (const unsigned lanes = __ballot_sync(kAllLanes, doubts != 0)) {
      const unsigned lane = __ffs(static_cast<int>(lanes)) - 1;
      const unsigned thread = threadIdx.x / kWarp * kWarp + lane;
      const int bit = __ffs(static_cast<int>(__shfl_sync(kAllLanes, doubts, lane))) - 1;
      const int row = Outputs::row(bit / Outputs::kColumns, thread);
      const int column = Outputs::column(bit % Outputs::kColumns, thread);
      const vsum_position output = {
          {(shared.starts[row] - job.factors[0]) / kBytes,
           (shared.starts[column] - job.factors[1]) / kBytes},
          (shared.endings[row].out + shared.endings[column].out) / kOutBytes,
          shared.endings[row].bias + shared.endings[column].bias};
      if (!write_if_certain<OutType>(job, output, bound_terms<Type, true>(job, output, 0, terms)))
        conclude<Type, OutType>(job, output, bound_terms<Type, false>(job, output, 0, terms));
      if (threadIdx.x != thread) continue;
      doubts &= doubts - 1;
      if (arguments.redone) atomicAdd(arguments.redone, 1ULL);
    }
  }

  const vsum_product_arguments &arguments_;
  const vsum_product_job &job_;
  Shared<Shape> &shared_;
  int row_end_ = 0, column_end_ = 0;  // of the lines that exist
  uint32_t doubts_ = 0;               // a bit for each of the thread's outputs
};

template <class Type, class OutType, class Shape>
__global__ void __launch_bounds__(kTileThreads, kTilesPerSm)
    tiles_kernel(const __grid_constant__ vsum_product_arguments arguments) {
  __shared__ Shared<Shape> shared;
  if (OutType::kDtype == VSUM_F64 && !(blockIdx.x | blockIdx.y | threadIdx.x))
    *arguments.splits.doubt_count = 0;
  Tile<Type, OutType, Shape>(arguments, shared).run();
}

}  // namespace vsum::product
