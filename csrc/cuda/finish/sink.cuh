// Where the library's kernels send the total of one output: to be rounded, or added to another.
#pragma once

#include "core/finish.h"
#include "cuda/finish/round.cuh"

namespace vsum {

// The same total without the zero limbs at its ends, which one thread is slow to step over, but for
// up to `room` at the top. It has no flags. A whole warp calls this.
__device__ __forceinline__ vsum_total trimmed(vsum_total total, int room, int lane) {
  unsigned end = 0, from_top = 1;
#pragma unroll 1
  for (int i = lane; i < total.limbs; i += kWarp) {
    if (!total.words[i]) continue;
    end = min(i + 1 + room, total.limbs);
    from_top = max(from_top, static_cast<unsigned>(total.limbs - i));
  }
  const int first = total.limbs - static_cast<int>(warp_max(from_top));
  end = warp_max(end);
  return {total.words + first, 1, total.first + first, end ? static_cast<int>(end) - first : 1};
}

struct Sink {
  void *out;
  vsum_ending ending;
  int64_t times;  // a factor for the total: -1 negates it, and an expanded dimension repeats it

  // Takes a readable total in shared memory, and may change it. A whole warp calls this.
  __device__ __forceinline__ void take(vsum_total total, int lane) const {
    if (!vsum_is_total(ending.dtype)) {
      // A factor other than -1 comes with one input's terms, and two more limbs hold its 40 bits.
      const vsum_total limbs = trimmed(total, times != 1 ? 2 : 0, lane);
      __syncwarp();
      if (lane != 0) return;
      if (times != 1) vsum_multiply_within(limbs, times);
      const int flag = times < 0 ? vsum_negated_flag(vsum_flag_of(total)) : vsum_flag_of(total);
      vsum_store_rounded(vsum_leading_of_output(vsum_head_of(limbs), flag, ending), out,
                         ending.dtype);
      return;
    }
    if (times != 1 && lane == 0) vsum_scale(total, times);
    // The carry is serial, so it runs in shared memory.
    __shared__ int64_t words[VSUM_MOST_WORDS];
    const vsum_total sum = fetch(words, out, ending.dtype, lane);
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

// A Sink for the fp32 kernel, with a shorter way for a plain sum.
struct F32Sink {
  Sink sink;
  bool plain;  // a sum, perhaps negated, into fp32 or fp64

  explicit F32Sink(Sink general)
      : sink(general),
        plain(general.ending.function == VSUM_SUM && (general.times == 1 || general.times == -1) &&
              (general.ending.dtype == VSUM_F32 || general.ending.dtype == VSUM_F64)) {}

  __device__ __forceinline__ void take_words(int64_t word, int lane) const {
    if (__builtin_expect(plain, 1)) {
      round_words(word, lane, [this](vsum_leading leading) { store(leading); });
    } else {
      take_any(sink, word, lane);
    }
  }

  __device__ __forceinline__ void take_units(int64_t units, int shift, int lane) const {
    if (__builtin_expect(plain, 1)) {
      if (lane == 0) store(vsum_leading_of_units(units, shift));
    } else {
      const int offset = shift - VSUM_LIMB_BITS * lane;
      take_any(sink, offset > -64 && offset < VSUM_LIMB_BITS ? vsum_limb_part(units, offset) : 0,
               lane);
    }
  }

 private:
  __device__ __forceinline__ void store(vsum_leading leading) const {
    leading.negative ^= sink.times < 0;
    if (sink.ending.dtype == VSUM_F32) {
      vsum_store_bits(vsum_round_f32(leading), sink.out, sizeof(float));
    } else {
      vsum_store_bits(vsum_round(leading, 11, 52), sink.out, sizeof(double));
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
