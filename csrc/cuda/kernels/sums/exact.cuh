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

// A total that one thread adds to. Up to 2^28 terms leave it readable.
struct OwnTotal {
  vsum_total total;

  __device__ __forceinline__ void set_flag(int flag) const {
    total.words[total.limbs + flag] = 1;
  }

  template <int kBits>
  __device__ __forceinline__ void add_magnitude(vsum_u128 magnitude, bool negative,
                                                int exponent) const {
    const auto place = static_cast<unsigned>(exponent - vsum_limb_exponent(total.first));
#pragma unroll
    for (int i = 0; i < kParts<kBits>; ++i) {
      const int64_t part = part_of<kBits>(magnitude, place, i);
      total.words[place / VSUM_LIMB_BITS + i] += negative ? -part : part;
    }
  }
};

}  // namespace vsum
