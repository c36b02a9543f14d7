// A product of fp32 or 16-bit factors. A block adds up one tile of outputs in fp64, a step of 16
// terms at a time, and bounds them as core/product.h proves. Each step is one stretch there.
//
// Tables in shared memory give the offsets of lines and of terms, so one loop reads any layout,
// and the overlapping windows of a convolution.
#pragma once

#include "cuda/kernels/product/mma.cuh"
#include "cuda/kernels/product/redo.cuh"

namespace vsum::product {

// A block has kDown by kAcross warps, and each has so many rows and columns.
template <int kDown, int kAcross, int kRowsOfWarp, int kColumnsOfWarp, int kBlocksOnSm, int kV = 0>
struct Shape {
  static constexpr int kVariant = kV;
  static constexpr int kWarpsDown = kDown, kBlocksPerSm = kBlocksOnSm;
  static constexpr int kWarpRows = kRowsOfWarp, kWarpColumns = kColumnsOfWarp;
  static constexpr int kRows = kDown * kWarpRows, kColumns = kAcross * kWarpColumns;
  static constexpr int kLines = kRows + kColumns, kBlockThreads = kDown * kAcross * kWarp;
};

// The rows come first, and then the columns.
template <class Shape>
struct Shared {
  struct alignas(8) Pair {
    float terms[2];
  };
  struct alignas(16) Ending {
    int64_t out, bias;  // if the terms are split, `out` counts outputs
    vsum_line_measure measure;
  };

  Pair pairs[2][2][Shape::kLines][kStepTerms / kQuad];    // two steps; each half of each quad
  alignas(16) int64_t terms[2][2][Shape::kBlockThreads];  // two turns; each factor's, in bytes
  const char *starts[Shape::kLines];
  Ending endings[Shape::kLines];
};

// What a thread has seen of a line.
struct Tally {
  float magnitudes = 0, greatest = 0;
  uint32_t unit = UINT32_MAX;  // its bits less one, so that a zero is the greatest

  __device__ __forceinline__ void add(float x) {
    magnitudes = vsum_addf_up(magnitudes, fabsf(x));
    greatest = fmaxf(greatest, fabsf(x));
    // This is x's lowest set bit; or if x is a power of two, between x / 2 and x.
    const uint32_t bits = __float_as_uint(x);
    unit = min(unit, __float_as_uint(fabsf(x) - fabsf(__uint_as_float(bits & (bits - 1)))) - 1);
  }

  // Joins the lanes that load one line.
  __device__ __forceinline__ vsum_line_measure measure(double terms) {
#pragma unroll
    for (int gap = 1; gap < kStepTerms / kQuad; gap *= 2) {
      magnitudes = vsum_addf_up(magnitudes, __shfl_xor_sync(kAllLanes, magnitudes, gap));
      greatest = fmaxf(greatest, __shfl_xor_sync(kAllLanes, greatest, gap));
      unit = min(unit, __shfl_xor_sync(kAllLanes, unit, gap));
    }
    const double finite_magnitudes = magnitudes < INFINITY ? magnitudes : terms * greatest;
    return vsum_measure_line(finite_magnitudes, greatest,
                             unit == UINT32_MAX ? 1 : __uint_as_float(unit + 1));
  }
};

// Carries each step from global to shared memory. A thread has the same quad of a few lines.
template <class Type, class Shape>
class Loader {
 public:
  __device__ __forceinline__ Loader(const vsum_product_arguments &arguments, Shared<Shape> &shared)
      : arguments_(arguments), shared_(shared) {}

  // Lists the offsets of a turn: one term for each thread. Past the last, term 0 is read again.
  __device__ __forceinline__ void list_terms(int64_t first, int turn) const {
    const vsum_nest &terms = arguments_.job.terms;
    const int64_t term = first + threadIdx.x;
    const vsum_position at = vsum_locate(&terms, term < terms.size ? term : 0, {});
    shared_.terms[turn % 2][0][threadIdx.x] = at.factors[0] * kBytes;
    shared_.terms[turn % 2][1][threadIdx.x] = at.factors[1] * kBytes;
  }

  __device__ __forceinline__ void fetch(unsigned step) {
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const int64_t *terms = shared_.terms[step / kStepsPerTurn % 2][side] +
                             step % kStepsPerTurn * kStepTerms + quad() * kQuad;
      const int begin = side ? kRowLoads : 0, end = side ? kLoads : kRowLoads;
      if (arguments_.tiles.vectors[side]) {
#pragma unroll
        for (int i = begin; i < end; ++i) fetch_vector(quads_[i], shared_.starts[line(i)] + *terms);
      } else {
#pragma unroll
        for (int i = begin * kQuad; i < end * kQuad; ++i) {
          quads_[i / kQuad][i % kQuad] =
              __ldg(elements<Type>(shared_.starts[line(i / kQuad)] + terms[i % kQuad]));
        }
      }
    }
  }

  // The step's first `count` terms exist, and the rest become zeros. As flags, all others are ones.
  template <bool kAsFlags>
  __device__ __forceinline__ void stash(unsigned step, int count) {
    if (count < kStepTerms) {
#pragma unroll
      for (int i = 0; i < kLoads * kQuad; ++i) {
        if (quad() * kQuad + i % kQuad >= count) quads_[i / kQuad][i % kQuad] = 0;
      }
    }
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      const bool packed = kIs16Bit && arguments_.tiles.vectors[i >= kRowLoads];
      float x[kQuad];
#pragma unroll
      for (int k = 0; k < kQuad; ++k) {
        const uint32_t word = packed ? quads_[i][k / 2] >> k % 2 * 16 : quads_[i][k];
        x[k] = unpack_one<Type>(static_cast<typename Type::Element>(word));
        if (kAsFlags) x[k] = x[k] != 0;
      }
      shared_.pairs[step % 2][0][line(i)][quad()] = {{x[0], x[1]}};
      shared_.pairs[step % 2][1][line(i)][quad()] = {{x[2], x[3]}};
    }
  }

  __device__ __forceinline__ void tally(unsigned step) {
#pragma unroll
    for (int i = 0; i < 2 * kLoads; ++i) {
      const auto pair = shared_.pairs[step % 2][i % 2][line(i / 2)][quad()];
      tallies_[i / 2].add(pair.terms[0]);
      tallies_[i / 2].add(pair.terms[1]);
    }
  }

  __device__ __forceinline__ void measure_lines(double terms) {
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      const vsum_line_measure measure = tallies_[i].measure(terms);
      if (!quad()) shared_.endings[line(i)].measure = measure;
    }
  }

  static constexpr int kStepsPerTurn = Shape::kBlockThreads / kStepTerms;

 private:
  static constexpr int kBytes = sizeof(typename Type::Element);
  static constexpr bool kIs16Bit = kBytes == 2;
  static constexpr int kLinesAtOnce = Shape::kBlockThreads / (kStepTerms / kQuad);
  static constexpr int kRowLoads = Shape::kRows / kLinesAtOnce;
  static constexpr int kLoads = Shape::kLines / kLinesAtOnce;
  static_assert(Shape::kRows % kLinesAtOnce == 0 && Shape::kColumns % kLinesAtOnce == 0);

  static __device__ __forceinline__ int quad() {
    return static_cast<int>(threadIdx.x % (kStepTerms / kQuad));
  }

  static __device__ __forceinline__ int line(int i) {
    return i * kLinesAtOnce + static_cast<int>(threadIdx.x / (kStepTerms / kQuad));
  }

  static __device__ __forceinline__ void fetch_vector(uint32_t (&words)[kQuad],
                                                      const void *address) {
    if constexpr (kIs16Bit) {
      const uint2 vector = __ldg(static_cast<const uint2 *>(address));
      words[0] = vector.x, words[1] = vector.y;
    } else {
      const uint4 vector = __ldg(static_cast<const uint4 *>(address));
      words[0] = vector.x, words[1] = vector.y, words[2] = vector.z, words[3] = vector.w;
    }
  }

  const vsum_product_arguments &arguments_;
  Shared<Shape> &shared_;
  uint32_t quads_[kLoads][kQuad] = {};
  Tally tallies_[kLoads];
};

// A thread's outputs, which lie as the tensor cores have them.
template <class Shape, class Sum = double>
struct Sums {
  static constexpr int kRows = Shape::kWarpRows / 8, kColumns = Shape::kWarpColumns / 4;
  static_assert(kRows * kColumns <= 64, "a word has a bit for each");

  Sum sums[kRows][kColumns] = {};
  // Each column's greatest running sum. The high words of doubles compare as floats do, and those
  // that are NaN as floats belong to sums that are not finite.
  float peaks[kColumns] = {};

  static __device__ __forceinline__ int row(int r, unsigned thread = threadIdx.x) {
    return static_cast<int>(thread / kWarp % Shape::kWarpsDown * Shape::kWarpRows +
                            thread % kWarp / 4) +
           8 * r;
  }

  static __device__ __forceinline__ int column(int c, unsigned thread = threadIdx.x) {
    return first_column() + static_cast<int>(thread % 4 * 2) + c / 2 * 8 + c % 2;
  }

  __device__ __forceinline__ double peak(int c) const {
    return __hiloint2double(static_cast<int>(__float_as_uint(peaks[c]) + 1), 0) *
           VSUM_PRODUCT_MARGIN;
  }

  __device__ __forceinline__ void note_peaks() {
#pragma unroll
    for (int i = 0; i < kRows * kColumns; ++i) {
      const int r = i / kColumns, c = i % kColumns;
      const auto high = static_cast<uint32_t>(vsum_bits_of(sums[r][c]) >> 32);
      peaks[c] = fmaxf(peaks[c], fabsf(__uint_as_float(high)));
    }
  }

  __device__ __forceinline__ void add_step(const Shared<Shape> &shared, unsigned step) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const auto &pairs = shared.pairs[step % 2][half];
#if __CUDA_ARCH__ >= 800
      const unsigned lane = threadIdx.x % kWarp;
      Sum columns[kColumns / 2][2];
#pragma unroll
      for (int c = 0; c < kColumns / 2; ++c)
        widen(pairs[first_column() + 8 * c + lane / 4][lane % 4], columns[c]);
#pragma unroll
      for (int r = 0; r < kRows; r += 2) {
        Sum upper[2], lower[2];
        widen(pairs[row(r)][lane % 4], upper);
        widen(pairs[row(r + 1)][lane % 4], lower);
#pragma unroll
        for (int c = 0; c < kColumns; c += 2)
          multiply_add(&sums[r][c], &sums[r + 1][c], upper, lower, columns[c / 2]);
      }
#else
#pragma unroll 1
      for (int k = 0; k < kStepTerms / 2; ++k) {
#pragma unroll
        for (int i = 0; i < kRows * kColumns; ++i) {
          const int r = i / kColumns, c = i % kColumns;
          const Sum x = pairs[row(r)][k / 2].terms[k % 2];
          sums[r][c] = fma(x, Sum{pairs[column(c)][k / 2].terms[k % 2]}, sums[r][c]);
        }
      }
#endif
    }
  }

 private:
  static __device__ __forceinline__ int first_column() {
    return Shape::kRows +
           static_cast<int>(threadIdx.x / kWarp / Shape::kWarpsDown * Shape::kWarpColumns);
  }

  static __device__ __forceinline__ void widen(typename Shared<Shape>::Pair pair, Sum (&wide)[2]) {
    if constexpr ((Shape::kVariant & 8) && sizeof(Sum) == 8) {
      wide[0] = __hiloint2double(__float_as_uint(pair.terms[0]), __float_as_uint(pair.terms[1]));
      wide[1] = __hiloint2double(__float_as_uint(pair.terms[1]), __float_as_uint(pair.terms[0]));
    } else
      wide[0] = pair.terms[0], wide[1] = pair.terms[1];
  }
};

// With an OutType of F64, the block takes one split of the terms, and leaves intervals.
template <class Type, class OutType, class Shape>
class Tile {
 public:
  __device__ __forceinline__ Tile(const vsum_product_arguments &arguments, Shared<Shape> &shared)
      : arguments_(arguments), job_(arguments.job), shared_(shared) {}

  __device__ __forceinline__ void run() {
    locate_lines();
    Outputs sums;
    add_terms(sums);
    if constexpr (kIsSplit) {
      doubts_ = write_intervals(sums);
    } else {
      doubts_ = write_quickly(sums);
    }
    if (Shape::kVariant & 4) return;
    const int zeros = doubts_ ? look_again(sums) : 0;
    if (__syncthreads_or(zeros > 1)) prove_zeros();
    if constexpr (!kIsSplit) {
      if (__any_sync(kAllLanes, doubts_ != 0)) redo(arguments_, shared_, doubts_);
    }
  }

 private:
  static constexpr bool kIsSplit = OutType::kDtype == VSUM_F64;
  static constexpr int kBytes = sizeof(typename Type::Element);
  using Outputs = Sums<Shape>;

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
    for (int i = static_cast<int>(threadIdx.x); i < Shape::kLines; i += Shape::kBlockThreads) {
      const bool side = i >= Shape::kRows;  // a line past the last reads the last again
      const int64_t line = side ? first_column + min(i, column_end_ - 1) - Shape::kRows
                                : first_row + min(i, row_end_ - 1);
      const vsum_position at = vsum_locate(&job_.lines[side], line, batch);
      shared_.starts[i] = job_.factors[side] + (side ? at.factors[1] : at.factors[0]) * kBytes;
      shared_.endings[i].bias = side ? at.bias - batch.bias : at.bias;
      if constexpr (kIsSplit) {
        shared_.endings[i].out =
            side ? blockIdx.y * job_.outputs + (member * columns + line) * rows : line;
      } else {
        shared_.endings[i].out = side ? at.out - batch.out : at.out;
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

  // Sums of floats count the terms that are not zero.
  template <class Sum>
  __device__ __forceinline__ void add_terms(Sums<Shape, Sum> &sums) const {
    using Load = Loader<Type, Shape>;
    constexpr bool kCounts = sizeof(Sum) == sizeof(float);
    constexpr int V = Shape::kVariant;
    Load loader(arguments_, shared_);
    loader.list_terms(first_term(), 0);
    __syncthreads();
    if (terms()) loader.fetch(0);
    // Each step is multiplied while the next one is loaded.
#pragma unroll 1
    for (int step = 0, left = terms(); left > 0; ++step, left -= kStepTerms) {
      loader.template stash<kCounts>(step, left);
      if constexpr (!kCounts) {
        if (!(V & 2) && (V & 64 ? step % 2 == 0 : true)) sums.note_peaks();
        if (!(V & 1) && (V & 32)) loader.tally(step);
      }
      if (step % Load::kStepsPerTurn == 1) {
        const int turn = step / Load::kStepsPerTurn + 1;
        loader.list_terms(first_term() + turn * Shape::kBlockThreads, turn);
      }
      if (!(V & 16) && !(V & 128) && left > kStepTerms) loader.fetch(step + 1);
      __syncthreads();
      if ((V & 128) && left > kStepTerms) loader.fetch(step + 1);
      sums.add_step(shared_, step);
      if (!kCounts && !(V & 1) && !(V & 32)) loader.tally(step);
    }
    if (kCounts) return;
    loader.measure_lines(terms());
    __syncthreads();
  }

  static __device__ __forceinline__ uint64_t bit_of(int r, int c) {
    return uint64_t{1} << (r * Outputs::kColumns + c);
  }

  __device__ __forceinline__ bool exists(int r, int c) const {
    return Outputs::row(r) < row_end_ && Outputs::column(c) < column_end_;
  }

  // Tests each output against the looser bound that takes one fma. Returns those that fail.
  __device__ __forceinline__ uint64_t write_quickly(const Outputs &sums) const {
    const vsum_format format = vsum_format_of(OutType::kDtype);
    const double sign = job_.negated ? -1 : 1, running = terms();
    double biases[Outputs::kRows] = {};
    uint64_t doubts = 0;
#pragma unroll
    for (int c = 0; c < Outputs::kColumns; ++c) {
      const auto column = shared_.endings[Outputs::column(c)];
      if (c ? arguments_.tiles.has_column_biases : job_.bias != nullptr) {
#pragma unroll
        for (int r = 0; r < Outputs::kRows; ++r)
          biases[r] = bias_at<OutType>(job_, shared_.endings[Outputs::row(r)].bias + column.bias);
      }
      const double of_peak = running * 0x1p-53 * sums.peak(c);
      const double per_norm = kStepTerms * 0x1p-53 * column.measure.norm;
#pragma unroll
      for (int r = 0; r < Outputs::kRows; ++r) {
        const auto &row = shared_.endings[Outputs::row(r)];
        const double sum = __fma_rn(sums.sums[r][c], sign, biases[r]);
        const double slack =
            __fma_rn(fabs(sum), VSUM_PRODUCT_ENDS, __fma_rn(row.measure.norm, per_norm, of_peak));
        const uint32_t bits = vsum_narrow(sum + slack, format);
        const bool certain =
            (bits == vsum_narrow(sum - slack, format)) & vsum_is_finite_double(slack);
        if (exists(r, c)) write<OutType>(job_, row.out + column.out, bits);
        if (!certain) doubts |= bit_of(r, c);
      }
    }
    return doubts;
  }

  // Returns the outputs whose sums are zero.
  __device__ __forceinline__ uint64_t write_intervals(const Outputs &sums) const {
    uint64_t zeros = 0;
#pragma unroll
    for (int i = 0; i < Outputs::kRows * Outputs::kColumns; ++i) {
      const int r = i % Outputs::kRows, c = i / Outputs::kRows;
      const double sum = sums.sums[r][c];
      const vsum_interval ends = ends_of(sum, error_of(r, c, sum, sums.peak(c)));
      if (exists(r, c)) store(arguments_.splits.sums + offset_of(r, c), ends);
      if (is_zero(sum)) zeros |= bit_of(r, c);
    }
    return zeros;
  }

  // Tests the doubts against the whole bound. Returns how many are left that have a sum of zero.
  __device__ __forceinline__ int look_again(const Outputs &in_registers) {
    // Copies that can be indexed, which keeps the originals out of memory.
    volatile double sums[Outputs::kRows * Outputs::kColumns], peaks[Outputs::kColumns];
#pragma unroll
    for (int i = 0; i < Outputs::kRows * Outputs::kColumns; ++i)
      sums[i] = in_registers.sums[i / Outputs::kColumns][i % Outputs::kColumns];
#pragma unroll
    for (int c = 0; c < Outputs::kColumns; ++c) peaks[c] = in_registers.peak(c);
    int zeros = 0;
#pragma unroll 1
    for (uint64_t left = doubts_; left;) {
      const int i = 63 - vsum_leading_zeros(left);
      const int r = i / Outputs::kColumns, c = i % Outputs::kColumns;
      left ^= bit_of(r, c);
      const double sum = sums[i];
      if (!exists(r, c) || write_one(r, c, sum, error_of(r, c, sum, peaks[c]))) {
        doubts_ ^= bit_of(r, c);
      } else {
        zeros += is_zero(sum);
      }
    }
    return zeros;
  }

  // No bound can prove a zero whose terms are all zeros, as sparse factors make them. So if a tile
  // seems to have several, a second pass counts the terms that are not.
  __device__ __forceinline__ void prove_zeros() {
    Sums<Shape, float> counts;
    add_terms(counts);
    uint64_t zeros = 0;
#pragma unroll
    for (int i = 0; i < Outputs::kRows * Outputs::kColumns; ++i)
      zeros |= uint64_t{counts.sums[i / Outputs::kColumns][i % Outputs::kColumns] == 0} << i;
    zeros &= doubts_;
    doubts_ ^= zeros;
#pragma unroll 1
    while (zeros) {
      const int i = 63 - vsum_leading_zeros(zeros);
      zeros ^= uint64_t{1} << i;
      write_one(i / Outputs::kColumns, i % Outputs::kColumns, 0, 0);
    }
  }

  // Returns whether the output is certain. A split has nothing to be sure of but its zeros.
  __device__ __forceinline__ bool write_one(int r, int c, double sum, double error) const {
    if constexpr (kIsSplit) {
      store(arguments_.splits.sums + offset_of(r, c), ends_of(sum, error));
      return error == 0;
    } else {
      const int64_t bias =
          shared_.endings[Outputs::row(r)].bias + shared_.endings[Outputs::column(c)].bias;
      return finish<OutType>(job_, ends_of(sum, error), bias_at<OutType>(job_, bias),
                             offset_of(r, c));
    }
  }

  __device__ __forceinline__ int64_t offset_of(int r, int c) const {
    return shared_.endings[Outputs::row(r)].out + shared_.endings[Outputs::column(c)].out;
  }

  __device__ __forceinline__ double error_of(int r, int c, double sum, double peak) const {
    const double error =
        vsum_product_error(shared_.endings[Outputs::row(r)].measure,
                           shared_.endings[Outputs::column(c)].measure, peak, terms(), kStepTerms);
    return vsum_is_finite_double(sum) ? error : 0;
  }

  __device__ __forceinline__ vsum_interval ends_of(double sum, double error) const {
    const double sign = job_.negated ? -1 : 1;
    return {vsum_fma_down(sum, sign, -error), vsum_fma_up(sum, sign, error)};
  }

  // No sum is -0.0, or near underflow.
  static __device__ __forceinline__ bool is_zero(double sum) {
    return !(vsum_bits_of(sum) >> 32);
  }

  static __device__ __forceinline__ void store(vsum_interval *address, vsum_interval ends) {
    uint4 words;
    memcpy(&words, &ends, sizeof words);
    *reinterpret_cast<uint4 *>(address) = words;
  }

  // The warp takes its lanes' doubts one after another.
  static __device__ __noinline__ void redo(const vsum_product_arguments &arguments,
                                           const Shared<Shape> &shared, uint64_t doubts) {
    const vsum_product_job &job = arguments.job;
    __syncwarp();  // so that the first guesses are written first
    while (const unsigned lanes = __ballot_sync(kAllLanes, doubts != 0)) {
      const unsigned lane = __ffs(static_cast<int>(lanes)) - 1;
      const unsigned thread = threadIdx.x / kWarp * kWarp + lane;
      const int bit = 63 - vsum_leading_zeros(__shfl_sync(kAllLanes, doubts, lane));
      const int row = Outputs::row(bit / Outputs::kColumns, thread);
      const int column = Outputs::column(bit % Outputs::kColumns, thread);
      const vsum_position output = {{(shared.starts[row] - job.factors[0]) / kBytes,
                                     (shared.starts[column] - job.factors[1]) / kBytes},
                                    shared.endings[row].out + shared.endings[column].out,
                                    shared.endings[row].bias + shared.endings[column].bias};
      conclude<Type, OutType>(job, output, bound_terms<Type>(job, output, 0, job.terms.size));
      if (threadIdx.x != thread) continue;
      doubts ^= uint64_t{1} << bit;
      if (arguments.redone) atomicAdd(arguments.redone, 1ULL);
    }
  }

  const vsum_product_arguments &arguments_;
  const vsum_product_job &job_;
  Shared<Shape> &shared_;
  int row_end_ = 0, column_end_ = 0;  // of the lines that exist
  uint64_t doubts_ = 0;               // a bit for each of the thread's outputs
};

template <class Type, class OutType, class Shape>
__global__ void __launch_bounds__(Shape::kBlockThreads, Shape::kBlocksPerSm)
    tiles_kernel(const __grid_constant__ vsum_product_arguments arguments) {
  __shared__ Shared<Shape> shared;
  if (OutType::kDtype == VSUM_F64 && !(blockIdx.x | blockIdx.y | threadIdx.x))
    *arguments.splits.doubt_count = 0;
  Tile<Type, OutType, Shape>(arguments, shared).run();
}

}  // namespace vsum::product
