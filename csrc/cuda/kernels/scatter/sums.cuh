// Where a scatter sum keeps the group engine's bounds and totals.
#pragma once

#include "cuda/kernels/scatter/maps.cuh"
#include "cuda/kernels/sums/bounds.cuh"
#include "cuda/kernels/sums/exact.cuh"

namespace vsum::scatter {

// An interval is too coarse for fp64.
template <class Type>
using SumFor = std::conditional_t<Type::kDtype == VSUM_F64, BoundsSum, IntervalSum>;

// Bounds in global or shared memory, which any threads add to: one *level* (two for fp64), and a
// *radius*.
//
// An atomic addition cannot round down or up, but it returns the old value. So the thread repeats
// the addition as vsum_bounds_add does, and learns exactly what was lost. That goes to the next
// level, and what the last level loses goes to the radius, as a magnitude. The radius has fewer
// than 2^42 additions, each wrong by at most a part in 2^53, so twice its value is a safe bound.
template <class Type, bool kShared = false>
struct AtomicBounds {
  double *words;
  uint64_t stride;
  static constexpr int kLevels = vsum_atomic_levels(Type::kDtype);

  // The two halves of an addition, so that a thread can have several in flight.
  __device__ __forceinline__ double start_adding(double x, int level = 0) const {
    return atomicAdd(words + level * stride, level < kLevels ? x : fabs(x));
  }

  __device__ __forceinline__ void finish_adding(double x, double before, int level = 0) const {
#pragma unroll 1
    while (level < kLevels) {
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
    return kShared ? words[i * stride] : __ldcg(words + i * stride);
  }

  __device__ __forceinline__ SumFor<Type> joined() const {
    // A NaN or an infinity spoils the radius, but the first level is then the whole sum.
    const double first = word(0), radius = word(kLevels);
    const double margin = fabs(first) < INFINITY ? 2 * radius : 0;
    SumFor<Type> sum = {};
    sum.sum.low = -margin;
    sum.sum.high = margin;
    sum.add(first);
    if (kLevels == 2) sum.add(word(1));
    return sum;
  }

  // Writes what comes of these terms, and perhaps x, or returns false if that is in doubt.
  __device__ __forceinline__ bool finish(Output output, bool adds_x, vsum_result result) const {
    SumFor<Type> sum = joined();
    if (adds_x) sum.add(unpack_one<Type>(Outputs<Type>::bits_of_x(output)));
    uint64_t bits = 0;
    const vsum_test test = vsum_test_for(result, 1);
    if (!sum.certify_quickly(test, &bits) && !sum.certify(test, &bits)) return false;
    vsum_store_bits(bits, output.out, Outputs<Type>::kSize);
    return true;
  }

  __device__ __noinline__ bool finish(Output output) const {
    return finish(output, true, {VSUM_ENDING_NONE, Type::kDtype, 0});
  }

  __device__ __forceinline__ void add(double x, int level) const {
    finish_adding(x, start_adding(x, level), level);
  }

 private:
  __device__ __forceinline__ void add_interval(double low, double high, int level) const {
    add(low, level);
    if (low != high) add(vsum_add_up(high, -low), kLevels);
  }
};

// A whole total in a thread's local memory.
template <class Type>
class LocalTotal {
 public:
  __device__ __forceinline__ LocalTotal() : total_(vsum_total_at(words_, kTotalFor<Type>)) {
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
    const OwnTotal own = {total_};
    add_value<Type::kPrecision>(own, vsum_decode(bits, vsum_format_of(Type::kDtype)));
  }

  // Writes x plus this total.
  __device__ __noinline__ void finish(Output output) {
    add(Outputs<Type>::bits_of_x(output));
    vsum_finish(total_, {VSUM_ENDING_NONE, Type::kDtype, 0}, output.out);
  }

  __device__ __forceinline__ void set_flag(int flag) {
    OwnTotal{total_}.set_flag(flag);
  }

 private:
  int64_t words_[vsum_words_in(kTotalFor<Type>)];
  const vsum_total total_;
};

}  // namespace vsum::scatter
