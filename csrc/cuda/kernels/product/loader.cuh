// How a block reads a product's factors. Tables in shared memory give the offsets of lines and of
// terms, so one loop reads any layout, and the overlapping windows of a convolution.
#pragma once

#include "cuda/kernels/product/redo.cuh"

namespace vsum::product {

constexpr int kQuadsInStep = kStepTerms / kQuad;

// A block has kDown warps along its rows, and the rest along its columns.
template <int kDown>
struct Shape {
  static constexpr int kWarpsDown = kDown;
  static constexpr int kRows = kDown * kWarpLines, kColumns = kTileWarps / kDown * kWarpLines;
  static constexpr int kLines = kRows + kColumns;
};

struct alignas(16) Quad {
  float terms[kQuad];
};

// Among lines, the rows come first and then the columns.
template <class Shape>
struct Shared {
  struct alignas(16) Ending {
    int64_t out, bias;  // `out` is in bytes, of the intervals if the terms are split
    vsum_line_measure measure;
  };

  Quad quads[2][Shape::kLines][kQuadsInStep];     // of two steps
  alignas(16) int64_t terms[2][2][kTileThreads];  // two turns; each factor's, in bytes
  const char *starts[Shape::kLines];
  Ending endings[Shape::kLines];
};

// What a thread has seen of a line. Every instruction beside the tensor cores' costs time, so the
// first pass takes one for each element. It knows no unit, and is loose outside fp32's range.
struct QuickTally {
  float squares = 0;

  __device__ __forceinline__ void add(float x) {
    squares = vsum_fmaf_up(x, x, squares);
  }

  __device__ __forceinline__ void join_lane(int gap) {
    squares = vsum_addf_up(squares, __shfl_xor_sync(kAllLanes, squares, gap));
  }

  __device__ __forceinline__ bool is_loose() const {
    return squares != 0 && !(squares > 0x1p-110F && squares < INFINITY);
  }

  __device__ __forceinline__ vsum_line_measure measure(double) const {
    constexpr double kAboveEveryNorm = 0x1p150;
    return {squares < INFINITY ? sqrtf(squares) * VSUM_PRODUCT_MARGIN : kAboveEveryNorm,
            VSUM_WIDEST_LINE};
  }
};

struct CarefulTally {
  float magnitudes = 0, greatest = 0;
  uint32_t unit = UINT32_MAX;  // its bits less one, so that a zero is the greatest

  __device__ __forceinline__ void add(float x) {
    magnitudes = vsum_addf_up(magnitudes, fabsf(x));
    greatest = fmaxf(greatest, fabsf(x));
    // This is x's lowest set bit; or if x is a power of two, between x / 2 and x.
    const uint32_t bits = __float_as_uint(x);
    unit = min(unit, __float_as_uint(fabsf(x) - fabsf(__uint_as_float(bits & (bits - 1)))) - 1);
  }

  __device__ __forceinline__ void join_lane(int gap) {
    magnitudes = vsum_addf_up(magnitudes, __shfl_xor_sync(kAllLanes, magnitudes, gap));
    greatest = fmaxf(greatest, __shfl_xor_sync(kAllLanes, greatest, gap));
    unit = min(unit, __shfl_xor_sync(kAllLanes, unit, gap));
  }

  static __device__ __forceinline__ bool is_loose() {
    return false;
  }

  __device__ __forceinline__ vsum_line_measure measure(double terms) const {
    return vsum_measure_line(magnitudes < INFINITY ? magnitudes : terms * greatest, greatest,
                             unit == UINT32_MAX ? 1 : __uint_as_float(unit + 1));
  }
};

// Carries each step from global to shared memory. A thread has the same quad of a few lines. A
// careful loader leaves a one for each element that is not zero.
template <class Type, class Shape, bool kIsCareful>
class Loader {
 public:
  static constexpr int kStepsPerTurn = kTileThreads / kStepTerms;

  // Every thread of the block makes one, once the lines' starts are written.
  __device__ __forceinline__ Loader(const vsum_product_arguments &arguments, Shared<Shape> &shared,
                                    int64_t first_term)
      : arguments_(arguments), shared_(shared) {
    list_terms(first_term, 0);
    __syncthreads();
  }

  // Lists the offsets of a turn: one term for each thread. Past the last, term 0 is read again.
  __device__ __forceinline__ void list_terms(int64_t first, unsigned turn) const {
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
        for (int i = begin; i < end; ++i) fetch_vector(words_[i], shared_.starts[line(i)] + *terms);
      } else {
#pragma unroll
        for (int i = begin * kQuad; i < end * kQuad; ++i)
          words_[i / kQuad][i % kQuad] =
              __ldg(elements<Type>(shared_.starts[line(i / kQuad)] + terms[i % kQuad]));
      }
    }
  }

  // The step's first `count` terms exist, and the rest become zeros.
  __device__ __forceinline__ void stash(unsigned step, int count) {
    if (count < kStepTerms) {
#pragma unroll
      for (int i = 0; i < kLoads * kQuad; ++i) {
        if (quad() * kQuad + i % kQuad >= count) words_[i / kQuad][i % kQuad] = 0;
      }
    }
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      const bool packed = kBytes == 2 && arguments_.tiles.vectors[i >= kRowLoads];
      Quad values;
#pragma unroll
      for (int k = 0; k < kQuad; ++k) {
        const uint32_t word = packed ? words_[i][k / 2] >> k % 2 * 16 : words_[i][k];
        const float x = unpack_one<Type>(static_cast<typename Type::Element>(word));
        tallies_[i].add(x);
        values.terms[k] = !kIsCareful ? x : x != 0 ? 1.0F : 0.0F;
      }
      shared_.quads[step % 2][line(i)][quad()] = values;
    }
  }

  // Returns whether any of the block's measures is loose.
  __device__ __forceinline__ bool measure_lines(double terms) {
    bool is_loose = false;
    Tally mine;  // the lanes that share lines each measure another
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
#pragma unroll
      for (int gap = 1; gap < kQuadsInStep; gap *= 2) tallies_[i].join_lane(gap);
      const int first = i - i % kQuadsInStep;
      if (i == first + quad()) mine = tallies_[i];
      if ((i + 1 == kLoads || i + 1 == first + kQuadsInStep) && first + quad() <= i) {
        is_loose |= mine.is_loose();
        shared_.endings[line(first + quad())].measure = mine.measure(terms);
      }
    }
    return __syncthreads_or(is_loose);
  }

 private:
  using Tally = std::conditional_t<kIsCareful, CarefulTally, QuickTally>;
  static constexpr int kBytes = sizeof(typename Type::Element);
  static constexpr int kLinesAtOnce = kTileThreads / kQuadsInStep;
  static constexpr int kRowLoads = Shape::kRows / kLinesAtOnce;
  static constexpr int kLoads = Shape::kLines / kLinesAtOnce;
  static_assert(Shape::kRows % kLinesAtOnce == 0 && Shape::kColumns % kLinesAtOnce == 0);

  static __device__ __forceinline__ int quad() {
    return static_cast<int>(threadIdx.x % kQuadsInStep);
  }

  static __device__ __forceinline__ int line(int i) {
    return i * kLinesAtOnce + static_cast<int>(threadIdx.x / kQuadsInStep);
  }

  static __device__ __forceinline__ void fetch_vector(uint32_t (&words)[kQuad],
                                                      const void *address) {
    if constexpr (kBytes == 2) {
      const uint2 vector = __ldg(static_cast<const uint2 *>(address));
      words[0] = vector.x, words[1] = vector.y;
    } else {
      const uint4 vector = __ldg(static_cast<const uint4 *>(address));
      words[0] = vector.x, words[1] = vector.y, words[2] = vector.z, words[3] = vector.w;
    }
  }

  const vsum_product_arguments &arguments_;
  Shared<Shape> &shared_;
  uint32_t words_[kLoads][kQuad] = {};
  Tally tallies_[kLoads];
};

}  // namespace vsum::product
