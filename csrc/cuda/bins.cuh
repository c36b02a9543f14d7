// A block's running sum: 16 fp64 bins for each thread, drained into limbs that the first warp keeps.
#pragma once

#include "core/bins.h"
#include "cuda/dense.cuh"

namespace vsum {

constexpr int kWarps = kThreads / kWarp;

// A drain moves a limb by five parts, each below 2^32, and the carry before it leaves 32 bits.
constexpr int kBlockLimbBits = 35;

struct BinStorage {
  alignas(16) double bins[kWarps][VSUM_BINS][kWarp];  // lane last: no bank conflicts
  uint64_t warp_sums[kWarps][kWarp];
  unsigned specials;  // bit i is set for counter i of the total
};

class Bins {
 public:
  // The block must pass a barrier between this and its first drain.
  __device__ __forceinline__ Bins(BinStorage &storage, int warp, int lane)
      : storage_(storage), mine_(&storage.bins[warp][0][lane]), warp_(warp), lane_(lane) {
    if (threadIdx.x == 0) storage_.specials = 0;
  }

  __device__ __forceinline__ void reset() {
#pragma unroll
    for (int b = 0; b < VSUM_BINS; ++b) {
      bin(b) = __longlong_as_double(static_cast<long long>(vsum_bias_bits(b * VSUM_BIN_WIDTH)));
    }
  }

  // Counts as Loaded::kValues + 1 additions to every bin.
  template <class Loaded>
  __device__ __forceinline__ void add(const Loaded &batch) {
    constexpr int kGrowthBits = Loaded::kValues > 16 ? 5 : Loaded::kValues > 8 ? 4 : 3;
    static_assert(Loaded::kValues <= 1 << kGrowthBits, "a batch's sum grows by no more bits");
    vsum_range range = vsum_empty_range();
#pragma unroll
    for (int i = 0; i < Loaded::kValues; ++i) {
      vsum_extend_range(&range, __float_as_uint(batch.value(i)));
    }
    // Shared memory manages eight values a clock. If the batch's sum fits fp64, registers do more.
    if (__all_sync(kAllLanes, vsum_range_bits(range, Loaded::Type::kPrecision) + kGrowthBits <= 53)) {
      add_sum(sum<0, Loaded::kValues>(batch), static_cast<int>(vsum_bin_of(range.most >> 1)));
    } else {
#pragma unroll
      for (int i = 0; i < Loaded::kValues; i += 2) add_pair(batch.value(i), batch.value(i + 1));
    }
    if (batch.loose) add_pair(Loaded::Type::unpack(batch.loose, 0), 0);
  }

  // Moves every thread's bins into the limbs. The whole block calls it, and resets the bins and
  // passes a barrier before the next drain.
  __device__ __forceinline__ void drain() {
    const uint64_t special = __double_as_longlong(bin(VSUM_SPECIAL_BIN));
    __syncwarp();
    // Lane l sums the bit patterns of bin l % 16 over half its warp, in a bank-free order.
    const auto *pairs = reinterpret_cast<const double2 *>(
        &storage_.bins[warp_][lane_ % VSUM_BINS][lane_ & VSUM_BINS]);
    uint64_t units = 0;
#pragma unroll
    for (int i = 0; i < kWarp / 4; ++i) {
      const double2 pair = pairs[i ^ (lane_ % 8)];
      units += static_cast<uint64_t>(__double_as_longlong(pair.x)) + __double_as_longlong(pair.y);
    }
    storage_.warp_sums[warp_][lane_] = units;
    if (const int counter = vsum_special_counter(special)) atomicOr(&storage_.specials, 1 << counter);
    __syncthreads();
    if (warp_ == 0) deposit(units);
  }

  // In the first warp, after a drain: word `lane` of the block's total.
  __device__ __forceinline__ int64_t word() const {
    return lane_ < VSUM_LIMBS ? limb_ : storage_.specials >> lane_ & 1;
  }

  // Keeps the limbs short between one drain and the next.
  __device__ __forceinline__ void carry() {
    const int64_t from_below = __shfl_up_sync(kAllLanes, limb_ >> VSUM_LIMB_BITS, 1);
    if (lane_ < VSUM_TOP_LIMB) limb_ = static_cast<uint32_t>(limb_);
    if (lane_ > 0 && lane_ <= VSUM_TOP_LIMB) limb_ += from_below;
  }

 private:
  __device__ __forceinline__ double &bin(unsigned b) {
    return mine_[b * kWarp];
  }

  template <int kFirst, int kCount, class Loaded>
  static __device__ __forceinline__ double sum(const Loaded &batch) {
    if constexpr (kCount == 1) {
      return batch.value(kFirst);
    } else {
      return sum<kFirst, kCount / 2>(batch) + sum<kFirst + kCount / 2, kCount - kCount / 2>(batch);
    }
  }

  // `sum` is exact, and its largest value belongs in bin `top`. That bin takes it to the nearest
  // unit. What is left is at most half that unit, and has no bit more than 29 below it: so it is a
  // whole number of the units two bins down, or of bin 0's, as every value is.
  __device__ __forceinline__ void add_sum(double sum, int top) {
    const double before = bin(top);
    const double after = before + sum;
    bin(top) = after;
    bin(max(top - 2, 0)) += sum - (after - before);
  }

  // Two values at once, to halve the waits for shared memory. They may share a bin.
  __device__ __forceinline__ void add_pair(float x, float y) {
    const unsigned x_bin = vsum_bin_of(__float_as_uint(x));
    const unsigned y_bin = vsum_bin_of(__float_as_uint(y));
    const double x_sum = bin(x_bin) + x;
    const double y_before = bin(y_bin);
    bin(x_bin) = x_sum;
    bin(y_bin) = (x_bin == y_bin ? x_sum : y_before) + y;
  }

  // Lane b finds bin b's total for the block; then lane i collects the parts that fall in limb i.
  __device__ __forceinline__ void deposit(uint64_t units) {
    static_assert(kThreads <= 1 << (62 - VSUM_BIAS_ROOM_BITS), "a block's bin fits an int64");
    static_assert(VSUM_LIMB_BITS == 2 * VSUM_BIN_WIDTH, "two bins to a limb");
#pragma unroll
    for (int w = 1; w < kWarps; ++w) units += storage_.warp_sums[w][lane_];
    units += __shfl_xor_sync(kAllLanes, units, VSUM_BINS);
    units -= kThreads * vsum_bias_bits(lane_ % VSUM_BINS * VSUM_BIN_WIDTH);
    const int64_t total = lane_ < VSUM_BINS ? static_cast<int64_t>(units) : 0;
#pragma unroll
    for (int offset = -3; offset <= 1; ++offset) {
      const int64_t near = __shfl_sync(kAllLanes, total, (2 * lane_ + offset) & (kWarp - 1));
      limb_ += vsum_limb_part(near, offset * VSUM_BIN_WIDTH);
    }
  }

  BinStorage &storage_;
  double *const mine_;
  const int warp_, lane_;
  int64_t limb_ = 0;
};

}  // namespace vsum
