// csrc/cuda/kernels/ptx.cuh, without the PTX.
#pragma once

#include "cuda/params/block.h"
#include "device.cuh"

namespace vsum {

constexpr unsigned kAllLanes = 0xffffffff;

template <bool = true>
uint4 load_once(const uint4 *address) {
  return __ldcs(address);
}

inline void prefetch(const void *) {}
inline uint64_t load_relaxed(const unsigned long long *address) {
  return *address;
}
inline void store_relaxed(unsigned long long *address, uint64_t word) {
  *address = word;
}
inline float float_of_fp16(uint16_t bits) {
  const int field = bits >> 10 & 31, fraction = bits & 1023;
  const float finite =
      std::ldexp(static_cast<float>(field ? 1024 + fraction : fraction), max(field, 1) - 25);
  const float magnitude = field < 31 ? finite : fraction ? NAN : INFINITY;
  return bits >> 15 ? -magnitude : magnitude;
}
inline uint32_t greater_halves(uint32_t a, uint32_t b) {
  const auto greater = [](uint32_t x, uint32_t y) {  // as on a card, a NaN loses
    return x > 0x7f80 ? y : y > 0x7f80 ? x : max(x, y);
  };
  return greater(a >> 16 & 0x7fff, b >> 16 & 0x7fff) << 16 | greater(a & 0x7fff, b & 0x7fff);
}
inline unsigned warp_or(unsigned value) {
  return emulation::warp_fold(value, std::bit_or<>());
}
inline uint64_t warp_sum(uint64_t value) {
  return emulation::warp_fold(value, std::plus<>());
}
inline unsigned warp_max(unsigned value) {
  return emulation::warp_fold(value, [](unsigned a, unsigned b) { return max(a, b); });
}

}  // namespace vsum
