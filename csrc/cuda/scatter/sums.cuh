// Where a scatter sum keeps the group engine's bounds and totals.
#pragma once

#include "cuda/groups/sums.cuh"
#include "cuda/join/terms.cuh"
#include "cuda/scatter/maps.cuh"

namespace vsum::scatter {

// Bounds in global memory, which any threads add to: one *level* (two for fp64), and a *radius*.
//
// An atomic addition cannot round down or up, but it returns the old value. So the thread repeats
// the addition as vsum_bounds_add does, and learns exactly what was lost. That goes to the next
// level, and what the last level loses goes to the radius, as a magnitude. The radius has fewer
// than 2^42 additions, each wrong by at most a part in 2^53, so twice its value is a safe bound.
struct AtomicBounds {
  double *words;
  uint64_t stride;
  int levels;

  static __host__ __device__ constexpr int levels_for(vsum_dtype dtype) {
    return dtype == VSUM_F64 ? 2 : 1;
  }

  // The two halves of an addition, so that a thread can have several in flight.
  __device__ __forceinline__ double start_adding(double x, int level = 0) const {
    return atomicAdd(words + level * stride, level < levels ? x : fabs(x));
  }

  __device__ __forceinline__ void finish_adding(double x, double before, int level = 0) const {
#pragma unroll 1
    while (level < levels) {
      vsum_bounds repeated = {before, 0, 0};
      vsum_bounds_add(&repeated, x);
      x = repeated.high;
      if (x == 0) return;
      before = start_adding(x, ++level);
    }
  }

  __device__ __forceinline__ void join(const IntervalSum &other) const {
    add_interval(other.sum.low, other.sum.high, 0);
  }

  __device__ __forceinline__ void join(const BoundsSum &other) const {
    add(other.sum.center, 0);
    add_interval(other.sum.low, other.sum.high, 1);
  }

  __device__ __forceinline__ double word(int i) const {
    return __ldcg(words + i * stride);
  }

  // Writes x plus these terms, or returns false if that is in doubt.
  __device__ __noinline__ bool finish(const Outputs &outputs, Output output) const {
    return levels == 1 ? finish_as<IntervalSum, 1>(outputs, output)
                       : finish_as<BoundsSum, 2>(outputs, output);
  }

 private:
  __device__ __forceinline__ void add(double x, int level) const {
    finish_adding(x, start_adding(x, level), level);
  }

  __device__ __forceinline__ void add_interval(double low, double high, int level) const {
    add(low, level);
    if (low != high) add(vsum_add_up(high, -low), levels);
  }

  template <class Sum, int kLevels>
  __device__ __forceinline__ bool finish_as(const Outputs &outputs, Output output) const {
    // A NaN or an infinity spoils the radius, but the first level is then the whole sum.
    const double first = word(0), radius = word(kLevels);
    const double margin = fabs(first) < INFINITY ? 2 * radius : 0;
    Sum sum = {};
    sum.sum.low = -margin;
    sum.sum.high = margin;
    sum.add(first);
    if (kLevels == 2) sum.add(word(1));
    sum.add(outputs.value(outputs.bits_at(output.x)));
    uint64_t bits = 0;
    if (!sum.certify_quickly(outputs.test, &bits) && !sum.certify(outputs.test, &bits))
      return false;
    vsum_store_bits(bits, output.out, outputs.size());
    return true;
  }
};

// A whole total in a thread's local memory. Up to 2^28 terms leave it readable.
class LocalTotal {
 public:
  __device__ __forceinline__ explicit LocalTotal(const Outputs &outputs)
      : outputs_(outputs), total_(vsum_total_at(words_, outputs.total)) {
    clear();
  }

  __device__ __forceinline__ void clear() {
#pragma unroll 1
    for (int i = 0; i < total_.limbs + VSUM_FLAGS; ++i) words_[i] = 0;
  }

  __device__ __forceinline__ const vsum_total &total() const {
    return total_;
  }

  __device__ __forceinline__ void add(uint64_t bits) {
    add_value<F64::kPrecision>(*this, vsum_decode(bits, outputs_.test.format));
  }

  // Writes x plus this total.
  __device__ __noinline__ void finish(Output output) {
    add(outputs_.bits_at(output.x));
    vsum_finish(total_, {VSUM_ENDING_NONE, outputs_.dtype, 0}, output.out);
  }

  // These two are what join/terms.cuh asks of a total.
  __device__ __forceinline__ void set_flag(int flag) {
    words_[total_.limbs + flag] = 1;
  }

  template <int kBits>
  __device__ __forceinline__ void add_magnitude(vsum_u128 magnitude, bool negative, int exponent) {
    const auto place = static_cast<unsigned>(exponent - vsum_limb_exponent(total_.first));
#pragma unroll
    for (int i = 0; i < kParts<kBits>; ++i) {
      const int64_t part = part_of<kBits>(magnitude, place, i);
      words_[place / VSUM_LIMB_BITS + i] += negative ? -part : part;
    }
  }

 private:
  int64_t words_[vsum_words_in(VSUM_TOTAL_F64)];
  const Outputs &outputs_;
  const vsum_total total_;
};

}  // namespace vsum::scatter
