// The accumulators of the first pass. A Sum starts as zero bytes, and offers:
//
//   add(x), add(x, y)       a value, or a product
//   join(other)
//   certify(test, &bits)    the output's bits, or false if they are in doubt
//   certify_quickly(...)    the same in few instructions, which may give up where certify would not
#pragma once

#include <type_traits>

#include "core/bounds.h"
#include "cuda/ptx.cuh"
#include "cuda/term.cuh"

namespace vsum {

struct alignas(16) IntervalSum {
  static constexpr const char *kName = "interval";
  vsum_interval sum;

  __device__ __forceinline__ void add(double x) {
    vsum_interval_add(&sum, x, x);
  }
  __device__ __forceinline__ void add(double x, double y) {
    vsum_interval_add_product(&sum, x, y);
  }
  __device__ __forceinline__ void join(const IntervalSum &other) {
    vsum_interval_add(&sum, other.sum.low, other.sum.high);
  }
  __device__ __forceinline__ bool certify(const vsum_test &test, uint64_t *bits) const {
    return vsum_certify_interval(sum, test, bits);
  }
  __device__ __forceinline__ bool certify_quickly(const vsum_test &test, uint64_t *bits) const {
    return vsum_certify_interval_quickly(sum, test, bits);
  }
};

struct BoundsSum {
  static constexpr const char *kName = "bounds";
  vsum_bounds sum;

  __device__ __forceinline__ void add(double x) {
    vsum_bounds_add(&sum, x);
  }
  __device__ __forceinline__ void add(double x, double y) {
    vsum_bounds_add_product(&sum, x, y);
  }
  __device__ __forceinline__ void join(const BoundsSum &other) {
    vsum_bounds_join(&sum, other.sum);
  }
  __device__ __forceinline__ bool certify(const vsum_test &test, uint64_t *bits) const {
    return vsum_certify_bounds(sum, test, bits);
  }
  __device__ __forceinline__ bool certify_quickly(const vsum_test &test, uint64_t *bits) const {
    return vsum_certify_bounds_quickly(sum, test, bits);
  }
};

// For an int64 result, which wraps and is never in doubt.
struct WrappingSum {
  static constexpr const char *kName = "int64";
  uint64_t sum;

  __device__ __forceinline__ void add(uint64_t x) {
    sum += x;
  }
  __device__ __forceinline__ void join(const WrappingSum &other) {
    sum += other.sum;
  }
  __device__ __forceinline__ bool certify(const vsum_test &test, uint64_t *bits) const {
    *bits = sum * static_cast<int64_t>(test.sign * test.repeats);
    return true;
  }
  __device__ __forceinline__ bool certify_quickly(const vsum_test &test, uint64_t *bits) const {
    return certify(test, bits);
  }
};

// Adds the term of x, or of x and y. An int64 result is only ever a sum of values.
template <vsum_term kTerm, class Sum, class Number>
__device__ __forceinline__ void add_term(Term<kTerm>, Sum &sum, Number x, Number y) {
  if constexpr (kTerm == VSUM_TERM_VALUE || std::is_integral_v<Number>) {
    sum.add(x);
  } else if constexpr (kTerm == VSUM_TERM_MAGNITUDE) {
    sum.add(fabs(x));
  } else {
    static_assert(kTerm == VSUM_TERM_SQUARE || kTerm == VSUM_TERM_PRODUCT);
    sum.add(x, y);
  }
}

// A Sum whose every word is get(i).
template <class Sum, class Get>
__device__ __forceinline__ Sum sum_of_words(Get get) {
  unsigned long long words[sizeof(Sum) / 8];
#pragma unroll
  for (unsigned i = 0; i < sizeof(Sum) / 8; ++i) words[i] = get(i);
  Sum sum;
  memcpy(&sum, words, sizeof sum);
  return sum;
}

template <class Sum>
__device__ __forceinline__ Sum from_lane_xor(const Sum &sum, int mask) {
  unsigned long long words[sizeof(Sum) / 8];
  memcpy(words, &sum, sizeof sum);
  return sum_of_words<Sum>([&](unsigned i) { return __shfl_xor_sync(kAllLanes, words[i], mask); });
}

// What another block wrote, so not through L1.
template <class Sum>
__device__ __forceinline__ Sum from_other_block(const Sum *sum) {
  return sum_of_words<Sum>(
      [&](unsigned i) { return __ldcg(reinterpret_cast<const unsigned long long *>(sum) + i); });
}

}  // namespace vsum
