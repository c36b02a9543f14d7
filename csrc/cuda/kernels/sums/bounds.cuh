// The accumulators of the first pass. A Sum starts as zero bytes, and offers:
//
//   add(x), add(x, y)       a value, or a product
//   join(other)
//   certify(test, &bits)    the output's bits, or false if they are in doubt
//   certify_quickly(...)    the same in few instructions, which may give up where certify would not
//
// A thread's own terms go to an Adder. It offers add, finished() for its Sum, and plain() for an
// Adder within it that needs no slot's greatest term first. Most Sums are Adders too.
#pragma once

#include <type_traits>

#include "core/biased.h"
#include "cuda/kernels/choice.cuh"
#include "cuda/kernels/ptx.cuh"
#include "cuda/kernels/term.cuh"
#include "cuda/params/groups.h"

namespace vsum {

struct alignas(16) IntervalSum {
  using Sum = IntervalSum;
  vsum_interval sum;

  __device__ __forceinline__ Sum finished() const {
    return *this;
  }
  __device__ __forceinline__ IntervalSum &plain() {
    return *this;
  }
  __device__ __forceinline__ void add(double x) {
    vsum_interval_add(&sum, x, x);
  }
  __device__ __forceinline__ void add(double x, double y) {
    vsum_interval_add_product(&sum, x, y);
  }
  __device__ __forceinline__ void join(const IntervalSum &other) {
    vsum_interval_add(&sum, other.sum.low, other.sum.high);
  }
  __device__ __forceinline__ bool is_special() const {
    return !vsum_is_finite_double(sum.low);
  }
  __device__ __forceinline__ vsum_bounds bounds() const {
    return vsum_bounds_of(sum);
  }
  __device__ __forceinline__ bool certify(const vsum_test &test, uint64_t *bits) const {
    return vsum_certify_interval(sum, test, bits);
  }
  __device__ __forceinline__ bool certify_quickly(const vsum_test &test, uint64_t *bits) const {
    return vsum_certify_interval_quickly(sum, test, bits);
  }
};

// The sum of the terms that have a NaN or an infinity in them. Unless it is zero, it is the total.
struct Specials {
  double sum;

  __device__ __forceinline__ void add(double x) {
    if (!vsum_is_finite_double(x)) sum += x;
  }
  __device__ __forceinline__ void add(double x, double y) {
    if (!vsum_is_finite_double(x) || !vsum_is_finite_double(y)) sum += x * y;
  }
};

struct BoundsSum {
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

// Bounds whose ends, if they are not finite and the center is, are the sum of special terms. Only
// join it. Its center is NaN or below 2^1000, so that up to 2^20 of them cannot overflow.
struct SettledSum : BoundsSum {
  __device__ __forceinline__ bool is_special() const {
    return !vsum_is_finite_double(sum.low) && vsum_is_finite_double(sum.center);
  }
  __device__ __forceinline__ vsum_bounds bounds() const {
    return sum;
  }
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): templates call this one
  __device__ __forceinline__ bool certify(const vsum_test &test, uint64_t *bits) const {
    if (!is_special()) return BoundsSum::certify(test, bits);
    *bits = vsum_special_output(sum.low, test);
    return true;
  }
};

// An Adder for doubles. An overflow spoils bounds just as a special term does, but only the special
// term settles the output. So add every special term to `specials` too, or else none.
struct DoublesAdder : BoundsSum {
  using Sum = SettledSum;
  Specials specials;

  __device__ __forceinline__ Sum finished() const {
    if (!vsum_is_finite_double(specials.sum)) return {{{0, specials.sum, specials.sum}}};
    const bool safe = fabs(sum.center) + fabs(sum.low) < 0x1p1000;
    return {{{safe ? sum.center : static_cast<double>(NAN), sum.low, sum.high}}};
  }
  __device__ __forceinline__ DoublesAdder &plain() {
    return *this;
  }
};

// An Adder for cards whose fp64 is slow: it adds in fp32, and moves that to an interval now and
// then. kShort says that the elements have 16 bits.
template <bool kShort, int kLevels>
struct Fp32Sum {
  using Sum = IntervalSum;
  IntervalSum wide;
  vsum_biased biased;
  int count;  // of the terms in `biased`, or more

  __device__ __forceinline__ Sum finished() const {
    Sum all = wide;
    vsum_interval_add_biased(&all.sum, biased, kLevels);
    return all;
  }
  __device__ __forceinline__ IntervalSum &plain() {
    return wide;
  }

  // Empties `biased`, and raises its limit to `margin` times `most` if it is below `most`. Returns
  // false if such a limit is out of range, so that terms of that magnitude must go to `wide`.
  __device__ __forceinline__ bool start_again(float most, float margin) {
    const bool fits = most <= biased.limit;
    const float higher = margin * most;
    const bool can_grow = !fits && higher >= VSUM_LEAST_LIMIT && higher <= VSUM_MOST_LIMIT;
    // With no limit yet, only zeros have been added, or a NaN that the caller overlooked.
    if (biased.limit != 0 || biased.low != 0) wide = finished();
    biased = vsum_start_biased(can_grow ? higher : biased.limit);
    return fits || can_grow;
  }

  __device__ __forceinline__ void add(float x) {
    vsum_biased_add(&biased, kLevels, x);
  }
  __device__ __forceinline__ void add(float x, float y) {
    vsum_biased_add_product(&biased, kShort, x, y);
  }
};

template <bool kShort, int kLevels>
__device__ __forceinline__ void add_square(Fp32Sum<kShort, kLevels> &sum, float x) {
  vsum_biased_add_square(&sum.biased, x);
}

// For an int64 result, which wraps and is never in doubt.
struct WrappingSum {
  using Sum = WrappingSum;
  uint64_t sum;

  __device__ __forceinline__ Sum finished() const {
    return *this;
  }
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

// By its vsum_adder, for elements of kPrecision bits. In fp32, one level is close enough for 16-bit
// values and their squares.
template <int kAdder, int kPrecision, int kOperands>
using AdderOf =
    Choice<kAdder, IntervalSum, DoublesAdder,
           Fp32Sum<kPrecision <= 12, kPrecision <= 12 && kOperands == 1 ? 1 : 2>, WrappingSum>;

// Runs the quick test on each sum, and returns a bit for each that fails. The ending and the size
// of a narrow output become constants first, which spares each sum those branches.
template <class Sum, int kOutputs>
__device__ __forceinline__ unsigned certify_all_quickly(const Sum (&sums)[kOutputs], vsum_test test,
                                                        uint64_t (&bits)[kOutputs]) {
  unsigned unsure = 0;
  const auto run = [&](vsum_ending ending, int size) {
    test.ending = ending;
    test.format.size = size;
#pragma unroll
    for (int v = 0; v < kOutputs; ++v) unsure |= !sums[v].certify_quickly(test, &bits[v]) << v;
  };
  const auto run_with = [&](vsum_ending ending) {
    if constexpr (std::is_same_v<Sum, IntervalSum>) {
      test.format.size == 4 ? run(ending, 4) : run(ending, 2);
    } else {
      run(ending, test.format.size);
    }
  };
  switch (test.ending) {
    case VSUM_ENDING_NONE:
      run_with(VSUM_ENDING_NONE);
      break;
    case VSUM_ENDING_DIVIDE:
      run_with(VSUM_ENDING_DIVIDE);
      break;
    case VSUM_ENDING_ROOT:
      run_with(VSUM_ENDING_ROOT);
      break;
  }
  return unsure;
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

// Leaves in each lane the sum of its run of kLanes lanes. The whole warp calls this.
template <int kLanes, class Sum>
__device__ __forceinline__ Sum join_neighbours(Sum sum) {
#pragma unroll
  for (int mask = 1; mask < kLanes; mask *= 2) sum.join(from_lane_xor(sum, mask));
  return sum;
}

// Leaves the block's sum in every thread. The whole block calls this.
template <class Sum>
__device__ __forceinline__ Sum join_block(Sum sum) {
  __shared__ Sum warps[kWarps];
  sum = join_neighbours<kWarp>(sum);
  if (threadIdx.x % kWarp == 0) warps[threadIdx.x / kWarp] = sum;
  __syncthreads();
  return join_neighbours<kWarps>(warps[threadIdx.x % kWarps]);
}

// What another block wrote, so not through L1.
template <class Sum>
__device__ __forceinline__ Sum from_other_block(const Sum *sum) {
  return sum_of_words<Sum>(
      [&](unsigned i) { return __ldcg(reinterpret_cast<const unsigned long long *>(sum) + i); });
}

}  // namespace vsum
