// From a term to the 32-bit parts that a total's limbs take. The total, `to`, offers:
//
//   set_flag(flag)
//   add_magnitude<kBits>(magnitude, negative, exponent)   for a magnitude below 2^kBits
#pragma once

#include "core/state.h"
#include "cuda/kernels/term.cuh"

namespace vsum {

// A float or a double.
template <class Float>
__device__ __forceinline__ vsum_value decode(Float value) {
  if constexpr (sizeof value == 8) {
    return vsum_decode(vsum_bits_of(value), vsum_format_of(VSUM_F64));
  } else {
    return vsum_decode(__float_as_uint(value), vsum_format_of(VSUM_F32));
  }
}

// kBits is the most significant bits that a value may have.
template <int kBits, class Total>
__device__ __forceinline__ void add_value(Total &to, vsum_value x) {
  if (__builtin_expect(x.nan | x.infinite, 0)) return to.set_flag(vsum_value_flag(x));
  to.template add_magnitude<kBits>(x.magnitude, x.negative, x.exponent);
}

template <int kBits, class Total>
__device__ __forceinline__ void add_product(Total &to, vsum_value x, vsum_value y) {
  if (__builtin_expect(x.nan | x.infinite | y.nan | y.infinite, 0))
    return to.set_flag(vsum_product_flag(x, y));
  const vsum_u128 magnitude = kBits <= 32 ? uint64_t{static_cast<uint32_t>(x.magnitude)} *
                                                static_cast<uint32_t>(y.magnitude)
                                          : static_cast<vsum_u128>(x.magnitude) * y.magnitude;
  to.template add_magnitude<2 * kBits>(magnitude, x.negative != y.negative,
                                       x.exponent + y.exponent);
}

// A total as a term's functor takes it.
template <int kBits, class Total>
struct Exactly {
  Total &to;

  __device__ __forceinline__ void add(vsum_value x) const {
    add_value<kBits>(to, x);
  }
  __device__ __forceinline__ void add(vsum_value x, vsum_value y) const {
    add_product<kBits>(to, x, y);
  }
};

// Shifted, a magnitude has one part more than it has 32-bit words.
template <int kBits>
constexpr int kParts = (kBits + 31) / 32 + 1;

// Part i of magnitude * 2^(place % 32), for a constant i.
template <int kBits>
__device__ __forceinline__ uint32_t part_of(vsum_u128 magnitude, unsigned place, int i) {
  const auto word = [&](int w) {
    return static_cast<uint32_t>(w >= 0 && w < kParts<kBits> - 1 ? magnitude >> 32 * (w & 3) : 0);
  };
  return __funnelshift_l(word(i - 1), word(i), place);
}

}  // namespace vsum
