// How a block reads a product's factors. Tables in shared memory give the offsets of lines and of
// terms, so one loop reads any layout, and the overlapping windows of a convolution.
#pragma once

#include "cuda/kernels/product/redo.cuh"

namespace vsum::product {

constexpr int kQuadsInStep = kStepTerms / kQuad;

// A block has kDown warps along its rows, and the rest along its columns.
template <int kDown, int kRowReads, int kColumnReads>
struct Shape {
  static constexpr int kWarpsDown = kDown;
  static constexpr int kRows = kDown * kWarpLines, kColumns = kTileWarps / kDown * kWarpLines;
  static constexpr int kLines = kRows + kColumns;

  static __device__ constexpr int reads(int side) {
    return side ? kColumnReads : kRowReads;
  }
};

struct alignas(16) Quad {
  float of[kQuad];
};

// A step is kept in squares of four lines by four terms. Each of a square's quads is one line; or
// one term, if the factor is read in vectors of lines. The spare squares and the
// permutation avoid bank conflicts.
template <class Shape>
struct Step {
  Quad quads[kQuad][Shape::kLines / kQuad + 1][kQuadsInStep];

  // Quad i of the square that has this line and this term.
  __device__ __forceinline__ Quad &at(unsigned i, unsigned line, unsigned term) {
    const unsigned square = line / kQuad;
    return quads[i][square][term / kQuad ^ ((square & 2) | (square >> 2 & 1))];
  }
};

// Among lines, the rows come first and then the columns.
template <class Shape>
struct Shared {
  struct alignas(16) Ending {
    int64_t out, bias;  // `out` is in bytes, of the intervals if the terms are split
    vsum_line_measure measure;
  };

  Step<Shape> steps[2];
  alignas(16) int64_t terms[2][2 * kTileThreads];  // each factor's, for two turns, in bytes
  const char *starts[Shape::kLines];
  struct {
    Ending of[kQuad];
    char spare[16];  // against bank conflicts
  } endings[Shape::kLines / kQuad];

  __device__ __forceinline__ Ending &ending(unsigned line) {
    return endings[line / kQuad].of[line % kQuad];
  }
};

constexpr double kAboveEveryNorm = 0x1p150;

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

// L2 fetches the next steps' terms too, which gains 3% where lines are short and are read once.
__device__ __forceinline__ void load_and_prefetch(uint32_t (&words)[kQuad], const void *address) {
#if __CUDA_ARCH__ >= 800
  asm volatile("ld.global.nc.L2::256B.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "l"(address));
#else
  const uint4 vector = __ldg(static_cast<const uint4 *>(address));
  memcpy(words, &vector, sizeof vector);
#endif
}

// Carries one factor's part of each step from global to shared memory. A thread has the same few
// lines in every step. A careful one leaves a one for each element that is not zero.
template <class Type, class Shape, bool kIsCareful, int kSide>
class Factor {
 public:
  // `terms` has the offsets of the step's terms.
  __device__ __forceinline__ void fetch(const Shared<Shape> &shared, const int64_t *terms) {
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      const char *start = shared.starts[line(i, 0)];
      if constexpr (kReads == kByElements) {
#pragma unroll
        for (int k = 0; k < kQuad; ++k)
          words_[i][k] = __ldg(elements<Type>(start + terms[term(i, k)]));
      } else if constexpr (kIsPacked) {
        const uint2 vector = __ldg(reinterpret_cast<const uint2 *>(start + terms[term(i, 0)]));
        words_[i][0] = vector.x, words_[i][1] = vector.y;
      } else {
        load_and_prefetch(words_[i], start + terms[term(i, 0)]);
      }
    }
  }

  // Makes zeros of all but the step's first `count` terms.
  __device__ __forceinline__ void cut(int count) {
#pragma unroll
    for (int i = 0; i < kLoads * kQuad; ++i) {
      if (term(i / kQuad, kReads == kByElements ? i % kQuad : 0) >= count)
        words_[i / kQuad][i % kQuad] = 0;
    }
  }

  __device__ __forceinline__ void stash(Step<Shape> &step) {
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      Quad values;
#pragma unroll
      for (int k = 0; k < kQuad; ++k) {
        const uint32_t word = kIsPacked ? words_[i][k / 2] >> k % 2 * 16 : words_[i][k];
        const float x = unpack_one<Type>(static_cast<typename Type::Element>(word));
        tallies_[kIsAcross ? k : i].add(x);
        values.of[k] = !kIsCareful ? x : x != 0 ? 1.0F : 0.0F;
      }
      const unsigned in_square = (kIsAcross ? term(i, 0) : line(i, 0)) % kQuad;
      step.at(in_square, line(i, 0), term(i, 0)) = values;
    }
  }

  // Returns whether the calling thread has found a loose measure.
  __device__ __forceinline__ bool measure_lines(Shared<Shape> &shared, double terms) {
    const unsigned own = sharer();  // the lanes that share lines each measure another
    Tally mine;
#pragma unroll
    for (int i = 0; i < kTallies; ++i) {
#pragma unroll
      for (int gap = 1; gap < kSharers; gap *= 2) tallies_[i].join_lane(gap * kApart);
      if (i == own) mine = tallies_[i];
    }
    if (own < kTallies) shared.ending(line(own, own)).measure = mine.measure(terms);
    return mine.is_loose();
  }

 private:
  using Tally = std::conditional_t<kIsCareful, CarefulTally, QuickTally>;
  static constexpr int kReads = Shape::reads(kSide);
  static constexpr bool kIsAcross = kReads == kVectorsOfLines;
  static constexpr bool kIsPacked = kReads != kByElements && sizeof(typename Type::Element) == 2;
  static constexpr int kLinesAtOnce = kTileThreads / kQuadsInStep;
  static constexpr int kLoads = (kSide ? Shape::kColumns : Shape::kRows) / kLinesAtOnce;
  static constexpr int kTallies = kIsAcross ? kQuad : kLoads;
  static constexpr int kSharers = kIsAcross ? kStepTerms / kLoads : kQuadsInStep;  // of a line
  static_assert(kLinesAtOnce == kWarpLines && kTallies <= kSharers);

  // Neighbouring lanes must load neighbouring vectors: otherwise a product took 16% longer.
  static constexpr int kApart = kIsAcross ? kWarp / kSharers : 1;  // the lanes that share a line

  static __device__ __forceinline__ unsigned sharer() {
    return threadIdx.x / kApart % kSharers;
  }

  // These two are for element k of the calling thread's load i.
  static __device__ __forceinline__ unsigned line(unsigned i, unsigned k) {
    const unsigned team = threadIdx.x / (kApart * kSharers) * kApart + threadIdx.x % kApart;
    return (kSide ? Shape::kRows : 0) + (kIsAcross ? team * kQuad + k : i * kLinesAtOnce + team);
  }

  static __device__ __forceinline__ unsigned term(unsigned i, unsigned k) {
    const unsigned first = sharer() % kQuadsInStep * kQuad;
    return first + (kIsAcross ? (sharer() + i * kSharers) / kQuadsInStep : k);
  }

  uint32_t words_[kLoads][kQuad] = {};
  Tally tallies_[kTallies];
};

template <class Type, class Shape, bool kIsCareful>
class Loader {
 public:
  static constexpr int kStepsPerTurn = kTileThreads / kStepTerms;

  // Every thread of the block makes one, once the lines' starts are written.
  __device__ __forceinline__ Loader(const vsum_nest &terms, Shared<Shape> &shared,
                                    int64_t first_term)
      : terms_(terms), shared_(shared) {
    list_terms(first_term, 0);
    __syncthreads();
  }

  // Lists the offsets of a turn: one term for each thread. Past the last, term 0 is read again.
  __device__ __forceinline__ void list_terms(int64_t first, unsigned turn) const {
    constexpr int kBytes = sizeof(typename Type::Element);
    const int64_t term = first + threadIdx.x;
    const vsum_position at = vsum_locate(&terms_, term < terms_.size ? term : 0, {});
    shared_.terms[0][turn % 2 * kTileThreads + threadIdx.x] = at.factors[0] * kBytes;
    shared_.terms[1][turn % 2 * kTileThreads + threadIdx.x] = at.factors[1] * kBytes;
  }

  __device__ __forceinline__ void fetch(unsigned step) {
    const unsigned first = step % (2 * kStepsPerTurn) * kStepTerms;
    rows_.fetch(shared_, shared_.terms[0] + first);
    columns_.fetch(shared_, shared_.terms[1] + first);
  }

  __device__ __forceinline__ void cut(int count) {
    rows_.cut(count);
    columns_.cut(count);
  }

  __device__ __forceinline__ void stash(Step<Shape> &step) {
    rows_.stash(step);
    columns_.stash(step);
  }

  // Returns whether any of the block's measures is loose.
  __device__ __forceinline__ bool measure_lines(double terms) {
    const bool has_loose_row = rows_.measure_lines(shared_, terms);
    return __syncthreads_or(columns_.measure_lines(shared_, terms) || has_loose_row);
  }

 private:
  const vsum_nest &terms_;
  Shared<Shape> &shared_;
  Factor<Type, Shape, kIsCareful, 0> rows_;
  Factor<Type, Shape, kIsCareful, 1> columns_;
};

}  // namespace vsum::product
