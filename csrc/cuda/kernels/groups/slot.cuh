// A thread's loads, and how each kind of accumulator takes them.
#pragma once

#include "cuda/kernels/groups/elements.cuh"
#include "cuda/kernels/sums/bounds.cuh"

namespace vsum {

// kBytes, in the low words. Evict-first loads leave the rest of L2 alone.
template <int kBytes, bool kEvictFirst>
__device__ __forceinline__ uint4 load_bytes(const void *address) {
  const auto load = [&](auto word) {
    const auto *typed = static_cast<const decltype(word) *>(address);
    return kEvictFirst ? __ldcs(typed) : __ldg(typed);
  };
  if constexpr (kBytes == 16) {
    return load(uint4{});
  } else if constexpr (kBytes == 8) {
    const uint2 half = load(uint2{});
    return make_uint4(half.x, half.y, 0, 0);
  } else {
    return make_uint4(kBytes == 4   ? load(0U)
                      : kBytes == 2 ? load(uint16_t{})
                                    : load(uint8_t{}),
                      0, 0, 0);
  }
}

// kSteps loads from each of kStarts places in each operand, with kPerLoad elements in a load. A
// step's elements are dealt to the kOutputs in turn. Steps that are absent are zero bits.
template <class Elements, int kOperands, int kSteps, int kStarts, int kPerLoad, int kOutputs>
struct Slot {
  static constexpr int kTermsPerOutput = kSteps * kStarts * kPerLoad / kOutputs;
  uint4 loads[kSteps][kStarts][kOperands];

  // Calls visit(output, x, y) for the first `steps` steps. Zero bits are a zero in each of the
  // common types, so for those it may go on, which takes fewer branches.
  template <class Visit>
  __device__ __forceinline__ void each(int steps, Visit visit) const {
    constexpr int kStepsPerTest = Elements::kPerVector == 1     ? 1
                                  : kSteps > 4 && kPerLoad == 1 ? kSteps
                                  : kSteps > 4                  ? kSteps / 4
                                                                : 1;
#pragma unroll
    for (int i = 0; i < kSteps; ++i) {
      if (i && i % kStepsPerTest == 0 && i >= steps) break;
#pragma unroll
      for (int e = 0; e < kPerLoad * kStarts; ++e) {
        const uint4(&operands)[kOperands] = loads[i][e % kStarts];
        visit(e % kOutputs, Elements::value(operands[0], e / kStarts),
              Elements::value(operands[kOperands - 1], e / kStarts));
      }
    }
  }

  // For elements that are doubles. A high word that passes for a float's NaN or infinity is that of
  // a special value, or of one above 2^1016. Either makes NaN of a product with zero.
  __device__ __forceinline__ bool has_special() const {
    float zero = 0;
#pragma unroll
    for (int i = 0; i < kSteps * kStarts * kOperands; ++i) {
      const uint4 load = loads[i % kSteps][i / kSteps % kStarts][i / (kSteps * kStarts)];
      zero = fmaf(__uint_as_float(load.y), 0, zero);
      if (kPerLoad == 2) zero = fmaf(__uint_as_float(load.w), 0, zero);
    }
    return zero != 0;
  }

  // Sets each output's greatest magnitude in one operand. It may overlook a NaN.
  __device__ __forceinline__ void find_greatest(int operand, float (&greatest)[kOutputs]) const {
    static_assert(kStarts == 1);
    uint4 top = loads[0][0][operand];
#pragma unroll
    for (int i = 1; i < kSteps; ++i) {
      const uint4 next = loads[i][0][operand];
      top = make_uint4(Elements::greater(top.x, next.x), Elements::greater(top.y, next.y),
                       Elements::greater(top.z, next.z), Elements::greater(top.w, next.w));
    }
    // One output has all the words of a vector, so only one needs unpacking.
    constexpr bool kOneWord = kOutputs == 1 && kPerLoad > 1;
    if (kOneWord)
      top.x = Elements::greater(Elements::greater(top.x, top.y), Elements::greater(top.z, top.w));
#pragma unroll
    for (int e = 0; e < (kOneWord ? kPerLoad / 4 : kPerLoad); ++e) {
      const float magnitude = fabsf(Elements::value(top, e));
      greatest[e % kOutputs] = e < kOutputs ? magnitude : fmaxf(greatest[e % kOutputs], magnitude);
    }
  }
};

// Adds the terms of a slot that has at least one step. `faithful` is false if a NaN may stand for
// an integer that a double lacks.
template <class Term, class Loads, class Sum, int kOutputs>
__device__ __forceinline__ void add_slot(Term term, const Loads &slot, int steps, bool faithful,
                                         Sum (&sums)[kOutputs]) {
  if constexpr (std::is_base_of_v<DoublesAdder, Sum>) {
    if (__builtin_expect(slot.has_special(), 0) && faithful)
      slot.each(steps, [&](int v, auto x, auto y) { term(sums[v].specials, x, y); });
  }
  slot.each(steps, [&](int v, auto x, auto y) { term(sums[v], x, y); });
}

template <class Term, class Loads, bool kShort, int kLevels, int kOutputs>
__device__ __forceinline__ void add_slot(Term term, const Loads &slot, int steps, bool,
                                         Fp32Sum<kShort, kLevels> (&sums)[kOutputs]) {
  constexpr int kCount = Loads::kTermsPerOutput;
  static_assert(kCount <= VSUM_BIASED_TERMS, "empty levels take a slot");
  constexpr bool kProduct = Term::kFactors == 2;
  float most[kOutputs], y_most[kOutputs];
  slot.find_greatest(0, most);
  slot.find_greatest(Term::kOperands - 1, y_most);
  // All the outputs take the same number of terms, so the first keeps the count.
  const bool full = sums[0].count + kCount > VSUM_BIASED_TERMS;
  sums[0].count = (full ? 0 : sums[0].count) + kCount;
  bool fits = true;
#pragma unroll
  for (int v = 0; v < kOutputs; ++v) {
    if (kProduct) most[v] = vsum_fmaf_up(most[v], y_most[v], 0);
    fits &= most[v] <= sums[v].biased.limit;
  }
  if (full || !fits) {
    // A few terms say little of those to come, and a warp waits for each thread that starts again.
    constexpr float kMargin = kCount >= 32 ? 4 : kProduct ? 16 : 8;
    fits = true;
#pragma unroll
    for (int v = 0; v < kOutputs; ++v) {
      if (!full && most[v] <= sums[v].biased.limit) continue;
      fits &= sums[v].start_again(most[v], kMargin);
      if (Term::kId == VSUM_TERM_SQUARE) vsum_biased_allow_for_squares(&sums[v].biased, kShort);
    }
    if (__builtin_expect(!fits, 0)) {
      slot.each(steps, [&](int v, float x, float y) { term(sums[v].wide, x, y); });
      return;
    }
  }
  slot.each(steps, [&](int v, float x, float y) { term(sums[v], x, y); });
}

}  // namespace vsum
