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
  // Longer stretches are 2% quicker, but leave more doubts, which cost most where terms are split.
  static constexpr int kStretchSteps = kIsSplit ? 2 : 4, kStretch = kStretchSteps * kStepTerms;
  static constexpr int kOutBytes =
      kIsSplit ? sizeof(vsum_interval) : sizeof(typename OutType::Element);

  struct alignas(kQuad * sizeof(typename OutType::Element)) Results {
    typename OutType::Element of[Outputs::kRows];
  };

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
      const bool side = i >= Shape::kRows;  // a line past the last reads the first again
      const int64_t line = side ? first_column + (i < column_end_ ? i - Shape::kRows : 0)
                                : first_row + (i < row_end_ ? i : 0);
      const vsum_position at = vsum_locate(&job_.lines[side], line, batch);
      shared_.starts[i] = job_.factors[side] + (side ? at.factors[1] : at.factors[0]) * kBytes;
      shared_.ending(i).bias = side ? at.bias - batch.bias : at.bias;
      if constexpr (kIsSplit) {
        shared_.ending(i).out = (side ? blockIdx.y * job_.outputs + (member * columns + line) * rows
                                      : slot_of_row(line, rows)) *
                                kOutBytes;
      } else {
        shared_.ending(i).out = (side ? at.out - batch.out : at.out) * kOutBytes;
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
    Load loader(job_.terms, shared_, first_term());
    const int count = terms();
    if (!count) return loader.measure_lines(0);
    const unsigned last = (count - 1) / kStepTerms;
    loader.fetch(0);
    // Each step is multiplied while the next one is loaded.
#pragma unroll 1
    for (unsigned first = 0; first < last; first += kStretchSteps) {
      if (first % Load::kStepsPerTurn == Load::kStepsPerTurn / 2) {
        const unsigned turn = first / Load::kStepsPerTurn + 1;
        loader.list_terms(first_term() + turn * kTileThreads, turn);
      }
#pragma unroll(kIsCareful ? 1 : kStretchSteps)
      for (int i = 0; i < kStretchSteps; ++i) {
        if (i && first + i == last) break;
        loader.stash(shared_.steps[i % 2]);
        loader.fetch(first + i + 1);
        __syncthreads();
        sums.add_step(shared_.steps[i % 2]);
      }
      if constexpr (!kIsCareful) {
        if (first + kStretchSteps <= last) sums.note_peaks();
      }
    }
    loader.cut(count - static_cast<int>(last) * kStepTerms);
    loader.stash(shared_.steps[last % 2]);
    const bool is_loose = loader.measure_lines(count);  // which has the step's barrier
    sums.add_step(shared_.steps[last % 2]);
    return is_loose;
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

  // Tests each column's outputs against one looser bound. Returns those that may have failed.
  __device__ __forceinline__ uint32_t write_quickly(const Outputs &sums) const {
    const vsum_format format = vsum_format_of(OutType::kDtype);
    const double sign = job_.negated ? -1 : 1;
    double biases[Outputs::kRows] = {}, of_biases = 0, norm = 0;
#pragma unroll
    for (int r = 0; r < Outputs::kRows; ++r) {
      const double each = shared_.ending(Outputs::row(r)).measure.norm;
      norm = each > norm ? each : norm;
    }
    // A sum is within its `size`, so that and the biases can stand for the outputs at the ends.
    const double per_norm = (stretch() * 0x1p-53 + VSUM_PRODUCT_ENDS) * norm;
    uint32_t doubts = norm < kAboveEveryNorm ? 0 : UINT32_MAX;
#pragma unroll
    for (int c = 0; c < Outputs::kColumns; ++c) {
      const auto &column = shared_.ending(Outputs::column(c));
      if (c ? arguments_.tiles.has_column_biases : job_.bias != nullptr) {
        of_biases = 0;
#pragma unroll
        for (int r = 0; r < Outputs::kRows; ++r) {
          biases[r] = bias_at<OutType>(job_, shared_.ending(Outputs::row(r)).bias + column.bias);
          of_biases = __fma_rn(fabs(biases[r]), VSUM_PRODUCT_ENDS, of_biases);
        }
      }
      const double slack =
          __fma_rn(column.measure.norm, per_norm, __fma_rn(peaks_of(sums, c), 0x1p-53, of_biases));
      uint32_t differences = !(column.measure.norm < kAboveEveryNorm && slack < INFINITY);
      Results results;
#pragma unroll
      for (int r = 0; r < Outputs::kRows; ++r) {
        const double sum = __fma_rn(sums.sums[r][c], sign, biases[r]);
        const uint32_t bits = vsum_narrow(sum + slack, format);
        differences |= bits ^ vsum_narrow(sum - slack, format);
        results.of[r] = static_cast<typename OutType::Element>(bits);
      }
      if (differences) doubts |= bit_of(0, c) | bit_of(1, c) | bit_of(2, c) | bit_of(3, c);
      write_column(c, results);
    }
    return doubts;
  }

  __device__ __forceinline__ void write_column(int c, Results results) const {
    if (arguments_.tiles.stores_vectors) {
      if (exists(0, c)) *reinterpret_cast<Results *>(job_.out + offset_of(0, c)) = results;
      return;
    }
#pragma unroll
    for (int r = 0; r < Outputs::kRows; ++r) {
      if (exists(r, c)) write<OutType>(job_.out + offset_of(r, c), results.of[r]);
    }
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
          shared_.ending(Outputs::row(r)).bias + shared_.ending(Outputs::column(c)).bias;
      return finish<OutType>(job_, ends_of(sum, error), bias_at<OutType>(job_, bias),
                             job_.out + offset_of(r, c));
    }
  }

  __device__ __forceinline__ int64_t offset_of(int r, int c) const {
    return shared_.ending(Outputs::row(r)).out + shared_.ending(Outputs::column(c)).out;
  }

  __device__ __forceinline__ double error_of(int r, int c, double sum, double peaks) const {
    const double error =
        vsum_product_error(shared_.ending(Outputs::row(r)).measure,
                           shared_.ending(Outputs::column(c)).measure, peaks, terms(), stretch());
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
                                           Shared<Shape> &shared, uint32_t doubts) {
    const vsum_product_job &job = arguments.job;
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
          (shared.ending(row).out + shared.ending(column).out) / kOutBytes,
          shared.ending(row).bias + shared.ending(column).bias};
      redo_whole<Type, OutType>(job, output);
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
