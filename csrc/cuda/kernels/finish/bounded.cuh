// A short cut from a total to an fp32 or 16-bit output. One thread's integer steps take a
// microsecond, where a warp's bounds nearly always decide the same bits.
#pragma once

#include "cuda/kernels/finish/sink.cuh"
#include "cuda/kernels/sums/bounds.cuh"

namespace vsum {

// For a total with a lane for each digit. Returns whether it wrote the output. A whole warp calls
// this.
__device__ __forceinline__ bool round_by_bounds(vsum_total total, const Sink &sink, int lane) {
  const vsum_test test = vsum_test_for(sink.result, sink.times);
  if (!test.quick || test.format.size > 4 || !vsum_is_finite(total)) return false;
  const int exponent = vsum_limb_exponent(total.first + lane);
  const double part = lane <= total.limbs ? static_cast<double>(vsum_digit_at(total, lane)) *
                                                vsum_power_of_two(exponent)
                                          : 0;
  const IntervalSum sum = join_neighbours<kWarp>(IntervalSum{{part, part}});
  uint64_t bits = 0;
  if (!sum.certify_quickly(test, &bits)) return false;  // every lane agrees
  if (lane == 0) vsum_store_bits(bits, sink.out, test.format.size);
  return true;
}

}  // namespace vsum
