// How one warp rounds an fp32 total.
#pragma once

#include "core/round.h"
#include "cuda/kernels/ptx.cuh"

namespace vsum {

// Each lane has one word of the total, or zero. Lane 0 calls store(leading).
template <class Store>
__device__ __forceinline__ void round_words(int64_t word, int lane, Store store) {
  static_assert(VSUM_WORDS < int{kWarp} && VSUM_DIGITS <= int{kWarp},
                "a lane for each word and digit");
  __shared__ __align__(16) int64_t words[kWarp];  // digits, unless a flag is set
  // Lane 0 takes the last lane's zero as the limb below its own.
  const int64_t digit = vsum_digit(word, __shfl_sync(kAllLanes, word, lane + kWarp - 1));
  const bool finite = __ballot_sync(kAllLanes, word != 0) >> VSUM_LIMBS == 0;
  const uint32_t nonzero = __ballot_sync(kAllLanes, digit != 0);
  words[lane] = finite ? digit : word;
  __syncwarp();
  if (lane != 0) return;
  const int64_t *flags = words + VSUM_LIMBS;
  store(finite ? vsum_leading_of_digits(words, nonzero)
               : vsum_leading_of_special(vsum_joint_flag(flags[0], flags[1], flags[2])));
}

}  // namespace vsum
