// Where the library's kernels send the total of one output: to be rounded, or added to another.
#pragma once

#include "core/finish.h"
#include "cuda/kernels/finish/round.cuh"
#include "cuda/params/whole.h"

namespace vsum {

struct Sink : vsum_sink {
  // Takes a readable total in shared memory, and may change it. A whole warp calls this.
  __device__ __forceinline__ void take(vsum_total total, int lane) const {
    if (!vsum_is_total(result.dtype)) {
      // One thread is slow to step over zero words, so the warp finds the ends of the others.
      const int count = total.limbs + VSUM_FLAGS;
      unsigned end = 0, from_top = 0;
#pragma unroll 1
      for (int i = lane; i < count; i += kWarp) {
        if (!total.words[i]) continue;
        end = i + 1;
        from_top = max(from_top, static_cast<unsigned>(count - i));
      }
      const int low = count - static_cast<int>(warp_max(from_top));
      end = warp_max(end);
      __syncwarp();
      if (lane == 0) vsum_finish_words(total, low, static_cast<int>(end), times, result, out);
      return;
    }
    if (times != 1 && lane == 0) vsum_scale(total, times);
    // The carry is serial, so it runs in shared memory.
    __shared__ int64_t words[VSUM_MOST_WORDS];
    const vsum_total sum = fetch(words, out, result.dtype, lane);
    if (lane == 0) vsum_merge(sum, total);
    __syncwarp();
#pragma unroll 1
    for (int i = lane; i < sum.limbs + VSUM_FLAGS; i += kWarp)
      static_cast<int64_t *>(out)[i] = words[i];
  }

  // Copies a caller's total into `words`. A device cannot return a status, so one that is out of
  // range reads as NaN. A whole warp calls this.
  static __device__ __forceinline__ vsum_total fetch(int64_t *words, const void *from,
                                                     vsum_dtype dtype, int lane) {
    const vsum_total total = vsum_total_at(words, dtype);
    bool readable = true;
#pragma unroll 1
    for (int i = lane; i < total.limbs + VSUM_FLAGS; i += kWarp) {
      words[i] = static_cast<const int64_t *>(from)[i];
      readable &= vsum_is_readable_word(words[i], i, total.limbs);
    }
    __syncwarp();
    if (!__all_sync(kAllLanes, readable) && lane == 0) vsum_set_special(total, VSUM_NAN_FLAG);
    __syncwarp();
    return total;
  }
};

// For sum_kernel, with a shorter way for a plain sum.
struct SumSink : Sink {
  __device__ __forceinline__ void take_words(int64_t word, int lane) const {
    if (__builtin_expect(plain, 1)) {
      round_words(word, lane, [this](vsum_leading leading) { store(leading); });
    } else {
      take_any(*this, word, lane);
    }
  }

  __device__ __forceinline__ void take_units(int64_t units, int shift, int lane) const {
    if (__builtin_expect(plain, 1)) {
      if (lane == 0) store(vsum_leading_of_units(units, shift));
    } else {
      const int offset = shift - VSUM_LIMB_BITS * lane;
      take_any(*this, offset > -64 && offset < VSUM_LIMB_BITS ? vsum_limb_part(units, offset) : 0,
               lane);
    }
  }

 private:
  __device__ __forceinline__ void store(vsum_leading leading) const {
    leading.negative ^= times < 0;
    if (result.dtype == VSUM_F32) {
      vsum_store_bits(vsum_round_f32(leading), out, sizeof(float));
    } else {
      vsum_store_bits(vsum_round(leading, 11, 52), out, sizeof(double));
    }
  }

  static __device__ __noinline__ void take_any(Sink general, int64_t word, int lane) {
    __shared__ int64_t words[kWarp];
    words[lane] = word;
    __syncwarp();
    general.take(vsum_total_at(words, VSUM_TOTAL_F32), lane);
  }
};

}  // namespace vsum
