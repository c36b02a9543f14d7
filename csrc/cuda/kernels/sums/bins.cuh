// A block's running sum: 16 fp64 bins for each thread, drained into the first warp's limbs.
#pragma once

#include "core/bins.h"
#include "cuda/kernels/join/words.cuh"
#include "cuda/kernels/sums/batch_sum.cuh"

namespace vsum {

// A drain moves a limb by five parts, each below 2^32, and the carry before it leaves 32 bits.
static_assert(5 + 1 <= 1 << (kBlockLimbBits - VSUM_LIMB_BITS), "the limbs are fit to join");

struct BinStorage {
  double bins[VSUM_BINS][kThreads];   // thread last: no bank conflicts
  alignas(16) unsigned used[kWarps];  // bit b is set if the warp may have added to bin b
  int64_t units[VSUM_BINS];           // each bin's total for the block
  unsigned specials;                  // bit i is set if word i of the total is a set flag
};

class Bins {
 public:
  __device__ __forceinline__ Bins(BinStorage &storage, int warp, int lane)
      : storage_(storage), warp_(warp), lane_(lane) {}

  __device__ __forceinline__ void reset() {
    used_ = 0;
#pragma unroll 4  // unrolled fully, the biases crowd the registers
    for (int b = 0; b < VSUM_BINS; ++b) {
      bin(b) = __longlong_as_double(static_cast<long long>(vsum_bias_bits(b * VSUM_BIN_WIDTH)));
    }
  }

  // Counts as Loaded::kValues + 1 additions to every bin.
  template <bool kSlowFp64, class Loaded>
  __device__ __forceinline__ void add(const Loaded &batch) {
    const vsum_range range = batch.range();
    // Shared memory manages eight values a clock. If the batch's sum is exact, registers do more.
    const bool fits = kSlowFp64 ? fits_fixed_point<Loaded>(range)
                                : sums_exactly<typename Loaded::Type, Loaded::kValues>(range);
    const int top = static_cast<int>(vsum_bin_of(range.most >> 1));
    if (__builtin_expect(__all_sync(kAllLanes, fits), 1)) {
      add_sum(kSlowFp64 ? fixed_point_sum(batch, range) : fp64_sum(batch), top);
    } else {
#pragma unroll
      for (int i = 0; i < Loaded::kValues; ++i) add_value(batch.value(i));
      // Mark the bins from the least nonzero value's up to `top`: for 2 and 4, 0b11111 & ~0b11.
      used_ |= ~(~1U << top) & ~0U << vsum_bin_of(range.least >> 1);
    }
    if (batch.loose) used_ |= 1 << add_value(batch.loose_value());
  }

  // Moves every thread's bins into the limbs. The whole block calls it, and then resets the bins.
  __device__ __forceinline__ void drain() {
    const unsigned warp_used = warp_or(used_);
    if (lane_ == 0) storage_.used[warp_] = warp_used;
    __syncthreads();
    unsigned used = 0;
#pragma unroll
    for (int w = 0; w < kWarps; ++w) used |= storage_.used[w];
    // Each warp totals whole bins. Most data uses two or three, and the rest need no reading.
    if (lane_ < VSUM_BINS / kWarps) storage_.units[warp_ + lane_ * kWarps] = 0;
    __syncwarp();
    for (unsigned mine = used & (1 | 1 << kWarps) << warp_; mine; mine &= mine - 1) {
      const int b = __ffs(static_cast<int>(mine)) - 1;
      const int64_t units = total_of(b);
      if (lane_ == 0) storage_.units[b] = units;
    }
    __syncthreads();
    if (warp_ != 0) return;
    // Lane i collects what falls in limb i, or else flag i.
    static_assert(VSUM_LIMB_BITS == 2 * VSUM_BIN_WIDTH, "two bins to a limb");
#pragma unroll
    for (int offset = -3; offset <= 1; ++offset) {
      const unsigned b = 2 * lane_ + offset;
      word_ += vsum_limb_part(b < VSUM_BINS ? storage_.units[b] : 0, offset * VSUM_BIN_WIDTH);
    }
    if (used >> VSUM_SPECIAL_BIN) word_ |= storage_.specials >> lane_ & 1;
  }

  // In the first warp, after a drain: word `lane` of the block's total.
  __device__ __forceinline__ int64_t word() const {
    return word_;
  }

  // Keeps the limbs short between one drain and the next.
  __device__ __forceinline__ void carry() {
    const int64_t from_below = __shfl_up_sync(kAllLanes, word_ >> VSUM_LIMB_BITS, 1);
    if (lane_ < VSUM_TOP_LIMB) word_ = static_cast<uint32_t>(word_);
    if (lane_ > 0 && lane_ <= VSUM_TOP_LIMB) word_ += from_below;
  }

 private:
  // An offset in bytes takes two instructions from a value's bits, where an index takes three.
  __device__ __forceinline__ double &bin(unsigned b) {
    static_assert((kThreads & (kThreads - 1)) == 0, "the offset's two terms share no bit");
    const unsigned offset = b * sizeof storage_.bins[0] | threadIdx.x * sizeof(double);
    return *reinterpret_cast<double *>(reinterpret_cast<char *>(storage_.bins) + offset);
  }

  // Adds a batch's exact sum, whose largest value belongs in bin `top`. The sum may have bits below
  // that bin's unit, so it goes in two parts. Bin `top` takes it to the nearest unit, and the bin's
  // change says how much that was. The rest is at most half a unit. It has no bit more than 29
  // below the unit, because the sum fits a double and the largest value is at least 2^23 units. So
  // it is a whole number of the units two bins down, which are 2^32 times smaller; or of bin 0's,
  // as every fp32 value is.
  __device__ __forceinline__ void add_sum(double sum, int top) {
    const double before = bin(top);
    const double after = before + sum;
    bin(top) = after;
    const int low = max(top - 2, 0);
    bin(low) += sum - (after - before);
    used_ |= 1 << top | 1 << low;
  }

  // Returns the value's bin.
  __device__ __forceinline__ unsigned add_value(float value) {
    const unsigned b = vsum_bin_of(__float_as_uint(value));
    bin(b) += value;
    return b;
  }

  // A warp's work: bin b's units, over the whole block.
  __device__ __forceinline__ int64_t total_of(int b) {
    constexpr int kPerLane = kThreads / kWarp;
    static_assert(kThreads <= 1 << (62 - VSUM_BIAS_ROOM_BITS), "a block's bin fits an int64");
    const double *bins = &storage_.bins[b][lane_];
    uint64_t units = 0 - kPerLane * vsum_bias_bits(b * VSUM_BIN_WIDTH);
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) units += __double_as_longlong(bins[i * kWarp]);
    if (b == VSUM_SPECIAL_BIN) {
      double poison = 0;  // it rounds, but is NaN or infinite exactly when the true sum is
#pragma unroll
      for (int i = 0; i < kPerLane; ++i) poison += bins[i * kWarp];
      const int flag = vsum_special_flag(__double_as_longlong(poison));
      const unsigned specials = warp_or(flag == VSUM_NO_FLAG ? 0 : 1U << (VSUM_LIMBS + flag));
      if (lane_ == 0) storage_.specials = specials;
    }
    return static_cast<int64_t>(warp_sum(units));
  }

  BinStorage &storage_;
  const int warp_, lane_;
  unsigned used_ = 0;
  int64_t word_ = 0;
};

}  // namespace vsum
