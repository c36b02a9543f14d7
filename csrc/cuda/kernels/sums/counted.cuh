// The first pass's accumulators for outputs that count their own terms: those from which elements
// are left out, and variances. Each wraps an accumulator of bounds.cuh.
#pragma once

#include "core/moments.h"
#include "core/variance.h"
#include "cuda/kernels/groups/slot.cuh"

namespace vsum {

// The test for a sum of `count` terms, which is not zero.
__device__ __forceinline__ vsum_test with_count(vsum_test test, int64_t count) {
  test.n = static_cast<double>(count) * test.repeats;
  test.per_n = test.ending == VSUM_ENDING_DIVIDE ? 1 / test.n : 0;
  test.exact_per_n = false;
  return test;
}

template <class Inner>
struct CountedSum : Inner {
  int64_t count[alignof(Inner) / 8];  // only the first counts; a second fills what would be padding

  __device__ __forceinline__ void join(const CountedSum &other) {
    Inner::join(other);
    count[0] += other.count[0];
  }
  __device__ __forceinline__ bool certify(const vsum_test &test, uint64_t *bits) const {
    *bits = test.ending == VSUM_ENDING_DIVIDE ? test.nan : 0;
    return !count[0] || Inner::certify(with_count(test, count[0]), bits);
  }
  __device__ __forceinline__ bool certify_quickly(const vsum_test &test, uint64_t *bits) const {
    *bits = 0;
    return count[0] && Inner::certify_quickly(with_count(test, count[0]), bits);
  }
};

// The reader counts. No thread has 2^32 terms, since thousands share at most 2^40.
template <class Inner>
struct CountingAdder : Inner {
  using Sum = CountedSum<typename Inner::Sum>;
  uint32_t count;

  __device__ __forceinline__ Sum finished() const {
    return {Inner::finished(), {count}};
  }
  __device__ __forceinline__ CountingAdder &plain() {
    return *this;
  }
};

// What else a Sum needs to know that its terms are all equal. Narrow terms show it by their
// squares.
template <class Inner>
struct Sameness {
  __device__ __forceinline__ void include(Sameness) {}
  __device__ __forceinline__ bool is_level(const Inner &, int64_t) const {
    return false;
  }
};

template <>
struct Sameness<SettledSum> {
  uint64_t any_bits;  // that a term has set, so no term's magnitude is above this number's

  __device__ __forceinline__ void include(Sameness other) {
    any_bits |= other.any_bits;
  }
  __device__ __forceinline__ bool is_level(const SettledSum &values, int64_t count) const {
    return vsum_are_all_equal(values.sum, vsum_double_of(any_bits), static_cast<double>(count));
  }
};

template <class Inner>
struct MomentsSum : Sameness<Inner> {
  Inner values;
  BoundsSum squares;
  int64_t count;

  __device__ __forceinline__ void join(const MomentsSum &other) {
    this->include(other);
    values.join(other.values);
    squares.join(other.squares);
    count += other.count;
  }

  // Also sets *mean, if that is wanted.
  __device__ __forceinline__ bool certify(const vsum_test &test, const vsum_variance &variance,
                                          uint64_t *bits, uint64_t *mean) const {
    *bits = *mean = test.nan;
    vsum_test of_mean = test;
    of_mean.ending = VSUM_ENDING_DIVIDE;
    if (variance.with_mean && count) {
      of_mean = with_count(of_mean, count);
      if (!values.certify_quickly(of_mean, mean) && !values.certify(of_mean, mean)) return false;
    }
    if (values.is_special()) return true;
    if constexpr (std::is_same_v<Inner, IntervalSum>) {
      if (vsum_certify_variance_quickly(values.sum, squares.sum, count, variance.correction, test,
                                        bits))
        return true;
    }
    const bool level = this->is_level(values, count);  // then the variance is that of zeros
    return vsum_certify_variance(level ? vsum_bounds{} : values.bounds(),
                                 level ? vsum_bounds{} : squares.sum, count, variance.correction,
                                 test, bits);
  }
  __device__ __forceinline__ bool certify_quickly(const vsum_test &, uint64_t *bits) const {
    *bits = 0;
    return false;
  }
};

template <class Inner>
struct MomentsAdder : Inner {
  using Sum = MomentsSum<typename Inner::Sum>;
  BoundsSum squares;
  Sameness<typename Inner::Sum> sameness;
  uint32_t count;

  __device__ __forceinline__ Sum finished() const {
    return {sameness, Inner::finished(), squares, count};
  }
  __device__ __forceinline__ MomentsAdder &plain() {
    return *this;
  }
};

// An Adder of these terms, around one that does not count.
template <class Term, bool kCounts, class Inner>
using Counting = std::conditional_t<Term::kId == VSUM_TERM_MOMENTS, MomentsAdder<Inner>,
                                    std::conditional_t<kCounts, CountingAdder<Inner>, Inner>>;

template <class Loads, int kOutputs>
__device__ __forceinline__ void add_moments(const Loads &slot, int steps, bool faithful,
                                            MomentsAdder<DoublesAdder> (&sums)[kOutputs]) {
  add_slot(TermOf<VSUM_TERM_VALUE>{}, slot, steps, faithful, sums);
  slot.each(steps, [&](int v, double x, double) {
    sums[v].squares.add(x, x);
    sums[v].sameness.include({vsum_bits_of(x)});
  });
}

template <class Loads, int kOutputs>
__device__ __forceinline__ void add_moments(const Loads &slot, int steps, bool,
                                            MomentsAdder<IntervalSum> (&sums)[kOutputs]) {
  constexpr int kBatches = (Loads::kTermsPerOutput - 1) / VSUM_SQUARES_AT_ONCE + 1;
  IntervalSum squares[kBatches][kOutputs] = {};
  int seen = 0;  // a constant, once the loop is unrolled
  slot.each(steps, [&](int v, double x, double) {
    sums[v].add(x);
    squares[seen++ / (VSUM_SQUARES_AT_ONCE * kOutputs)][v].add(x, x);
  });
#pragma unroll
  for (int i = 0; i < kBatches * kOutputs; ++i)
    sums[i % kOutputs].squares.join({squares[i / kOutputs][i % kOutputs].bounds()});
}

}  // namespace vsum
