// A scatter sum's exact totals in shared memory, and their finish.
#pragma once

#include "cuda/kernels/scatter/sums.cuh"
#include "cuda/kernels/sums/cells.cuh"

namespace vsum::scatter {

// A total's limbs are followed by one word of *marks*. It has a bit for each flag, and above those
// a bit for each run of four limbs that a term may have reached. So it is zero if no index named
// the output.
constexpr int kLimbsPerMark = 4;

template <class Type>
struct MarkedCells : Cells {
  static constexpr bool kDoubles = std::is_same_v<Type, F64>;
  static constexpr int kFirst = vsum_format_of(kTotalFor<Type>).first,
                       kLimbs = vsum_format_of(kTotalFor<Type>).limbs;

  // `row` is the number of cells from one word to the next.
  __device__ __forceinline__ MarkedCells(uint32_t *first_cell, int row)
      : Cells{first_cell, row, kFirst, kLimbs} {}

  // Empties a block's cells. A barrier must follow.
  static __device__ __forceinline__ void clear(uint32_t *all, int row) {
#pragma unroll 2
    for (int i = static_cast<int>(threadIdx.x); i < (kLimbs + 1) * row; i += kThreads)
      all[i] = i < kLimbs * row ? kEmptyCell : 0;
  }

  __device__ __forceinline__ void add_word(typename Type::Word word) const {
    add_value<kDoubles ? F64::kPrecision : F32::kPrecision>(*this, decode(unpack_one<Type>(word)));
  }

  // A term has parts in up to three limbs. Their carries, over 2^40 terms, stay within the fourth.
  template <int kBits>
  __device__ __forceinline__ void add_magnitude(vsum_u128 magnitude, bool negative,
                                                int exponent) const {
    mark(3U << VSUM_FLAGS
            << static_cast<unsigned>(exponent - unit()) / (VSUM_LIMB_BITS * kLimbsPerMark));
    Cells::add_magnitude<kBits>(magnitude, negative, exponent);
  }

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): templates call this one
  __device__ __forceinline__ void set_flag(int flag) const {
    mark(1U << flag);
  }

 private:
  __device__ __forceinline__ void mark(unsigned marks) const {
    atomicOr(cells + limbs * stride, marks);
  }
};

template <class Type, class Limb>
__device__ __noinline__ void finish_exactly(Output output, unsigned marks, Limb limb) {
  LocalTotal<Type> total;
#pragma unroll 1
  for (int w = 0; w < total.total().limbs; ++w) total.total().words[w] = limb(w);
  for (int flag = 0; flag < VSUM_FLAGS; ++flag) {
    if (marks >> flag & 1) total.set_flag(flag);
  }
  total.finish(output);
}

// Writes x plus the total that has these marks, and whose limb w is limb(w).
//
// One thread takes microseconds over the exact finish. But a limb is below 2^53 and a multiple of
// the least double, so it is a double or else too large for one. Bounds on their sum nearly always
// decide the output.
template <class Type, class Limb>
__device__ __forceinline__ void finish_marked(const Outputs<Type> &outputs, Output output,
                                              unsigned marks, Limb limb) {
  using Marked = MarkedCells<Type>;
  using Element = typename Type::Element;
  if (!marks && !outputs.copies) return;
  const Element x = *reinterpret_cast<const Element *>(output.x);
  uint64_t bits = x;
  if (marks) {
    SumFor<Type> sum = {};
    const auto add_limb = [&](int w) {
      const double count = w < Marked::kLimbs ? static_cast<double>(limb(w)) : 0;
      const int exponent = vsum_limb_exponent(Marked::kFirst + w);
      if constexpr (Marked::kDoubles) {  // the exponent is even, and only its half is in range
        const double root = vsum_power_of_two(exponent / 2);
        sum.add(vsum_multiply(vsum_multiply(count, root), root));
      } else {
        sum.add(count, vsum_power_of_two(exponent));
      }
    };
#pragma unroll 1
    for (unsigned runs = marks >> VSUM_FLAGS; runs; runs &= runs - 1) {
#pragma unroll
      for (int i = 0; i < kLimbsPerMark; ++i)
        add_limb((__ffs(static_cast<int>(runs)) - 1) * kLimbsPerMark + i);
    }
    sum.add(unpack_one<Type>(x));
    const vsum_test test = rounding_test<Type>();
    const bool certain =
        Marked::kDoubles ? sum.certify(test, &bits) : sum.certify_quickly(test, &bits);
    if (__builtin_expect(!certain || marks % (1U << VSUM_FLAGS), 0))
      return finish_exactly<Type>(output, marks, limb);
  }
  *reinterpret_cast<Element *>(output.out) = static_cast<Element>(bits);
}

// The same for a total in shared memory, whose words are `row` cells apart.
template <class Type>
__device__ __forceinline__ void finish_cells(const Outputs<Type> &outputs, Output output,
                                             const uint32_t *own, int row) {
  finish_marked<Type>(outputs, output, own[MarkedCells<Type>::kLimbs * row], [own, row](int w) {
    return static_cast<int32_t>(own[w * row] - kEmptyCell);
  });
}

}  // namespace vsum::scatter
